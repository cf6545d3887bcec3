package vk

import (
	"slices"
	"unsafe"
)

// readHalfDot follows readNarrowTypes. Its extension is newer than the registry that
// constants.go and structs.go are tested against.
func (p *Physical) readHalfDot(offered []string) {
	const extension, structureType = "VK_VALVE_shader_mixed_float_dot_product", 1000673000
	if !p.Float16 || !slices.Contains(offered, extension) {
		return
	}
	has := struct {
		SType             uint32
		PNext             unsafe.Pointer
		Float16AccFloat32 uint32
		others            [3]uint32 // for other types
	}{SType: structureType}
	readFeature(p, &has)
	if p.HalfDot = has.Float16AccFloat32 != 0; p.HalfDot {
		has.others = [3]uint32{}
		p.extensions = append(p.extensions, extension)
		link(&p.features, &has, &has.PNext)
	}
}
