package tensor_test

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/stat"

	"github.com/reprise/reprise/tensor"
)

func newRand() *rand.Rand { return rand.New(rand.NewPCG(1, 2)) }

func TestFreeTensorsAreDrawnFromAGenerator(t *testing.T) {
	for name, c := range map[string]struct {
		draw      func(*rand.Rand, ...int) *tensor.Tensor
		mean, std float64
	}{
		"uniform": {tensor.Uniform, 0.5, math.Sqrt(1.0 / 12)},
		"normal":  {tensor.Normal, 0, 1},
	} {
		x := c.draw(newRand(), 100, 50)
		assert.Equal(t, []int{100, 50}, x.Shape(), name)
		values, err := tensor.Values[float64](x)
		require.NoError(t, err)
		mean, std := stat.MeanStdDev(values, nil)
		assert.InDelta(t, c.mean, mean, 0.05*c.std, name)
		assert.InEpsilon(t, c.std, std, 0.05, name)
		assert.Equal(t, tensor.Scalar(values[0]).String(), c.draw(newRand()).String(), "%s: a seed repeats", name)
	}
}
