package simd

import (
	"bytes"
	"fmt"
	"slices"
	"testing"

	"github.com/reprise/reprise/graph/quant"
)

func ramp(n int) []float32 { return tabulate(n, func(i int) float32 { return float32(i%97+1) / 32 }) }

// rate runs f and reports billions of units a second.
func rate(b *testing.B, name, unit string, units int, f func()) {
	b.Run(name, func(b *testing.B) {
		for b.Loop() {
			f()
		}
		b.ReportMetric(float64(units)*float64(b.N)/float64(b.Elapsed().Nanoseconds()), unit)
	})
}

func BenchmarkVectors(b *testing.B) {
	for _, n := range []int{32, 1024} {
		dst, a := ramp(n), ramp(n)
		run := func(name string, f func()) { rate(b, fmt.Sprint(name, "/", n), "Gelem/s", n, f) }
		run("Add", func() { Add(dst, a, a) })
		run("Sum", func() { Sum(a) })
		run("MaxOf", func() { MaxOf(a) })
		run("ExpSum", func() { ExpSum(dst, a, 3, 0.5) })
		for _, c := range functions {
			run(c.name, func() { c.run(dst, a) })
		}
	}
}

func BenchmarkGemm(b *testing.B) {
	for _, s := range [][3]int{{96, 256, 256}, {64, 64, 32}, {64, 32, 64}, {64, 10, 256}} {
		m, n, k := s[0], s[1], s[2]
		c, left := ramp(m*n), StridedLeft(ramp(m*k), k, 1)
		right := PackRight(ramp(roundUp(n, NR())*k), ramp(k*n), n, 1, k, n)
		rate(b, fmt.Sprintf("%dx%dx%d", m, n, k), "GFLOP/s", 2*m*n*k, func() { Gemm(c, n, left, right, m, n, k, false) })
	}
}

func BenchmarkPack(b *testing.B) {
	const n = 192
	buf, w := ramp(n*n), ramp(n*n)
	rate(b, "Left/transposed", "Gelem/s", n*n, func() { PackLeft(buf, w, 1, n, n, n) })
	rate(b, "Right", "Gelem/s", n*n, func() { PackRight(buf, w, n, 1, n, n) })
	rate(b, "Right/transposed", "Gelem/s", n*n, func() { PackRight(buf, w, 1, n, n, n) })
}

// The weights are too many for the caches.
func BenchmarkMatrixVector(b *testing.B) {
	benchmarkWeights[float32](b, "float32", 4)
	benchmarkWeights[BFloat16](b, "bfloat16", 2)
	benchmarkWeights[Float16](b, "float16", 2)
	for _, bits := range []int{8, 4} {
		const k, n = 576, 1 << 18
		w := Quantized{quant.ByID(bits), bytes.Repeat([]byte{0x5a}, n*k*bits/8), slices.Repeat([]byte{0x80, 0x3f}, n*k/BlockSize)}
		x, dst := ramp(4*k), ramp(4*n)
		for _, m := range []int{1, 4} {
			rate(b, fmt.Sprint("q", bits, "/Dots/", m), "GB/s", len(w.Fields)+2*len(w.Scales), func() { w.Dots(dst, n, x, k, k/BlockSize, m, n, k/BlockSize) })
		}
	}
}

func benchmarkWeights[W Weight](b *testing.B, name string, size int) {
	const k, wide = 576, 1536
	n := 128 << 20 / size / k
	w, x, dst := make([]W, n*k), ramp(n), ramp(16*n)
	Narrow(w[:k], x)
	for i := k; i < len(w); i *= 2 {
		copy(w[i:], w[:i])
	}
	for _, m := range []int{1, 4, 16} {
		rate(b, fmt.Sprint(name, "/Dots/", m), "GB/s", n*k*size, func() { Dots(dst, n, x, k, w, k, m, n, k) })
	}
	rate(b, name+"/Axpys", "GB/s", n*k*size, func() { Axpys(dst[:wide], x, 1, w, wide, n*k/wide) })
}
