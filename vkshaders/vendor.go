package vkshaders

import "github.com/reprise/reprise/vkshaders/shader"

// preference is what suits one vendor's GPUs, before any tuning.
type preference struct {
	// block is the longest side of a workgroup's outputs. Beyond 64, most GPUs
	// run out of registers for enough workgroups to hide their loads.
	block int

	// tiles is the family of an ordinary matmul.
	tiles family

	// subgroup is the size in which cooperative matrices are multiplied. It is 0
	// where they are not known to be faster than ordinary tiles.
	subgroup int

	registers registerUse

	// rolled keeps loops along K from being unrolled. It is for a compiler
	// that would issue every iteration's loads at once, and spill what they fetch.
	rolled bool
}

const (
	vendorApple = 0x106b

	// honeykrisp is the VkDriverId of Mesa's driver for Apple's GPUs, whose vendor ID is Mesa's.
	honeykrisp = 26

	// moltenVK is the VkDriverId of the driver that runs on Metal.
	moltenVK = 14
)

// registerUse is how much an invocation may keep in registers.
type registerUse struct {
	// inFlight is how many terms it loads from shared memory at once. Beyond
	// that, loops stay rolled, to save registers and the instruction cache.
	inFlight int

	// step is the longest slice along K that a workgroup prefetches.
	step int

	// These are for attention.
	rows, columns int // of its tile of scores
	sums          int // of all its rows
	fetched       int // vec4s that it copies to shared memory at once

	// scarce says that there are none to spare, and no separate ones for uniform values.
	// Attention's offsets and strides are then compiled in, since as parameters they
	// take about 30. Integer tiles are halved, an invocation reduces one column at a
	// time, and matmuls and attention are never joined with other work.
	scarce bool
}

// Mesa's compilers spill none of these.
var (
	manyRegisters = registerUse{inFlight: 4, step: 16, rows: 4, columns: 4, sums: 32, fetched: 9}
	someRegisters = registerUse{inFlight: 4, step: 16, rows: 2, columns: 4, sums: 32, fetched: 9}             // an invocation has 128
	fewRegisters  = registerUse{inFlight: 1, step: 8, rows: 1, columns: 1, sums: 8, fetched: 4, scarce: true} // it has 64
)

// preferences are by Vulkan's vendor ID. The backend reports no cooperative
// matrices for those GPUs of these vendors that only emulate them.
var preferences = map[uint32]preference{
	0x1002:      {block: 128, tiles: staged{}, subgroup: 32, registers: manyRegisters}, // AMD
	vendorApple: {block: 64, tiles: staged{}, registers: someRegisters},
	0x10de:      {block: 128, tiles: staged{}, subgroup: 32, registers: manyRegisters}, // NVIDIA
	0x13b5:      {block: 32, tiles: direct{}, registers: fewRegisters},                 // Arm, whose shared memory is no nearer than its cache
	0x14e4:      {block: 32, tiles: staged{}, registers: fewRegisters},                 // Broadcom
	0x5143:      {block: 64, tiles: staged{}, registers: manyRegisters, rolled: true},  // Qualcomm
	0x8086:      {block: 64, tiles: staged{}, subgroup: 16, registers: manyRegisters},  // Intel
}

func (l *lowering) preference() preference { return preferenceOf(&l.Traits) }

func preferenceOf(t *shader.Traits) preference {
	vendor := t.VendorID
	if t.DriverID == honeykrisp {
		vendor = vendorApple
	}
	if p, ok := preferences[vendor]; ok {
		return p
	}
	return preference{block: 64, tiles: staged{}, registers: manyRegisters}
}

// foldDepth is Fold, for a loop that loads a kernel's operands along K.
func (e *emitter) foldDepth(start, end value, step int, state []value, body func(value, []value) []value) []value {
	if e.l.preference().rolled {
		return e.FoldRolled(start, end, step, state, body)
	}
	return e.Fold(start, end, step, state, body)
}
