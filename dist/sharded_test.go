package dist_test

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/checkpoint"
	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/internal/test/enginetest"
	"github.com/reprise/reprise/tensor"
)

func waves(seed, n int, size float64) []float32 {
	values := make([]float32, n)
	for i := range values {
		values[i] = float32(size * math.Sin(float64(seed*1000+i)*1.7))
	}
	return values
}

type layer struct {
	X *tensor.Tensor
	W *tensor.Variable
}

// descent returns a step of gradient descent on a stack of layers, each of which is a checkpoint.
func descent(weights []*tensor.Variable, forward func(*tensor.Scope, layer) *tensor.Tensor) func(*tensor.Scope, *tensor.Tensor) struct{} {
	return func(s *tensor.Scope, x *tensor.Tensor) struct{} {
		x = checkpoint.Sequence(s, weights, 1, x, func(w *tensor.Variable, s *tensor.Scope, x *tensor.Tensor) *tensor.Tensor {
			return forward(s, layer{x, w})
		})
		for i, g := range s.Grad(x.Square().Sum(), weights...) {
			weights[i].Set(s, weights[i].Get(s).Sub(g.Scale(0.05)))
		}
		return struct{}{}
	}
}

// shardedTraining gives each rank a part of every weight, and a batch of another size.
// The reference is one process on the whole batch, with no collective.
func shardedTraining(t *testing.T, r rank) {
	const width, layers, steps = 12, 3, 3
	batch := tensor.From(waves(9, r.Size()*(r.Size()+1)/2*width, 1)).Reshape(-1, width)
	train := func(part func([]float32) []float32, x *tensor.Tensor, forward func(*tensor.Scope, layer) *tensor.Tensor) (weights []*tensor.Variable) {
		for i := range layers {
			weights = append(weights, tensor.NewParam(tensor.From(part(waves(i, width*width, 0.3))).Reshape(-1, width)))
		}
		step := engine.Compile(r.e, descent(weights, forward))
		for range steps {
			_, err := step.Call(r.ctx, x)
			require.NoError(t, err)
		}
		return weights
	}
	want := train(func(w []float32) []float32 { return w }, batch, func(s *tensor.Scope, l layer) *tensor.Tensor {
		return l.X.MatMul(l.W.Get(s)).Tanh()
	})

	gathering := func(s *tensor.Scope, l layer) *tensor.Tensor { return l.X.MatMul(r.AllGather(s, l.W.Get(s))).Tanh() }
	block := engine.Compile(r.e, gathering, engine.DefaultMode(engine.Captured))
	first := r.Rank() * (r.Rank() + 1) / 2
	own := batch.Slice(0, first, first+r.Rank()+1)
	inlined, applied := train(r.part, own, gathering), train(r.part, own, block.Apply)
	for i := range want {
		assert.InDeltaSlice(t, r.part(load(t, want[i])), load(t, inlined[i]), 1e-5)
		assert.Equal(t, load(t, inlined[i]), load(t, applied[i]), "a compiled block changed the bits")
	}
	assert.Greater(t, math.Abs(float64(enginetest.Floats(t, tensor.From(load(t, want[0])).Sub(tensor.From(waves(0, width*width, 0.3))).Abs().Max())[0])), 1e-3, "nothing was learnt")
}

// crowdedCache gives rank 1 more values than an eager call's cache holds. If it dropped
// the region's result, it would gather again when the others do not.
func crowdedCache(t *testing.T, r rank) {
	w, rows := tensor.NewParam(tensor.Ones(1)), 1
	if r.Rank() == 1 {
		rows = 9 << 20
	}
	require.NoError(t, engine.Run(r.ctx, r.e, func(s *tensor.Scope) error {
		loss := checkpoint.Run(s, func(s *tensor.Scope) *tensor.Tensor {
			return r.AllGather(s, w.Get(s)).Sum().BroadcastTo(rows).Neg()
		}).Square().Max()
		total := r.AllReduce(s, loss)
		n := float32(r.Size())
		assert.Equal(t, []float32{n * n * n}, enginetest.Floats(t, total))
		assert.InEpsilon(t, 2*n*n, enginetest.Floats(t, s.Grad(loss, w)[0])[0], 1e-3)
		return nil
	}))
}
