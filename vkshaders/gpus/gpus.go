// Package gpus describes typical GPUs, so that the driver at hand can run the
// kernels that each would get.
package gpus

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/reprise/reprise/vkshaders/shader"
)

const (
	kiB = 1 << 10
	miB = 1 << 20
	giB = 1 << 30
)

// table has the traits that the Vulkan backend reports for each GPU, but for
// limits so high that no kernel comes near them. Those of rdna2, rdna3, mali
// and adreno are tested against the real drivers.
var table = map[string]shader.Traits{
	"rdna2": { // Radeon RX 6800, with RADV
		VendorID: 0x1002, DriverID: 3,
		MaxStorageRange: 4*giB - 4, MaxStorageBuffers: 1 << 20, StorageAlign: 4, MaxInvocations: 1024, MaxSharedBytes: 64 * kiB,
		MaxGroups: [3]int{1<<31 - 1, 65535, 65535}, Subgroups: true, SubgroupSize: 64, MinSubgroup: 32, MaxSubgroup: 64,
		PreserveSpecials: true, IntegerDot: true, FastIntegerDot: true, Int64: true, Float16: true, Float16Modes: true, HalfDot: true,
	},
	"rdna3": { // Radeon RX 7900 XTX, with RADV
		VendorID: 0x1002, DriverID: 3,
		MaxStorageRange: 4*giB - 4, MaxStorageBuffers: 1 << 20, StorageAlign: 4, MaxInvocations: 1024, MaxSharedBytes: 64 * kiB,
		MaxGroups: [3]int{1<<31 - 1, 65535, 65535}, Subgroups: true, SubgroupSize: 64, MinSubgroup: 32, MaxSubgroup: 64,
		PreserveSpecials: true, IntegerDot: true, FastIntegerDot: true, Int64: true, Float16: true, Float16Modes: true, HalfDot: true,
		Matrices:        []shader.MatrixShape{{M: 16, N: 16, K: 16}},
		IntegerMatrices: []shader.MatrixShape{{M: 16, N: 16, K: 16}},
	},
	"intel": { // Arc B580, with ANV
		VendorID: 0x8086, DriverID: 6,
		MaxStorageRange: 4*giB - 4, MaxStorageBuffers: 65535, StorageAlign: 4, MaxInvocations: 1024, MaxSharedBytes: 48 * kiB,
		MaxGroups: [3]int{65535, 65535, 65535}, Subgroups: true, SubgroupSize: 32, MinSubgroup: 16, MaxSubgroup: 32,
		PreserveSpecials: true, IntegerDot: true, FastIntegerDot: true, Int64: true, Float16: true, Float16Modes: true,
		Matrices:        []shader.MatrixShape{{M: 8, N: 16, K: 16}},
		IntegerMatrices: []shader.MatrixShape{{M: 8, N: 16, K: 32}},
	},
	"nvidia": { // GeForce RTX, with NVIDIA's driver
		VendorID: 0x10de, DriverID: 4,
		MaxStorageRange: 4*giB - 4, MaxStorageBuffers: 1 << 20, StorageAlign: 16, MaxInvocations: 1024, MaxSharedBytes: 48 * kiB,
		MaxGroups: [3]int{1<<31 - 1, 65535, 65535}, Subgroups: true, SubgroupSize: 32, MinSubgroup: 32, MaxSubgroup: 32,
		PreserveSpecials: true, IntegerDot: true, FastIntegerDot: true, Int64: true, Float16: true, Float16Modes: true,
		Matrices:        []shader.MatrixShape{{M: 16, N: 16, K: 16}, {M: 16, N: 8, K: 16}, {M: 16, N: 8, K: 8}},
		IntegerMatrices: []shader.MatrixShape{{M: 16, N: 16, K: 32}, {M: 16, N: 8, K: 32}},
	},
	"apple": { // M1, with MoltenVK
		VendorID: 0x106b, DriverID: 14, Integrated: true,
		MaxStorageRange: 4*giB - 4, MaxStorageBuffers: 30, StorageAlign: 16, MaxInvocations: 1024, MaxSharedBytes: 32 * kiB,
		MaxGroups: [3]int{1 << 30, 1 << 30, 1 << 30}, Subgroups: true, SubgroupSize: 32,
		PreserveSpecials: true, IntegerDot: true, Int64: true, Float16: true,
	},
	"mali": { // Mali-G610, with PanVK
		VendorID: 0x13b5, DriverID: 20, Integrated: true,
		MaxStorageRange: 4*giB - 4, MaxStorageBuffers: 1 << 20, StorageAlign: 16, MaxInvocations: 1024, MaxSharedBytes: 32 * kiB,
		MaxGroups: [3]int{65535, 65535, 65535}, Subgroups: true, SubgroupSize: 16, MinSubgroup: 16, MaxSubgroup: 16,
		PreserveSpecials: true, IntegerDot: true, FastIntegerDot: true, Int64: true, Float16: true, Float16Modes: true,
	},
	"adreno": { // Adreno 740, with Turnip
		VendorID: 0x5143, DriverID: 18, Integrated: true,
		MaxStorageRange: 128 * miB, MaxStorageBuffers: 1 << 20, StorageAlign: 4, MaxInvocations: 1024, MaxSharedBytes: 32 * kiB,
		MaxGroups: [3]int{65535, 65535, 65535}, Subgroups: true, SubgroupSize: 128, MinSubgroup: 64, MaxSubgroup: 128,
		PreserveSpecials: true, IntegerDot: true, Int64: true,
	},
	"pi": { // Raspberry Pi 5, with V3DV 24; later ones have more
		VendorID: 0x14e4, DriverID: 19, Integrated: true,
		MaxStorageRange: giB, MaxStorageBuffers: 8, StorageAlign: 32, MaxInvocations: 256, MaxSharedBytes: 16 * kiB,
		MaxGroups: [3]int{65535, 65535, 65535}, SubgroupSize: 16,
	},
}

// Names lists the GPUs.
func Names() []string { return slices.Sorted(maps.Keys(table)) }

// Traits returns those of a GPU.
func Traits(name string) (shader.Traits, error) {
	t, ok := table[name]
	if !ok {
		return t, fmt.Errorf("there is no GPU %q; the choices are %s", name, strings.Join(Names(), ", "))
	}
	return t, nil
}

// Imitate gives a driver's traits the identity of a GPU, which chooses the
// kernels, and only the limits and features that both have. The sizes of pinned
// subgroups and the shapes of cooperative matrices stay the driver's, since it
// can run no others.
func Imitate(t *shader.Traits, gpu shader.Traits) {
	t.VendorID, t.DriverID, t.Software, t.Integrated = gpu.VendorID, gpu.DriverID, false, gpu.Integrated
	t.SubgroupSize = gpu.SubgroupSize

	t.MaxStorageRange = min(t.MaxStorageRange, gpu.MaxStorageRange)
	t.MaxStorageBuffers = min(t.MaxStorageBuffers, gpu.MaxStorageBuffers)
	t.StorageAlign = max(t.StorageAlign, gpu.StorageAlign)
	t.MaxInvocations = min(t.MaxInvocations, gpu.MaxInvocations)
	t.MaxSharedBytes = min(t.MaxSharedBytes, gpu.MaxSharedBytes)
	for i, most := range gpu.MaxGroups {
		t.MaxGroups[i] = min(t.MaxGroups[i], most)
	}

	t.Subgroups = t.Subgroups && gpu.Subgroups
	t.PreserveSpecials = t.PreserveSpecials && gpu.PreserveSpecials
	t.Float16 = t.Float16 && gpu.Float16
	t.Float16Modes = t.Float16Modes && t.Float16
	t.HalfDot = t.HalfDot && gpu.HalfDot
	t.Int64 = t.Int64 && gpu.Int64
	t.IntegerDot = t.IntegerDot && gpu.IntegerDot
	t.FastIntegerDot = t.IntegerDot && gpu.FastIntegerDot
	if gpu.MaxSubgroup == 0 {
		t.MinSubgroup, t.MaxSubgroup = 0, 0
	}
	if gpu.Matrices == nil {
		t.Matrices, t.IntegerMatrices = nil, nil
	}
}
