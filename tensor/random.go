package tensor

import (
	"math"
	"math/rand/v2"

	"github.com/reprise/reprise/backend/hostmem"
	"github.com/reprise/reprise/internal/trace"
)

// Uniform returns a free float32 tensor that is drawn from [0, 1), such as a
// weight's first value. In a compiled function, use [Scope.Uniform].
func Uniform(rng *rand.Rand, dims ...int) *Tensor { return drawn("Uniform", rng, rng.Float32, dims) }

// Normal is as [Uniform], from the standard normal distribution.
func Normal(rng *rand.Rand, dims ...int) *Tensor {
	return drawn("Normal", rng, func() float32 { return float32(rng.NormFloat64()) }, dims)
}

func drawn(name string, rng *rand.Rand, draw func() float32, dims []int) *Tensor {
	o := begin(name)
	if rng == nil {
		o.Failf("the generator is nil; make one with rand.New(rand.NewPCG(seed, 0))")
	}
	values, err := hostmem.Make[float32](o.shape(dims).Len())
	trace.Must(name, err)
	for i := range values {
		values[i] = draw()
	}
	if len(dims) == 0 {
		return Scalar(values[0])
	}
	return From(values, dims...)
}

// WithKey returns a scope whose random numbers depend on key alone, and not on
// the engine's seed or its earlier calls. The key is one or two integers, such
// as a request's seed and its step.
func (s *Scope) WithKey(key *Tensor) *Scope {
	o := s.begin("WithKey", key)
	if !o.x.DType.IsInt() || o.x.Len() < 1 || o.x.Len() > 2 {
		o.Failf("a key is one or two integers, not %d of %v", o.x.Len(), o.x.DType)
	}
	return (*Scope)(s.state().WithKey(o.x))
}

// bits draws random int32s.
func (s *Scope) bits(name string, dims []int) *Tensor {
	o := s.begin(name)
	return o.end(s.state().Bits(o.shape(dims)))
}

// Uniform draws float32s from [0, 1). They follow from the engine's seed, the
// number of earlier calls that drew, and the number of earlier draws in this
// call; and have the same bits on every device and in every mode.
func (s *Scope) Uniform(dims ...int) *Tensor { return s.uniform("Uniform", dims) }

func (s *Scope) uniform(name string, dims []int) *Tensor {
	const steps = 1 << 24 // what a float32 holds exactly
	bits := s.bits(name, dims)
	return bits.And(FullLike(bits, steps-1)).Cast(Float32).Scale(1.0 / steps)
}

// Normal draws float32s from the standard normal distribution.
func (s *Scope) Normal(dims ...int) *Tensor {
	radius := s.uniform("Normal", dims).oneMinus().Log().Scale(-2).Sqrt()
	return radius.Mul(s.Uniform(dims...).Scale(2 * math.Pi).Cos())
}

// RandInt draws int32s from [0, n).
func (s *Scope) RandInt(n int, dims ...int) *Tensor {
	if n < 1 || n > math.MaxInt32 {
		s.begin("RandInt").Failf("n is %d; it must be from 1 to %d", n, math.MaxInt32)
	}
	// With 62 bits, the bias of a remainder is too small to see.
	_, _, rest := s.wideBits("RandInt", dims).truncatedRemainder("RandInt", Full(Int64, float64(n)))
	return rest.Cast(Int32)
}

// wideBits draws int64s from [0, 2⁶²).
func (s *Scope) wideBits(name string, dims []int) *Tensor {
	half := func() *Tensor { return s.bits(name, dims).And(Full(Int32, math.MaxInt32)).Cast(Int64) }
	return half().Scale(1 << 31).Add(half())
}

// Permutation draws an order of the int32s from 0 to n−1. Its first k are a sample
// without replacement.
func (s *Scope) Permutation(n int) *Tensor {
	// A sort keeps ties in order, which 62 bits make too rare to see.
	return s.wideBits("Permutation", []int{n}).ArgSort(0, false)
}

// Categorical draws an int32 position along the last axis of logits, with the
// probabilities that their softmax gives. A row that has NaN or +Inf, or only
// −Inf, has none: the call that draws from it fails, and writes no variable.
func (s *Scope) Categorical(logits *Tensor) *Tensor {
	o := s.begin("Categorical", logits)
	scores, top := s.perturbed(o, logits)
	position := scores.ArgMax(-1).MaskedFill(top.Squeeze(-1).IsFinite().Not(), -1)
	const fault = "a row of logits has NaN or +Inf, or only −Inf, so it has no probabilities; each needs a finite largest logit."
	return o.end(o.Index(position.node(), fault, logits.Dim(-1)))
}

// CategoricalDistinct draws k times from each row of logits [..., classes] without
// replacement, and returns the positions [..., k] in the order drawn. It fails as
// [Scope.Categorical] does, and also if a row has fewer than k finite logits.
func (s *Scope) CategoricalDistinct(logits *Tensor, k int) *Tensor {
	o := s.begin("CategoricalDistinct", logits)
	scores, _ := s.perturbed(o, logits)
	if k < 0 || k > logits.Dim(-1) {
		o.Failf("k is %d; it must be from 0 to the number of classes, %d", k, logits.Dim(-1))
	}
	best, positions := scores.TopK(k, -1)
	const fault = "a row of logits has NaN or +Inf, or too few that are finite; each needs a finite logit for every draw."
	return o.end(o.Index(positions.MaskedFill(best.IsFinite().Not(), -1).node(), fault, logits.Dim(-1)))
}

// perturbed returns logits plus Gumbel noise, whose order is that of draws without
// replacement, and each row's largest logit.
func (s *Scope) perturbed(o op, logits *Tensor) (scores, top *Tensor) {
	o.Floats(o.x)
	if o.x.Shape[o.axis(-1)] == 0 {
		o.Failf("the last axis is empty; there must be at least one class")
	}
	wide := logits.Cast(Float32)
	top = wide.MaxKeep(-1)
	gumbel := s.Uniform(o.x.Shape...).Clamp(0x1p-25, 1).Log().Neg().Log().Neg()
	// Large logits would round the noise away, so they are shifted first.
	return wide.Sub(top).Add(gumbel), top
}
