// Package vktest gives tests a Vulkan device and a check of SPIR-V. Through a
// [vulkan.Layer] it simulates other hardware and faulty drivers: see [Config].
//
// Where a driver or a tool is missing, a test is skipped with a word on what to
// install. With CI=true it fails instead, so that CI cannot pass by running nothing.
//
// Importing it turns the default disk cache off, here and in child processes.
// Every package whose tests link the engine must, to keep out of the user's cache.
package vktest

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"os"
	"os/exec"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/backend"
	"github.com/reprise/reprise/backend/vulkan"
)

// lavapipeFlags is the variable that stops lavapipe optimising its machine code.
// That halves the time of tests that compile many shaders and run each once.
const lavapipeFlags = "GALLIVM_PERF"

func init() {
	_ = os.Setenv("REPRISE_CACHE_DIR", "off")
	if _, set := os.LookupEnv(lavapipeFlags); !set && os.Getenv("REPRISE_TEST_MODELS") != "1" {
		_ = os.Setenv(lavapipeFlags, "nopt")
	}
}

// Optimize is for tests whose shaders run long. It must come before any use of Vulkan.
func Optimize() { _ = os.Setenv(lavapipeFlags, "") }

// Missing ends a test that lacks something: it skips, or with CI=true it fails.
func Missing(tb testing.TB, format string, args ...any) {
	tb.Helper()
	if os.Getenv("CI") == "true" {
		tb.Fatalf(format, args...)
	}
	tb.Skipf(format, args...)
}

// Long reports whether tests are to be exhaustive rather than quick.
func Long() bool { return os.Getenv("REPRISE_TEST_LONG") == "1" }

// SkipUnlessLong ends a test that is too slow for every run.
func SkipUnlessLong(tb testing.TB) {
	tb.Helper()
	if !Long() {
		tb.Skip("slow: set REPRISE_TEST_LONG=1")
	}
}

// best returns the index and the spec of the device to test on.
func best(tb testing.TB) (int, string) {
	tb.Helper()
	list, err := vulkan.List()
	if err != nil {
		Missing(tb, "%v", err)
	}
	info := slices.MinFunc(list, func(a, b backend.Info) int { return cmp.Compare(a.Kind, b.Kind) })
	return slices.Index(list, info), info.Spec
}

// Spec names the device to test on: the best GPU, or else a software driver.
func Spec(tb testing.TB) string {
	tb.Helper()
	_, spec := best(tb)
	return spec
}

// Open opens the device that Spec names. It is closed when the test ends, and
// the test fails if that reports anything.
func Open(tb testing.TB, cfg Config) backend.Device {
	tb.Helper()
	index, _ := best(tb)
	d, err := vulkan.Open(index, cfg.Layered())
	require.NoError(tb, err)
	tb.Cleanup(func() { assert.NoError(tb, d.Close()) })
	return d
}

// Configure has change adjust each Vulkan device that is opened until the test
// ends, even by an engine. The test must not be parallel.
func Configure(tb testing.TB, change func(*Config)) {
	tb.Cleanup(intercept(change))
}

// SPIRVChecker returns a function, for any goroutine, that fails the test unless
// a module is valid for Vulkan 1.1.
func SPIRVChecker(tb testing.TB) func(code []uint32) {
	tb.Helper()
	tool, err := exec.LookPath("spirv-val")
	if err != nil {
		Missing(tb, "spirv-val is not on PATH: install the package spirv-tools or the Vulkan SDK")
	}
	return func(code []uint32) {
		module, err := binary.Append(nil, binary.LittleEndian, code)
		assert.NoError(tb, err)
		cmd := exec.Command(tool, "--target-env", "vulkan1.1", "-")
		cmd.Stdin = bytes.NewReader(module)
		output, err := cmd.CombinedOutput()
		assert.NoError(tb, err, "spirv-val: %s", output)
	}
}
