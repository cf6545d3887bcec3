package kernels

import (
	"math"

	"github.com/reprise/reprise/backend/cpu/internal/simd"
	"github.com/reprise/reprise/backend/cpu/internal/tile"
	"github.com/reprise/reprise/graph/kernel"
)

// longFourier is Bailey's four-step FFT, for a complex signal that is too long for a block. It takes the
// signal as a matrix, transforms the columns, multiplies by twiddle factors, and stores the transpose in the
// result. There it transforms the columns again.
type longFourier struct {
	first, second *stockham // as long as the matrix is high, and wide
	twiddles      []float32 // points, for each block of columns
	from, to      int       // operands
	signals       int
}

// shortSide returns the largest factor of n that is at most its square root.
func shortSide(n int) int {
	side := int(math.Sqrt(float64(n)))
	for n%side != 0 {
		side--
	}
	return side
}

func newLongFourier(k *kernel.Kernel) Kernel {
	n, lanes := k.Transform.Length, simd.Lanes()
	height := shortSide(n)
	sign, scale := direction(k.Transform)
	f := &longFourier{
		first: newStockham(height, sign, scale), second: newStockham(n/height, sign, 1),
		twiddles: make([]float32, points(ceil(n/height, lanes)*height)),
		from:     k.Values[0].Operand, to: k.Stores[0].Operand, signals: k.Extent(kernel.Row),
	}
	for col := range n / height {
		for row := range height {
			z, at := root(sign*row*col, n), points(col/lanes*height+row)+col%lanes
			f.twiddles[at], f.twiddles[at+lanes] = float32(real(z)), float32(imag(z))
		}
	}
	return f
}

func (f *longFourier) run(t *Team) {
	t.share(f, f.signals*ceil(f.second.length, simd.Lanes()), f.first.cost())
	t.share((*secondColumns)(f), f.signals*ceil(f.first.length, simd.Lanes()), f.second.cost())
}

// locate returns an operand's signal, and the first of its columns, for a unit of work on matrices of some width.
func (f *longFourier) locate(t *Team, operand, unit, width int) (signal []float32, col int) {
	size, blocks := 2*f.first.length*f.second.length, ceil(width, simd.Lanes())
	return tile.Slice[float32](t.operands[operand], f.signals*size)[unit/blocks*size:][:size], unit % blocks * simd.Lanes()
}

func (f *longFourier) do(t *Team, w *worker, first, end int) {
	height, width := f.first.length, f.second.length
	for unit := first; unit < end; unit++ {
		from, col := f.locate(t, f.from, unit, width)
		to, _ := f.locate(t, f.to, unit, width)
		s := f.first.block(w, width-col)
		s.loadColumns(from[2*col:], height, width)
		f.first.apply(&s)
		simd.MultiplyPoints(s.x[:points(height)], f.twiddles[2*col*height:])
		s.storeRows(to[2*col*height:], height)
	}
}

// secondColumns is the second pass of a longFourier.
type secondColumns longFourier

func (c *secondColumns) do(t *Team, w *worker, first, end int) {
	f := (*longFourier)(c)
	height, width := f.second.length, f.first.length
	for unit := first; unit < end; unit++ {
		x, col := f.locate(t, f.to, unit, width)
		s := f.second.block(w, width-col)
		s.loadColumns(x[2*col:], height, width)
		f.second.apply(&s)
		s.storeColumns(x[2*col:], height, width)
	}
}
