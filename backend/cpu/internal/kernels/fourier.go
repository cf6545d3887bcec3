package kernels

import (
	"math"
	"math/bits"
	"math/cmplx"

	"github.com/reprise/reprise/backend/cpu/internal/simd"
	"github.com/reprise/reprise/backend/cpu/internal/tile"
	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/kernel"
)

// Composite reports whether there is a kernel for a node that stands for a composite op.
func Composite(n *ir.Node) bool {
	const longest = 4096 // past this, a block of signals outgrows the cache
	return n.Op != ir.Fourier || simd.Assembly() && n.Transform().Length <= longest
}

// fourier transforms a block of signals at a time, turned so that each is a lane of the vectors. No
// lane meets another, so a signal has the same bits in any batch.
//
// A real signal of even length is taken as a complex one of half that length, whose
// spectrum is then unpicked into those of its even and its odd samples.
type fourier struct {
	ir.Transform
	fft            *stockham
	from, to       int // operands
	signals, lanes int
	in, out        int // floats in each signal
	halved         bool
	own, mirrored  factors // of frequency i, and of the conjugate of its mirror image
}

func newFourier(k *kernel.Kernel) Kernel {
	f := &fourier{
		Transform: k.Transform, from: k.Values[0].Operand, to: k.Stores[0].Operand,
		signals: k.Extent(kernel.Row), in: k.Extent(kernel.K), out: k.Extent(kernel.Col),
	}
	n, scale := f.Length, 1.0
	if f.Inverse {
		scale /= float64(n)
	}
	if f.halved = f.Real && n%2 == 0; f.halved {
		n /= 2
		half, turn := complex(0.5, 0), func(i int) complex128 { return -1i * root(-i, 2*n) }
		if f.Inverse {
			half, turn = 1, func(i int) complex128 { return 1i * root(i, 2*n) }
		}
		f.own = newFactors(n+1, func(i int) complex128 { return half * (1 + turn(i)) })
		f.mirrored = newFactors(n+1, func(i int) complex128 { return half * (1 - turn(i)) })
	}
	f.fft = newStockham(n, f.Inverse, scale)
	const points = 8192 // in a block
	f.lanes = min(f.signals, simd.NR()*min(max(points/f.fft.room/simd.NR(), 1), 4))
	return f
}

func (f *fourier) run(t *Team) {
	t.share(f, ceil(f.signals, f.lanes), float64(f.lanes*f.fft.room*8*bits.Len(uint(f.fft.room))))
}

func (f *fourier) do(t *Team, w *worker, first, end int) {
	from, to := tile.Slice[float32](t.operands[f.from], f.signals*f.in), tile.Slice[float32](t.operands[f.to], f.signals*f.out)
	room := 2 * (f.fft.room + 1) * f.lanes
	for block := first; block < end; block++ {
		start := block * f.lanes
		s := signals{
			lanes: min(f.lanes, f.signals-start),
			x:     buffer[float32](w, 0, room), spare: buffer[float32](w, 1, room), small: buffer[float32](w, 2, 2*stretch*f.lanes),
		}
		f.transform(&s, to[start*f.out:], from[start*f.in:])
	}
}

func (f *fourier) transform(s *signals, dst, src []float32) {
	n, cut := f.fft.length, f.Length/2+1
	switch {
	case !f.Real:
		s.load(src, f.in, n)
		f.fft.apply(s)
		s.store(dst, f.out, n)
	case f.Inverse:
		s.load(src, f.in, cut)
		clear(s.row(1, 0)) // these frequencies are their own conjugates
		if f.halved {
			clear(s.row(1, n))
			s.unpick(n, f.own, f.mirrored)
			f.fft.apply(s)
			s.store(dst, f.out, n)
			return
		}
		s.resize(n)
		for i := cut; i < n; i++ {
			copy(s.row(0, i), s.row(0, n-i))
			simd.Neg(s.row(1, i), s.row(1, n-i))
		}
		f.fft.apply(s)
		simd.Transpose(dst, f.out, s.x, s.lanes, n, s.lanes)
	case f.halved:
		s.load(src, f.in, n)
		f.fft.apply(s)
		s.unpick(n+1, f.own, f.mirrored)
		s.store(dst, f.out, cut)
	default:
		s.length = n
		simd.Transpose(s.x, s.lanes, src, f.in, s.lanes, n)
		clear(s.part(1))
		f.fft.apply(s)
		s.store(dst, f.out, cut)
	}
}

// signals is a block of complex signals, [2, length, lanes], with the real parts first.
type signals struct {
	length, lanes int
	x, spare      []float32
	small         []float32 // for a stretch of both parts
}

// stretch is how many positions stay in L1 from one vector op to the next.
const stretch = 32

func (s *signals) part(p int) []float32   { return s.x[p*s.length*s.lanes:][:s.length*s.lanes] }
func (s *signals) row(p, i int) []float32 { return s.x[(p*s.length+i)*s.lanes:][:s.lanes] }

// load takes n complex numbers from each of the rows of src.
func (s *signals) load(src []float32, row, n int) {
	s.length = n
	for i := 0; i < n; i += stretch {
		count := min(stretch, n-i)
		simd.Transpose(s.small, s.lanes, src[2*i:], row, s.lanes, 2*count)
		for p := range 2 {
			simd.CopyRows(s.part(p)[i*s.lanes:], s.lanes, s.small[p*s.lanes:], 2*s.lanes, count, s.lanes)
		}
	}
}

// store is the reverse of load, for the first n positions.
func (s *signals) store(dst []float32, row, n int) {
	for i := 0; i < n; i += stretch {
		count := min(stretch, n-i)
		for p := range 2 {
			simd.CopyRows(s.small[p*s.lanes:], 2*s.lanes, s.part(p)[i*s.lanes:], s.lanes, count, s.lanes)
		}
		simd.Transpose(dst[2*i:], row, s.small, s.lanes, 2*count, s.lanes)
	}
}

// resize cuts the signals to a length, or pads them with zeros.
func (s *signals) resize(n int) {
	kept, imaginary := min(n, s.length)*s.lanes, s.part(1)
	s.length = n
	copy(s.part(1), imaginary[:kept])
	clear(s.part(0)[kept:])
	clear(s.part(1)[kept:])
}

// factors are a complex number for each position: the real parts, and the imaginary ones.
type factors [2][]float32

func newFactors(n int, at func(i int) complex128) factors {
	f := factors{make([]float32, n), make([]float32, n)}
	for i := range n {
		z := at(i)
		f[0][i], f[1][i] = float32(real(z)), float32(imag(z))
	}
	return f
}

// multiply multiplies each position by its factor.
func (s *signals) multiply(f factors) {
	for i := 0; i < s.length; i += stretch {
		count := min(stretch, s.length-i)
		re, im := s.part(0)[i*s.lanes:][:count*s.lanes], s.part(1)[i*s.lanes:][:count*s.lanes]
		times := func(dst, x []float32, part int) []float32 {
			simd.RowScalars(simd.OpMul, dst, s.lanes, x, s.lanes, f[part][i:], 1, count, s.lanes)
			return dst
		}
		a, b := times(s.small, im, 1), times(s.small[len(re):], re, 1)
		simd.Sub(re, times(re, re, 0), a)
		simd.Add(im, times(im, im, 0), b)
	}
}

// unpick makes n positions, of which position i is own[i] · x[i] + mirrored[i] · conj(x[half − i]).
// Half is one less than the number of factors, and x repeats.
func (s *signals) unpick(n int, own, mirrored factors) {
	half, matrix := len(own[0])-1, s.small[:8]
	rows := s.small[8:][:4*s.lanes]
	for i := range n {
		for p := range 2 {
			copy(rows[p*s.lanes:], s.row(p, i%s.length))
			copy(rows[(2+p)*s.lanes:], s.row(p, (half-i)%s.length))
		}
		a, b, c, d := own[0][i], own[1][i], mirrored[0][i], mirrored[1][i]
		*(*[8]float32)(matrix) = [8]float32{a, -b, c, d, b, a, d, -c}
		simd.Gemm(s.spare[i*s.lanes:], n*s.lanes, simd.StridedLeft(matrix, 4, 1), simd.StridedRight(rows, s.lanes), 2, s.lanes, 4, false)
	}
	s.length, s.x, s.spare = n, s.spare, s.x
}

// stockham is the FFT of one length, in Stockham's form. Each butterfly is a matmul by a
// small DFT matrix that has the twiddle factors multiplied in. A length with a large
// prime factor is a circular convolution with a chirp instead, by Bluestein's algorithm.
type stockham struct {
	length int
	room   int // the most positions that it works on
	passes []butterflies

	chirp, spectrum factors
	there, back     *stockham
}

// butterflies is one pass. It has a real matrix [2·radix, 2·radix] for each.
type butterflies struct {
	radix    int
	matrices []float32
}

// newStockham returns a transform that also multiplies by a scale.
func newStockham(n int, inverse bool, scale float64) *stockham {
	f, sign := &stockham{length: n, room: n}, 2*ir.Flag(inverse)-1
	factored := radices(n)
	if factored == nil {
		f.convolveChirp(sign, scale)
	}
	for _, r := range factored {
		m := n / r
		matrices := make([]float32, 4*r*n)
		for i := range n {
			q, k := i/r, i%r
			twiddle, re, im := root(sign*q*k, n)*complex(scale, 0), matrices[(2*q*r+k)*2*r:], matrices[(2*q*r+r+k)*2*r:]
			for j := range r {
				z := twiddle * root(sign*j*k, r)
				re[j], re[r+j], im[j], im[r+j] = float32(real(z)), float32(-imag(z)), float32(imag(z)), float32(real(z))
			}
		}
		f.passes, n, scale = append(f.passes, butterflies{r, matrices}), m, 1
	}
	return f
}

func (f *stockham) convolveChirp(sign int, scale float64) {
	n := f.length
	f.room = 1 << bits.Len(uint(2*n-2))
	f.there, f.back = newStockham(f.room, false, 1), newStockham(f.room, true, scale/float64(f.room))
	f.chirp = newFactors(n, func(i int) complex128 { return root(sign*i*i, 2*n) })
	s := signals{length: f.room, lanes: 1, x: make([]float32, 2*f.room), spare: make([]float32, 2*f.room)}
	for i := 1 - n; i < n; i++ {
		at := (f.room + i) % f.room
		s.part(0)[at], s.part(1)[at] = f.chirp[0][max(i, -i)], -f.chirp[1][max(i, -i)]
	}
	f.there.apply(&s)
	f.spectrum = factors{s.part(0), s.part(1)}
}

// radices returns the factors of n that the passes take, or nil if one would be too large.
func radices(n int) []int {
	const largest = 64
	var found []int
	take := func(r int) {
		for ; n%r == 0; n /= r {
			found = append(found, r)
		}
	}
	for _, r := range [...]int{6, 4, 5} { // the micro-kernel is fastest with six rows
		take(r)
	}
	for r := 2; r <= largest; r++ {
		take(r)
	}
	switch {
	case n > 1:
		return nil
	case found == nil:
		return []int{1}
	}
	return found
}

func (f *stockham) apply(s *signals) {
	if f.passes == nil {
		s.multiply(f.chirp)
		s.resize(f.room)
		f.there.apply(s)
		s.multiply(f.spectrum)
		f.back.apply(s)
		s.resize(f.length)
		s.multiply(f.chirp)
	}
	m, width := f.length, s.lanes
	for _, pass := range f.passes {
		r := pass.radix
		m /= r
		for q := range m {
			right := simd.StridedRight(s.x[q*width:], m*width)
			for p := range 2 {
				left := simd.StridedLeft(pass.matrices[(2*q+p)*2*r*r:], 2*r, 1)
				simd.Gemm(s.spare[(p*m+q)*r*width:], width, left, right, r, width, 2*r, false)
			}
		}
		s.x, s.spare, width = s.spare, s.x, width*r
	}
}

// root returns exp(2πj · k / n), which is exact at quarter turns.
func root(k, n int) complex128 {
	z := cmplx.Rect(1, 2*math.Pi*float64(k%n)/float64(n))
	if 4*k%n == 0 {
		return complex(math.Round(real(z)), math.Round(imag(z)))
	}
	return z
}
