package vkshaders_test

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/quant"
	"github.com/reprise/reprise/internal/test/conformance"
	"github.com/reprise/reprise/internal/test/vktest"
	"github.com/reprise/reprise/vkshaders"
	"github.com/reprise/reprise/vkshaders/shader"
)

func withIntegerMatrices(t *testing.T, force shader.KernelConfig) *forced {
	f := forcing{force, asGPU}.open(t)
	if len(f.traits.IntegerMatrices) == 0 {
		t.Skip("the device has no cooperative matrices of bytes")
	}
	return f
}

// The rows' scales span far more than a Float16 does, and the sums are still exact.
func TestForcedIntegerMatricesConform(t *testing.T) {
	t.Parallel()
	const blocks = 3
	c := integerMatMuls()
	scales := c.Values[1]
	for i, s := range scales {
		scales[i] = ir.BFloat16.Scalar(math.Ldexp(ir.BFloat16.Float64(s), 5*(i/blocks)-90))
	}
	withIntegerMatrices(t, "integer-matrix").check(t, c)
}

func TestQuantisedPrefillTakesTheFastestArithmetic(t *testing.T) {
	t.Parallel()
	validate, c := vktest.SPIRVChecker(t), conformance.NewCase(1)
	c.Want(ir.NewIntegerMatMul(c.Quantized(8, 150, 96), c.Quantized(4, 130, 96)),
		ir.NewIntegerMatMul(c.Quantized(8, 150, 256), c.Quantized(quant.Q2K.ID, 130, 256)))
	for name, want := range map[string]shader.Family{
		"rdna2": shader.IntegerGEMM, "rdna3": shader.IntegerMatrixGEMM, "intel": shader.IntegerMatrixGEMM, "nvidia": shader.IntegerMatrixGEMM,
	} {
		traits := traitsOf(t, name)
		assert.True(t, vkshaders.Target(traits).IntegerMatMul, name)
		for _, k := range productsOf(t, &c.Graph, traits, false) {
			configs := vkshaders.Configs(k, traits)
			require.Greater(t, len(configs), 1, name)
			for _, config := range configs[:2] {
				d := vkshaders.LowerAs(k, traits, false, config).Dispatches[0]
				assert.Equal(t, want, d.Family, name)
				validate(d.Code())
			}
		}
	}
}
