package tensor_test

import (
	"fmt"
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/internal/test/enginetest"
	"github.com/reprise/reprise/tensor"
)

func TestTensorsPrintReadably(t *testing.T) {
	released := tensor.Ones(2)
	released.Release()
	for x, want := range map[*tensor.Tensor]string{
		nil:                               "<nil>",
		released:                          "float32[2] (the tensor was released)",
		tensor.Scalar(1.0 / 3):            "float32[] 0.333333",
		tensor.Scalar[int64](1<<62 + 1):   "int64[] 4611686018427387905",
		tensor.Scalar[uint64](1<<64 - 1):  "uint64[] 18446744073709551615",
		tensor.From([]int8{-128, 127}):    "int8[2] [-128 127]",
		tensor.Ones(2, 0):                 "float32[2 0] []",
		tensor.From([]bool{true, false}):  "bool[2] [true false]",
		tensor.Full(tensor.Float16, 2, 1): "float16[1] [2]",
		tensor.Arange(1000):               "int32[1000] [0 1 2 … 997 998 999]",

		tensor.From([]float64{math.NaN(), math.Inf(-1), 1e-9}): "float32[3] [NaN -Inf 1e-09]",

		tensor.From([]float32{1, -2.5, 30, 4}, 2, 2): `float32[2 2]
[[   1 -2.5]
 [  30    4]]`,

		tensor.Arange(8).Reshape(2, 2, 2): `int32[2 2 2]
[[[0 1]
  [2 3]]

 [[4 5]
  [6 7]]]`,

		tensor.Arange(700).Reshape(7, 100): `int32[7 100]
[[  0   1   2 …  97  98  99]
 [100 101 102 … 197 198 199]
 [200 201 202 … 297 298 299]
 …
 [400 401 402 … 497 498 499]
 [500 501 502 … 597 598 599]
 [600 601 602 … 697 698 699]]`,
	} {
		assert.Equal(t, want, x.String())
	}
	assert.Equal(t, "variable float32[2 3]", tensor.NewParam(tensor.Ones(2, 3)).String())
	assert.Equal(t, "DType(99)", tensor.DType(99).String())
}

func TestAVerbFormatsTheElements(t *testing.T) {
	for _, c := range []struct {
		format string
		x      *tensor.Tensor
		want   string
	}{
		{"%.3f", tensor.Scalar(math.Ln2), "0.693"},
		{"%5.1f", tensor.From([]float32{1, -2.5}), "[  1.0  -2.5]"},
		{"%.0e", tensor.Full(tensor.BFloat16, 1000, 2, 1), "[[1e+03]\n [1e+03]]"},
		{"%02d", tensor.Arange(2), "[00 01]"},
		{"%t", tensor.Scalar(true), "true"},
		{"%f", tensor.Ones(0), "[]"},
		{"%f", nil, "<nil>"},
		{"%+v", tensor.Arange(2), "int32[2] [0 1]"},
		{"%12s", tensor.Scalar(1), "   int32[] 1"},
		{"%q", tensor.Scalar(1), `"int32[] 1"`},
	} {
		assert.Equal(t, c.want, fmt.Sprintf(c.format, c.x), c.format)
	}
}

func TestPrintingWhileTracingSaysWhyThereIsNoValue(t *testing.T) {
	var printed string
	fn := engine.Compile(enginetest.Open(t, "cpu"), func(_ *tensor.Scope, x *tensor.Tensor) *tensor.Tensor {
		printed = x.Neg().String()
		return x
	})
	_, err := fn.Call(engine.WithMode(t.Context(), engine.Captured), tensor.Ones(1))
	require.NoError(t, err)
	assert.Contains(t, printed, "float32[1] (a value cannot be read while its function is traced")

	_, err = fn.Call(engine.WithMode(t.Context(), engine.Eager), tensor.Ones(1))
	require.NoError(t, err)
	assert.Equal(t, "float32[1] [-1]", printed)
}
