package simd

import (
	"encoding/binary"
	"math"
	"math/bits"

	"github.com/reprise/reprise/graph/quant"
)

// integerSet is one instruction set's matmuls of Activations with quantised
// weights. It is apart from routines, since dot products of bytes are an extension
// of their own. gen/integers.go has the algorithm.
type integerSet struct {
	name    string
	lanes   int                      // rows of weights that are decoded together: a panel
	nr      int                      // columns in gemm's tile
	formats map[int]*integerRoutines // by ID
}

// integerRoutines take positive sizes, and count blocks of BlockSize. They round the n rows of
// a plane, which are row bytes apart, up to whole panels. Their last load from a row may pass its end.
type integerRoutines struct {
	wide bool // the activations' fields have 16 bits
	rows int  // the most that dots takes: 4 or 8

	layOut func(dst []uint32, step int, fields, scales []byte, blocks int, order []byte)

	// scales decodes length bytes of each row into factors: for each panel and each group,
	// a vector of scales and then one of any offsets.
	scales func(dst []float32, dstPanel int, scales []byte, row, n, length int)

	// dots adds to c. It takes a number of rows that passRows gives.
	dots func(c []float32, cRow int, x []uint32, xStep, m int, fields []byte, row, n, blocks int, factors []float32)

	// pack decodes up to nr rows for gemm, which adds to c. These two are assembly only.
	pack func(dst []float32, fields []byte, row, n, blocks int, factors []float32)
	gemm func(c []float32, cRow int, x []uint32, xStep, m int, b []float32, blocks int)
}

const (
	longestLoad  = 32 // in bytes, from one row
	extraFactors = 7  // vectors that decoding scales may store after the last

	streamedRows = 16 // up to which decoding weights again costs less than packing them

	// These count blocks of BlockSize along a row.
	streamedBlocks = 1024 // that are decoded in one go
	packedBlocks   = 256  // likewise
	gemmBlocks     = 8    // of a packed panel, which fit in L1
	factorBlocks   = 64   // of short panels, whose scales are decoded together

	// The routines prefetch from this far past the next panel.
	fieldsLead, scalesLead = 2048, 4096
	mostPrefetched         = 16 << 10 // bytes of a plane, as a matmul starts
)

// useIntegers is the best integerSet that this processor has.
var useIntegers = supportedIntegers()[0]

func supportedIntegers() []*integerSet { return append(integerAssembly(), &portableIntegers) }

// FastIntegers reports whether MultiplyIntegers runs as assembly. If not, it is right but slow.
func FastIntegers() bool { return useIntegers != &portableIntegers }

// IntegerNR returns the number of columns that MultiplyIntegers computes together.
func IntegerNR() int { return useIntegers.nr }

// IntegerScratch is the working memory of MultiplyIntegers. The zero value is ready to use.
type IntegerScratch struct {
	factors, packed []float32
	fields, scales  []byte // padded copies of the last rows of weights
}

// MultiplyIntegers sets c[i·cRow + j], for i < m and j < n, to the dot product of row i
// of x with row j of w, whose rows are rowBlocks apart. m and n are positive. It
// overwrites each row of c up to a multiple of IntegerNR.
//
// A group's terms are summed as integers. That sum times the product of the two scales
// is added to the result, and then any offset times the sum of the activations, group by
// group, in fused multiply-adds. So the bits depend neither on m and n nor on the instruction set.
func MultiplyIntegers(c []float32, cRow int, x Activations, w Quantized, rowBlocks, m, n int, s *IntegerScratch) {
	width, perBlock := roundUp(n, useIntegers.nr), w.Format.Block/BlockSize
	checkMatrix(c, m, cRow, width, 1)
	checkMatrix(x.words, x.blocks, x.step, m*x.blockWords(), 1)
	w.check(n, rowBlocks, x.blocks/perBlock)
	multiply, most := s.stream, streamedBlocks
	if m > streamedRows && x.routines.gemm != nil {
		multiply, most = s.gemm, packedBlocks
	}
	fieldBytes, scaleBytes := BlockBytes(w.Format)
	for from := 0; from < x.blocks; from += most {
		part, weights := x.columns(from, most), w.From(from/perBlock)
		blocks := part.blocks / perBlock
		fields := plane{weights.Fields, rowBlocks * fieldBytes, blocks * fieldBytes}
		scales := plane{weights.Scales, rowBlocks * scaleBytes, blocks * scaleBytes}
		scales.prefetch(scalesLead)
		fields.prefetch(fieldsLead)
		for i := 0; i < m && from == 0; i++ {
			clear(c[i*cRow:][:width])
		}
		multiply(c, cRow, part, fields, scales, m, n)
	}
}

// plane is rows of fields or of scales. Its sizes are in bytes.
type plane struct {
	data        []byte
	row, length int
}

// prefetch fetches what comes before the part that the routines prefetch.
func (p plane) prefetch(lead int) {
	Prefetch(p.data[:min(useIntegers.lanes*p.row+lead, mostPrefetched, len(p.data))])
}

// rows returns n of p's rows, from one on, where the routines can read a multiple of unit
// rows, and slack bytes past each. That takes a copy in spare only at the end of p.
func (p plane) rows(from, n, unit, slack int, spare *[]byte) plane {
	p.data = p.data[from*p.row:]
	rows := roundUp(n, unit)
	if (rows-1)*p.row+p.length+slack <= len(p.data) {
		return p
	}
	*spare = grown(*spare, rows*p.length+slack)
	for j := range n {
		copy((*spare)[j*p.length:][:p.length], p.data[j*p.row:])
	}
	return plane{*spare, p.length, p.length}
}

// panels makes n rows of weights ready, from one on, and up to a multiple of unit. It decodes
// their scales into s.factors, and returns their fields.
func (s *IntegerScratch) panels(x *Activations, fields, scales plane, from, n, unit int) plane {
	lanes, rows := useIntegers.lanes, roundUp(n, unit)
	perRow := x.blocks * x.blockFactors()
	s.factors = grown(s.factors, rows*perRow+lanes*extraFactors)
	scales = scales.rows(from, n, unit, longestLoad, &s.scales)
	x.routines.scales(s.factors, lanes*perRow, scales.data, scales.row, rows, scales.length)
	slack := longestLoad - BlockSize/8*x.layout.Bits
	if x.layout.Bits == 4 { // whose blocks may be loaded in pairs
		slack = fields.length % longestLoad
	}
	return fields.rows(from, n, unit, slack, &s.fields)
}

// blockFactors returns the number of factors in the weights that meet a block.
func (a Activations) blockFactors() int { return BlockSize / a.layout.Group * factorsOf(a.layout) }

// gemm decodes each tile's worth of weights once, and takes it down all the rows of x.
func (s *IntegerScratch) gemm(c []float32, cRow int, x Activations, fields, scales plane, m, n int) {
	r, nr := x.routines, useIntegers.nr
	size := (x.steps() + x.blockFactors()) * nr // of a packed block
	s.packed = grown(s.packed, x.blocks*size)
	for j := 0; j < n; j += nr {
		p := s.panels(&x, fields, scales, j, min(nr, n-j), nr)
		r.pack(s.packed, p.data, p.row, nr, x.blocks, s.factors)
		for from := 0; from < x.blocks; from += gemmBlocks {
			part := x.columns(from, gemmBlocks)
			r.gemm(c[j:], cRow, part.words, x.step, m, s.packed[from*size:], part.blocks)
		}
	}
}

// stream decodes the weights as it reads them, once for each few rows of x.
func (s *IntegerScratch) stream(c []float32, cRow int, x Activations, fields, scales plane, m, n int) {
	r, lanes, blockWords := x.routines, useIntegers.lanes, x.blockWords()
	cols := lanes // which stay in the cache from one pass to the next
	if r.passRows(m) == m {
		cols *= max(factorBlocks/x.blocks, 1)
	}
	for j := 0; j < n; j += cols {
		some := min(cols, n-j)
		p := s.panels(&x, fields, scales, j, some, lanes)
		for i := 0; i < m; i += r.passRows(m - i) {
			r.dots(c[i*cRow+j:], cRow, x.words[i*blockWords:], x.step, r.passRows(m-i), p.data, p.row, some, x.blocks, s.factors)
		}
	}
}

// passRows returns how many of m rows one call of dots takes.
func (r *integerRoutines) passRows(m int) int {
	if m >= r.rows {
		return r.rows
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

var portableIntegers = integerSet{name: "go", lanes: 1, nr: 1, formats: perFormat(portableDots)}

// portableDots keeps the activations in order, and needs no word for their groups.
func portableDots(f *quant.Format) *integerRoutines {
	const scaleWord = BlockSize / 4
	l, r := f.Layout, &integerRoutines{rows: 8}
	groups, factorCount := BlockSize/l.Group, factorsOf(l)
	r.layOut = func(dst []uint32, step int, fields, scales []byte, blocks int, _ []byte) {
		for b := range blocks {
			each(dst[b*step:][:scaleWord], func(i int) uint32 { return binary.LittleEndian.Uint32(fields[b*BlockSize+4*i:]) })
			dst[b*step+scaleWord] = math.Float32bits(factor(quant.Int8, scales, b, 0))
		}
	}
	r.scales = func(dst []float32, dstPanel int, scales []byte, row, n, _ int) {
		for j := range n {
			each(dst[j*dstPanel:][:dstPanel], func(i int) float32 { return factor(f, scales[j*row:], i/factorCount, i%factorCount) })
		}
	}
	r.dots = func(c []float32, cRow int, x []uint32, xStep, m int, fields []byte, row, n, blocks int, factors []float32) {
		perRow := blocks * groups
		for at := range m * n * perRow {
			i, j, group := at/perRow/n, at/perRow%n, at%perRow
			words, total := x[group/groups*xStep+i*(scaleWord+1+groups):], &c[i*cRow+j]
			var dot, sum int
			for p := group * l.Group; p < (group+1)*l.Group; p++ {
				v := int(int8(words[p%BlockSize/4] >> (p % 4 * 8)))
				dot, sum = dot+v*integer(l, fields[j*row:], p), sum+v
			}
			scale, own := math.Float32frombits(words[scaleWord]), factors[(j*perRow+group)*factorCount:]
			*total = fusedAdd(*total, float32(dot), scale*own[0])
			if l.Offsets {
				*total = fusedAdd(*total, own[1], float32(sum)*scale)
			}
		}
	}
	return r
}

// fusedAdd returns sum + a·b. The product is exact as a float64.
func fusedAdd(sum, a, b float32) float32 { return float32(float64(a)*float64(b) + float64(sum)) }
