package simd

import (
	"math"
	"math/bits"
)

// integerSet is one instruction set's matmuls of Activations with quantised
// weights. It is apart from routines, since dot products of bytes are an extension
// of their own. gen/integers.go has the algorithm.
type integerSet struct {
	name   string
	lanes  int // rows of weights that are decoded together: a panel
	nr     int // columns in gemm's tile
	q8, q4 integerRoutines
}

// integerRoutines add to c, and take positive sizes. They round n up to whole
// panels, and read at least scaleGroup scales of each row, as floats into scratch.
type integerRoutines struct {
	wide bool // the activations' fields have 16 bits

	layOut func(dst []uint32, step int, fields []byte, scales []BFloat16, order []byte)

	// dots takes a number of rows that streamRows gives.
	dots func(c []float32, cRow int, x []uint32, xStep, m int, fields []byte, scales []BFloat16, rowBlocks, n, blocks int, scratch []float32)

	// pack decodes up to nr rows for gemm. These two are assembly only.
	pack func(dst []float32, fields []byte, scales []BFloat16, rowBlocks, n, blocks int, scratch []float32)
	gemm func(c []float32, cRow int, x []uint32, xStep, m int, b []float32, blocks int)
}

const (
	scaleGroup       = 8
	prefetchedBlocks = 1024 // at most, as a matmul starts
	streamedRows     = 16   // up to which decoding weights again costs less than packing them
	packedBlocks     = 256  // along K, that are decoded in one go
	gemmBlocks       = 8    // of a packed panel, which fit in L1
)

// useIntegers is the best integerSet that this processor has.
var useIntegers = supportedIntegers()[0]

func supportedIntegers() []*integerSet { return append(integerAssembly(), &portableIntegers) }

// FastIntegers reports whether MultiplyIntegers runs as assembly. If not, it is right but slow.
func FastIntegers() bool { return useIntegers != &portableIntegers }

// IntegerNR returns the number of columns that MultiplyIntegers computes together.
func IntegerNR() int { return useIntegers.nr }

func integersFor(bits int) *integerRoutines {
	if bits == 4 {
		return &useIntegers.q4
	}
	return &useIntegers.q8
}

// IntegerScratch is the working memory of MultiplyIntegers. The zero value is ready to use.
type IntegerScratch struct {
	floats, packed []float32
	last           Quantized // a padded copy of the last rows of weights
}

// MultiplyIntegers sets c[i·cRow + j], for i < m and j < n, to the dot product of row i
// of x with row j of w, whose rows are rowBlocks apart. m and n are positive. It
// overwrites each row of c up to a multiple of IntegerNR.
//
// A block's terms are summed as integers. That sum times the product of the two scales
// is added to the result, block by block, in a fused multiply-add. So the bits depend
// neither on m and n nor on the instruction set.
func MultiplyIntegers(c []float32, cRow int, x Activations, w Quantized, rowBlocks, m, n int, s *IntegerScratch) {
	r, nr := integersFor(w.Bits), useIntegers.nr
	width := roundUp(n, nr)
	checkMatrix(c, m, cRow, width, 1)
	checkMatrix(x.words, x.blocks, x.step, m*r.blockWords(), 1)
	checkMatrix(w.Scales, n, rowBlocks, x.blocks, 1)
	// The routines prefetch the fields from somewhat past the next panel, and the scales of
	// the panel after that. What comes before those is fetched here.
	start := w.Blocks(0, min(2*useIntegers.lanes*rowBlocks, len(w.Scales), prefetchedBlocks))
	Prefetch(start.Scales)
	Prefetch(start.Fields[:len(start.Fields)*3/4])
	for i := range m {
		clear(c[i*cRow:][:width])
	}
	multiply, unit := s.stream, useIntegers.lanes
	if m > streamedRows && r.gemm != nil {
		multiply, unit = s.gemm, nr
	}
	s.floats = grown(s.floats, packedBlocks*useIntegers.lanes)
	for from := 0; from < x.blocks; from += packedBlocks {
		part, weights := x.columns(from, packedBlocks), w.from(from)
		inPlace := readableRows(weights, rowBlocks, n, part.blocks, unit)
		multiply(c, cRow, part, weights, rowBlocks, m, inPlace)
		if inPlace < n {
			last := s.padded(weights.from(inPlace*rowBlocks), rowBlocks, n-inPlace, part.blocks, unit)
			multiply(c[inPlace:], cRow, part, last, max(part.blocks, scaleGroup), m, n-inPlace)
		}
	}
}

// readableRows returns how many of n rows, in groups of unit, the routines can read where they lie.
func readableRows(w Quantized, rowBlocks, n, blocks, unit int) int {
	rows := roundUp(n, unit)
	for rows > 0 && (rows-1)*rowBlocks+max(blocks, scaleGroup) > len(w.Scales) {
		rows -= unit
	}
	return min(rows, n)
}

// padded copies n rows to where the routines can read them.
func (s *IntegerScratch) padded(w Quantized, rowBlocks, n, blocks, unit int) Quantized {
	stride := max(blocks, scaleGroup)
	all := roundUp(n, unit) * stride
	s.last = Quantized{w.Bits, grown(s.last.Fields, all*BlockSize/8*w.Bits), grown(s.last.Scales, all)}
	for j := range n {
		to, from := s.last.Blocks(j*stride, blocks), w.Blocks(j*rowBlocks, blocks)
		copy(to.Fields, from.Fields)
		copy(to.Scales, from.Scales)
	}
	return s.last
}

// gemm decodes each tile's worth of weights once, and takes it down all the rows of x.
func (s *IntegerScratch) gemm(c []float32, cRow int, x Activations, w Quantized, rowBlocks, m, n int) {
	r, nr := integersFor(w.Bits), useIntegers.nr
	size := (r.blockWords() - 1) * nr // of a packed block: the fields, and the scales
	s.packed = grown(s.packed, x.blocks*size)
	for j := 0; j < n; j += nr {
		panel := w.from(j * rowBlocks)
		r.pack(s.packed, panel.Fields, panel.Scales, rowBlocks, nr, x.blocks, s.floats)
		for from := 0; from < x.blocks; from += gemmBlocks {
			part := x.columns(from, gemmBlocks)
			r.gemm(c[j:], cRow, part.words, x.step, m, s.packed[from*size:], part.blocks)
		}
	}
}

// stream decodes the weights as it reads them, once for each few rows of x.
func (s *IntegerScratch) stream(c []float32, cRow int, x Activations, w Quantized, rowBlocks, m, n int) {
	r := integersFor(w.Bits)
	cols := n
	if streamRows(m) < m {
		cols = useIntegers.lanes // which stay in the cache from one pass to the next
	}
	for j := 0; j < n; j += cols {
		panel := w.from(j * rowBlocks)
		for i := 0; i < m; i += streamRows(m - i) {
			r.dots(c[i*cRow+j:], cRow, x.From(i).words, x.step, streamRows(m-i), panel.Fields, panel.Scales, rowBlocks, min(cols, n-j), x.blocks, s.floats)
		}
	}
}

// streamRows returns how many of m rows one call of dots takes.
func streamRows(m int) int {
	if m >= 8 {
		return 8
	}
	return min(m, 4)
}

// grown returns n elements with undefined contents, in s if they fit. The allocator
// aligns a size that is a power of two.
func grown[T any](s []T, n int) []T {
	if n > cap(s) {
		s = make([]T, 1<<bits.Len(uint(n)))
	}
	return s[:n]
}

func roundUp(n, unit int) int { return (n + unit - 1) / unit * unit }

var portableIntegers = integerSet{name: "go", lanes: 1, nr: 1, q8: portableDots(8), q4: portableDots(4)}

func portableDots(bits int) integerRoutines {
	var r integerRoutines
	r.layOut = func(dst []uint32, step int, fields []byte, scales []BFloat16, order []byte) {
		for b, scale := range scales {
			var words [BlockSize/4 + 2]uint32
			for p := range BlockSize {
				v := fields[b*BlockSize+p&16+int(order[p%16])]
				words[p/4] |= uint32(v) << (p % 4 * 8)
				words[BlockSize/4+1] -= uint32(int8(v)) << (bits - 1)
			}
			words[BlockSize/4] = uint32(scale) << 16
			copy(dst[b*step:], words[:])
		}
	}
	r.dots = func(c []float32, cRow int, x []uint32, xStep, m int, fields []byte, scales []BFloat16, rowBlocks, n, blocks int, _ []float32) {
		for at := range m * n * blocks {
			i, j, b := at/blocks/n, at/blocks%n, at%blocks
			words, block := x[b*xStep+i*r.blockWords():], j*rowBlocks+b
			sum := int32(words[BlockSize/4+1])
			for p := range BlockSize {
				from := p&16 + int(fieldOrders[bits][p%16])
				sum += int32(int8(words[p/4]>>(p%4*8))) * (int32(field(fields, bits, block*BlockSize+from)) + 1<<(bits-1))
			}
			scale := math.Float32frombits(words[BlockSize/4]) * fromBFloat16(scales[block])
			c[i*cRow+j] = float32(float64(sum)*float64(scale) + float64(c[i*cRow+j])) // the product is exact
		}
	}
	return r
}
