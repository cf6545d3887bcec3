package vkshaders

import (
	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/kernel"
)

// operand is one of the two matrices of a GEMM.
type operand struct {
	value int

	// alongK says that neighbouring invocations should load neighbours along
	// K, and not along the operand's side.
	alongK bool

	blocks *blocks // if it is quantised weights in whole blocks
}

// blocks are quantised weights whose format has a layout, and whose blocks run along a role.
type blocks struct {
	*weights
	role kernel.Role
}

// operandsOf returns the arguments of a kernel's MatMul value, by side.
func operandsOf(k *kernel.Kernel, sides [2]kernel.Role) [2]int {
	args := k.Values[resultOf(k)].Args
	if sides == upright {
		return [2]int{args[0], args[1]}
	}
	return [2]int{args[1], args[0]}
}

// describeLayouts sets alongK, for a family whose invocations share their loads.
func (p *shaderSpec) describeLayouts(m *gemm) {
	for side := range m.operands {
		m.operands[side].alongK = p.flag(runsAlongK(p.k, m.operands[side].value, m.sides[side]))
	}
}

func (p *shaderSpec) describeOperand(t tiling, side int) operand {
	k, role := p.k, t.sides[side]
	f := operand{value: operandsOf(k, t.sides)[side]}
	v := &k.Values[f.value]
	if k.BlocksAlong(v, kernel.K) {
		role = kernel.K
	}
	if p.flag(!p.l.Plain && hasRuns(k, v, role)) {
		p.fixed(int(role))
		f.blocks = &blocks{p.nodes[f.value].weights, role}
	}
	return f
}

// isContiguous reports whether neighbours along a role are neighbours in memory.
func isContiguous(k *kernel.Kernel, index kernel.Affine, role kernel.Role) bool {
	first, end := dimsOf(k, role)
	return end > first && abs(index.Strides[end-1]) == 1
}

// runsAlongK reports whether more of an operand's loads are contiguous along
// K than along its side.
func runsAlongK(k *kernel.Kernel, operand int, side kernel.Role) bool {
	if v := &k.Values[operand]; v.Op == ir.Dequantize {
		return isContiguous(k, v.Index, kernel.K)
	}
	votes := 0
	for i, needed := range k.Needed(nil, operand) {
		switch v := &k.Values[i]; {
		case !needed || v.Op != ir.Load || !k.Moves(v.Index, kernel.K):
		case isContiguous(k, v.Index, side):
			votes--
		case isContiguous(k, v.Index, kernel.K):
			votes++
		}
	}
	return votes > 0
}

// patch returns the elements of a side's operand at some places along that side
// and along K, with K varying fastest. Beyond the end of K they are zero.
// Each list is a run whose length is a power of two up to maxStep,
// and which starts at a multiple of that.
func (m *gemm) patch(side int, across, ks []place) []value {
	f, role := m.operands[side], m.sides[side]
	at := func(i, d int) point { return m.batch.with(role, across[i]).with(kernel.K, ks[d]) }
	elements := make([]value, len(across)*len(ks))
	switch {
	case f.blocks == nil:
		for i := range elements {
			elements[i] = m.frame(at(i/len(ks), i%len(ks))).value(f.value)
		}
	case f.blocks.role == kernel.K:
		for i := range across {
			copy(elements[i*len(ks):], m.runFrom(f.blocks, at(i, 0), len(ks)).floats())
		}
	default:
		for d := range ks {
			for i, weight := range m.runFrom(f.blocks, at(0, d), len(across)).floats() {
				elements[i*len(ks)+d] = weight
			}
		}
	}
	for i, v := range elements {
		elements[i] = ks[i%len(ks)].valid.Select(v, m.Zero(v.Type()))
	}
	return elements
}
