package kernels

import (
	"math"
	"math/bits"
	"math/cmplx"

	"github.com/reprise/reprise/backend/cpu/internal/simd"
)

// stockham is the FFT of one length, in Stockham's form. A length with a large
// prime factor is a circular convolution with a chirp instead, by Bluestein's algorithm.
type stockham struct {
	length int
	room   int // the most points that it works on
	passes []simd.Pass

	chirp, spectrum simd.Pass // which only multiply
	there, back     *stockham
}

// newStockham returns a transform whose exponent has a sign, and that also multiplies by a scale.
func newStockham(n, sign int, scale float64) *stockham {
	f, factored := &stockham{length: n, room: n}, radices(n)
	if factored == nil {
		f.convolveChirp(sign, scale)
	}
	for _, r := range factored {
		twiddles := make([]complex64, n)
		for i := range twiddles {
			twiddles[i] = complex64(root(sign*(i/r)*(i%r), n) * complex(scale, 0))
		}
		f.passes, n, scale = append(f.passes, simd.NewPass(r, sign, twiddles)), n/r, 1
	}
	return f
}

func (f *stockham) convolveChirp(sign int, scale float64) {
	n := f.length
	f.room = 1 << bits.Len(uint(2*n-2))
	f.there, f.back = newStockham(f.room, -1, 1), newStockham(f.room, 1, scale/float64(f.room))
	chirp, spectrum := make([]complex64, n), make([]complex64, f.room)
	s := signals{x: make([]float32, points(f.room)), spare: make([]float32, points(f.room))}
	for i := range chirp {
		chirp[i] = complex64(root(sign*i*i, 2*n))
		for _, at := range []int{i, (f.room - i) % f.room} {
			s.x[points(at)], s.imaginary(at)[0] = real(chirp[i]), -imag(chirp[i])
		}
	}
	f.there.apply(&s)
	for i := range spectrum {
		spectrum[i] = complex(s.x[points(i)], s.imaginary(i)[0])
	}
	f.chirp, f.spectrum = simd.NewPass(1, sign, chirp), simd.NewPass(1, sign, spectrum)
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
	// With the odd ones first, frequency n/2 meets no twiddle factor but 1, so that of a real signal is exactly real.
	for r := 3; r <= largest; r += 2 {
		take(r)
	}
	take(4)
	take(2)
	switch {
	case n > 1:
		return nil
	case found == nil:
		return []int{1}
	}
	return found
}

// cost estimates the additions that a block takes.
func (f *stockham) cost() float64 { return float64(2 * points(f.room) * bits.Len(uint(f.room))) }

// block returns a worker's room for as many of some signals as there are lanes, with a point to spare.
func (f *stockham) block(w *worker, count int) signals {
	return signals{min(count, simd.Lanes()), buffer[float32](w, 0, points(f.room+1)), buffer[float32](w, 1, points(f.room+1))}
}

func (f *stockham) apply(s *signals) {
	multiply := func(by simd.Pass, n int) { by.Apply(s.x[:points(n)], s.x) }
	if f.passes == nil {
		multiply(f.chirp, f.length)
		clear(s.x[points(f.length):points(f.room)])
		f.there.apply(s)
		multiply(f.spectrum, f.room)
		f.back.apply(s)
		multiply(f.chirp, f.length)
	}
	for _, pass := range f.passes {
		pass.Apply(s.spare[:points(f.length)], s.x)
		s.swap()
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
