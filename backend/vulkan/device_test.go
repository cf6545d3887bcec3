package vulkan_test

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/backend"
	"github.com/reprise/reprise/backend/vulkan"
	"github.com/reprise/reprise/backend/vulkan/internal/vk"
	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/kernel"
	"github.com/reprise/reprise/graph/plan"
	"github.com/reprise/reprise/internal/test/vktest"
	"github.com/reprise/reprise/vkshaders/shader"
)

func TestADeviceIsAsListedAndMeetsVulkansMinimums(t *testing.T) {
	var traits shader.Traits
	d := vktest.Open(t, vktest.Config{Config: vulkan.Config{Plain: true, Adjust: func(t *shader.Traits) { traits = *t }}})
	list, err := vulkan.List()
	require.NoError(t, err)
	assert.Contains(t, list, d.Info())
	assert.Equal(t, vktest.Spec(t), d.Info().Spec)
	assert.NotEmpty(t, d.Info().Name)
	assert.Positive(t, d.Info().Memory)

	assert.True(t, traits.Plain)
	assert.Equal(t, d.Info().Kind == backend.Software, traits.Software)
	assert.GreaterOrEqual(t, traits.MaxStorageRange, 1<<27)
	assert.GreaterOrEqual(t, traits.MaxStorageBuffers, 4)
	assert.GreaterOrEqual(t, traits.MaxInvocations, 128)
	assert.GreaterOrEqual(t, traits.MaxSharedBytes, 16384)
	assert.GreaterOrEqual(t, traits.MaxGroups[2], 65535)
	assert.Zero(t, 256%traits.StorageAlign)
	assert.Zero(t, d.Target().Align%traits.StorageAlign)

	_, err = vulkan.Open(len(list), vulkan.Config{})
	assert.ErrorContains(t, err, fmt.Sprintf("no device vulkan:%d", len(list)))
	t.Setenv("REPRISE_VULKAN_VALIDATE", "maybe")
	_, err = vulkan.Open(0, vulkan.Config{})
	assert.ErrorContains(t, err, "set it to 1 or 0")
}

// Drivers are looked for once in a process, so this test starts another.
func TestWithoutADriverTheErrorSaysWhatToInstall(t *testing.T) {
	const marker = "REPRISE_TEST_NO_DRIVER"
	if os.Getenv(marker) != "" {
		_, err := vulkan.List()
		assert.ErrorContains(t, err, "; install ")
		_, err = vulkan.Open(0, vulkan.Config{})
		assert.ErrorContains(t, err, "; install ")
		return
	}
	vktest.Spec(t)
	none := filepath.Join(t.TempDir(), "none.json")
	cmd := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), marker+"=1", "VK_ICD_FILENAMES="+none, "VK_DRIVER_FILES="+none)
	output, err := cmd.CombinedOutput()
	assert.NoError(t, err, "%s", output)
}

func TestOnlyBuildsThatCanLoadVulkanLinkPurego(t *testing.T) {
	for _, c := range []struct {
		os, arch, tags string
		links          bool
	}{
		{"linux", "arm64", "", true},
		{"windows", "amd64", "", true},
		{"darwin", "arm64", "", true},
		{"linux", "amd64", "novulkan", false},
		{"windows", "amd64", "novulkan", false},
		{"linux", "386", "", false},
		{"android", "arm64", "", false},
		{"js", "wasm", "", false},
	} {
		cmd := exec.Command("go", "list", "-deps", "-tags="+c.tags, "./internal/vk")
		cmd.Env = append(os.Environ(), "GOOS="+c.os, "GOARCH="+c.arch, "CGO_ENABLED=0")
		output, err := cmd.CombinedOutput()
		require.NoError(t, err, "%s", output)
		assert.Equal(t, c.links, strings.Contains(string(output), "purego"), "%+v", c)
	}
}

func TestTheLayerReportsAMissingBarrier(t *testing.T) {
	index, err := strconv.Atoi(strings.TrimPrefix(vktest.Spec(t), "vulkan:"))
	require.NoError(t, err)
	t.Setenv("REPRISE_VULKAN_VALIDATE", "1")
	for _, omit := range []bool{false, true} {
		d, err := vulkan.Open(index, vktest.Config{OmitBarriers: omit}.Layered())
		if errors.Is(err, vk.ErrNoValidation) {
			vktest.Missing(t, "%v", err)
		}
		require.NoError(t, err)
		err = chain(2, 0).load(t, d).Run(t.Context(), host(words(1, 2)), host(words(0, 0)))
		if omit {
			assert.ErrorContains(t, err, "READ-AFTER-WRITE")
		} else {
			assert.NoError(t, err)
		}
		assert.NoError(t, d.Close())
	}
}

func TestLoadRunsAGeneratedKernel(t *testing.T) {
	each := kernel.Affine{Strides: []int{1}}
	square := &kernel.Kernel{
		Kind:     kernel.Map,
		Dims:     []kernel.Dim{{Size: 3, Role: kernel.Row}},
		Operands: []kernel.Operand{{DType: ir.Int32, Len: 3, Read: true}, {DType: ir.Int32, Len: 3, Write: true}},
		Values: []kernel.Value{
			{Op: ir.Load, DType: ir.Int32, Access: kernel.Access{Operand: 0, Index: each}},
			{Op: ir.Mul, DType: ir.Int32, Args: []int{0, 0}},
		},
		Stores: []kernel.Store{{Value: 1, Access: kernel.Access{Operand: 1, Index: each}}},
	}
	d := vktest.Open(t, vktest.Config{})
	for _, generic := range []bool{false, true} {
		var s script
		s.Generic = generic
		s.Steps = []plan.Step{{Kernel: square, Operands: []plan.Place{s.param(12, false), s.result(12)}}}
		p, err := d.Load(&s.Plan)
		require.NoError(t, err)
		out := make([]byte, 12)
		require.NoError(t, p.Run(t.Context(), host(words(2, 3, 4)), host(out)))
		assert.Equal(t, words(4, 9, 16), out)
	}
}

// keyed returns a chain with a step for each key.
func keyed(keys ...string) *script {
	s := chain(len(keys), 0)
	for i, key := range keys {
		s.launches[i].Dispatches[0].Key = key
	}
	return s
}

func TestPipelinesAreSharedAndTheLongestIdleAreDropped(t *testing.T) {
	var generated atomic.Int64
	d := vktest.Open(t, vktest.Config{OnCode: func([]uint32) { generated.Add(1) }})
	vulkan.SetMaxIdle(d, 2)
	kept := keyed("kept", "kept").load(t, d)
	for _, c := range []struct {
		key            string
		compiled, held int64
	}{
		{"a", 2, 2}, {"b", 3, 3}, {"a", 3, 3}, {"c", 4, 3}, {"a", 4, 3}, {"b", 5, 3},
	} {
		p := keyed(c.key, "kept").load(t, d)
		assert.Equal(t, words(3, 6), apply(t, p.Run))
		p.Release()
		assert.Equal(t, c.compiled, generated.Load())
		assert.Equal(t, c.compiled, d.Stats().Shaders)
		assert.Equal(t, c.held, d.Stats().Pipelines)
	}
	assert.Equal(t, words(3, 6), apply(t, kept.Run))
}

func TestModulesAreWrittenOutAndAFailedCompileIsRetried(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "modules")
	t.Setenv("REPRISE_SPIRV_DIR", dir)
	d := vktest.Open(t, vktest.Config{})

	require.NoError(t, os.WriteFile(dir, nil, 0o600)) // in the folder's way
	_, err := keyed("a", "b").link(d)
	assert.ErrorContains(t, err, "REPRISE_SPIRV_DIR")
	assert.Zero(t, d.Stats().Pipelines)

	require.NoError(t, os.Remove(dir))
	assert.Equal(t, words(3, 6), apply(t, keyed("a", "b").load(t, d).Run))
	files, err := filepath.Glob(filepath.Join(dir, "*"))
	require.NoError(t, err)
	require.Len(t, files, 1, "equal modules have one name")
	data, err := os.ReadFile(files[0])
	require.NoError(t, err)
	assert.Equal(t, words(axpyCode()...), data)
	vktest.SPIRVChecker(t)(axpyCode())
}

func TestAModuleFromTheDiskCacheIsSeenButNotGenerated(t *testing.T) {
	cache := t.TempDir()
	cold := vktest.Open(t, vktest.Config{Config: vulkan.Config{CacheDir: cache}})
	keyed("a").load(t, cold)
	require.NoError(t, cold.Close())

	modules := t.TempDir()
	t.Setenv("REPRISE_SPIRV_DIR", modules)
	var seen []uint32
	warm := vktest.Open(t, vktest.Config{Config: vulkan.Config{CacheDir: cache}, OnCode: func(code []uint32) { seen = code }})
	s := keyed("a")
	s.launches[0].Dispatches[0].Code = nil
	assert.Equal(t, words(2, 4), apply(t, s.load(t, warm).Run))
	assert.Equal(t, axpyCode(), seen)
	files, err := os.ReadDir(modules)
	require.NoError(t, err)
	assert.Len(t, files, 1)

	// Every driver's data begins with the header's length and version.
	code, driver := vulkan.Stored(warm, "a")
	assert.Equal(t, axpyCode(), code)
	require.GreaterOrEqual(t, len(driver), 32)
	assert.Equal(t, []byte{32, 0, 0, 0, 1, 0, 0, 0}, driver[:8])
}
