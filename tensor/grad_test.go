package tensor_test

import (
	"context"
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/internal/test/enginetest"
	"github.com/reprise/reprise/tensor"
)

func vector(v ...float32) *tensor.Tensor { return tensor.From(v) }

func TestGradientsOfFreeTensors(t *testing.T) {
	x := vector(2, 3)
	h := x.Square()
	for name, tc := range map[string]struct {
		y, by *tensor.Tensor
		want  []float32
	}{
		"by itself":               {x, x, []float32{1, 1}},
		"over two paths":          {h.Add(x), x, []float32{5, 7}},
		"by an intermediate":      {h.Mul(x), h, []float32{2, 3}},
		"past StopGrad":           {h.StopGrad().Mul(x), x, []float32{4, 9}},
		"past Detach":             {h.Detach().Mul(x), x, []float32{4, 9}},
		"with an equal other one": {x.Mul(vector(2, 3)), x, []float32{2, 3}},
	} {
		assert.Equal(t, tc.want, values[float32](t, tensor.Grad(tc.y.Sum(), tc.by)[0]), name)
	}
}

func TestAnOpThatChangesNothingIsStillATensorOfItsOwn(t *testing.T) {
	x := vector(2).Reshape(1, 1)
	for name, y := range map[string]*tensor.Tensor{
		"Reshape": x.Reshape(1, 1), "Cast": x.Cast(tensor.Float32), "Slice": x.Slice(0, 0, 1), "Pad": x.Pad(0, 0, 0),
		"Transpose": x.Transpose(0, 0), "Concat": tensor.Concat(0, x), "CumProd": x.CumProd(0),
		"Clamp": x.Clamp(math.Inf(-1), math.Inf(1)), "Tile": x.Tile(0, 1), "Split": x.Split(0, 1)[0],
	} {
		grads := tensor.Grad(y.Add(x.Scale(10)), x, y)
		assert.Equal(t, []float32{11, 1}, values[float32](t, tensor.Stack(0, grads...)), name)
	}
}

func TestGradIsNilWhereTheLossDoesNotDepend(t *testing.T) {
	x, ids := vector(2, 3), tensor.From([]int{1})
	for name, loss := range map[string]*tensor.Tensor{
		"unused":       vector(1),
		"stopped":      x.StopGrad().Sum(),
		"via integers": x.Cast(tensor.Int32).Take(0, ids).Cast(tensor.Float32),
	} {
		assert.Equal(t, []*tensor.Tensor{nil, nil}, tensor.Grad(loss, x, ids), name)
	}
}

func TestGradientsGoToAnyOrder(t *testing.T) {
	x := tensor.Scalar(2.0)
	y := x.PowScalar(5)
	for _, want := range []float32{80, 160, 240, 240, 120, 0} {
		y = tensor.Grad(y, x)[0]
		assert.InDeltaSlice(t, []float32{want}, values[float32](t, y), 1e-4)
	}
}

func TestTheGradientOfATransposedFactor(t *testing.T) {
	a, b := vector(1, 2, 3, 4, 5, 6).Reshape(3, 2), vector(1, 0, 2, 0, 1, 3).Reshape(2, 3)
	weights := vector(1, 10, 100, 1000).Reshape(2, 2)
	grads := tensor.Grad(a.Transpose(0, 1).MatMul(b.Transpose(0, 1)).Mul(weights).Sum(), a, b)
	assert.Equal(t, []float32{1, 100, 10, 1000, 32, 3200}, values[float32](t, grads[0]))
	assert.Equal(t, []float32{201, 403, 605, 2010, 4030, 6050}, values[float32](t, grads[1]))
}

func TestWithGradReplacesTheGradient(t *testing.T) {
	rule := func(g, out *tensor.Tensor, in []*tensor.Tensor) []*tensor.Tensor {
		return []*tensor.Tensor{g.Mul(out).Mul(in[1]), nil}
	}
	enginetest.Modes(t, func(t *testing.T, e *engine.Engine, ctx context.Context) {
		got, err := engine.Compile(e, func(_ *tensor.Scope, x *tensor.Tensor) *tensor.Tensor {
			c, hidden := vector(10), vector(3)
			y := tensor.WithGrad(x.Mul(hidden), rule, x, c)
			grads := tensor.Grad(y, x, c, hidden)
			assert.Equal(t, []*tensor.Tensor{nil, nil}, grads[1:])
			return tensor.Concat(0, y, grads[0], tensor.Grad(grads[0], x)[0])
		}).Call(ctx, vector(2))
		require.NoError(t, err)
		assert.Equal(t, []float32{6, 60, 600}, values[float32](t, got))
	})
}

func TestAScopeSumsTheGradientOverEveryGet(t *testing.T) {
	enginetest.Modes(t, func(t *testing.T, e *engine.Engine, ctx context.Context) {
		w, unused := tensor.NewParam(vector(3)), tensor.NewParam(vector(1))
		grads, err := engine.Compile(e, func(s *tensor.Scope, x *tensor.Tensor) []*tensor.Tensor {
			return s.Grad(w.Get(s).Mul(x).Mul(w.Get(s)), w, unused)
		}).Call(ctx, vector(2))
		require.NoError(t, err)
		assert.Equal(t, []float32{12}, values[float32](t, grads[0]))
		assert.Nil(t, grads[1])
	})
}

func TestManyGoroutinesShareAFreeTensor(t *testing.T) {
	x := vector(2, 3)
	h := x.Square()
	var group errgroup.Group
	for i := range 8 {
		group.Go(func() error {
			_ = h.String()
			got, err := tensor.Values[float32](tensor.Grad(h.Scale(float64(i)).Sum(), x)[0])
			assert.Equal(t, []float32{4 * float32(i), 6 * float32(i)}, got)
			return err
		})
	}
	assert.NoError(t, group.Wait())
}
