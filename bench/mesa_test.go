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

// mesa is Debian's packages for one architecture, as .ci/fetch-mesa unpacks them.
// They need a newer C library than the system's, so programs run under their loader.
type mesa struct{ root, architecture string }

var architectures = map[string]struct{ machine, loader string }{
	"amd64": {"x86_64", "ld-linux-x86-64.so.2"},
	"arm64": {"aarch64", "ld-linux-aarch64.so.1"},
}

func findMesa(t *testing.T, architecture string) mesa {
	root := os.Getenv("REPRISE_TEST_MESA")
	if root == "" {
		t.Skipf("slow: set REPRISE_TEST_MESA=$(.ci/fetch-mesa %s)", architecture)
	}
	m := mesa{filepath.Join(root, architecture), architecture}
	require.DirExists(t, m.root, "run .ci/fetch-mesa %s", architecture)
	return m
}

func (m mesa) library(name string) string {
	return filepath.Join(m.root, "usr/lib", architectures[m.architecture].machine+"-linux-gnu", name)
}

// command passes its arguments to the loader, under QEMU if that is for another processor.
func (m mesa) command(t *testing.T, args ...string) *exec.Cmd {
	a := architectures[m.architecture]
	args = append([]string{m.library(a.loader), "--library-path", m.library("")}, args...)
	if m.architecture != runtime.GOARCH {
		args = append([]string{"qemu-" + a.machine}, args...)
	}
	return exec.CommandContext(t.Context(), args[0], args[1:]...)
}

// A driver is one of Mesa's, with the shim that stands in for its kernel module.
type driver struct {
	manifest, shim string
	architecture   string   // of the packages that have it
	spills         []string // its statistics that count uses of memory in place of registers
}

var (
	radv       = driver{"radeon", "amdgpu", "amd64", []string{"Spilled VGPRs", "Spilled SGPRs", "Scratch size"}}
	honeykrisp = driver{"asahi", "asahi", "amd64", []string{"Spills", "Fills", "Scratch"}}
	turnip     = driver{"freedreno", "freedreno", "amd64", []string{"STP Count", "LDP Count"}}
	panVK      = driver{"panfrost", "panfrost", "arm64", []string{"Spills", "Fills"}}
	v3dv       = driver{"broadcom", "v3d", "arm64", []string{"TMU Spills", "TMU Fills"}}
)

// A chip is a GPU that a driver can compile for without having it.
type chip struct {
	name string
	driver
	setting string // the variable that makes the shim report it
	device  string // part of the name that the driver then gives
	listed  string // its name in package gpus, if it has one
}

var m1 = chip{"m1", honeykrisp, "", "M1", ""}

var nativeChips = []chip{
	{"navi21", radv, "AMDGPU_GPU_ID=navi21", "NAVI21", "rdna2"},
	{"navi31", radv, "AMDGPU_GPU_ID=navi31", "NAVI31", "rdna3"},
	{"gfx1201", radv, "AMDGPU_GPU_ID=gfx1201", "GFX1201", ""},
	m1,
	{"adreno740", turnip, "FD_GPU_ID=740", "740", "adreno"},
	{"adreno618", turnip, "FD_GPU_ID=618", "618", ""},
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
	m, self := findMesa(t, c.architecture), os.Args[0]
	if c.architecture != runtime.GOARCH {
		self = filepath.Join(t.TempDir(), "bench.test")
		build := exec.CommandContext(t.Context(), "go", "test", "-c", "-vet=off", "-o", self)
		build.Env = append(os.Environ(), "GOARCH="+c.architecture, "CGO_ENABLED=0")
		output, err := build.CombinedOutput()
		require.NoError(t, err, "%s", output)
	}
	child := m.command(t, "--preload", m.library("lib"+c.shim+"_noop_drm_shim.so"), self,
		"-test.run="+subtestsOf(t), "-test.timeout=0", fmt.Sprint("-test.v=", testing.Verbose()))
	manifest := filepath.Join(m.root, "usr/share/vulkan/icd.d", c.manifest+"_icd.json")
	child.Env = append(os.Environ(), childVariable+"=1", "VK_DRIVER_FILES="+manifest, "MESA_SHADER_CACHE_DISABLE=true",
		"REPRISE_BENCH_CHILD=", "REPRISE_TEST_AS=", "REPRISE_VULKAN_VALIDATE=0")
	child.Env = append(child.Env, strings.Fields(c.setting)...)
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
