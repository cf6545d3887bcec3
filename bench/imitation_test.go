package main

import (
	"encoding/json"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/internal/test/vktest"
)

func TestAsRunsAnotherGPUsKernels(t *testing.T) {
	shaders := func(gpu string) (hashes []string) {
		dir := t.TempDir()
		t.Setenv("REPRISE_SPIRV_DIR", dir)
		_, err := bench(t, "gemm/batched", "--device", vktest.Spec(t), "--as", gpu)
		require.NoError(t, err)
		files, err := os.ReadDir(dir)
		require.NoError(t, err)
		for _, f := range files {
			hashes = append(hashes, f.Name())
		}
		return hashes
	}
	assert.NotSubset(t, shaders("mali"), shaders("pi"), "only the Pi stages tiles in shared memory")
}

func TestAsNeverTakesTheOtherGPUsName(t *testing.T) {
	device, err := engineFlags{Threads: 1}.resolve(vktest.Spec(t))
	require.NoError(t, err)
	args := []string{"replay/10", "--device", device.Spec, "--as=rdna3"}

	out, err := bench(t, args...)
	require.NoError(t, err)
	assert.Contains(t, out, device.Name)
	assert.Contains(t, out, "no measure of rdna3")

	out, err = bench(t, append(args, "--json")...)
	require.NoError(t, err)
	var r result
	require.NoError(t, json.Unmarshal([]byte(out), &r))
	assert.Equal(t, imitation("rdna3"), r.As)
	assert.Contains(t, r.Name, device.Name)
	assert.Equal(t, []bool{!device.Software, device.Software}, []bool{r.GPU, r.Software})

	report := findings{device: device, flags: engineFlags{As: "rdna3"}}
	assert.Contains(t, report.markdown(), "no measure of rdna3")
}
