package vkshaders

// preference is what suits one maker's GPUs, before any tuning.
type preference struct {
	// block is the longest side of a workgroup's outputs. Beyond 64, most GPUs
	// run out of registers for enough workgroups to hide their loads.
	block int

	// tiles is the family of an ordinary product.
	tiles family

	// subgroup is the size in which cooperative matrices are multiplied. It is 0
	// where they are not known to be faster than ordinary tiles.
	subgroup int
}

// preferences are by Vulkan's vendor ID. The backend reports no cooperative
// matrices for those GPUs of these makers that only emulate them.
var preferences = map[uint32]preference{
	0x1002: {block: 64, tiles: staged, subgroup: 32},  // AMD
	0x106b: {block: 64, tiles: staged},                // Apple
	0x10de: {block: 128, tiles: staged, subgroup: 32}, // NVIDIA
	0x13b5: {block: 32, tiles: direct},                // Arm, whose shared memory is no nearer than its cache
	0x14e4: {block: 32, tiles: staged},                // Broadcom
	0x5143: {block: 64, tiles: staged},                // Qualcomm
	0x8086: {block: 64, tiles: staged, subgroup: 16},  // Intel
}

func (l *lowering) preference() preference {
	if p, ok := preferences[l.VendorID]; ok {
		return p
	}
	return preference{block: 64, tiles: staged}
}
