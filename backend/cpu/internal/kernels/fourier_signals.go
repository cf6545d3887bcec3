package kernels

import "github.com/reprise/reprise/backend/cpu/internal/simd"

// signals is a block of complex signals, as the points of package simd: one signal in each lane.
type signals struct {
	count    int // of lanes in use
	x, spare []float32
}

// points returns the floats in n points.
func points(n int) int { return n * 2 * simd.Lanes() }

func (s *signals) swap() { s.x, s.spare = s.spare, s.x }

func (s *signals) imaginary(i int) []float32 { return s.x[points(i)+simd.Lanes() : points(i+1)] }

// clearUnused keeps denormals, which are slow, out of the lanes of n points that are not loaded.
func (s *signals) clearUnused(n int) {
	if s.count < simd.Lanes() {
		clear(s.x[:points(n)])
	}
}

// loadRows takes signals of n complex numbers that follow one another.
func (s *signals) loadRows(src []float32, n int) {
	s.clearUnused(n)
	for i := 0; i < 2*n; i += turned {
		simd.Transpose(s.x[i*simd.Lanes():], simd.Lanes(), src[i:], 2*n, s.count, min(turned, 2*n-i))
	}
}

// turned is how many floats of each signal are transposed at a time, so that they stay in L1.
const turned = 128

// storeRows is the reverse of loadRows.
func (s *signals) storeRows(dst []float32, n int) {
	simd.Transpose(dst, 2*n, s.x, simd.Lanes(), 2*n, s.count)
}

// loadColumns takes signals that lie side by side, in n rows of so many complex numbers.
func (s *signals) loadColumns(src []float32, n, width int) {
	s.clearUnused(n)
	simd.CopyRows(s.spare, points(1), src, 2*width, n, 2*s.count)
	parts, pairs := simd.Planes{Data: s.x, Plane: simd.Lanes(), Row: points(1)}, simd.Planes{Data: s.spare, Plane: 1, Row: points(1)}
	simd.CopyPlanes(parts, pairs, 2, 2, n, s.count)
}

// storeColumns is the reverse of loadColumns. It leaves the signals undefined.
func (s *signals) storeColumns(dst []float32, n, width int) {
	simd.Interleave(s.x[:points(n)])
	simd.CopyRows(dst, 2*width, s.x, points(1), n, 2*s.count)
}
