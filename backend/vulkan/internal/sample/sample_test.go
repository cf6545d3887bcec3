package sample_test

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/backend/vulkan/internal/sample"
	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/kernel"
)

const outputs = 4096

func load(operand int, dt ir.DType, strides ...int) kernel.Value {
	return kernel.Value{Op: ir.Load, DType: dt, Access: kernel.Access{Operand: operand, Index: kernel.Affine{Strides: strides}}}
}

// matmul is after(before(x)·y) for a matrix x and a vector y, stored as a type.
func matmul(kLen int, before, after ir.Op, dt ir.DType) *kernel.Kernel {
	return &kernel.Kernel{
		Kind: kernel.MatMul,
		Dims: []kernel.Dim{{Size: outputs, Role: kernel.Row}, {Size: kLen, Role: kernel.K}},
		Operands: []kernel.Operand{
			{Len: outputs * kLen, Read: true}, {Len: kLen, Read: true}, {DType: dt, Len: outputs, Write: true},
		},
		Values: []kernel.Value{
			load(0, ir.Float32, kLen, 1), load(1, ir.Float32, 0, 1),
			{Op: before, Args: []int{0}}, {Op: ir.MatMul, Args: []int{2, 1}}, {Op: after, DType: dt, Args: []int{3}},
		},
	}
}

func elements(dt ir.DType, data []byte) []float64 {
	values := make([]float64, len(data)/dt.Size())
	for i := range values {
		values[i] = dt.Float64(dt.At(data, i))
	}
	return values
}

func written(dt ir.DType, values []float64) [][]byte {
	data := ir.NewBytes(len(values) * dt.Size())
	for i, v := range values {
		dt.Put(data, i, dt.Scalar(v))
	}
	return [][]byte{nil, nil, data}
}

func TestDataSuitsItsUse(t *testing.T) {
	k := matmul(32, ir.Log, ir.Neg, ir.Float32)
	x, y := elements(ir.Float32, sample.Operand(k, 0)), elements(ir.Float32, sample.Operand(k, 1))
	assert.Len(t, x, outputs*32)
	assert.Positive(t, slices.Min(x), "it has a logarithm")
	assert.Negative(t, slices.Min(y))
	assert.Equal(t, y, elements(ir.Float32, sample.Operand(k, 1)))
	assert.Greater(t, slices.Min(elements(ir.Float32, sample.Operand(k, 2))), 1e30, "an output that is not written must show")

	k.Operands[0].DType, k.Values[0].DType = ir.Int32, ir.Int32
	k.Values[1].Dynamic = kernel.Dynamic{Value: 0, Stride: 1, Limit: 7}
	indices := elements(ir.Int32, sample.Operand(k, 0))
	assert.Equal(t, []float64{0, 6}, []float64{slices.Min(indices), slices.Max(indices)})
}

func TestAnotherOrderOfSumsPassesAndALostTermDoesNot(t *testing.T) {
	for _, kLen := range []int{16, 4096} {
		k := matmul(kLen, ir.Tanh, ir.Neg, ir.Float32)
		x, y := sample.Operand(k, 0), elements(ir.Float32, sample.Operand(k, 1))
		var tanh [128]float32
		for i := range tanh {
			tanh[i] = float32(math.Tanh(float64(i-64) / 64))
		}
		chained, exact, short := make([]float64, outputs), make([]float64, outputs), make([]float64, outputs)
		for i := range outputs {
			var sum float32
			for j := range kLen {
				term := tanh[int(64*ir.Float32.Float64(ir.Float32.At(x, i*kLen+j)))+64] * float32(y[j])
				sum, short[i], exact[i] = sum+term, exact[i], exact[i]+float64(term)
			}
			chained[i] = float64(sum)
		}
		reference, ok := sample.NewReference(k, written(ir.Float32, chained))
		require.True(t, ok)
		assert.NoError(t, reference.Check(written(ir.Float32, exact)))
		assert.Error(t, reference.Check(written(ir.Float32, short)))
	}
}

func TestOneElementMayDifferOnlyAsItsKernelExplains(t *testing.T) {
	for name, c := range map[string]struct {
		before, after ir.Op
		dt            ir.DType
		last          float64 // in place of 1
		passes        bool
	}{
		"rounding":                        {ir.Cast, ir.Neg, ir.Float32, 1 + 0x1p-21, true},
		"half precision, unasked":         {ir.Cast, ir.Neg, ir.Float32, 1 + 0x1p-10, false},
		"half precision":                  {ir.Cast, ir.Cast, ir.Float16, 1 + 0x1p-10, true},
		"NaN":                             {ir.Cast, ir.Neg, ir.Float32, math.NaN(), false},
		"a step, after sums that round":   {ir.Exp, ir.Floor, ir.Float32, 2, true},
		"a step, after sums that cannot":  {ir.Cast, ir.Floor, ir.Float32, 2, false},
		"no step, after sums that round":  {ir.Exp, ir.Neg, ir.Float32, 2, false},
		"an integer, after an exact step": {ir.Cast, ir.Cast, ir.Int32, 2, false},
	} {
		values := slices.Repeat([]float64{1}, outputs)
		reference, ok := sample.NewReference(matmul(64, c.before, c.after, c.dt), written(c.dt, values))
		require.True(t, ok)
		values[outputs-1] = c.last
		assert.Equal(t, c.passes, reference.Check(written(c.dt, values)) == nil, name)
		assert.Error(t, reference.Check(written(c.dt, make([]float64, outputs))), name)
	}
}

func TestResultsThatAreAllNaNAreNoReference(t *testing.T) {
	_, ok := sample.NewReference(matmul(64, ir.Cast, ir.Log, ir.Float32), written(ir.Float32, slices.Repeat([]float64{math.NaN()}, outputs)))
	assert.False(t, ok)
}
