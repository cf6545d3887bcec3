package nn_test

import (
	"context"
	"math"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/internal/test/enginetest"
	"github.com/reprise/reprise/internal/test/fixture"
	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/tensor"
)

func TestNormsIgnoreALargeMean(t *testing.T) {
	// Two rows are constant. The third is 4096 ± 2⁻⁸, whose variance is 2⁻¹⁶.
	const width = 384
	signs := tensor.From([]float32{1, -1}).Tile(0, width/2)
	constant := func(v float64) *tensor.Tensor { return tensor.Full(tensor.Float32, v, width) }
	x := tensor.Stack(0, constant(255.3), constant(-1e30), signs.Scale(0x1p-8).AddScalar(4096))
	want := tensor.Stack(0, constant(0), constant(0), signs.Scale(0x1p-8/math.Sqrt(0x1p-16+1e-5)))

	enginetest.Modes(t, func(t *testing.T, e *engine.Engine, ctx context.Context) {
		layer, group, batch := nn.NewLayerNorm(width), nn.NewGroupNorm(2, width), nn.NewBatchNorm(3)
		batch.Momentum = 1
		got, err := engine.Compile(e, func(s *tensor.Scope, x *tensor.Tensor) []*tensor.Tensor {
			return []*tensor.Tensor{
				layer.Forward(s, x), group.Forward(s, x), batch.Forward(s.WithTraining(true), x.Transpose(0, 1)).Transpose(0, 1),
				batch.RunningMean.Get(s), batch.RunningVar.Get(s),
			}
		}).Call(ctx, x)
		require.NoError(t, err)
		rounding := fixture.Tolerance{Rel: 1e-6}
		for i, name := range []string{"layer", "group", "batch"} {
			fixture.Equal(t, want, got[i], rounding, name)
		}
		fixture.Equal(t, tensor.From([]float32{255.3, -1e30, 4096}), got[3], fixture.Tolerance{}, "running mean")
		fixture.Equal(t, tensor.From([]float32{0, 0, 0x1p-16 * width / (width - 1)}), got[4], rounding, "running variance")
	})
}

func TestRMSNormMatMulNormalizesEachRow(t *testing.T) {
	// The rows' root mean squares are 5 and 10. Normalised and scaled, they are (0.2, 2.8) and (-1.4, 0.4).
	x, matrix := tensor.From([]float32{1, 7, -14, 2}, 2, 2), tensor.From([]float32{1, 0, 1, 0, 1, 1}, 2, 3)
	norm := &nn.RMSNorm{Weight: tensor.NewVariable(tensor.From([]float32{1, 2}))}
	require.NoError(t, engine.Run(t.Context(), enginetest.Open(t, "cpu"), func(s *tensor.Scope) error {
		require.InDeltaSlice(t, []float32{0.2, 2.8, 3, -1.4, 0.4, -1}, enginetest.Floats(t, norm.MatMul(s, x, matrix)), 1e-6)
		_, err := tensor.Try(func() *tensor.Tensor { return norm.MatMul(s, x, matrix.Transpose(0, 1)) })
		require.ErrorContains(t, err, "it must be [2, out]")
		return nil
	}))
}
