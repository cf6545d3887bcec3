package dist_test

import (
	"context"
	"errors"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/internal/test/enginetest"
	"github.com/reprise/reprise/tensor"
)

// fault is what goes wrong in a step.
type fault struct {
	Label *tensor.Tensor
	Early bool // a wrong op before the first collective
	Late  bool // and one after the last
	Panic bool
}

// failures makes rank 1 fail in each way, between steps that work.
func failures(t *testing.T, r rank) {
	e := enginetest.Open(t, r.e.Device().Spec)
	steps, table := tensor.NewVariable(tensor.Zeros()), tensor.NewParam(tensor.Zeros(2))
	step := engine.Compile(e, func(s *tensor.Scope, f fault) struct{} {
		steps.Set(s, steps.Get(s).AddScalar(1))
		x := table.Get(s).Take(0, f.Label).Add(s.Uniform(1).Scale(0))
		switch {
		case f.Early:
			x.Reshape(7)
		case f.Panic:
			panic("a bug")
		}
		count := r.AllReduce(s, tensor.Ones())
		table.Set(s, table.Get(s).Add(r.AllReduce(s, s.Grad(x.Sum().Div(count), table)[0])))
		if f.Late {
			x.Reshape(7)
		}
		return struct{}{}
	})
	good := fault{Label: tensor.From([]int32{1})}
	try := func(ctx context.Context, f fault) (err error) {
		defer func() {
			if recover() != nil {
				err = errors.New("the function panicked")
			}
		}()
		_, err = step.Call(ctx, f)
		return err
	}
	cancelled, cancel := context.WithCancel(r.ctx)
	cancel()

	cases := []struct {
		ctx   context.Context
		fault fault
		text  string
		is    error
	}{
		{r.ctx, fault{Label: good.Label, Early: true}, "Reshape", nil}, // before anyone knows that the function has collectives
		{r.ctx, fault{Label: good.Label, Late: true}, "Reshape", nil},
		{r.ctx, fault{Label: good.Label, Panic: true}, "panicked", nil},
		{r.ctx, fault{Label: tensor.From([]int32{2})}, "out of range", nil},
		{cancelled, good, "canceled", context.Canceled},
	}
	for i, tc := range cases {
		for range 2 { // the rank that fails may be two calls ahead
			ctx, f := r.ctx, good
			if r.Rank() == 1 {
				ctx, f = tc.ctx, tc.fault
			}
			err := try(ctx, f)
			require.ErrorContains(t, err, tc.text)
			if r.Rank() != 1 {
				assert.ErrorContains(t, err, "on rank 1: ")
			}
			if tc.is != nil {
				assert.ErrorIs(t, err, tc.is)
			}
		}
		require.ErrorContains(t, try(tc.ctx, tc.fault), tc.text, "on all ranks at once")
		require.NoError(t, try(r.ctx, good))
		assert.InDeltaSlice(t, []float32{0, float32(i + 1)}, load(t, table), 1e-5, tc.text)
		assert.Equal(t, []float32{float32(i + 1)}, load(t, steps), tc.text)
		assert.EqualValues(t, i+1, e.RandomState().Calls, tc.text)
	}

	// A function with no collective is a rank's own affair.
	if r.Rank() == 1 {
		require.Error(t, engine.Run(cancelled, e, func(*tensor.Scope) error { return nil }))
	}
	require.NoError(t, try(r.ctx, good))
}

// cancelledWhileWaiting holds the other ranks back until rank 1 has given up on them.
func cancelledWhileWaiting(t *testing.T, r rank) {
	v := tensor.NewVariable(tensor.Ones())
	step := engine.Compile(r.e, func(s *tensor.Scope, _ struct{}) struct{} {
		v.Set(s, r.AllReduce(s, r.AllReduce(s, v.Get(s))))
		return struct{}{}
	})
	_, err := step.Call(r.ctx, struct{}{})
	require.NoError(t, err)
	ctx, signal := r.ctx, filepath.Join(r.dir, strings.ReplaceAll(t.Name(), "/", " "))
	if r.Rank() == 1 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, 30*time.Millisecond)
		defer cancel()
	} else {
		require.Eventually(t, func() bool { _, err := os.Stat(signal); return err == nil }, time.Minute, 5*time.Millisecond)
	}
	_, err = step.Call(ctx, struct{}{})
	require.NoError(t, os.WriteFile(signal, nil, 0o600))
	require.ErrorIs(t, err, context.DeadlineExceeded)
	assert.Equal(t, []float32{float32(r.Size() * r.Size())}, load(t, v))
}

func overflow(t *testing.T, r rank) {
	w := tensor.NewParam(tensor.Ones(1, 1))
	step := engine.Compile(r.e, func(s *tensor.Scope, x *tensor.Tensor) []*tensor.Tensor {
		g := s.Grad(x.MatMul(w.Get(s)).Sum(), w)[0]
		return []*tensor.Tensor{r.AllReduce(s, g), s.Overflowed().Cast(tensor.Float32)}
	}, engine.MixedPrecision())
	require.NoError(t, step.LossScale().Store(tensor.Scalar(float32(1024))))
	x := 1.0
	if r.Rank() == 1 {
		x = math.Inf(1)
	}
	got, err := step.Call(r.ctx, tensor.Full(tensor.Float32, x, 1, 1))
	require.NoError(t, err)
	assert.Equal(t, [][]float32{{0}, {1}, {512}}, [][]float32{enginetest.Floats(t, got[0]), enginetest.Floats(t, got[1]), load(t, step.LossScale())})

	got, err = step.Call(r.ctx, tensor.Ones(1, 1))
	require.NoError(t, err)
	assert.Equal(t, [][]float32{{float32(r.Size())}, {0}}, [][]float32{enginetest.Floats(t, got[0]), enginetest.Floats(t, got[1])})

	if r.Rank() == 0 { // with no collective, the others have no say
		call(t, r, func(s *tensor.Scope, x *tensor.Tensor) *tensor.Tensor { return s.Grad(x.MatMul(w.Get(s)).Sum(), w)[0] }, tensor.Ones(1, 1), engine.MixedPrecision())
	}
}

func findNaN(t *testing.T, r rank) {
	e := enginetest.Open(t, r.e.Device().Spec, engine.FindNaN())
	total := tensor.NewVariable(tensor.Zeros())
	step := engine.Compile(e, func(s *tensor.Scope, x *tensor.Tensor) *tensor.Tensor {
		total.Set(s, total.Get(s).Add(r.AllReduce(s, x.Abs())))
		return x.Sqrt()
	})
	_, err := step.Call(r.ctx, tensor.Scalar(float32(r.Rank()-1)))
	require.ErrorContains(t, err, "NaN")
	assert.Equal(t, []float32{0}, load(t, total))
	_, err = step.Call(r.ctx, tensor.Ones())
	require.NoError(t, err)
	assert.Equal(t, []float32{float32(r.Size())}, load(t, total))

	err = engine.Run(r.ctx, e, func(s *tensor.Scope) error {
		total.Set(s, r.AllReduce(s, tensor.Ones()).Neg())
		if r.Rank() != 1 {
			return nil
		}
		_, err := tensor.Values[float32](total.Get(s).Sqrt())
		return err
	})
	require.ErrorContains(t, err, "NaN", "in a value that one rank reads")
	assert.Equal(t, []float32{float32(r.Size())}, load(t, total))
}
