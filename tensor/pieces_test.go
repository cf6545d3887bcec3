package tensor_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/internal/test/enginetest"
	"github.com/reprise/reprise/tensor"
)

// The slices overlap, leave gaps and lie along both axes.
func TestTheGradientsOfManySlicesAddUp(t *testing.T) {
	const side = 40
	rng, x := newRand(), tensor.Ones(side, side)
	loss, want := x.Sum(), make([]float32, side*side)
	for i := range want {
		want[i] = 1
	}
	for weight := range 30 {
		axis, start := weight%2, rng.IntN(side-4)
		end := start + rng.IntN(4)
		loss = loss.Add(x.Slice(axis, start, end).Sum().Scale(float64(weight)))
		for i := range want {
			if at := [2]int{i / side, i % side}[axis]; at >= start && at < end {
				want[i] += float32(weight)
			}
		}
	}
	assert.Equal(t, want, enginetest.Floats(t, tensor.Grad(loss, x)[0]))
}

func TestTheGradientOfASequencesStepsIsNotQuadratic(t *testing.T) {
	fn := engine.Compile(enginetest.Open(t, "cpu"), func(_ *tensor.Scope, x *tensor.Tensor) *tensor.Tensor {
		loss := tensor.Zeros()
		for _, step := range x.Unbind(0) {
			loss = loss.Add(step.Sin().Sum())
		}
		return tensor.Grad(loss, x)[0]
	})
	flops := func(length int) (sum int64) {
		plan, err := fn.Explain(t.Context(), tensor.Ones(length, 16))
		require.NoError(t, err)
		for _, k := range plan.Kernels {
			sum += k.FLOPs
		}
		return sum
	}
	assert.Less(t, flops(256), 6*flops(64))
}
