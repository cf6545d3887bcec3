package vk

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"unsafe"
)

// Physical describes a device that is not yet open.
type Physical struct {
	Name, Driver   string
	Type, VendorID uint32
	DriverID       uint32 // 0 if the driver does not say
	Portability    bool   // the driver is a layer over another API, as MoltenVK is
	Families       []Family
	Memory         []MemoryType

	// With VendorID, these say whose pipeline cache the driver can use.
	DeviceID, DriverVersion uint32
	CacheUUID               [16]byte

	MaxAllocation     int // bytes in one buffer that has its own memory
	MaxStorageRange   int
	MaxStorageBuffers int // in a shader that also has a uniform buffer
	StorageAlign      int
	UniformAlign      int
	MaxInvocations    int // along X
	MaxSharedBytes    int
	MaxGroups         [3]int

	SubgroupSize       int
	SubgroupArithmetic bool // in compute shaders, with the basic operations
	subgroupShuffle    bool
	PreserveSpecials   bool // SignedZeroInfNanPreserve, for 32 bits
	// Float16Modes is SignedZeroInfNanPreserve and DenormPreserve for 16 bits, the latter
	// whatever is done for 32, and RoundingModeRTE for both.
	Float16Modes bool
	Features

	TimestampPeriod float64 // nanoseconds in a tick of the clock

	instance      *Instance
	handle        uintptr
	extensions    []string               // to enable
	core          physicalDeviceFeatures // likewise
	features      unsafe.Pointer         // likewise: a chain of structs
	pipelineFlags uint32                 // with which every pipeline is created
}

// Family is a set of like queues.
type Family struct {
	Flags         uint32
	Queues        int
	TimestampBits int // 0 if the queues cannot read the clock
}

// MemoryType is a kind of memory, and the size of the heap that it comes from.
type MemoryType struct {
	Flags    uint32
	HeapSize int64
}

// Devices describes the devices that have Vulkan 1.1, in the loader's order.
func (in *Instance) Devices() ([]*Physical, error) {
	handles, err := enumerate(func(count *uint32, items *uintptr) error {
		return in.enumerateDevices.try(in.handle, uintptr(unsafe.Pointer(count)), uintptr(unsafe.Pointer(items)))
	})
	if err != nil {
		return nil, err
	}
	var list []*Physical
	for _, handle := range handles {
		var basic physicalDeviceProperties
		in.getProperties.call(handle, uintptr(unsafe.Pointer(&basic)))
		if basic.APIVersion < version11 {
			continue
		}
		offered, err := extensionNames(func(count *uint32, items *extensionProperties) error {
			return in.enumerateExtensions.try(handle, 0, uintptr(unsafe.Pointer(count)), uintptr(unsafe.Pointer(items)))
		})
		if err != nil {
			return nil, err
		}
		p := &Physical{
			Portability: slices.Contains(offered, khrPortabilitySubsetExtensionName),
			instance:    in,
			handle:      handle,
			extensions:  among(offered, khrPortabilitySubsetExtensionName, khrShaderFloatControlsExtensionName),
		}
		p.readBasics(&basic)
		p.readExtended(offered)
		p.readCoreFeatures()
		p.readSubgroupControl(offered)
		p.readIntegerDot(offered)
		p.readNarrowTypes(offered)
		p.readHalfDot(offered)
		p.readMatrices(offered)
		p.readFamilies()
		p.readMemory()
		list = append(list, p)
	}
	return list, nil
}

// limit converts a limit to an int, leaving room for sums and rounding.
func limit[T uint32 | uint64](n T) int { return int(min(uint64(n), math.MaxInt/4)) }

func (p *Physical) readBasics(basic *physicalDeviceProperties) {
	p.Name, p.Type, p.VendorID = goString(&basic.DeviceName[0]), basic.DeviceType, basic.VendorID
	p.DeviceID, p.DriverVersion, p.CacheUUID = basic.DeviceID, basic.DriverVersion, basic.PipelineCacheUUID
	p.Driver = fmt.Sprintf("version %#x", basic.DriverVersion)

	l := &basic.Limits
	p.MaxStorageRange = limit(l.MaxStorageBufferRange)
	p.MaxStorageBuffers = limit(min(l.MaxPerStageDescriptorStorageBuffers, l.MaxDescriptorSetStorageBuffers, l.MaxPerStageResources-1))
	p.StorageAlign = limit(l.MinStorageBufferOffsetAlignment)
	p.UniformAlign = limit(l.MinUniformBufferOffsetAlignment)
	p.MaxInvocations = limit(min(l.MaxComputeWorkGroupInvocations, l.MaxComputeWorkGroupSize[0]))
	p.MaxSharedBytes = limit(l.MaxComputeSharedMemorySize)
	p.TimestampPeriod = float64(l.TimestampPeriod)
	for i, n := range l.MaxComputeWorkGroupCount {
		p.MaxGroups[i] = limit(n)
	}
}

func (p *Physical) readExtended(offered []string) {
	var (
		subgroup   = physicalDeviceSubgroupProperties{SType: structureTypePhysicalDeviceSubgroupProperties}
		allocation = physicalDeviceMaintenance3Properties{SType: structureTypePhysicalDeviceMaintenance3Properties, PNext: unsafe.Pointer(&subgroup)}
		all        = physicalDeviceProperties2{SType: structureTypePhysicalDeviceProperties2, PNext: unsafe.Pointer(&allocation)}

		buffer = physicalDeviceMaintenance4Properties{SType: structureTypePhysicalDeviceMaintenance4Properties, MaxBufferSize: math.MaxUint64}
		driver = physicalDeviceDriverProperties{SType: structureTypePhysicalDeviceDriverProperties}
		floats = physicalDeviceFloatControlsProperties{SType: structureTypePhysicalDeviceFloatControlsProperties}
	)
	if slices.Contains(offered, khrMaintenance4ExtensionName) {
		link(&all.PNext, &buffer, &buffer.PNext)
	}
	if slices.Contains(offered, khrDriverPropertiesExtensionName) {
		link(&all.PNext, &driver, &driver.PNext)
	}
	if slices.Contains(offered, khrShaderFloatControlsExtensionName) {
		link(&all.PNext, &floats, &floats.PNext)
	}
	p.instance.getProperties2.call(p.handle, uintptr(unsafe.Pointer(&all)))

	const operations = subgroupFeatureBasicBit | subgroupFeatureArithmeticBit
	p.SubgroupSize = int(subgroup.SubgroupSize)
	p.SubgroupArithmetic = subgroup.SupportedStages&shaderStageComputeBit != 0 && subgroup.SupportedOperations&operations == operations
	p.subgroupShuffle = subgroup.SupportedOperations&subgroupFeatureShuffleBit != 0
	p.MaxAllocation = limit(min(allocation.MaxMemoryAllocationSize, buffer.MaxBufferSize))
	p.PreserveSpecials = floats.ShaderSignedZeroInfNanPreserveFloat32 != 0
	p.Float16Modes = floats.DenormBehaviorIndependence != shaderFloatControlsIndependenceNone && !slices.Contains([]uint32{
		floats.ShaderSignedZeroInfNanPreserveFloat16, floats.ShaderDenormPreserveFloat16,
		floats.ShaderRoundingModeRTEFloat16, floats.ShaderRoundingModeRTEFloat32,
	}, 0)
	p.DriverID = driver.DriverID
	if name := goString(&driver.DriverName[0]); name != "" {
		p.Driver = strings.TrimSpace(name + " " + goString(&driver.DriverInfo[0]))
	}
}

func (p *Physical) readFamilies() {
	families, _ := enumerate(func(count *uint32, items *queueFamilyProperties) error {
		p.instance.getFamilies.call(p.handle, uintptr(unsafe.Pointer(count)), uintptr(unsafe.Pointer(items)))
		return nil
	})
	for _, f := range families {
		p.Families = append(p.Families, Family{f.QueueFlags, int(f.QueueCount), int(f.TimestampValidBits)})
	}
}

func (p *Physical) readMemory() {
	var m physicalDeviceMemoryProperties
	p.instance.getMemory.call(p.handle, uintptr(unsafe.Pointer(&m)))
	for _, t := range m.MemoryTypes[:m.MemoryTypeCount] {
		p.Memory = append(p.Memory, MemoryType{t.PropertyFlags, int64(m.MemoryHeaps[t.HeapIndex].Size)})
	}
}
