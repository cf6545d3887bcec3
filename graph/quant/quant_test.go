package quant_test

import (
	"encoding/binary"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/x448/float16"

	"github.com/reprise/reprise/backend"
	"github.com/reprise/reprise/backend/cpu"
	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/oracle"
	"github.com/reprise/reprise/graph/quant"
	"github.com/reprise/reprise/internal/test/conformance"
	"github.com/reprise/reprise/internal/test/vktest"
)

// These two rows, of which no backend knows, are all that it takes to add a format.
func init() { quant.Formats = append(quant.Formats, nested, tabled) }

// nested is laid out as GGUF's Q4_K: a float16 scale and minimum, 12 bytes with a
// 6-bit multiple of each for eight groups of 32 weights, and then their nibbles.
var nested = &quant.Format{
	ID: -1, Name: "nested", Block: 256, Planes: []quant.Plane{{Type: quant.Uint8, PerBlock: 144}},
	Decode: func(i quant.Value) quant.Value {
		start, group := i.Shr(8).Mul(144), i.Shr(5).And(7)
		byteAt := func(offset quant.Value) quant.Value { return start.Add(offset).Load(0, quant.Uint8) }
		term := func(which int) quant.Value {
			low, high := byteAt(group.And(3).Add(4+4*which)), byteAt(group.And(3).Add(12))
			multiple := group.IfLess(4, low.And(63), high.Unsigned(4*which, 4).Add(low.Shr(6).Mul(16)))
			return start.Shr(1).Add(which).Load(0, quant.Float16).Mul(multiple.Float())
		}
		nibble := byteAt(group.Shr(1).Mul(32).Add(i.And(31)).Add(16)).Unsigned(group.And(1).Mul(4), 4)
		return term(0).Mul(nibble.Float()).Sub(term(1))
	},
}

// packNested returns a random block, and the weights that it stands for.
func packNested(rng *rand.Rand) (block []byte, weights []float64) {
	scale, least := float64(1+rng.IntN(4))/4, float64(rng.IntN(9)-4)/4
	block = append(appendHalf(appendHalf(nil, scale), least), make([]byte, 140)...)
	for group := range 8 {
		multiples := [2]byte{byte(rng.IntN(64)), byte(rng.IntN(64))}
		for which, m := range multiples {
			if group < 4 {
				block[4+4*which+group] = m
			} else {
				block[4*which+group] |= m >> 4 << 6
				block[8+group] |= m & 15 << (4 * which)
			}
		}
		for j := range 32 {
			nibble := byte(rng.IntN(16))
			block[16+group/2*32+j] |= nibble << (group % 2 * 4)
			weights = append(weights, scale*float64(multiples[0])*float64(nibble)-least*float64(multiples[1]))
		}
	}
	return block, weights
}

var levels = [16]int8{-128, -90, -61, -40, -25, -14, -6, -1, 2, 7, 15, 26, 41, 62, 91, 127}

// tabled is laid out as GGUF's IQ4_NL: a float16 scale, and nibbles that pick one of
// 16 levels, the low ones for the first half of the block. Blocks straddle words.
var tabled = &quant.Format{
	ID: -2, Name: "tabled", Block: 32, Planes: []quant.Plane{{Type: quant.Uint8, PerBlock: 18}},
	Decode: func(i quant.Value) quant.Value {
		block := i.Shr(5)
		nibble := block.Mul(18).Add(2).Add(i.And(15)).Load(0, quant.Uint8).Unsigned(i.And(16).Shr(2), 4)
		var words [4]int // of four levels each
		for j, level := range levels {
			words[j/4] |= int(int32(uint8(level)) << (j % 4 * 8))
		}
		word := nibble.IfLess(8, nibble.IfLess(4, words[0], words[1]), nibble.IfLess(12, words[2], words[3]))
		return block.Mul(9).Load(0, quant.Float16).Mul(word.Signed(nibble.And(3).Mul(8), 8).Float())
	},
}

func packTabled(rng *rand.Rand) (block []byte, weights []float64) {
	scale := float64(rng.IntN(9)-4) / 4
	block = append(appendHalf(nil, scale), make([]byte, 16)...)
	for j := range 32 {
		nibble := rng.IntN(16)
		block[2+j%16] |= byte(nibble << (j / 16 * 4))
		weights = append(weights, scale*float64(levels[nibble]))
	}
	return block, weights
}

func appendHalf(b []byte, x float64) []byte {
	return binary.LittleEndian.AppendUint16(b, float16.Fromfloat32(float32(x)).Bits())
}

func floats(scalars []ir.Scalar) []float64 {
	values := make([]float64, len(scalars))
	for i, s := range scalars {
		values[i] = float64(s.Float())
	}
	return values
}

// All values are quarters, and small enough that float32 sums are exact in any order.
func TestANewFormatNeedsNoBackendCode(t *testing.T) {
	const rows, cols = 11, 768
	for format, pack := range map[*quant.Format]func(*rand.Rand) ([]byte, []float64){nested: packNested, tabled: packTabled} {
		rng := rand.New(rand.NewPCG(1, 2))
		var plane []ir.Scalar
		var weights []float64
		for len(weights) < rows*cols {
			block, more := pack(rng)
			weights = append(weights, more...)
			for _, b := range block {
				plane = append(plane, ir.Scalar(b))
			}
		}
		c := conformance.NewCase(1)
		w := ir.NewDequantize(format, c.Input(ir.Uint8, plane, rows, len(plane)/rows))

		var want [][]float64
		matmul := func(m int, y *ir.Node, at func(k, n int) float64) {
			kLen, width := y.Shape[0], y.Shape[1]
			c.Want(c.Whole(ir.Float32, -3, 3, m, kLen).MatMul(y))
			sums := make([]float64, m*width)
			for i, x := range floats(c.Values[len(c.Values)-1]) {
				for n := range width {
					sums[i/kLen*width+n] += x * at(i%kLen, n)
				}
			}
			want = append(want, sums)
		}
		for _, m := range []int{1, 19} { // a layer, in decoding and in prefill
			matmul(m, w.Swap(0, 1), func(k, n int) float64 { return weights[n*cols+k] })
		}
		matmul(2, w, func(k, n int) float64 { return weights[k*cols+n] }) // its gradient
		c.Want(w.Gather(0, c.Input(ir.Int32, []ir.Scalar{rows - 1, 3}, 2, 1).Broadcast(ir.Shape{2, cols})))
		want = append(want, append(weights[(rows-1)*cols:], weights[3*cols:4*cols]...))

		// The oracle has these values, and Check holds each backend to exactly the oracle's.
		for i, got := range oracle.Run(&c.Graph, c.Values).Results {
			require.Equal(t, want[i], floats(got), "result %d of %v", i, format)
		}
		for name, open := range map[string]func(*testing.T) backend.Device{
			"cpu":    openCPU,
			"vulkan": func(t *testing.T) backend.Device { return vktest.Open(t, vktest.Config{}) },
		} {
			t.Run(name+"/"+format.Name, func(t *testing.T) { c.Check(t, open(t)) })
		}
	}
}

func TestIntegersFillEachWordFromItsLowEnd(t *testing.T) {
	for format, want := range map[*quant.Format][]float64{
		quant.Int8: {0.5, -0.5, 63.5, -64, 0.5},
		quant.Int4: {0.5, 0, -0.5, -0.5, -0.5, 3.5, 0, -4, 0.5},
	} {
		c := conformance.NewCase(1)
		words := c.Input(ir.Int32, []ir.Scalar{0x807fff01 - 1<<32}, 2*format.Layout.Bits)
		c.Want(ir.NewDequantize(format, words, c.Input(ir.BFloat16, []ir.Scalar{ir.FloatScalar(0.5), ir.FloatScalar(-3)}, 2)))
		got := floats(oracle.Run(&c.Graph, c.Values).Results[0])
		assert.Equal(t, want, got[:len(want)], format.Name)
		assert.Equal(t, []float64{want[len(want)-2], -3}, got[31:33], "the scale changes after a block")
	}
}

// The oracle panics at a load outside a plane, which here is a single block.
func TestEveryFormatKeepsTheRulesOfTheTable(t *testing.T) {
	names := map[string]bool{}
	for _, f := range quant.Formats {
		assert.Same(t, f, quant.ByID(f.ID), "another format has the ID of %v", f)
		assert.False(t, names[f.Name], "another format has the name of %v", f)
		names[f.Name] = true
		assert.Zero(t, f.Block%quant.MinBlock, f.Name)
		assert.LessOrEqual(t, len(f.Planes), quant.MaxPlanes, f.Name)
		assert.Equal(t, quant.Float32, f.Steps()[len(f.Steps())-1].Type, f.Name)

		c := conformance.NewCase(1)
		for _, p := range f.Planes {
			c.Whole(ir.DTypeOf(p.Type), 0, 255, p.PerBlock)
		}
		c.Want(ir.NewDequantize(f, c.Params...))
		assert.Len(t, oracle.Run(&c.Graph, c.Values).Results[0], f.Block, f.Name)
	}
}

func TestANodeThatDoesNotFitItsFormatIsRefused(t *testing.T) {
	for name, damage := range map[string]func(n *ir.Node){
		"an unknown format": func(n *ir.Node) { *n = *ir.New(ir.Dequantize, n.DType, n.Shape, n.In, 5) },
		"another's planes":  func(n *ir.Node) { *n = *ir.New(ir.Dequantize, n.DType, n.Shape, n.In, quant.Int4.ID) },
		"no planes":         func(n *ir.Node) { n.In = nil },
		"one plane":         func(n *ir.Node) { n.In = n.In[:1] },
		"half a block":      func(n *ir.Node) { n.Shape = ir.Shape{2, 16} },
	} {
		c := conformance.NewCase(1)
		c.Want(c.Quantized(8, 2, 32))
		require.NoError(t, c.Verify())
		damage(c.Results[0])
		assert.Error(t, c.Verify(), name)
	}
}

func openCPU(t *testing.T) backend.Device {
	dev := cpu.Open(2)
	t.Cleanup(func() { assert.NoError(t, dev.Close()) })
	return dev
}
