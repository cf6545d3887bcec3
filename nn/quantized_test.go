package nn_test

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/checkpoint"
	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/internal/test/enginetest"
	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/tensor"
)

func normals(seed uint64, n int) []float32 {
	rng, values := rand.New(rand.NewPCG(seed, 1)), make([]float32, n)
	for i := range values {
		values[i] = float32(rng.NormFloat64())
	}
	return values
}

func quantized(t *testing.T, weight *tensor.Tensor, bits int) *nn.Quantized {
	t.Helper()
	q, err := nn.Quantize(tensor.NewVariable(weight), bits)
	require.NoError(t, err)
	return q
}

// decoded reads the weights as the documentation of Quantized describes them.
func decoded(t *testing.T, q *nn.Quantized, bits int) []float32 {
	t.Helper()
	packed, err := q.Words.Load()
	require.NoError(t, err)
	words, err := tensor.Values[int32](packed)
	require.NoError(t, err)
	scales, err := q.Scales.Load()
	require.NoError(t, err)
	var weights []float32
	for block, scale := range enginetest.Floats(t, scales) {
		for _, word := range words[block*bits:][:bits] {
			for end := bits; end <= 32; end += bits {
				weights = append(weights, float32(word<<(32-end)>>(32-bits))*scale)
			}
		}
	}
	return weights
}

func TestQuantizeLosesLittleAtAnyMagnitude(t *testing.T) {
	// The largest of 32 normal weights is about 2.35, and rounding to steps of d loses
	// d/√12. Steps of 2.35/8 would lose 0.085 if none were clipped; good scales beat that.
	for bits, most := range map[int]float64{8: 0.0056, 4: 0.083} {
		for dt, size := range map[tensor.DType]float64{tensor.Float32: 1e-30, tensor.BFloat16: 1e30, tensor.Float16: 0.02} {
			weight := tensor.From(normals(1, 64*256), 64, 256).Scale(size).Cast(dt)
			want, lost := enginetest.Floats(t, weight), 0.0
			for i, got := range decoded(t, quantized(t, weight, bits), bits) {
				lost += math.Pow(float64(got-want[i])/size, 2)
			}
			assert.Less(t, math.Sqrt(lost/float64(len(want))), most, "%v in %d bits", dt, bits)
		}
	}
}

func TestQuantizeKeepsWhatItsFormatHolds(t *testing.T) {
	for bits, peak := range map[int]float32{8: 127, 4: -8} {
		want := make([]float32, 4*32) // the last two blocks are zeros
		for i := range 32 {
			want[i] = float32(i%15-7) / 4
		}
		want[5] = peak / 4
		for i := range 32 {
			want[32+i] = want[i] * -3
		}
		weights := append([]float32{}, want...)
		weights[100] = 1e-44
		assert.Equal(t, want, decoded(t, quantized(t, tensor.From(weights, 2, 64), bits), bits))
		assert.Equal(t, []int{0, 64}, quantized(t, tensor.Zeros(0, 64), bits).Shape())
	}
}

func TestQuantizeSaysWhatItCannotTake(t *testing.T) {
	spoiled := func(x float64) *tensor.Tensor { return tensor.Zeros(2, 63).Pad(1, 0, 1).PadWith(x, 0, 0, 1) }
	for want, c := range map[string]struct {
		weight *tensor.Tensor
		bits   int
	}{
		"8 or 4 bits, not 5":                  {tensor.Ones(2, 32), 5},
		"48 columns are not a multiple of 32": {tensor.Ones(32, 48), 8},
		"not a variable float32[64]":          {tensor.Ones(64), 8},
		"not a variable int32[2 32]":          {tensor.Ones(2, 32).Cast(tensor.Int32), 8},
		"row 2 has a weight that is NaN":      {spoiled(math.NaN()), 8},
		"infinite":                            {spoiled(math.Inf(-1)), 4},
	} {
		_, err := nn.Quantize(tensor.NewVariable(c.weight), c.bits)
		assert.ErrorContains(t, err, want)
	}
	_, err := nn.Quantize(nil, 8)
	assert.ErrorContains(t, err, "nil")

	mixed := &nn.Quantized{Words: quantized(t, tensor.Ones(2, 32), 8).Words, Scales: quantized(t, tensor.Ones(3, 32), 8).Scales}
	_, err = engine.Compile(enginetest.Open(t, "cpu"), func(s *tensor.Scope, _ struct{}) *tensor.Tensor { return mixed.Get(s) }).Call(t.Context(), struct{}{})
	assert.ErrorContains(t, err, "make it with Quantize")
}

func TestQuantizedLayersComputeWithTheirDecodedWeights(t *testing.T) {
	const ids, width = 10, 64
	picked := []int32{9, 0, 4}
	enginetest.Modes(t, func(t *testing.T, e *engine.Engine, ctx context.Context) {
		for _, bits := range []int{8, 4} {
			q := quantized(t, tensor.From(normals(2, ids*width), ids, width), bits)
			q.Float32Activations = true
			w := decoded(t, q, bits)
			var rows, logits []float32
			grad := make([]float32, len(picked)*width) // of half the sum of the logits' squares
			for i, id := range picked {
				rows = append(rows, w[id*width:][:width]...)
				for j := range ids {
					var sum float32
					for p := range width {
						sum += rows[i*width+p] * w[j*width+p]
					}
					logits = append(logits, sum)
					for p := range width {
						grad[i*width+p] += sum * w[j*width+p]
					}
				}
			}

			table, head := &nn.Embedding{Quantized: q}, &nn.Linear{Quantized: q}
			got, err := engine.Compile(e, func(s *tensor.Scope, ids *tensor.Tensor) []*tensor.Tensor {
				x := table.Forward(s, ids)
				y := head.Forward(s, x)
				return []*tensor.Tensor{x, y, tensor.Grad(y.Square().Sum().Scale(0.5), x)[0]}
			}).Call(ctx, tensor.From(picked))
			require.NoError(t, err)
			assert.Equal(t, rows, enginetest.Floats(t, got[0]))
			assert.InDeltaSlice(t, logits, enginetest.Floats(t, got[1]), 1e-4)
			assert.InDeltaSlice(t, grad, enginetest.Floats(t, got[2]), 1e-3)
		}
	})
}

// roundedToBlocks rounds activations in float64, without the library's ops.
func roundedToBlocks(x []float32) []float64 {
	var rounded []float64
	for block := range slices.Chunk(x, 32) {
		fraction, exponent := math.Frexp(float64(max(slices.Max(block), -slices.Min(block))) / 127)
		scale := max(math.Ldexp(math.RoundToEven(fraction*256), exponent-8), 1e-30) // bfloat16 has 8 bits
		for _, v := range block {
			rounded = append(rounded, math.RoundToEven(float64(v)/scale)*scale)
		}
	}
	return rounded
}

// roundingLayer returns a layer that rounds its activations, and its weights.
func roundingLayer(t *testing.T, bits, in, out int) (*nn.Linear, []float32) {
	t.Helper()
	q := quantized(t, tensor.From(normals(4, out*in), out, in), bits)
	q.RoundActivations = true
	return &nn.Linear{Quantized: q}, decoded(t, q, bits)
}

func TestRoundedActivationsAreMultipliedAndPassGradientsOn(t *testing.T) {
	const rows, in, out = 17, 64, 19
	x, g := normals(5, rows*in), normals(6, rows*out)
	clear(x[32:64])
	rounded := roundedToBlocks(x)
	var mu sync.Mutex
	first := map[string][]float32{} // by device and bits
	enginetest.Modes(t, func(t *testing.T, e *engine.Engine, ctx context.Context) {
		for _, bits := range []int{8, 4} {
			if e.Device().Software && bits == 8 {
				continue // it is slow to compile
			}
			layer, w := roundingLayer(t, bits, in, out)
			y, grad := make([]float64, rows*out), make([]float64, rows*in)
			for i := range rows * out * in {
				row, col, p := i/in/out, i/in%out, i%in
				y[row*out+col] += rounded[row*in+p] * float64(w[col*in+p])
				grad[row*in+p] += float64(g[row*out+col]) * float64(w[col*in+p])
			}
			got, err := engine.Compile(e, func(s *tensor.Scope, x *tensor.Tensor) []*tensor.Tensor {
				y := checkpoint.Run(s, func(s *tensor.Scope) *tensor.Tensor { return layer.Forward(s, x) })
				_, _ = y.Sum().Item() // in an eager call, this keeps the rounded input as floats
				return []*tensor.Tensor{y, tensor.Grad(y.Mul(tensor.From(g, rows, out)).Sum(), x)[0]}
			}).Call(ctx, tensor.From(x, 1, rows, in))
			require.NoError(t, err)
			assert.InDeltaSlice(t, y, enginetest.Floats(t, got[0]), 2e-5)
			assert.InDeltaSlice(t, grad, enginetest.Floats(t, got[1]), 2e-5)

			key := fmt.Sprint(e.Device().Name, bits)
			mu.Lock()
			if first[key] == nil {
				first[key] = enginetest.Floats(t, got[0])
			}
			assert.Equal(t, first[key], enginetest.Floats(t, got[0]), "every mode gives the same bits")
			mu.Unlock()
		}
	})
}

// One large activation in each block leaves the others few of 8 bits.
func TestFineActivationsLoseAHundredthOfWhatRoundedOnesDo(t *testing.T) {
	const rows, in, out = 3, 64, 19
	x := normals(5, rows*in)
	for i := 0; i < len(x); i += 32 {
		x[i] = 50
	}
	enginetest.Devices(t, func(t *testing.T, open func(...engine.Option) *engine.Engine) {
		e := open()
		layer, w := roundingLayer(t, 4, in, out)
		layer.Quantized.FineActivations = true
		exact, coarse, rounded := make([]float64, rows*out), make([]float64, rows*out), roundedToBlocks(x)
		for i := range rows * out * in {
			row, col, p := i/in/out, i/in%out, i%in
			exact[row*out+col] += float64(x[row*in+p]) * float64(w[col*in+p])
			coarse[row*out+col] += rounded[row*in+p] * float64(w[col*in+p])
		}
		lost := 0.0
		for i := range exact {
			lost = max(lost, math.Abs(coarse[i]-exact[i]))
		}
		got, err := engine.Compile(e, layer.Forward).Call(t.Context(), tensor.From(x, rows, in))
		require.NoError(t, err)
		assert.InDeltaSlice(t, exact, enginetest.Floats(t, got), lost/100)
	})
}

func TestActivationsAreRoundedWhereTheDeviceGains(t *testing.T) {
	enginetest.Devices(t, func(t *testing.T, open func(...engine.Option) *engine.Engine) {
		e := open()
		always, _ := roundingLayer(t, 8, 32, 5)
		like := func(float32Activations bool) *nn.Linear {
			return &nn.Linear{Quantized: &nn.Quantized{Words: always.Quantized.Words, Scales: always.Quantized.Scales, Float32Activations: float32Activations}}
		}
		never, byDefault := like(true), like(false)
		all := engine.Compile(e, func(s *tensor.Scope, x *tensor.Tensor) []*tensor.Tensor {
			return []*tensor.Tensor{never.Forward(s, x), always.Forward(s, x), byDefault.Forward(s, x)}
		})
		inputs := []*tensor.Tensor{
			tensor.From(normals(7, 32)),
			tensor.From(normals(7, 40*32), 40, 1, 32),
			tensor.From(normals(7, 16*32), 16, 32).Cast(tensor.Float16),
		}
		if e.Device().Software {
			inputs = inputs[:1] // it is slow to compile
		}
		for _, x := range inputs {
			got, err := all.Call(t.Context(), x)
			require.NoError(t, err)
			exact, rounded := enginetest.Floats(t, got[0]), enginetest.Floats(t, got[1])
			assert.Equal(t, x.DType(), got[2].DType())
			assert.NotEqual(t, exact, rounded)
			assert.InDeltaSlice(t, exact, rounded, 0.15)
			if x.DType() == tensor.Float32 {
				assert.Contains(t, [][]float32{exact, rounded}, enginetest.Floats(t, got[2]))
			}
		}
		_, err := all.Call(t.Context(), tensor.Zeros(0, 16, 32))
		require.NoError(t, err)

		always.Quantized.Float32Activations = true
		_, err = engine.Compile(e, always.Forward).Call(t.Context(), inputs[0])
		assert.ErrorContains(t, err, "clear one")
	})
}

func TestRoundingActivationsKeepsAnyMagnitudeAndHidesNoNaN(t *testing.T) {
	sizes := []float32{1e-25, 1e30, 1 + 0x1p-8, float32(math.NaN()), float32(math.Inf(-1))}
	x := make([]float32, 16*32)
	for i, size := range sizes {
		x[33*i] = 127 * size
	}
	enginetest.Devices(t, func(t *testing.T, open func(...engine.Option) *engine.Engine) {
		layer := &nn.Linear{Quantized: quantized(t, tensor.Full(tensor.Float32, 127, 9, 32), 8)}
		layer.Quantized.RoundActivations = true
		got, err := engine.Compile(open(), layer.Forward).Call(t.Context(), tensor.From(x, 16, 32))
		require.NoError(t, err)
		y := enginetest.Floats(t, got)
		for i, size := range sizes[:3] {
			assert.InEpsilon(t, 127*127*size, y[9*i], 0x1p-8)
		}
		assert.True(t, math.IsNaN(float64(y[9*3])) && math.IsNaN(float64(y[9*4])))
		assert.Zero(t, y[9*5])
	})
}

func TestRoundedActivationsSurviveExport(t *testing.T) {
	e, path := enginetest.Open(t, "cpu"), filepath.Join(t.TempDir(), "layer.reprise")
	layer, _ := roundingLayer(t, 4, 96, 19)
	f, x := engine.Compile(e, layer.Forward), tensor.From(normals(8, 17*96), 17, 96)
	want, err := f.Call(t.Context(), x)
	require.NoError(t, err)
	require.NoError(t, engine.Export(t.Context(), path, layer, f.Entry("forward", x)))

	archive, err := engine.LoadArchive(path)
	require.NoError(t, err)
	imported, err := engine.Import[*tensor.Tensor, *tensor.Tensor](e, archive, "forward")
	require.NoError(t, err)
	got, err := imported.Call(t.Context(), x)
	require.NoError(t, err)
	assert.Equal(t, enginetest.Floats(t, want), enginetest.Floats(t, got))
}

func TestQuantizedWeightsAreNeverHeldAsFloats(t *testing.T) {
	const width = 512
	type forward = func(*tensor.Scope, *tensor.Tensor) *tensor.Tensor
	enginetest.Modes(t, func(t *testing.T, e *engine.Engine, ctx context.Context) {
		q := quantized(t, tensor.From(normals(3, width*width), width, width), 4)
		adapter := nn.NewLinear(rand.New(rand.NewPCG(1, 1)), width, 1)
		layer := func(s *tensor.Scope, x *tensor.Tensor) *tensor.Tensor { return x.MatMul(q.Get(s).Transpose(0, 1)) }
		for name, through := range map[string]forward{
			"plainly": layer,
			"applied": engine.Compile(e, layer).Apply,
			"recomputed": func(s *tensor.Scope, x *tensor.Tensor) *tensor.Tensor {
				outside := q.Get(s)
				return checkpoint.Run(s, func(s *tensor.Scope) *tensor.Tensor { return layer(s, x.MatMul(outside)).Tanh() })
			},
			"after a read": func(s *tensor.Scope, x *tensor.Tensor) *tensor.Tensor {
				y := layer(s, x)
				_, _ = y.Sum().Item() // it fails unless the call is eager
				return y
			},
		} {
			if e.Device().Software && name != "plainly" {
				continue // it is slow to compile, and the others differ only above the backend
			}
			_, err := engine.Compile(e, func(s *tensor.Scope, ids *tensor.Tensor) []*tensor.Tensor {
				x := q.Get(s).Take(0, ids)
				return s.Grad(through(s, x.Add(adapter.Forward(s, x))).Square().Sum(), nn.Params(adapter)...)
			}).Call(ctx, tensor.From([]int32{1, 7}))
			require.NoError(t, err)
			require.Less(t, e.Memory().Peak, int64(width*width*4), name)
		}
	})
}

func ExampleQuantize() {
	layer := nn.NewLinear(rand.New(rand.NewPCG(1, 2)), 64, 10)
	q, err := nn.Quantize(layer.Weight, 4)
	if err != nil {
		fmt.Println(err)
		return
	}
	layer.Weight.Release()
	layer.Weight, layer.Quantized = nil, q
	fmt.Println(q.Shape(), q.Words, q.Scales)
	// Output: [10 64] variable int32[10 8] variable bfloat16[10 2]
}

func TestALayerWithBothKindsOfWeightIsAnError(t *testing.T) {
	weight, q := tensor.NewParam(tensor.Ones(2, 32)), quantized(t, tensor.Ones(2, 32), 8)
	e := enginetest.Open(t, "cpu")
	_, err := engine.Compile(e, (&nn.Linear{Weight: weight, Quantized: q}).Forward).Call(t.Context(), tensor.Ones(1, 32))
	require.ErrorContains(t, err, "both Weight and Quantized")
	_, err = engine.Compile(e, (&nn.Embedding{Weight: weight, Quantized: q}).Forward).Call(t.Context(), tensor.Arange(2))
	require.ErrorContains(t, err, "both Weight and Quantized")
}
