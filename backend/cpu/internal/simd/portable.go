package simd

import (
	"math"

	"github.com/x448/float16"
)

// portable is plain Go. Products that feed a sum are converted to float32,
// which stops the compiler from fusing some of them and not others.
var portable = routines{
	name:  "go",
	lanes: portableLanes,
	nr:    portableNR,

	add: func(dst, a, b []float32) { each(dst, func(i int) float32 { return a[i] + b[i] }) },
	sub: func(dst, a, b []float32) { each(dst, func(i int) float32 { return a[i] - b[i] }) },
	mul: func(dst, a, b []float32) { each(dst, func(i int) float32 { return a[i] * b[i] }) },
	div: func(dst, a, b []float32) { each(dst, func(i int) float32 { return a[i] / b[i] }) },
	max: func(dst, a, b []float32) { each(dst, func(i int) float32 { return max(a[i], b[i]) }) },
	min: func(dst, a, b []float32) { each(dst, func(i int) float32 { return min(a[i], b[i]) }) },

	addScalar: func(dst, a []float32, s float32) { each(dst, func(i int) float32 { return a[i] + s }) },
	subScalar: func(dst, a []float32, s float32) { each(dst, func(i int) float32 { return a[i] - s }) },
	mulScalar: func(dst, a []float32, s float32) { each(dst, func(i int) float32 { return a[i] * s }) },
	divScalar: func(dst, a []float32, s float32) { each(dst, func(i int) float32 { return a[i] / s }) },
	maxScalar: func(dst, a []float32, s float32) { each(dst, func(i int) float32 { return max(a[i], s) }) },
	minScalar: func(dst, a []float32, s float32) { each(dst, func(i int) float32 { return min(a[i], s) }) },
	scalarSub: func(dst, a []float32, s float32) { each(dst, func(i int) float32 { return s - a[i] }) },
	scalarDiv: func(dst, a []float32, s float32) { each(dst, func(i int) float32 { return s / a[i] }) },
	raise:     func(dst, a []float32, s float32) { each(dst, func(i int) float32 { return choose(a[i] < s, s, a[i]) }) },
	lower:     func(dst, a []float32, s float32) { each(dst, func(i int) float32 { return choose(s < a[i], s, a[i]) }) },
	axpy:      func(dst, a []float32, s float32) { each(dst, func(i int) float32 { return dst[i] + float32(s*a[i]) }) },

	neg: func(dst, a []float32) { each(dst, func(i int) float32 { return -a[i] }) },
	abs: func(dst, a []float32) { inFloat64(dst, a, math.Abs) },
	sign: func(dst, a []float32) {
		each(dst, func(i int) float32 { return float32(bit(a[i] > 0)) - float32(bit(a[i] < 0)) })
	},
	sqrt:    func(dst, a []float32) { inFloat64(dst, a, math.Sqrt) },
	floor:   func(dst, a []float32) { inFloat64(dst, a, math.Floor) },
	round:   func(dst, a []float32) { inFloat64(dst, a, math.RoundToEven) },
	exp:     func(dst, a []float32) { inFloat64(dst, a, math.Exp) },
	log:     func(dst, a []float32) { inFloat64(dst, a, math.Log) },
	tanh:    func(dst, a []float32) { inFloat64(dst, a, math.Tanh) },
	erf:     func(dst, a []float32) { inFloat64(dst, a, math.Erf) },
	sigmoid: func(dst, a []float32) { inFloat64(dst, a, sigmoid) },

	gelu: func(dst, a []float32) {
		each(dst, func(i int) float32 { return (float32(math.Erf(float64(a[i]*(1/math.Sqrt2)))) + 1) * 0.5 * a[i] })
	},

	less:      func(dst []byte, a, b []float32) { each(dst, func(i int) byte { return bit(a[i] < b[i]) }) },
	lessEqual: func(dst []byte, a, b []float32) { each(dst, func(i int) byte { return bit(a[i] <= b[i]) }) },
	equal:     func(dst []byte, a, b []float32) { each(dst, func(i int) byte { return bit(a[i] == b[i]) }) },

	lessScalar:         func(dst []byte, a []float32, s float32) { each(dst, func(i int) byte { return bit(a[i] < s) }) },
	lessEqualScalar:    func(dst []byte, a []float32, s float32) { each(dst, func(i int) byte { return bit(a[i] <= s) }) },
	equalScalar:        func(dst []byte, a []float32, s float32) { each(dst, func(i int) byte { return bit(a[i] == s) }) },
	greaterScalar:      func(dst []byte, a []float32, s float32) { each(dst, func(i int) byte { return bit(a[i] > s) }) },
	greaterEqualScalar: func(dst []byte, a []float32, s float32) { each(dst, func(i int) byte { return bit(a[i] >= s) }) },

	where: whereGo,
	fill:  func(dst []float32, s float32) { each(dst, func(int) float32 { return s }) },
	softmaxGrad: func(dst, a, b []float32, shift, scale float32) {
		each(dst, func(i int) float32 { return a[i] * ((b[i] - shift) * scale) })
	},

	sum:         sumGo,
	dot:         dotGo,
	sumProducts: dotGo,
	product:     func(a []float32) float32 { return fold(a, 1, func(x, y float32) float32 { return x * y }) },
	maxOf: func(a []float32) float32 {
		return fold(a, math.Inf(-1), func(x, y float32) float32 { return max(x, y) })
	},
	minOf: func(a []float32) float32 {
		return fold(a, math.Inf(1), func(x, y float32) float32 { return min(x, y) })
	},
	expSum: func(dst, a []float32, shift, scale float32) float32 {
		each(dst, func(i int) float32 { return float32(math.Exp(float64((a[i] - shift) * scale))) })
		return sumGo(dst)
	},

	ints:  portableInts(),
	casts: portableCasts,
	index: portableIndex,

	fourier: portableFourier,

	gemm: gemmGo,

	f32:  portableWeights(func(w float32) float32 { return w }, func(x float32) float32 { return x }),
	bf16: portableWeights(fromBFloat16, toBFloat16),
	f16: portableWeights(
		func(w Float16) float32 { return float16.Frombits(uint16(w)).Float32() },
		func(x float32) Float16 { return Float16(float16.Fromfloat32(x)) }),

	formats: perFormat(portableQuantized),

	roundBlocks: roundBlocksGo,
	prefetch:    func([]byte) {},
}

const portableLanes, portableNR = 4, 16

// withRows completes r with the routines that repeat its others row by row.
func withRows(r routines) *routines {
	swap := func(f func(dst, a, b []float32)) func(dst, a, b []float32) {
		return func(dst, a, b []float32) { f(dst, b, a) }
	}
	for op, f := range [numOps]func(dst, a, b []float32){r.add, r.sub, r.mul, r.div, r.max, r.min, swap(r.sub), swap(r.div)} {
		r.rows[op] = func(dst []float32, dstRow int, a []float32, aRow int, b []float32, bRow, rows, cols int) {
			for i := range rows {
				f(dst[i*dstRow:][:cols], a[i*aRow:], b[i*bRow:])
			}
		}
	}
	for op, f := range [numOps]func(dst, a []float32, s float32){
		r.addScalar, r.subScalar, r.mulScalar, r.divScalar, r.maxScalar, r.minScalar, r.scalarSub, r.scalarDiv,
	} {
		r.rowScalars[op] = func(dst []float32, dstRow int, a []float32, aRow int, b []float32, bRow, rows, cols int) {
			for i := range rows {
				f(dst[i*dstRow:][:cols], a[i*aRow:], b[i*bRow])
			}
		}
	}
	reduce := func(f func([]float32) float32) func(dst, a []float32, aRow, cols int) {
		return func(dst, a []float32, aRow, cols int) {
			each(dst, func(i int) float32 { return f(a[i*aRow:][:cols]) })
		}
	}
	r.sumRows, r.maxRows, r.minRows = reduce(r.sum), reduce(r.maxOf), reduce(r.minOf)
	return &r
}

// each is inlined together with f, as are the other loops that take a function.
func each[T any](dst []T, f func(i int) T) {
	for i := range dst {
		dst[i] = f(i)
	}
}

func inFloat64(dst, a []float32, f func(float64) float64) {
	for i := range dst {
		dst[i] = float32(f(float64(a[i])))
	}
}

func sigmoid(x float64) float64 { return 1 / (1 + math.Exp(-x)) }

func bit(b bool) byte {
	if b {
		return 1
	}
	return 0
}

func choose[T any](first bool, a, b T) T {
	if first {
		return a
	}
	return b
}

func whereGo(dst []float32, mask []byte, a, b []float32) {
	for i := range dst {
		if mask[i] != 0 {
			dst[i] = a[i]
		} else {
			dst[i] = b[i]
		}
	}
}

func fold(a []float32, start float64, f func(x, y float32) float32) float32 {
	r := float32(start)
	for _, x := range a {
		r = f(r, x)
	}
	return r
}

// sumOf adds n terms in the order that Dots describes.
func sumOf(n int, term func(i int) float32) float32 {
	var s [portableLanes]float32
	for i := range uint(n) {
		s[i%portableLanes] += float32(term(int(i)))
	}
	return (s[0] + s[2]) + (s[1] + s[3])
}

func sumGo(a []float32) float32 { return sumOf(len(a), func(i int) float32 { return a[i] }) }

func dotGo(a, b []float32) float32 { return sumOf(len(a), func(i int) float32 { return a[i] * b[i] }) }

func gemmGo(c []float32, cRow int, a []float32, aPanel, aRow, aStep int, b []float32, bStep, m, n, k int, add bool) {
	for i := range m {
		row := a[i/MR*aPanel+i%MR*aRow:]
		for j := range n {
			var sum float32
			for p := range k {
				sum += float32(row[p*aStep] * b[p*bStep+j])
			}
			if add {
				sum += c[i*cRow+j]
			}
			c[i*cRow+j] = sum
		}
	}
}

func fromBFloat16(w BFloat16) float32 { return math.Float32frombits(uint32(w) << 16) }

func toBFloat16(x float32) BFloat16 {
	bits := math.Float32bits(x)
	if math.IsNaN(float64(x)) {
		return BFloat16(bits>>16 | 0x40) // rounding could carry into the exponent
	}
	return BFloat16((bits + 0x7fff + bits>>16&1) >> 16)
}

func portableWeights[W Weight](widen func(W) float32, narrow func(float32) W) weightRoutines[W] {
	axpys := func(dst, x []float32, xStep int, w []W, wRow, k int) {
		for p := range k {
			each(dst, func(j int) float32 { return dst[j] + float32(x[p*xStep]*widen(w[p*wRow+j])) })
		}
	}
	return weightRoutines[W]{
		narrow: func(dst []W, a []float32) { each(dst, func(i int) W { return narrow(a[i]) }) },
		copyRows: func(dst []float32, dstRow int, w []W, wRow, rows, cols int) {
			for i := range rows {
				each(dst[i*dstRow:][:cols], func(j int) float32 { return widen(w[i*wRow+j]) })
			}
		},
		transpose: func(dst []float32, dstRow int, w []W, wRow, rows, cols int) {
			for j := range cols {
				each(dst[j*dstRow:][:rows], func(i int) float32 { return widen(w[i*wRow+j]) })
			}
		},
		dots: func(dst []float32, dstRow int, x []float32, xRow int, w []W, wRow, m, n, k, _ int) {
			for j := range n {
				for i := range m {
					dst[i*dstRow+j] = sumOf(k, func(p int) float32 { return x[i*xRow+p] * widen(w[j*wRow+p]) })
				}
			}
		},
		axpys: axpys,
		addProducts: func(c []float32, cRow int, x []float32, xRow, xStep int, w []W, wRow, m, n, k int) {
			for i := range m {
				axpys(c[i*cRow:][:n], x[i*xRow:], xStep, w, wRow, k)
			}
		},
	}
}
