package nn_test

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/reprise/reprise/internal/test/fixture"
	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/tensor"
)

// The layers, which PyTorch's values check, are these functions. So this is about what only the functions take.
func TestLayersAreFunctionsOfFreeTensors(t *testing.T) {
	of := tensor.From[float64]
	x, kernel := of([]float64{1, 2, 3, 5}, 1, 1, 4), of([]float64{10, 1}, 1, 1, 2)
	rows, two := of([]float64{1, 3, 5, 11}, 2, 2), of([]float64{2, 3})
	doubled := kernel.Scale(2) // a weight that is computed
	for name, test := range map[string]struct{ got, want *tensor.Tensor }{
		"Conv":                    {nn.Conv(x, doubled, of([]float64{1}), nn.Stride(2)), of([]float64{25, 71}, 1, 1, 2)},
		"its weight's gradient":   {tensor.Grad(nn.Conv(x, doubled, nil).Sum(), kernel)[0], of([]float64{12, 20}, 1, 1, 2)},
		"ConvTranspose in 1-D":    {nn.ConvTranspose(x, kernel, nil), of([]float64{10, 21, 32, 53, 5}, 1, 1, 5)},
		"LayerNormalize":          {nn.LayerNormalize(rows, two, nil, 0), of([]float64{-2, 3, -2, 3}, 2, 2)},
		"RMSNormalize":            {nn.RMSNormalize(of([]float64{1, 7}), nil, 0), of([]float64{0.2, 1.4})},
		"GroupNormalize":          {nn.GroupNormalize(rows, nil, two, 1, 0), of([]float64{1, 4, 1, 4}, 2, 2)},
		"BatchNormalize":          {nn.BatchNormalize(rows, nil, nil, nil, nil, 0), of([]float64{-1, -1, 1, 1}, 2, 2)},
		"BatchNormalize by given": {nn.BatchNormalize(rows, nil, nil, two, two, 1), of([]float64{-1 / math.Sqrt(3), 0, math.Sqrt(3), 4}, 2, 2)},
	} {
		fixture.Equal(t, test.want, test.got, fixture.Tolerance{Abs: 1e-6}, name)
	}
	for want, wrong := range map[string]func() *tensor.Tensor{
		"from 1 to 7 of its kernel": func() *tensor.Tensor { return nn.Conv(x, rows, nil) },
		"[batch, 1, length]":        func() *tensor.Tensor { return nn.ConvTranspose(rows, kernel, nil) },
		"both a mean and":           func() *tensor.Tensor { return nn.BatchNormalize(rows, nil, nil, two, nil, 0) },
		"must have one axis":        func() *tensor.Tensor { return nn.LayerNormalize(rows, rows, nil, 0) },
	} {
		_, err := tensor.Try(wrong)
		assert.ErrorContains(t, err, want)
	}
}
