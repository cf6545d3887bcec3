package kernels

import (
	"math/cmplx"

	"github.com/reprise/reprise/backend/cpu/internal/simd"
	"github.com/reprise/reprise/backend/cpu/internal/tile"
	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/kernel"
)

const (
	longestBlock = 4096 // past this length, a block of signals outgrows the cache

	// shortestHalved is the least length at which a real signal is halved. That mixes imaginary parts into real
	// ones, and so rounds sums that would be exact, as ONNX's own cases expect a short transform's to be.
	shortestHalved = 32
)

// Composite reports whether there is a kernel for a node that stands for a composite op.
func Composite(n *ir.Node) bool {
	if n.Op != ir.Fourier {
		return true
	}
	t := n.Transform()
	return t.Length <= longestBlock || !t.Real && t.Length/shortSide(t.Length) <= longestBlock
}

// fourier transforms a block of signals at a time, turned so that each is a lane of the vectors. No
// lane meets another, so a signal has the same bits in any batch.
//
// A real signal of even length is taken as a complex one of half that length, whose
// spectrum is then unpicked into those of its even and its odd samples.
type fourier struct {
	ir.Transform
	fft      *stockham
	from, to int // operands
	signals  int
	in, out  int         // floats in each signal
	unpick   []complex64 // for simd.Mirror; nil unless the length is halved
}

func newFourier(k *kernel.Kernel) Kernel {
	if k.Transform.Length > longestBlock {
		return newLongFourier(k)
	}
	f := &fourier{
		Transform: k.Transform, from: k.Values[0].Operand, to: k.Stores[0].Operand,
		signals: k.Extent(kernel.Row), in: k.Extent(kernel.K), out: k.Extent(kernel.Col),
	}
	n := f.Length
	sign, scale := direction(f.Transform)
	if f.Real && n%2 == 0 && n >= shortestHalved {
		n /= 2
		share := complex(0.5, 0)
		if f.Inverse {
			share = 1
		}
		for i := range n + 1 {
			turn := complex(0, float64(sign)) * root(sign*i, 2*n)
			f.unpick = append(f.unpick, complex64(share*(1+turn)), complex64(cmplx.Conj(share*(1-turn))))
		}
	}
	f.fft = newStockham(n, sign, scale)
	return f
}

// direction returns the sign of a transform's exponent, and the factor of its result.
func direction(t ir.Transform) (sign int, scale float64) {
	if t.Inverse {
		return 1, 1 / float64(t.Length)
	}
	return -1, 1
}

func (f *fourier) run(t *Team) { t.share(f, ceil(f.signals, simd.Lanes()), f.fft.cost()) }

func (f *fourier) do(t *Team, w *worker, first, end int) {
	from, to := tile.Slice[float32](t.operands[f.from], f.signals*f.in), tile.Slice[float32](t.operands[f.to], f.signals*f.out)
	for block := first; block < end; block++ {
		start := block * simd.Lanes()
		s := f.fft.block(w, f.signals-start)
		f.transform(&s, to[start*f.out:], from[start*f.in:])
	}
}

func (f *fourier) transform(s *signals, dst, src []float32) {
	n, lanes := f.fft.length, simd.Lanes()
	switch halved := f.unpick != nil; {
	case !f.Real:
		s.loadRows(src, n)
		f.fft.apply(s)
		s.storeRows(dst, n)
	case !f.Inverse && halved:
		s.loadRows(src, n)
		f.fft.apply(s)
		copy(s.x[points(n):], s.x[:points(1)]) // a spectrum repeats
		simd.Mirror(s.spare[:points(n+1)], s.x[:points(n+1)], f.unpick)
		s.swap()
		s.storeRows(dst, n+1)
	case !f.Inverse:
		clear(s.x[:points(n)])
		simd.Transpose(s.x, 2*lanes, src, n, s.count, n)
		f.fft.apply(s)
		s.storeRows(dst, n/2+1)
	case halved:
		s.loadRows(src, n+1)
		clear(s.imaginary(0)) // these frequencies are their own conjugates
		clear(s.imaginary(n))
		simd.Mirror(s.spare[:points(n)], s.x[:points(n+1)], f.unpick)
		s.swap()
		f.fft.apply(s)
		s.storeRows(dst, n)
	default:
		s.loadRows(src, n/2+1)
		clear(s.imaginary(0))
		if n%2 == 0 {
			clear(s.imaginary(n / 2))
		}
		for i := n/2 + 1; i < n; i++ {
			copy(s.x[points(i):][:lanes], s.x[points(n-i):])
			simd.Neg(s.imaginary(i), s.imaginary(n-i))
		}
		f.fft.apply(s)
		simd.Transpose(dst, n, s.x, 2*lanes, n, s.count)
	}
}
