package probe

import (
	"math"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/quant"
	"github.com/reprise/reprise/vkshaders/shader"
)

// graphs has the results of each family's probe. Each is a few shaders, at sizes
// that need several workgroups and leave the last of them partly idle.
var graphs = map[shader.Family]func(*Probe) []*ir.Node{
	shader.Map: func(p *Probe) []*ir.Node {
		x, n := p.floats(65, 68), p.ints(ir.Int64, -1<<40, 1<<40, 301)
		e := ir.Apply(ir.Exp, x)
		return []*ir.Node{
			ir.Apply(ir.Div, ir.Apply(ir.Tanh, x), ir.Apply(ir.Sqrt, e)),
			ir.Apply(ir.Log, ir.Apply(ir.Add, e, e.Like(1))).Cast(ir.Float16),
			ir.Apply(ir.Mul, n, n.Like(-3)),
		}
	},

	shader.Float16: halves,

	shader.SerialReduction: func(p *Probe) []*ir.Node {
		x := p.floats(131, 12)
		return []*ir.Node{x.Reduce(ir.ReduceSum, 1), x.Reduce(ir.ReduceMax, 1).Cast(ir.Float16)}
	},
	shader.SharedReduction:   rowReductions,
	shader.SubgroupReduction: rowReductions,

	shader.PlainGEMM:         func(p *Probe) []*ir.Node { return []*ir.Node{p.floats(13, 19).MatMul(p.floats(19, 11))} },
	shader.LooseGEMM:         forced("loose", gemm),
	shader.DirectGEMM:        forced("direct", gemm),
	shader.StagedGEMM:        forced("staged", gemm),
	shader.CooperativeGEMM:   forced("cooperative", halfGEMM),
	shader.PairedGEMM:        forced("paired", halfGEMM),
	shader.IntegerGEMM:       forced("integer", integerGEMM),
	shader.IntegerMatrixGEMM: forced("integer-matrix", integerGEMM),
	shader.GEMV: func(p *Probe) []*ir.Node {
		const k, cols = 544, 36
		x := p.floats(1, k)
		return []*ir.Node{
			x.MatMul(p.floats(k, cols)), x.MatMul(p.floats(cols, k).Swap(0, 1)), x.MatMul(p.quantized(4, cols, k).Swap(0, 1)),
			p.floats(12, k).MatMul(p.quantized(8, cols, k).Swap(0, 1)), ir.NewIntegerMatMul(p.quantized(8, 3, k), p.quantized(4, cols, k)),
			p.floats(1, quant.SuperBlock).MatMul(p.superBlocks(quant.Q6K, cols).Swap(0, 1)),
			ir.NewIntegerMatMul(p.quantized(8, 1, quant.SuperBlock), p.superBlocks(quant.Q4K, cols)),
		}
	},

	shader.Attention: func(p *Probe) []*ir.Node {
		prefill, logSumExp := ir.NewAttention(p.attention(37, 70))
		decode, _ := ir.NewAttention(p.attention(1, 300))
		return []*ir.Node{prefill, logSumExp, decode}
	},
	shader.AttentionGrad: func(p *Probe) []*ir.Node { return p.attentionGrad(p.attention(21, 70)) },
	shader.AttentionOptions: func(p *Probe) []*ir.Node {
		prefill, logSumExp := ir.NewAttention(p.biasedAttention(37))
		a := p.attention(1, 300)
		a.K, a.V = p.fractions(ir.Float16, 7, 1, 20, a.Q.Shape[3]), p.fractions(ir.BFloat16, 7, 1, 20, a.Q.Shape[3])
		a.Pages = p.ints(ir.Int32, 0, 7, 1, 15)
		decode, _ := ir.NewAttention(a)
		return []*ir.Node{prefill, logSumExp, decode}
	},
	shader.AttentionOptionsGrad: func(p *Probe) []*ir.Node { return p.attentionGrad(p.biasedAttention(21)) },
	shader.CooperativeAttention: forced("cooperative", func(p *Probe) []*ir.Node {
		mixed, logSumExp := ir.NewAttention(inHalves(p.biasedAttention(37)))
		a := p.attention(37, 200)
		a.K, a.V, a.Precision = p.fractions(ir.Float16, a.K.Shape...), p.fractions(ir.Float16, a.V.Shape...), ir.HalfCacheAttention
		prefill, _ := ir.NewAttention(a)
		return []*ir.Node{mixed, logSumExp, prefill}
	}),
	shader.CooperativeAttentionGrad: forced("cooperative", func(p *Probe) []*ir.Node { return p.attentionGrad(inHalves(p.biasedAttention(21))) }),

	shader.Scan:           func(p *Probe) []*ir.Node { return []*ir.Node{p.floats(5, 1100).CumSum(1)} },
	shader.Sort:           func(p *Probe) []*ir.Node { return []*ir.Node{p.ints(ir.Int32, -99, 99, 5, 300).ArgSort(1, false)} },
	shader.Select:         func(p *Probe) []*ir.Node { return []*ir.Node{p.ints(ir.Int32, -99, 99, 3, 1100).TopK(1, 20)} },
	shader.Scatter:        func(p *Probe) []*ir.Node { return p.scatter(100, 5, 5) },
	shader.PrivateScatter: func(p *Probe) []*ir.Node { return p.scatter(17_001, 1, 1) },
	shader.SortedScatter:  func(p *Probe) []*ir.Node { return p.scatter(300, 33, 1) },

	shader.Joined: func(p *Probe) []*ir.Node {
		return []*ir.Node{
			ir.Apply(ir.Neg, p.floats(301)), p.floats(3, 200).Reduce(ir.ReduceSum, 1), p.floats(5, 70).Reduce(ir.ReduceMax, 1),
			p.floats(13, 19).MatMul(p.floats(19, 11)),
		}
	},
	shader.Cuttable: func(p *Probe) []*ir.Node { return []*ir.Node{ir.Apply(ir.Neg, p.floats(30_004))} },
}

// halves converts subnormals, ties, the numbers around overflow, infinities and NaN. It
// also has what a compiler might shorten: a round trip, and a product that is a tie only
// once it has been rounded to 32 bits.
func halves(p *Probe) []*ir.Node {
	p.exact = true
	numbers := []float64{
		0, 0x1p-25, 0x1.02p-25, 0x1p-24, 0x3p-25, 0x1.ff8p-15, 0x1.ffcp-15, 0x1p-14, 0x1.002p0, 0x1.006p0, 0x1.001ffep0, 0x1.003p0,
		65504, 65519, 65520, 1e10, math.Inf(1), math.NaN(),
	}
	x := p.listed(ir.Float32, numbers...)
	product := ir.Apply(ir.Mul, p.listed(ir.Float32, 0x1.001ffep0), p.listed(ir.Float32, 0x1.000002p0))
	return []*ir.Node{
		x.Cast(ir.Float16), p.listed(ir.Float16, numbers...).Cast(ir.Float32),
		ir.Apply(ir.Neg, x).Cast(ir.Float16).Cast(ir.Float32), product.Cast(ir.Float16),
	}
}

// The sizes of a GEMM that is just large enough to be tiled.
const gemmM, gemmN, gemmK = 68, 76, 64

func forced(family shader.KernelConfig, results func(*Probe) []*ir.Node) func(*Probe) []*ir.Node {
	return func(p *Probe) []*ir.Node {
		p.Force = family
		return results(p)
	}
}

func gemm(p *Probe) []*ir.Node {
	x := p.floats(gemmM, gemmK)
	return []*ir.Node{x.MatMul(p.floats(gemmK, gemmN)), x.MatMul(p.quantized(8, gemmN, gemmK).Swap(0, 1))}
}

// integerGEMM has the simplest weights, and some with both offsets and groups of 16.
func integerGEMM(p *Probe) []*ir.Node {
	return []*ir.Node{
		ir.NewIntegerMatMul(p.quantized(8, gemmM, gemmK), p.quantized(4, gemmN, gemmK)),
		ir.NewIntegerMatMul(p.quantized(8, 19, quant.SuperBlock), p.superBlocks(quant.Q2K, 37)),
	}
}

func halfGEMM(p *Probe) []*ir.Node {
	return []*ir.Node{p.fractions(ir.Float16, gemmM, gemmK).MatMul(p.fractions(ir.Float16, gemmK, gemmN))}
}

// rowReductions has rows for one subgroup, and for many.
func rowReductions(p *Probe) (results []*ir.Node) {
	for _, length := range []int{300, 2100} {
		x := p.floats(3, length)
		n := ir.Apply(ir.Mul, x, x.Like(64)).Cast(ir.Int32)
		product := ir.Apply(ir.Mul, x, p.floats(3, length)) // whose greatest is in one place only
		results = append(results, x.Reduce(ir.ReduceSum, 1), n.Reduce(ir.ReduceSum, 1), product.Reduce(ir.ReduceMax, 1))
	}
	return results
}

// attention is causal, with two heads that share their keys, of which the last few are unused.
func (p *Probe) attention(queries, keys int) ir.AttentionArgs {
	const width, unused = 64, 3
	constant := func(n int) *ir.Node { return p.ints(ir.Int32, int64(n), int64(n+1), 1) }
	return ir.AttentionArgs{
		Q: p.floats(1, 2, queries, width), K: p.floats(1, 1, keys, width), V: p.floats(1, 1, keys, width),
		KeyLen: constant(keys - unused), QueryOffset: constant(keys - unused - queries), Scale: 0.5, Causal: true,
	}
}

// biasedAttention adds a bias that the heads share, a window and a soft cap.
func (p *Probe) biasedAttention(queries int) ir.AttentionArgs {
	const keys = 70
	a := p.attention(queries, keys)
	a.Bias, a.Window, a.SoftCap = p.fractions(ir.Float16, 1, 1, queries, keys), 25, 2
	return a
}

func inHalves(a ir.AttentionArgs) ir.AttentionArgs {
	a.Precision = ir.HalfAttention
	return a
}

func (p *Probe) attentionGrad(a ir.AttentionArgs) []*ir.Node {
	out, logSumExp := ir.NewAttention(a)
	return ir.NewAttentionGrad(a, out, logSumExp, p.floats(out.Shape...))
}

// scatter adds updates to a table's columns, for which there are so many lists of indices.
func (p *Probe) scatter(updates, cols, lists int) []*ir.Node {
	const elements = 37
	index := p.ints(ir.Int32, 0, elements, updates, lists).Broadcast(ir.Shape{updates, cols})
	return []*ir.Node{p.floats(elements, cols).ScatterAdd(0, index, p.floats(updates, cols))}
}
