package simd

import (
	"math"
	"math/bits"
)

// The routines here have a complex signal in each lane. A point is one position of them
// all: [Lanes] real parts, and then as many imaginary ones. Slices hold whole points.

type fourierRoutines struct {
	powers     [3]butterflies // for radices 1, 2 and 4
	odd        butterflies
	mirror     func(dst, a, last []float32, factors []complex64)
	multiply   func(dst, a []float32)
	interleave func(dst []float32)
}

// butterflies is Pass.Apply. The steps are between one butterfly's outputs, and its inputs; pairs is radix/2.
type butterflies func(dst []float32, dstStep int, a []float32, aStep int, twiddles, roots []complex64, radix, pairs, groups int)

// Pass is one pass of an FFT in Stockham's form.
type Pass struct {
	radix    int
	twiddles []complex64
	roots    []complex64 // for k from radix/2 down to 1, those of inputs 1 to radix/2
}

// NewPass returns a pass whose radix is 2, 4 or odd, with a twiddle factor for each
// output of each group of butterflies. Sign is that of the exponent: −1, or 1 for an inverse.
func NewPass(radix, sign int, twiddles []complex64) Pass {
	p := Pass{radix: radix, twiddles: twiddles}
	for k := (radix - 1) / 2; k > 0; k-- {
		for j := range radix / 2 {
			sin, cos := math.Sincos(2 * math.Pi * float64(sign*(j+1)*k%radix) / float64(radix))
			p.roots = append(p.roots, complex64(complex(cos, sin)))
		}
	}
	return p
}

// Apply takes points [radix, groups, width], transforms them along the first axis, and
// sets dst to the results [groups, radix, width] times their twiddle factors. With a
// radix of 1 it only multiplies, and dst may be a.
func (p Pass) Apply(dst, a []float32) {
	groups, routine := len(p.twiddles)/p.radix, use.fourier.odd
	if p.radix == 1 || p.radix%2 == 0 {
		routine = use.fourier.powers[bits.Len(uint(p.radix))-1]
	}
	step := wholePoints(len(dst) / len(p.twiddles))
	routine(dst, step, first(a, len(dst)), groups*step, p.twiddles, p.roots, p.radix, p.radix/2, groups)
}

// wholePoints returns a number of floats, and panics unless that is some points.
func wholePoints(floats int) int {
	if floats%(2*use.lanes) != 0 {
		panic("simd: a slice ends within a point")
	}
	return floats
}

// Mirror sets each point i of dst to factors[2i] · a[i] + conj(factors[2i+1] · a[last − i]),
// where last is the last point of a.
func Mirror(dst, a []float32, factors []complex64) {
	n := wholePoints(len(dst))
	_ = first(a, n)
	use.fourier.mirror(dst, a, a[len(a)-2*use.lanes:], first(factors, n/use.lanes))
}

// MultiplyPoints multiplies each complex number of dst by that of a.
func MultiplyPoints(dst, a []float32) { use.fourier.multiply(dst, first(a, wholePoints(len(dst)))) }

// Interleave reorders each point, so that a lane's imaginary part follows its real one.
func Interleave(points []float32) { use.fourier.interleave(points[:wholePoints(len(points))]) }

// lane returns the number whose real part is s[i], in the points of plain Go.
func lane(s []float32, i int) complex64 { return complex(s[i], s[i+portableLanes]) }

func setLane(s []float32, i int, z complex64) { s[i], s[i+portableLanes] = real(z), imag(z) }

func conj(z complex64) complex64 { return complex(real(z), -imag(z)) }

// eachLane calls f with the place of each real part among n floats.
func eachLane(n int, f func(i int)) {
	for point := 0; point < n; point += 2 * portableLanes {
		for i := range portableLanes {
			f(point + i)
		}
	}
}

func portableButterflies(dst []float32, dstStep int, a []float32, aStep int, twiddles, roots []complex64, radix, pairs, groups int) {
	for group := range groups {
		dst, a, twiddles := dst[group*radix*dstStep:], a[group*dstStep:], twiddles[group*radix:]
		eachLane(dstStep, func(i int) {
			x := func(j int) complex64 { return lane(a, j*aStep+i) }
			output := func(k int, y complex64) { setLane(dst, k*dstStep+i, y*twiddles[k]) }
			var total complex64
			for j := range radix {
				total += x(j)
			}
			switch radix {
			case 2:
				output(1, x(0)-x(1))
			case 4:
				even, odd := x(0)-x(2), (x(1)-x(3))*complex(0, imag(roots[0]))
				output(1, even+odd)
				output(2, x(0)+x(2)-(x(1)+x(3)))
				output(3, even-odd)
			default:
				for k := 1; k <= pairs; k++ {
					cosines, sines := x(0), complex64(0)
					for j, root := range roots[(pairs-k)*pairs:][:pairs] {
						cosines += (x(1+j) + x(radix-1-j)) * complex(real(root), 0)
						sines += (x(1+j) - x(radix-1-j)) * complex(0, imag(root))
					}
					output(k, cosines+sines)
					output(radix-k, cosines-sines)
				}
			}
			output(0, total)
		})
	}
}

var portableFourier = fourierRoutines{
	powers: [3]butterflies{portableButterflies, portableButterflies, portableButterflies},
	odd:    portableButterflies,
	mirror: func(dst, a, _ []float32, factors []complex64) {
		point := 2 * portableLanes
		eachLane(len(dst), func(i int) {
			f := factors[i/point*2:]
			setLane(dst, i, f[0]*lane(a, i)+conj(f[1]*lane(a, len(a)-(i/point+1)*point+i%point)))
		})
	},
	multiply: func(dst, a []float32) {
		eachLane(len(dst), func(i int) { setLane(dst, i, lane(dst, i)*lane(a, i)) })
	},
	interleave: func(dst []float32) {
		for ; len(dst) > 0; dst = dst[2*portableLanes:] {
			point := [2 * portableLanes]float32(dst)
			for i := range portableLanes {
				dst[2*i], dst[2*i+1] = point[i], point[portableLanes+i]
			}
		}
	},
}
