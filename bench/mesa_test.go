//go:build linux && !novulkan

package main

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// testMesa returns the packages that REPRISE_TEST_MESA names, or skips the test.
func testMesa(t *testing.T, architecture string) mesa {
	root := os.Getenv("REPRISE_TEST_MESA")
	if root == "" {
		t.Skipf("slow: set REPRISE_TEST_MESA=$(.ci/fetch-mesa %s)", architecture)
	}
	m, err := findMesa(root, architecture)
	require.NoError(t, err)
	return m
}

var emulatedChips = []chip{
	{"mali-g610", panVK, "PAN_GPU_ID=a867", "G610", "mali"},
	{"pi5", v3dv, "V3D_GPU_ID=71", "V3D 7.1", ""},
}

// loaded reports whether the process has the chip as its device. If not, it runs
// the test in a child that has, since a process loads its drivers once.
func (c chip) loaded(t *testing.T) bool {
	const childVariable = "REPRISE_TEST_MESA_CHILD"
	if os.Getenv(childVariable) != "" {
		return true
	}
	m, self := testMesa(t, c.architecture), os.Args[0]
	if c.architecture != runtime.GOARCH {
		self = filepath.Join(t.TempDir(), "bench.test")
		build := exec.CommandContext(t.Context(), "go", "test", "-c", "-vet=off", "-o", self)
		build.Env = append(os.Environ(), "GOARCH="+c.architecture, "CGO_ENABLED=0")
		output, err := build.CombinedOutput()
		require.NoError(t, err, "%s", output)
	}
	child := m.commandOn(t.Context(), c, self, "-test.run="+subtestsOf(t), "-test.timeout=0", fmt.Sprint("-test.v=", testing.Verbose()))
	child.Env = append(child.Env, childVariable+"=1", "REPRISE_BENCH_CHILD=", "REPRISE_TEST_AS=")
	output, err := child.CombinedOutput()
	t.Logf("%s", output)
	require.NoError(t, err)
	return false
}

// subtestsOf returns the pattern for a test, and those of its subtests that -run selects.
func subtestsOf(t *testing.T) string {
	levels := strings.Split(t.Name(), "/")
	for i := range levels {
		levels[i] = "^" + levels[i] + "$"
	}
	asked := strings.Split(flag.Lookup("test.run").Value.String(), "/")
	return strings.Join(append(levels, asked[min(len(levels), len(asked)):]...), "/")
}
