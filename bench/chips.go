package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
)

// mesa is Debian's packages for one architecture, as .ci/fetch-mesa unpacks them.
// They need a newer C library than the system's, so programs run under their loader.
type mesa struct{ root, architecture string }

var architectures = map[string]struct{ machine, loader string }{
	"amd64": {"x86_64", "ld-linux-x86-64.so.2"},
	"arm64": {"aarch64", "ld-linux-aarch64.so.1"},
}

// findMesa looks in the folder that .ci/fetch-mesa printed.
func findMesa(folder, architecture string) (mesa, error) {
	m := mesa{filepath.Join(folder, architecture), architecture}
	if _, err := os.Stat(m.root); err != nil {
		return m, fmt.Errorf("Mesa's compilers are missing; run .ci/fetch-mesa %s: %w", architecture, err) //nolint:staticcheck // a name
	}
	return m, nil
}

func (m mesa) library(name string) string {
	return filepath.Join(m.root, "usr/lib", architectures[m.architecture].machine+"-linux-gnu", name)
}

// command passes its arguments to the loader, under QEMU if that is for another processor.
func (m mesa) command(ctx context.Context, args ...string) *exec.Cmd {
	a := architectures[m.architecture]
	args = append([]string{m.library(a.loader), "--library-path", m.library("")}, args...)
	if m.architecture != runtime.GOARCH {
		args = append([]string{"qemu-" + a.machine}, args...)
	}
	return exec.CommandContext(ctx, args[0], args[1:]...)
}

// commandOn returns the command for a program whose only Vulkan device is a chip's stub.
func (m mesa) commandOn(ctx context.Context, c chip, args ...string) *exec.Cmd {
	child := m.command(ctx, append([]string{"--preload", m.library("lib" + c.shim + "_noop_drm_shim.so")}, args...)...)
	manifest := filepath.Join(m.root, "usr/share/vulkan/icd.d", c.manifest+"_icd.json")
	child.Env = append(os.Environ(), "VK_DRIVER_FILES="+manifest, "MESA_SHADER_CACHE_DISABLE=true", "REPRISE_VULKAN_VALIDATE=0")
	child.Env = append(child.Env, strings.Fields(c.setting)...)
	return child
}

// A driver is one of Mesa's, with the shim that stands in for its kernel module.
type driver struct {
	manifest, shim string
	architecture   string // of the packages that have it

	// These are its names for statistics. Spills count uses of memory in place of registers.
	registers, occupancy string
	spills               []string
}

var (
	radv       = driver{"radeon", "amdgpu", "amd64", "VGPRs", "Subgroups per SIMD", []string{"Spilled VGPRs", "Spilled SGPRs", "Scratch size"}}
	honeykrisp = driver{"asahi", "asahi", "amd64", "GPRs", "Threads", []string{"Spills", "Fills", "Scratch"}}
	turnip     = driver{"freedreno", "freedreno", "amd64", "Registers used", "Max Waves Per Core", []string{"STP Count", "LDP Count"}}
	panVK      = driver{"panfrost", "panfrost", "arm64", "", "Threads", []string{"Spills", "Fills"}}
	v3dv       = driver{"broadcom", "v3d", "arm64", "", "Thread Count", []string{"TMU Spills", "TMU Fills"}}

	drivers = []driver{radv, honeykrisp, turnip, panVK, v3dv}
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

func chipNames() []string {
	var names []string
	for _, c := range nativeChips {
		names = append(names, c.name)
	}
	return names
}

func findChip(name string) (chip, error) {
	if i := slices.Index(chipNames(), name); i >= 0 {
		return nativeChips[i], nil
	}
	return chip{}, fmt.Errorf("there is no chip %q; the choices are %s", name, strings.Join(chipNames(), ", "))
}
