// Package vulkan runs plans on a GPU, through the system's Vulkan driver.
//
// Programs have no need of it: [engine.Open] picks and opens a device. The
// driver is loaded at run time, without cgo, and Vulkan 1.1 is enough. The build
// tag novulkan leaves the binding out; [List] and [Open] then say so.
//
// [engine.Open]: https://pkg.go.dev/github.com/reprise/reprise/engine#Open
package vulkan

import (
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"

	"github.com/reprise/reprise/backend"
	"github.com/reprise/reprise/backend/vulkan/internal/vk"
	"github.com/reprise/reprise/vkshaders/shader"
)

// List names every device that has Vulkan 1.1 and a compute queue. If there is
// none, the error says why and what to install.
func List() ([]backend.Info, error) {
	found, err := systemDevices()
	var list []backend.Info
	for i, p := range found {
		list = append(list, describe(i, p))
	}
	return list, err
}

// systemDevices looks once, and keeps its instance: loading drivers is slow.
var systemDevices = sync.OnceValues(func() ([]*vk.Physical, error) {
	_, found, err := discover(nil)
	return found, err
})

// discover makes an instance that has at least one usable device.
func discover(log *vk.Log) (*vk.Instance, []*vk.Physical, error) {
	instance, err := vk.NewInstance(log)
	if err != nil {
		return nil, nil, advise(err)
	}
	found, err := instance.Devices()
	found = slices.DeleteFunc(found, func(p *vk.Physical) bool { return !slices.ContainsFunc(p.Families, computes) })
	if err == nil && len(found) == 0 {
		err = errors.New("no device has Vulkan 1.1 and a compute queue")
	}
	if err != nil {
		instance.Destroy()
		return nil, nil, advise(err)
	}
	return instance, found, nil
}

// advise adds what to install to the reason why there is no device.
func advise(err error) error {
	if errors.Is(err, vk.ErrNotBuilt) || errors.Is(err, vk.ErrNoValidation) {
		return fmt.Errorf("vulkan: %w", err)
	}
	what := "your GPU's current driver"
	switch runtime.GOOS {
	case "linux":
		what = "the Vulkan loader and your GPU's driver (Debian and Ubuntu: libvulkan1 and mesa-vulkan-drivers, or NVIDIA's driver)"
	case "darwin":
		what = "MoltenVK (brew install molten-vk) or the Vulkan SDK"
	}
	return fmt.Errorf("vulkan: %w; install %s", err, what)
}

func describe(index int, p *vk.Physical) backend.Info {
	return backend.Info{
		Spec:   fmt.Sprintf("vulkan:%d", index),
		Name:   p.Name,
		Kind:   kindOf(p),
		Driver: p.Driver,
		Memory: largestLocalHeap(p.Memory),
	}
}

func kindOf(p *vk.Physical) backend.Kind {
	switch p.Type {
	case vk.PhysicalDeviceTypeDiscreteGPU:
		return backend.Discrete
	case vk.PhysicalDeviceTypeIntegratedGPU:
		return backend.Integrated
	case vk.PhysicalDeviceTypeCPU:
		return backend.Software
	}
	return backend.Virtual
}

const vendorApple = 0x106b

// strictMoltenVK is the DriverVersion of MoltenVK 1.4.0. Earlier ones say that
// they preserve NaN and infinity, and compile with fast math all the same.
const strictMoltenVK = 1_04_00

func traitsOf(p *vk.Physical) shader.Traits {
	buffers := p.MaxStorageBuffers
	if p.Portability {
		buffers-- // Metal has one table for these and the uniform buffer
	}
	strict := p.PreserveSpecials && (p.DriverID != vk.DriverIDMoltenVK || p.DriverVersion >= strictMoltenVK)
	// These two convert as IEEE 754 does unasked: one by the CPU's instructions, and one by Metal's rules.
	exactHalves := p.Float16Modes || p.DriverID == vk.DriverIDMesaLLVMpipe || p.DriverID == vk.DriverIDMoltenVK
	return shader.Traits{
		VendorID:          p.VendorID,
		DriverID:          p.DriverID,
		Integrated:        kindOf(p) == backend.Integrated,
		Software:          kindOf(p) == backend.Software,
		MaxStorageRange:   p.MaxStorageRange &^ 3,
		MaxStorageBuffers: buffers,
		StorageAlign:      p.StorageAlign,
		MaxInvocations:    p.MaxInvocations,
		MaxSharedBytes:    p.MaxSharedBytes,
		MaxGroups:         p.MaxGroups,
		// MoltenVK offers subgroup arithmetic on AMD's and Intel's GPUs, and gets it wrong.
		Subgroups:        p.SubgroupArithmetic && (!p.Portability || p.VendorID == vendorApple),
		SubgroupSize:     p.SubgroupSize,
		PreserveSpecials: strict,
		Float16:          p.Float16 && strict && exactHalves,
		Float16Modes:     p.Float16 && strict && p.Float16Modes,
		HalfDot:          p.HalfDot && strict && exactHalves,
		MinSubgroup:      p.MinSubgroup,
		MaxSubgroup:      p.MaxSubgroup,
		Matrices:         matricesOf(p, p.Matrices),
		IntegerMatrices:  matricesOf(p, scalable(p)),
		Int64:            p.Int64,
		IntegerDot:       p.IntegerDot,
		FastIntegerDot:   p.FastSignedDot,
	}
}

// scalable returns the shapes of integer matrices whose sums can be converted to floats.
// A shader may declare a matrix of floats only in a size that the driver lists for floats.
func scalable(p *vk.Physical) [][3]int {
	return slices.DeleteFunc(slices.Clone(p.IntegerMatrices), func(ints [3]int) bool {
		return !slices.ContainsFunc(p.Matrices, func(floats [3]int) bool { return floats[0] == ints[0] && floats[1] == ints[1] })
	})
}

// matricesOf returns some shapes of cooperative matrix, unless the driver is known
// to emulate them slowly or to get them wrong.
func matricesOf(p *vk.Physical, listed [][3]int) (shapes []shader.MatrixShape) {
	usable := true
	switch p.DriverID {
	case vk.DriverIDMesaLLVMpipe:
		usable = p.SubgroupSize == 8 // it crashes at any other width
	case vk.DriverIDAMDProprietary, vk.DriverIDAMDOpenSource:
		usable = p.FastMixedDot // RDNA3 brought both this and the matrix units
	case vk.DriverIDIntelOpenSourceMesa:
		usable = p.MinSubgroup >= 16 // Xe2 and later
	case vk.DriverIDIntelProprietaryWindows:
		usable = p.MinSubgroup >= 16 || kindOf(p) == backend.Integrated // all but the Arc A-series
	case vk.DriverIDQualcommProprietary:
		usable = false
	}
	if !usable {
		return nil
	}
	for _, m := range listed {
		shapes = append(shapes, shader.MatrixShape{M: m[0], N: m[1], K: m[2]})
	}
	return shapes
}

func computes(f vk.Family) bool { return f.Flags&vk.QueueComputeBit != 0 }

// chooseQueues picks a queue for plans and one for copies. So that a copy need
// not wait for a plan, the second is the copy engine's if there is one, or else
// any other queue; failing that, they are the same.
func chooseQueues(families []vk.Family) (run, copies vk.QueueID) {
	const general = vk.QueueGraphicsBit | vk.QueueComputeBit

	// A family without graphics does not hold up the desktop.
	run.Family = slices.IndexFunc(families, func(f vk.Family) bool { return f.Flags&general == vk.QueueComputeBit })
	if run.Family < 0 {
		run.Family = slices.IndexFunc(families, computes)
	}
	// Video and optical flow families can copy too, and have flags above these.
	for i, f := range families {
		if f.Flags&^(vk.QueueSparseBindingBit|vk.QueueProtectedBit) == vk.QueueTransferBit {
			return run, vk.QueueID{Family: i}
		}
	}
	if families[run.Family].Queues > 1 {
		return run, vk.QueueID{Family: run.Family, Index: 1}
	}
	for i, f := range families {
		if i != run.Family && f.Flags&general != 0 {
			return run, vk.QueueID{Family: i}
		}
	}
	return run, run
}
