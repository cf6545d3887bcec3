// Package probe has a small computation for each family of shaders, and checks a
// device's results for it against the host's.
package probe

import (
	"fmt"
	"math"
	"math/rand/v2"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/oracle"
	"github.com/reprise/reprise/graph/quant"
	"github.com/reprise/reprise/vkshaders/shader"
)

// tolerance is two ulps of a Float16. A probe is to find wrong code, which is
// wrong by far more than any rounding that Vulkan allows.
const tolerance = 0x1p-9

// Probe is a graph, with the contents of its parameters.
type Probe struct {
	ir.Graph

	// Force, as Traits.Force, selects the family on a device that would not choose
	// it for these sizes.
	Force shader.KernelConfig

	exact  bool // no rounding is forgiven
	values [][]ir.Scalar
	rng    *rand.Rand
}

// For returns a family's probe, which is the same every time.
func For(family shader.Family) *Probe {
	p := &Probe{rng: rand.New(rand.NewPCG(1, 2))}
	p.Results = graphs[family](p)
	return p
}

// Input returns the bytes of a parameter.
func (p *Probe) Input(param int) []byte {
	n := p.Params[param]
	data := ir.NewBytes(n.Bytes())
	for i, v := range p.values[param] {
		n.DType.Put(data, i, v)
	}
	return data
}

// Check returns an error unless the bytes of the results are right, but for rounding.
func (p *Probe) Check(results [][]byte) error {
	for i, want := range oracle.Run(&p.Graph, p.values).Results {
		dt := p.Results[i].DType
		for j, w := range want {
			g := dt.At(results[i], j)
			if g != w && (!dt.IsFloat() || !p.near(dt.Float64(g), dt.Float64(w))) {
				return fmt.Errorf("element %d of result %d is %s, and the host gives %s", j, i, dt.Format(g), dt.Format(w))
			}
		}
	}
	return nil
}

// near reports whether a float that has other bits than it should is right all the same.
func (p *Probe) near(got, want float64) bool {
	return math.IsNaN(got) && math.IsNaN(want) || !p.exact && math.Abs(got-want) <= tolerance*(1+math.Abs(want))
}

// param adds a parameter whose elements come from draw.
func (p *Probe) param(dt ir.DType, shape ir.Shape, draw func() float64) *ir.Node {
	values := make([]ir.Scalar, shape.Len())
	for i := range values {
		values[i] = dt.Scalar(draw())
	}
	n := ir.NewParam(dt, shape)
	p.Params, p.values = append(p.Params, n), append(p.values, values)
	return n
}

// listed adds a vector of some numbers, and then of their negatives.
func (p *Probe) listed(dt ir.DType, numbers ...float64) *ir.Node {
	i := -1
	return p.param(dt, ir.Shape{2 * len(numbers)}, func() float64 {
		i++
		return numbers[i%len(numbers)] * float64(1-2*(i/len(numbers)))
	})
}

// fractions adds multiples of 1/64 between −1 and 1. Every type of float holds
// them, and sums of their products are exact in any order.
func (p *Probe) fractions(dt ir.DType, shape ...int) *ir.Node {
	return p.param(dt, shape, func() float64 { return float64(p.rng.IntN(127)-63) / 64 })
}

func (p *Probe) floats(shape ...int) *ir.Node { return p.fractions(ir.Float32, shape...) }

// ints adds whole numbers from lo to before hi.
func (p *Probe) ints(dt ir.DType, lo, hi int64, shape ...int) *ir.Node {
	return p.param(dt, shape, func() float64 { return float64(lo + p.rng.Int64N(hi-lo)) })
}

// quantized adds weights of some bits, in blocks along their rows.
func (p *Probe) quantized(bits, rows, cols int) *ir.Node {
	f := quant.ByID(bits)
	words := p.ints(ir.Int32, math.MinInt32, math.MaxInt32, rows, cols*bits/32)
	scales := p.param(ir.BFloat16, ir.Shape{rows, cols / f.Block}, func() float64 { return math.Ldexp(1, -bits-p.rng.IntN(3)) })
	return ir.NewDequantize(f, words, scales)
}

// superBlocks adds weights in a format that has multiples, with one block to a row.
func (p *Probe) superBlocks(f *quant.Format, rows int) *ir.Node {
	const floats = 0x9400_1800 // a scale of 2⁻⁹, and an offset of −2⁻¹⁰
	perBlock, drawn := f.Planes[1].PerBlock, -1
	scales := p.param(ir.Int32, ir.Shape{rows, perBlock}, func() float64 {
		word := p.rng.Uint32()
		if drawn++; drawn%perBlock == 0 {
			word = floats
		}
		return float64(int32(word))
	})
	return ir.NewDequantize(f, p.ints(ir.Int32, math.MinInt32, math.MaxInt32, rows, f.Planes[0].PerBlock), scales)
}
