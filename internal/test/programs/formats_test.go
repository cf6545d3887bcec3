package programs

import (
	"bytes"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/reprise/reprise/graph/quant"
	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/tensor"
)

// block is some quantised weights, as a file has them.
type block []byte

// bits returns n bits of a byte, from a position up.
func (b block) bits(at, position, n int) int { return int(b[at]) >> position & (1<<n - 1) }

// half returns a float16 that is normal.
func (b block) half(at int) float64 {
	return math.Ldexp(float64((1024+b.bits(at+1, 0, 2)<<8+int(b[at]))*(1-2*b.bits(at+1, 7, 1))), b.bits(at+1, 2, 5)-25)
}

func (b block) bfloat(at int) float32 {
	return math.Float32frombits(uint32(b[at])<<16 | uint32(b[at+1])<<24)
}

// spread returns field i of n bits. The lowest fields of a run of bytes come first, then the next ones up, and then the next run.
func (b block) spread(at, run, n, i int) int {
	perRun := run * 8 / n
	return b.bits(at+i/perRun*run+i%run, i%perRun/run*n, n)
}

// format is the interpreter's own account of a row of quant.Formats. Those of GGUF follow ggml's block structures.
type format struct {
	name          string
	weights, size int   // of a block; its size is in bytes
	floats        []int // where those are in a block
	exponent      int   // of those floats, for weights of about 1
	weight        func(b block, i int) float64
}

var formats = []format{
	// These two are not in files. Here a block is its words, and then its scale.
	{"int8", 32, 34, []int{32}, -7, func(b block, i int) float64 { return float64(b.bfloat(32)) * float64(int8(b[i])) }},
	{"int4", 32, 18, []int{16}, -3, func(b block, i int) float64 { return float64(b.bfloat(16)) * float64(b.spread(0, 1, 4, i)^8-8) }},

	{"Q4_0", 32, 18, []int{0}, -3, func(b block, i int) float64 { return b.half(0) * float64(b.spread(2, 16, 4, i)-8) }},
	{"Q4_1", 32, 20, []int{0, 2}, -4, func(b block, i int) float64 { return b.half(0)*float64(b.spread(4, 16, 4, i)) + b.half(2) }},
	{"Q5_0", 32, 22, []int{0}, -4, func(b block, i int) float64 {
		return b.half(0) * float64(b.spread(6, 16, 4, i)+16*b.spread(2, 1, 1, i)-16)
	}},
	{"Q5_1", 32, 24, []int{0, 2}, -5, func(b block, i int) float64 {
		return b.half(0)*float64(b.spread(8, 16, 4, i)+16*b.spread(4, 1, 1, i)) + b.half(2)
	}},
	{"Q8_0", 32, 34, []int{0}, -7, func(b block, i int) float64 { return b.half(0) * float64(int8(b[2+i])) }},
	{"Q2_K", 256, 84, []int{80, 82}, -5, func(b block, i int) float64 {
		return b.half(80)*float64(b.bits(i/16, 0, 4)*b.spread(16, 32, 2, i)) - b.half(82)*float64(b.bits(i/16, 4, 4))
	}},
	{"Q3_K", 256, 110, []int{108}, -6, func(b block, i int) float64 {
		multiple := b.spread(96, 8, 4, i/16) + 16*b.spread(104, 4, 2, i/16) - 32
		return b.half(108) * float64(multiple*(b.spread(32, 32, 2, i)+4*b.spread(0, 32, 1, i)-4))
	}},
	{"Q4_K", 256, 144, []int{0, 2}, -9, func(b block, i int) float64 { return b.withMinimum(i, b.spread(16, 32, 4, i)) }},
	{"Q5_K", 256, 176, []int{0, 2}, -10, func(b block, i int) float64 {
		return b.withMinimum(i, b.spread(48, 32, 4, i)+16*b.spread(16, 32, 1, i))
	}},
	{"Q6_K", 256, 210, []int{208}, -11, func(b block, i int) float64 {
		return b.half(208) * float64(int(int8(b[192+i/16]))*(b.spread(0, 64, 4, i)+16*b.spread(128, 32, 2, i)-32))
	}},
	{"IQ4_NL", 32, 18, []int{0}, -7, func(b block, i int) float64 { return b.half(0) * levels[b.spread(2, 16, 4, i)] }},
	{"IQ4_XS", 256, 136, []int{0}, -11, func(b block, i int) float64 {
		multiple := b.spread(4, 1, 4, i/32) + 16*b.spread(2, 1, 2, i/32) - 32
		return b.half(0) * float64(multiple) * levels[b.spread(8, 16, 4, i)]
	}},
}

var levels = [16]float64{-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113}

// withMinimum returns weight i of Q4_K or Q5_K, given its field.
func (b block) withMinimum(i, field int) float64 {
	multiple := func(which int) int {
		if group := i / 32; group >= 4 {
			return b.bits(8+group, 4*which, 4) + 16*b.bits(group+4*which, 6, 2)
		}
		return b.bits(4+i/32+4*which, 0, 6)
	}
	return b.half(0)*float64(multiple(0)*field) - b.half(2)*float64(multiple(1))
}

func (f format) inGGUF() bool { return f.name != "int8" && f.name != "int4" }

func TestProgramsHaveEveryQuantisedFormat(t *testing.T) {
	assert.ElementsMatch(t, each(quant.Formats, (*quant.Format).String), each(formats, func(f format) string { return f.name }))
}

// matrix is quantised weights.
type matrix struct {
	format
	rows, columns int
	blocks        []byte
}

// matrix draws every bit but the floats' exponents.
func (g *generator) matrix(f format, rows, columns int) matrix {
	m := matrix{f, rows, columns, make([]byte, rows*columns/f.weights*f.size)}
	for i := range m.blocks {
		m.blocks[i] = byte(g.Uint32())
	}
	fraction, bias := 7, 127
	if f.inGGUF() {
		fraction, bias = 10, 15
	}
	for b := range slices.Chunk(m.blocks, f.size) {
		for _, at := range f.floats {
			bits := g.IntN(2)<<15 | (bias+f.exponent-g.IntN(3))<<fraction | g.IntN(1<<fraction)
			b[at], b[at+1] = byte(bits), byte(bits>>8)
		}
	}
	return m
}

// interpret returns the weights. A kernel may sum the fields and the offsets apart, so each is in doubt by a share of the greatest.
func (m matrix) interpret(t *tape) array {
	a := array{shape: []int{m.rows, m.columns}}
	for b := range slices.Chunk(m.blocks, m.size) {
		for i := range m.weights {
			a.elements = append(a.elements, t.leaf(m.weight(b, i), 2*unit))
		}
	}
	return a
}

func (m matrix) load() (*nn.Quantized, error) {
	if m.inGGUF() {
		return nn.ReadQuantized(m.name, m.rows, m.columns, bytes.NewReader(m.blocks), nil)
	}
	var words []int32
	var scales []float32
	for b := range slices.Chunk(block(m.blocks), m.size) {
		for w := range slices.Chunk(b[:m.floats[0]], 4) {
			words = append(words, int32(w[0])|int32(w[1])<<8|int32(w[2])<<16|int32(w[3])<<24)
		}
		scales = append(scales, b.bfloat(m.floats[0]))
	}
	return &nn.Quantized{
		Words:  tensor.NewVariable(tensor.From(words, m.rows, -1)),
		Scales: tensor.NewVariable(tensor.From(scales, m.rows, -1).Cast(tensor.BFloat16)),
	}, nil
}
