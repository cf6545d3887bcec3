package run

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/internal/test/enginetest"
	"github.com/reprise/reprise/onnx/internal/model"
	"github.com/reprise/reprise/onnx/internal/ops"
	"github.com/reprise/reprise/tensor"
)

// doubling doubles a constant n times, and stacks its values. Its other outputs are x, and Relu(x) twice.
func doubling(t *testing.T) *Program {
	body := graphOf("i going v", "going twice copy", nodeOf("twice = Add v v"), nodeOf("copy = Relu v"))
	loop := nodeOf("y all = Loop n yes start", graphAttr("body", body))
	m := modelOf(graphOf("n x", "y all x r again", loop, nodeOf("r = Relu x"), nodeOf("again = Identity r")),
		initializer(t, "yes", model.Bool, true), initializer(t, "start", model.Float32, float32(3)))
	p, err := Load(m, Options{})
	require.NoError(t, err)
	require.Empty(t, p.Problems)
	return p
}

func TestReleasingAnOutputHarmsNothingElse(t *testing.T) {
	enginetest.Devices(t, func(t *testing.T, open func(...engine.Option) *engine.Engine) {
		s, x := NewSession(open(), doubling(t)), tensor.From([]float32{-1, 2})
		for range 2 {
			outputs, err := s.Run(t.Context(), ops.Tensors(tensor.Scalar(int64(0)), x))
			require.NoError(t, err)
			for i, want := range [][]float32{{3}, nil, {-1, 2}, {0, 2}, {0, 2}} {
				assert.True(t, slices.Equal(want, enginetest.Floats(t, outputs[i].Tensor)), "output %d", i)
				outputs[i].Tensor.Release()
			}
		}
	})
}

func TestPiecesDoNotBorrowTheirResults(t *testing.T) {
	s := NewSession(enginetest.Open(t, "cpu"), doubling(t), engine.BorrowResults(), engine.DefaultMode(engine.Captured))
	outputs, err := s.Run(t.Context(), ops.Tensors(tensor.Scalar(int64(4)), tensor.Zeros(1)))
	require.NoError(t, err)
	assert.Equal(t, []float32{3, 6, 12, 24}, enginetest.Floats(t, outputs[1].Tensor))
}

func TestADynamicAxisCoversEveryPiece(t *testing.T) {
	enginetest.Devices(t, func(t *testing.T, open func(...engine.Option) *engine.Engine) {
		e := open()
		s := NewSession(e, branching(t), engine.DynamicAxis("x", 0), engine.CompileLimit(1), engine.DefaultMode(engine.Captured))
		for n := 2; n < 6; n++ {
			x := tensor.From(append(slices.Repeat([]float32{1}, n), -1))
			assert.Equal(t, slices.Repeat([]float32{2}, n), firstOutput(t.Context(), t, s, x, tensor.Scalar(float32(1))))
		}
		assert.Zero(t, e.Stats().EagerFallbacks)
	})
}

func TestALongLoopEndsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	_, err := NewSession(enginetest.Open(t, "cpu"), doubling(t)).Run(ctx, ops.Tensors(tensor.Scalar(int64(ops.MaxIterations)), tensor.Zeros(1)))
	assert.ErrorIs(t, err, context.DeadlineExceeded)
}

func TestAWeightThatLendsAShapeItsTypeIsStillTrained(t *testing.T) {
	p := loaded(t, modelOf(graphOf("x", "y",
		nodeOf("size = CastLike two w"), nodeOf("to = Cast size", intAttr("to", int64(model.Int64))),
		nodeOf("scaled = Mul x w"), nodeOf("y = Reshape scaled to")),
		initializer(t, "two", model.Int64, []int64{2}, 1), initializer(t, "w", model.Float32, []float32{1, 10}, 2)))
	require.Contains(t, p.Variables, "w")
	assert.True(t, p.Variables["w"].Trainable())
}

func TestAnAttributeThatWouldBeIgnoredIsAnError(t *testing.T) {
	for want, attrs := range map[string][]*model.Attribute{
		`has attribute "axis" twice`: {intAttr("axis", 0), intAttr("axis", 1)},
		"the node is in none":        {{Name: "axis", Kind: model.AttrInt, Reference: "outer"}},
	} {
		_, err := Load(modelOf(graphOf("x", "y", nodeOf("y = Softmax x", attrs...))), Options{})
		assert.ErrorContains(t, err, want)
	}
}
