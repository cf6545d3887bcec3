package simd

import (
	"bytes"
	"fmt"
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/reprise/reprise/graph/quant"
)

func activationsOf(x Quantized, format *quant.Format, rows, blocks int, memory []uint32) Activations {
	a := NewActivations(memory, format, rows, blocks)
	for i := range rows {
		a.From(i).SetRow(x.From(i * blocks))
	}
	return a
}

// groupDots is the definition of a column of MultiplyIntegers, for m rows of k activations.
func groupDots(x, w Quantized, m, k int) []float32 {
	l, totals := w.Format.Layout, make([]float32, m)
	integers := tabulate(k, func(p int) int { return integer(l, w.Fields, p) })
	for group := range k / l.Group {
		for i := range totals {
			first := i*k + group*l.Group
			var dot, sum int
			for p, field := range x.Fields[first:][:l.Group] {
				dot, sum = dot+int(int8(field))*integers[group*l.Group+p], sum+int(int8(field))
			}
			scale := factor(x.Format, x.Scales, first/BlockSize, 0)
			totals[i] = float32(math.FMA(float64(dot), float64(scale*factor(w.Format, w.Scales, group, 0)), float64(totals[i])))
			if l.Offsets {
				totals[i] = float32(math.FMA(float64(sum)*float64(scale), float64(factor(w.Format, w.Scales, group, 1)), float64(totals[i])))
			}
		}
	}
	return totals
}

// The sizes reach every number of rows in a pass, the GEMM, whole and partial panels
// and vectors of scales, and two parts of K. Extreme fields would show any saturation.
func TestIntegerMatMulsHaveTheSameBitsForAnyRowsAndInstructionSet(t *testing.T) {
	defer func(best *integerSet) { useIntegers = best }(useIntegers)
	f, s := &fixture{T: t, Rand: rand.New(rand.NewPCG(1, 2))}, &IntegerScratch{}
	for _, format := range quant.Formats {
		for _, size := range []struct{ m, n, k, gap int }{
			{1, 1, 32, 0}, {1, 80, 512, 0}, {2, 37, 288, 2}, {3, 16, 64, 0}, {7, 20, 32, 0}, {13, 17, 96, 0},
			{17, 66, 64, 1}, {23, 5, 288, 0}, {20, 64, 32, 0}, {1, 2, 32800, 0}, {17, 1, 8224, 0},
		} {
			m, n, k := size.m, size.n, roundUp(size.k, format.Block)
			rowBlocks := k/format.Block + size.gap
			x, w := f.quantized(quant.Int8, m*k/BlockSize), f.quantized(format, (n-1)*rowBlocks+k/format.Block)
			copy(x.Fields, bytes.Repeat([]byte{0x80}, BlockSize))
			for j, extreme := range []byte{0x80, 0x7f, 0xff, 0, 0x88, 0x77}[:min(n, 6)] {
				copy(w.From(j*rowBlocks).Fields, bytes.Repeat([]byte{extreme}, BlockSize/8*format.Layout.Bits))
			}
			want := tabulate(n, func(j int) []float32 { return groupDots(x, w.From(j*rowBlocks), m, k) })
			for _, useIntegers = range supportedIntegers() {
				a := activationsOf(x, format, m, k/BlockSize, guarded(f, make([]uint32, ActivationWords(format, m, k/BlockSize))))
				cRow := roundUp(n, IntegerNR())
				c := f.awkward(m * cRow)
				MultiplyIntegers(c, cRow, a, w, rowBlocks, m, n, s)
				for j := range n {
					f.same(want[j], tabulate(m, func(i int) float32 { return c[i*cRow+j] }), useIntegers.name, format, size, j)
				}
			}
			f.release()
		}
	}
}

// Each run takes 8 million weights that are not in the cache, or for a prompt 1 million.
// It reports the best run, which other work on the machine disturbs least.
func BenchmarkMultiplyIntegers(b *testing.B) {
	const all, width = 1 << 28, 256
	defer func(best *integerSet) { useIntegers = best }(useIntegers)
	memory := bytes.Repeat([]byte{0x3a}, all+all/8)
	for _, format := range quant.Formats {
		w := Quantized{format, memory[:all], memory[all:]}
		fieldBytes, scaleBytes := BlockBytes(format)
		for _, useIntegers = range integerAssembly() {
			for _, k := range []int{576, 2048, 8192} {
				for _, m := range []int{1, 2, 4, 8, 16, 17, 256} {
					if k%format.Block != 0 {
						continue
					}
					b.Run(fmt.Sprint(format, "/", useIntegers.name, "/", k, "/", m), func(b *testing.B) {
						x := activationsOf(Quantized{quant.Int8, memory, memory}, format, m, k/BlockSize, make([]uint32, ActivationWords(format, m, k/BlockSize)))
						c, s, best, row, calls := make([]float32, m*(width+16)), &IntegerScratch{}, time.Hour, 0, 1<<23/k/width
						if m > 32 {
							calls = max(calls/8, 1)
						}
						for b.Loop() {
							start := time.Now()
							for range calls {
								MultiplyIntegers(c, width+16, x, w.From(row*k/format.Block), k/format.Block, m, width, s)
								row = (row + width) % (all / k / width * width)
							}
							best = min(best, time.Since(start))
						}
						b.ReportMetric(float64(calls*width*k/format.Block*(fieldBytes+scaleBytes))/float64(best), "best-GB/s")
						b.ReportMetric(float64(2*m*calls*width*k)/float64(best), "best-GOP/s")
					})
				}
			}
		}
	}
}

func TestRoundBlocksIsItsPortableTwin(t *testing.T) {
	eachSet(t, func(t *testing.T, f *fixture) {
		const blocks = 100
		x := f.numbers(blocks * BlockSize)
		for i, special := range specials {
			x[i*(BlockSize+1)] = special
			Fill(x[(i+len(specials)+1)*BlockSize:][:BlockSize], special)
		}
		got, want := f.quantized(quant.Int8, blocks), f.quantized(quant.Int8, blocks)
		RoundBlocks(got, x)
		roundBlocksGo(want.Fields, want.Scales, x, blocks)
		values := func(q Quantized) []float32 {
			return tabulate(blocks, func(b int) float32 { return factor(q.Format, q.Scales, b, 0) })
		}
		f.same(values(want), values(got))
		assert.Equal(t, want.Fields, got.Fields)
		f.release()
	})
}
