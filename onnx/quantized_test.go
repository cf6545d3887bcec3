package onnx_test

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/internal/test/enginetest"
	"github.com/reprise/reprise/onnx"
	"github.com/reprise/reprise/onnx/internal/model"
	"github.com/reprise/reprise/tensor"
)

// withWeights returns the file of some nodes that compute y from x and some initializers.
func withWeights(nodes [][]byte, x, y model.Elem, initializers ...[]byte) []byte {
	typed := func(name string, elem model.Elem) []byte {
		return message(1, name, 2, message(1, message(1, int(elem))))
	}
	graph := message(11, typed("x", x), 12, typed("y", y))
	for _, n := range nodes {
		graph = append(graph, message(1, n)...)
	}
	for _, t := range initializers {
		graph = append(graph, message(5, t)...)
	}
	return message(1, 8, 8, message(2, 17), 8, message(1, "com.microsoft", 2, 1), 7, graph)
}

func TestAnIntegerMatMulIsExactAtTheEndsOfItsRange(t *testing.T) {
	const k, n, zero = 2500, 19, 3
	rng := rand.New(rand.NewPCG(1, 2))
	element := func(line int) byte { // some rows and columns are all at one end, or nearly
		return [...]byte{0, 255, 128, 127, byte(rng.IntN(256)), byte(rng.IntN(2)), byte(254 + rng.IntN(2))}[line%7]
	}
	w := make([]byte, k*n)
	for i := range w {
		w[i] = element(i % n)
	}
	enginetest.Devices(t, func(t *testing.T, open func(...engine.Option) *engine.Engine) {
		e := open()
		for _, elem := range []model.Elem{model.Uint8, model.Int8} {
			m, err := loadBytes(t, withWeights([][]byte{message(1, "x", 1, "w", 1, "zero", 2, "y", 4, "MatMulInteger")}, model.Uint8, model.Int32,
				message(1, k, 1, n, 2, int(elem), 8, "w", 9, w), message(2, int(model.Uint8), 8, "zero", 9, []byte{zero})))
			require.NoError(t, err)
			for _, rows := range []int{0, 2, 21} {
				x, want := make([]byte, rows*k), make([]int32, rows*n)
				for i := range x {
					x[i] = element(i / k)
					for column, b := range w[i%k*n:][:n] {
						weight := int32(b)
						if elem == model.Int8 {
							weight = int32(int8(b))
						}
						want[i/k*n+column] += (int32(x[i]) - zero) * weight
					}
				}
				outputs, err := onnx.NewSession(e, m).Run(t.Context(), onnx.Tensors{"x": tensor.From(x, rows, k)})
				require.NoError(t, err)
				got, err := tensor.Values[int32](outputs["y"])
				require.NoError(t, err)
				assert.Equal(t, want, got, "%v, %d rows", elem, rows)
			}
		}
	})
}

func TestAnIntegerConvolutionIsExact(t *testing.T) {
	const out, side, windows = 8, 10, 8
	rng := rand.New(rand.NewPCG(1, 2))
	random := func(n int) []byte {
		b := make([]byte, n)
		for i := range b {
			b[i] = byte(rng.IntN(256))
		}
		return b
	}
	e := enginetest.Open(t, "cpu")    // which has Winograd's algorithm for such sizes
	for _, in := range []int{8, 60} { // the sums of the second are too long for float32
		x, w, want := random(in*side*side), random(out*in*9), make([]int32, out*windows*windows)
		for i := range want {
			corner := i/windows%windows*side + i%windows
			for j, weight := range w[i/windows/windows*in*9:][:in*9] {
				want[i] += int32(weight) * int32(x[corner+j/9*side*side+j%9/3*side+j%3])
			}
		}
		m, err := loadBytes(t, withWeights([][]byte{message(1, "x", 1, "w", 2, "y", 4, "ConvInteger")}, model.Uint8, model.Int32,
			message(1, out, 1, in, 1, 3, 1, 3, 2, int(model.Uint8), 8, "w", 9, w)))
		require.NoError(t, err)
		outputs, err := onnx.NewSession(e, m).Run(t.Context(), onnx.Tensors{"x": tensor.From(x, 1, in, side, side)})
		require.NoError(t, err)
		got, err := tensor.Values[int32](outputs["y"])
		require.NoError(t, err)
		assert.True(t, assert.ObjectsAreEqual(want, got), "%d channels: %v, not %v", in, got[:windows], want[:windows])
	}
}

func TestADynamicallyQuantizedMatMulHasTheBitsOfItsIntegers(t *testing.T) {
	const rows, n = 5, 9
	rng := rand.New(rand.NewPCG(3, 4))
	enginetest.Devices(t, func(t *testing.T, open func(...engine.Option) *engine.Engine) {
		e := open()
		for _, c := range []struct{ k, zero int }{{500, 1}, {1000, 128}, {1000, 1}, {1100, 128}} {
			x, w, want := make([]float32, rows*c.k), make([]byte, c.k*n), make([]float32, rows*n)
			for i := range x {
				x[i] = float32(254 - rng.IntN(4))
			}
			x[0], x[1] = -1, 254 // so the scale is 1, and so is the zero point
			for i := range w {
				w[i] = byte(255 - rng.IntN(4))
			}
			for i := range want {
				var sum int32
				for j := range c.k {
					sum += int32(x[i/n*c.k+j]) * (int32(w[j*n+i%n]) - int32(c.zero))
				}
				want[i] = float32(sum)
			}
			m, err := loadBytes(t, withWeights([][]byte{
				message(1, "x", 2, "q", 2, "scale", 2, "z", 4, "DynamicQuantizeLinear"),
				message(1, "q", 1, "w", 1, "z", 1, "zero", 2, "sums", 4, "MatMulInteger"),
				message(1, "sums", 2, "y", 4, "Cast", 5, message(1, "to", 3, int(model.Float32), 20, int(model.AttrInt))),
			}, model.Float32, model.Float32,
				message(1, c.k, 1, n, 2, int(model.Uint8), 8, "w", 9, w), message(2, int(model.Uint8), 8, "zero", 9, []byte{byte(c.zero)})))
			require.NoError(t, err)
			outputs, err := onnx.NewSession(e, m).Run(t.Context(), onnx.Tensors{"x": tensor.From(x, rows, c.k)})
			require.NoError(t, err)
			got, err := tensor.Values[float32](outputs["y"])
			require.NoError(t, err)
			assert.Equal(t, want, got, "%+v", c)
		}
	})
}

// nBits returns a MatMulNBits with one column of 32 weights, which are 0.5 · (−8, 7, −8, 7, ...).
func nBits(attributes map[string]int) []byte {
	op := message(1, "x", 1, "w", 1, "scale", 2, "y", 4, "MatMulNBits", 7, "com.microsoft")
	for name, value := range attributes {
		op = append(op, message(5, message(1, name, 3, value, 20, int(model.AttrInt)))...)
	}
	w := make([]byte, 16)
	for i := range w {
		w[i] = 0xf0
	}
	scale, _ := binary.Append(nil, binary.LittleEndian, float32(0.5))
	return withWeights([][]byte{op}, model.Float32, model.Float32,
		message(1, 1, 1, 1, 1, 16, 2, int(model.Uint8), 8, "w", 9, w), message(1, 1, 2, int(model.Float32), 8, "scale", 9, scale))
}

func TestAGradientPassesThroughMatMulNBits(t *testing.T) {
	e, err := engine.Open(engine.Device("cpu"))
	require.NoError(t, err)
	defer e.Close()
	for _, level := range []int{0, 4} {
		m, err := loadBytes(t, nBits(map[string]int{"K": 32, "N": 1, "block_size": 32, "accuracy_level": level}))
		require.NoError(t, err)
		out, err := engine.Compile(e, func(s *tensor.Scope, x *tensor.Tensor) [2]*tensor.Tensor {
			y := m.Forward(s, onnx.Tensors{"x": x})["y"].Sum()
			return [2]*tensor.Tensor{y, tensor.Grad(y, x)[0].Slice(1, 0, 2)}
		}).Call(t.Context(), tensor.Full(tensor.Float32, 127, 1, 32))
		require.NoError(t, err)
		assert.Equal(t, "-1016.0 [[-4.0  3.5]]", fmt.Sprintf("%.1f %.1f", out[0], out[1]))
	}
}

func TestMatMulNBitsRefusesWhatDoesNotFit(t *testing.T) {
	for reason, attributes := range map[string]map[string]int{
		"3 bits are not supported":          {"K": 32, "N": 1, "block_size": 32, "bits": 3},
		"block_size 0 is not supported":     {"K": 32, "N": 1, "block_size": 0},
		"do not have the types and sizes":   {"K": 64, "N": 1, "block_size": 32},
		"a matrix of 32 by 0 is not":        {"K": 32, "N": 0, "block_size": 32},
		`attribute "block_size" is missing`: {"K": 32, "N": 1},
	} {
		_, err := loadBytes(t, nBits(attributes))
		assert.ErrorContains(t, err, reason)
	}
}
