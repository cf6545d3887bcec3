package nn

import (
	"math"
	"math/rand/v2"
	"slices"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/tensor"
)

// sizes checks the shape of a new weight.
func (o op) sizes(dims ...int) {
	if slices.Min(dims) < 1 {
		o.Failf("the weight would be %v; every size must be at least 1", dims)
	}
	o.Shape(dims)
}

// drawable checks the generator and the shape of a weight that is to be drawn.
func (o op) drawable(rng *rand.Rand, dims ...int) {
	if o.sizes(dims...); rng == nil {
		o.Failf("the generator is nil; make one with rand.New(rand.NewPCG(seed, 0))")
	}
}

// uniform returns a parameter that is drawn from (−bound, bound).
func (o op) uniform(rng *rand.Rand, bound float64, dims ...int) *tensor.Variable {
	o.drawable(rng, dims...)
	data := make([]float32, ir.Shape(dims).Len())
	for i := range data {
		data[i] = float32(bound * (2*rng.Float64() - 1))
	}
	return tensor.NewParam(tensor.From(data, dims...))
}

// affine returns a weight [out, ...] and a bias [out], both within ±1/√(inputs
// to each output). That is what PyTorch's Kaiming rule comes to.
func (o op) affine(rng *rand.Rand, dims ...int) (weight, bias *tensor.Variable) {
	bound := 1 / math.Sqrt(float64(ir.Shape(dims[1:]).Len()))
	return o.uniform(rng, bound, dims...), o.uniform(rng, bound, dims[0])
}
