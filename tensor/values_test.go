package tensor_test

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/mat"

	"github.com/reprise/reprise/tensor"
)

func values[T tensor.Element](t *testing.T, x *tensor.Tensor) []T {
	t.Helper()
	v, err := tensor.Values[T](x)
	require.NoError(t, err)
	return v
}

func roundTrip[T tensor.Element](t *testing.T, stored tensor.DType, data ...T) {
	t.Helper()
	want, x := slices.Clone(data), tensor.From(data)
	clear(data)
	clear(values[T](t, x))
	assert.Equal(t, stored, x.DType())
	assert.Equal(t, []int{len(want)}, x.Shape())
	assert.Equal(t, want, values[T](t, x))

	scalar := tensor.Scalar(want[0])
	assert.Empty(t, scalar.Shape())
	assert.Equal(t, want[:1], values[T](t, scalar))
	assert.Empty(t, values[T](t, tensor.From[T](nil)))
}

func TestEveryElementTypeIsCopiedInAndOut(t *testing.T) {
	type (
		celsius float64
		token   int
		flag    bool
	)
	roundTrip[float32](t, tensor.Float32, 0.1, math.MaxFloat32, math.SmallestNonzeroFloat32)
	roundTrip(t, tensor.Float32, -2.5, math.Inf(1))
	roundTrip(t, tensor.Int32, math.MinInt32, math.MaxInt32)
	roundTrip[int32](t, tensor.Int32, math.MinInt32, math.MaxInt32)
	roundTrip[int64](t, tensor.Int64, math.MinInt64, math.MaxInt64)
	roundTrip[uint8](t, tensor.Uint8, 255, 0, 7)
	roundTrip(t, tensor.Bool, true, false, true)
	roundTrip[celsius](t, tensor.Float32, 36.5)
	roundTrip[token](t, tensor.Int32, 50256)
	roundTrip[flag](t, tensor.Bool, true)
}

func TestAFloat64IsRoundedToFloat32(t *testing.T) {
	assert.Equal(t, []float64{float64(float32(0.1))}, values[float64](t, tensor.Scalar(0.1)))
}

func TestAnIntThatDoesNotFitInt32IsRefused(t *testing.T) {
	if math.MaxInt == math.MaxInt32 {
		t.Skip("every int fits on this processor")
	}
	err := try(func() { tensor.From([]int{0, math.MaxInt}) })
	assert.ErrorContains(t, err, "From: element 1, 9223372036854775807, does not fit the int32 that an int is stored as; use int64")
}

// readsOnly checks which types can be read as T.
func readsOnly[T tensor.Element](t *testing.T, one T, readable ...tensor.DType) {
	t.Helper()
	for dt := tensor.Float32; dt <= tensor.Uint64; dt++ {
		got, err := tensor.Values[T](tensor.From([]int{1, 0, 1}).Cast(dt))
		if !slices.Contains(readable, dt) {
			assert.ErrorContains(t, err, "cannot hold every "+dt.String(), "%T", one)
		} else if assert.NoError(t, err) {
			assert.Equal(t, []T{one, *new(T), one}, got, "%v", dt)
		}
	}
}

func TestValuesWidenButNeverNarrow(t *testing.T) {
	floats := []tensor.DType{tensor.Float32, tensor.Float16, tensor.BFloat16, tensor.Int8, tensor.Int16, tensor.Uint8, tensor.Uint16, tensor.Bool}
	ints := []tensor.DType{tensor.Int8, tensor.Int16, tensor.Int32, tensor.Uint8, tensor.Uint16, tensor.Bool}
	readsOnly[float32](t, 1, floats...)
	readsOnly[float64](t, 1, append(floats, tensor.Int32, tensor.Uint32)...)
	readsOnly[int32](t, 1, ints...)
	readsOnly[int64](t, 1, append(ints, tensor.Int64, tensor.Uint32)...)
	readsOnly[uint8](t, 1, tensor.Uint8, tensor.Bool)
	readsOnly[uint16](t, 1, tensor.Uint8, tensor.Uint16, tensor.Bool)
	readsOnly[uint32](t, 1, tensor.Uint8, tensor.Uint16, tensor.Uint32, tensor.Bool)
	readsOnly[uint64](t, 1, tensor.Uint8, tensor.Uint16, tensor.Uint32, tensor.Uint64, tensor.Bool)
	readsOnly[int8](t, 1, tensor.Int8, tensor.Bool)
	readsOnly[int16](t, 1, tensor.Int8, tensor.Int16, tensor.Uint8, tensor.Bool)
	readsOnly(t, true, tensor.Bool)
	if math.MaxInt > math.MaxInt32 {
		ints = append(ints, tensor.Int64, tensor.Uint32)
	}
	readsOnly(t, 1, ints...)

	assert.Equal(t, []int64{-1}, values[int64](t, tensor.Scalar(-1)))
	assert.Equal(t, []int32{255}, values[int32](t, tensor.Scalar[uint8](255)))
	assert.Equal(t, []float64{math.MaxInt32}, values[float64](t, tensor.Scalar(math.MaxInt32)))
}

func TestItemReadsOneElementOfAnyTypeAndRank(t *testing.T) {
	for x, want := range map[*tensor.Tensor]float64{
		tensor.Scalar(-2.5):                 -2.5,
		tensor.Full(tensor.Float16, 0.5, 1): 0.5,
		tensor.Full(tensor.BFloat16, 3):     3,
		tensor.From([]int{-7}, 1, 1):        -7,
		tensor.Scalar[int64](1 << 40):       1 << 40,
		tensor.Scalar[uint8](200):           200,
		tensor.Scalar[int8](-128):           -128,
		tensor.Full(tensor.Uint64, 1<<63):   1 << 63,
		tensor.Scalar(true):                 1,
	} {
		got, err := x.Item()
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
}

func TestAShapeIsNotSharedWithTheCaller(t *testing.T) {
	dims := []int{2, 3}
	for _, x := range []*tensor.Tensor{
		tensor.From(make([]float32, 6), 2, -1), tensor.From(make([]float32, 6), dims...),
		tensor.Ones(dims...), tensor.Ones(6).Reshape(dims...), tensor.Ones().BroadcastTo(dims...),
	} {
		clear(dims)
		clear(x.Shape())
		assert.Equal(t, []int{2, 3}, x.Shape())
		assert.Equal(t, []int{2, 6, 2, 3}, []int{x.Rank(), x.Len(), x.Dim(0), x.Dim(-1)})
	}
}

func TestTensorsConvertToAndFromGonum(t *testing.T) {
	a := mat.NewDense(3, 3, []float64{1, 2, 3, 4, 5, 6, 7, 8, 9}).Slice(0, 2, 0, 3).T()
	x := tensor.FromMatrix(a)
	assert.Equal(t, []int{3, 2}, x.Shape())
	assert.Equal(t, []float32{1, 4, 2, 5, 3, 6}, values[float32](t, x))

	var want mat.Dense
	want.Mul(a, a.T())
	got, err := x.MatMul(x.Transpose(0, 1)).Matrix()
	require.NoError(t, err)
	assert.True(t, mat.Equal(&want, got))

	_, err = tensor.FromMatrix(&mat.Dense{}).Matrix()
	assert.ErrorContains(t, err, "neither is empty")
}
