package nn_test

import (
	"math"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/checkpoint"
	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/internal/test/enginetest"
	"github.com/reprise/reprise/internal/test/fixture"
	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/tensor"
)

func TestWhatASequenceIsPaddedWithHasNoEffect(t *testing.T) {
	layer, x := nn.NewLSTM(newRand(), 2, 3), tensor.Normal(newRand(), 1, 2, 2)
	require.NoError(t, engine.Run(t.Context(), enginetest.Open(t, "cpu"), func(s *tensor.Scope) error {
		_, want := layer.Forward(s, x, nil, nn.LSTMState{})
		padded := x.PadWith(math.NaN(), 1, 0, 2).PadWith(math.NaN(), 0, 0, 1) // the second row is all padding
		_, got := layer.Forward(s, padded, tensor.From([]int{2, 0}), nn.LSTMState{})
		near := fixture.Tolerance{Abs: 1e-6}
		fixture.Equal(t, want.Cell.Pad(0, 0, 1), got.Cell, near)
		fixture.Equal(t, s.Grad(want.Hidden.Sum(), layer.Input.Weight)[0], s.Grad(got.Hidden.Sum(), layer.Input.Weight)[0], near)
		return nil
	}))
}

func TestALongSequencesGradientHasTheSameBitsHoweverItIsRun(t *testing.T) {
	layer, e := nn.NewGRU(newRand(), 2, 3), enginetest.Open(t, "cpu")
	fn := engine.Compile(e, func(s *tensor.Scope, checkpointed bool) *tensor.Tensor {
		forward := func(s *tensor.Scope) *tensor.Tensor {
			all, _ := layer.Forward(s, tensor.Normal(newRand(), 2, 12, 2), nil, nil)
			return all.Sum()
		}
		if checkpointed {
			return s.Grad(checkpoint.Run(s, forward), layer.Input.Weight)[0]
		}
		return s.Grad(forward(s), layer.Input.Weight)[0]
	})
	want, err := fn.Call(t.Context(), false)
	require.NoError(t, err)
	for _, mode := range enginetest.AllModes {
		got, err := fn.Call(engine.WithMode(t.Context(), mode), true)
		require.NoError(t, err)
		fixture.Equal(t, want, got, exact, mode.String())
	}
}

func TestAStackDropsOnlyBetweenItsLayers(t *testing.T) {
	stack, x := nn.NewStackedLSTM(newRand(), 3, 4, 2, nn.Bidirectional()), tensor.Normal(newRand(), 2, 5, 3)
	stack.Dropout = 1
	require.NoError(t, engine.Run(t.Context(), enginetest.Open(t, "cpu"), func(s *tensor.Scope) error {
		all, last := stack.Forward(s.WithTraining(true), x, nil, nn.LSTMState{})
		_, bottom := stack.Layers[0].Forward(s, x, nil, nn.LSTMState{})
		top, _ := stack.Layers[1].Forward(s, tensor.Zeros(2, 5, 8), nil, nn.LSTMState{})
		fixture.Equal(t, bottom.Cell, last.Cell.Select(0, 0), exact)
		fixture.Equal(t, top, all.Chunk(2, 2)[0], exact)
		return nil
	}))
}
