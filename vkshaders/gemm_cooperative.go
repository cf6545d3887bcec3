package vkshaders

import (
	"slices"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/kernel"
	"github.com/reprise/reprise/vkshaders/internal/arith"
	"github.com/reprise/reprise/vkshaders/internal/spirv"
	"github.com/reprise/reprise/vkshaders/shader"
)

// A cooperative GEMM runs on tensor cores. It stages its operands in shared memory
// as Float16, as gemm_staged.go does, and each subgroup multiplies cooperative
// matrices from there into Float32 sums.
//
// A matrix is quickest to read with K contiguous. So an operand that lies the other way
// is transposed as it is staged: an invocation loads two runs that are neighbours along
// K, and stores their elements in pairs.
type cooperative struct{ matrixStage }

const cellHalves = 8

func (cooperative) String() string               { return "cooperative" }
func (cooperative) shaders(tiling) shader.Family { return shader.CooperativeGEMM }
func (c cooperative) sharedWords(t tiling) int   { return 4 * c.stageLen(t) }

func (c cooperative) describe(p *shaderSpec, m *gemm) {
	c.matrixStage.describe(p, m)
	p.skipWidening(m)
}

// skipWidening is for a family that stages Float16, through [gemm.pairs].
func (p *shaderSpec) skipWidening(m *gemm) {
	for side := range m.operands {
		m.operands[side].value = unwidened(p.k, m.operands[side].value)
	}
}

// unwidened returns the value to round to Float16 in place of an operand. It skips a
// cast from that type, and then one to it, which is quicker in pairs.
func unwidened(k *kernel.Kernel, operand int) int {
	for _, from := range []ir.DType{ir.Float16, ir.Float32} {
		if v := &k.Values[operand]; v.Op == ir.Cast && k.Values[v.Args[0]].DType == from {
			operand = v.Args[0]
		}
	}
	return operand
}

// cooperativeOrder leaves the order of sums to matrices of one shape, K terms at a time.
func (l *lowering) cooperativeOrder(k *kernel.Kernel, e extents) (gemmOrder, bool) {
	if !k.Half || !l.takes(cooperative{}, l.suitsMatrices(e)) {
		return gemmOrder{}, false
	}
	return l.matrixOrder(e, l.Matrices, func(s shader.MatrixShape) matrixFamily { return cooperative{matrixStage{s, cellHalves}} })
}

func (c cooperative) multiply(m *gemm) {
	m.UseMatrices(c.M, c.N, c.K)
	stage := c.enter(m)
	put := func(f fetch, words []value) {
		first := c.cell(m, f.side, f.offset, f.k)
		if m.operands[f.side].alongK {
			stage.Store(first, spirv.Vector(words...))
			return
		}
		for i, word := range words {
			stage.StoreWord(first.Add(i*c.pitch()), f.k.Shr(1).And(3), word)
		}
	}
	fetches := slices.Concat(c.fetches(m, outer), c.fetches(m, inner))
	c.store(m, stage, m.inStages(fetches, m.loadPairs, put, m.step, c.zeros(m), func(_ value, sums []value) []value {
		for k := 0; k < m.step; k += c.K {
			var rights []value
			for j := range c.count(m, inner) {
				rights = append(rights, c.load(m, stage, inner, j, k))
			}
			for i := range c.count(m, outer) {
				left, line := c.load(m, stage, outer, i, k), sums[i*len(rights):]
				for j, right := range rights {
					line[j] = line[j].AddProduct(left, right)
				}
			}
		}
		return sums
	}))
}

// fetches shares out a step of an operand. Where its runs lie along its side, each fetch
// has two of them. Eight invocations then read neighbouring runs, which coalesces their
// loads, and the next go along K, which spreads their stores over the banks.
func (cooperative) fetches(m *gemm, side int) []fetch {
	if m.operands[side].alongK {
		return m.fetches(side, cellHalves)
	}
	length, pairs := min(m.share(side)/2, cellHalves), m.step/2
	abreast := min(m.block(side)/length, 8)
	fetches := make([]fetch, m.share(side)/(2*length))
	for i := range fetches {
		n := m.Local().Add(i * m.invocations())
		run := n.Shr(log2(abreast*pairs)).MulAdd(abreast, n.And(abreast-1))
		fetches[i] = fetch{side: side, length: length, k: n.Shr(log2(abreast)).And(pairs - 1).Mul(2), offset: run.Mul(length)}
	}
	return fetches
}

// pairs returns some elements of a side's operand as words of two Float16.
func (m *gemm) pairs(side int, elements []value) []value {
	v := &m.k.Values[m.operands[side].value]
	join := arith.PackHalves
	switch {
	case v.DType == ir.Float16:
		join = spirv.JoinHalves
	case m.Halves && v.Op == ir.Load: // there is no arithmetic for a compiler to merge it with
		join = spirv.PackHalves
	}
	words := make([]value, len(elements)/2)
	for i := range words {
		words[i] = join(elements[2*i], elements[2*i+1])
	}
	return words
}
