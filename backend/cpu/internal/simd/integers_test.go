package simd

import (
	"bytes"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func activationsOf(x Quantized, bits, rows, blocks int, memory []uint32) Activations {
	a := NewActivations(memory, bits, rows, blocks)
	for i := range rows {
		a.From(i).SetRow(x.from(i * blocks))
	}
	return a
}

// blockDot is the definition of an element of MultiplyIntegers.
func blockDot(x, w Quantized, blocks int) (total float32) {
	for b := range blocks {
		var sum int
		for p := b * BlockSize; p < (b+1)*BlockSize; p++ {
			sum += int(field(x.Fields, 8, p)) * int(field(w.Fields, w.Bits, p))
		}
		total = float32(math.FMA(float64(sum), float64(fromBFloat16(x.Scales[b])*fromBFloat16(w.Scales[b])), float64(total)))
	}
	return total
}

// The sizes reach every number of rows in a pass, the GEMM, whole and partial panels
// and groups of scales, and two parts of K. Extreme fields would show any saturation.
func TestIntegerMatMulsHaveTheSameBitsForAnyRowsAndInstructionSet(t *testing.T) {
	defer func(best *integerSet) { useIntegers = best }(useIntegers)
	for _, useIntegers = range supportedIntegers() {
		t.Run(useIntegers.name, func(t *testing.T) {
			f, s := &fixture{T: t, Rand: rand.New(rand.NewPCG(1, 2))}, &IntegerScratch{}
			for _, size := range []struct{ m, n, blocks, rowBlocks int }{
				{1, 1, 1, 1}, {1, 64, 8, 8}, {2, 37, 9, 11}, {3, 16, 2, 2}, {7, 70, 1, 1}, {13, 33, 3, 3},
				{17, 130, 2, 3}, {23, 5, 9, 9}, {20, 64, 1, 1}, {2, 17, 258, 258}, {17, 1, 257, 257},
			} {
				m, n, blocks := size.m, size.n, size.blocks
				for bits, extremes := range map[int][]byte{8: {0x80, 0x7f}, 4: {0x88, 0x77}} {
					x, _ := f.quantized(8, m*blocks)
					w, _ := f.quantized(bits, (n-1)*size.rowBlocks+blocks)
					copy(x.Fields, bytes.Repeat([]byte{0x80}, BlockSize))
					for j, extreme := range extremes[:min(n, 2)] {
						copy(w.from(j*size.rowBlocks).Fields, bytes.Repeat([]byte{extreme}, BlockSize/8*bits))
					}
					a := activationsOf(x, bits, m, blocks, guarded(f, make([]uint32, ActivationWords(bits, m, blocks))))
					cRow := roundUp(n, IntegerNR())
					c := f.awkward(m * cRow)
					MultiplyIntegers(c, cRow, a, w, size.rowBlocks, m, n, s)
					for i := range m {
						want := tabulate(n, func(j int) float32 { return blockDot(x.from(i*blocks), w.from(j*size.rowBlocks), blocks) })
						f.same(want, c[i*cRow:][:n], bits, size, i)
					}
					f.release()
				}
			}
		})
	}
}

// Each run takes 49,152 rows of weights that are not in the cache, or for a prompt
// 1,536. It reports the best run, which other work on the machine disturbs least.
func BenchmarkMultiplyIntegers(b *testing.B) {
	const blocks, all, width = 18, 8 * 49152, 768
	defer func(best *integerSet) { useIntegers = best }(useIntegers)
	weights := func(bits, n int) Quantized {
		return Quantized{bits, bytes.Repeat([]byte{0x5a}, n*blocks*BlockSize/8*bits), slices.Repeat([]BFloat16{0x3f80}, n*blocks)}
	}
	for _, bits := range []int{8, 4} {
		w := weights(bits, all)
		for _, useIntegers = range integerAssembly() {
			for _, m := range []int{1, 2, 4, 8, 16, 17, 128} {
				b.Run(fmt.Sprint("q", bits, "/", useIntegers.name, "/", m), func(b *testing.B) {
					x := activationsOf(weights(8, m), bits, m, blocks, make([]uint32, ActivationWords(bits, m, blocks)))
					c, s, best, row, n := make([]float32, m*(width+16)), &IntegerScratch{}, time.Hour, 0, 49152
					if m > 32 {
						n = 1536
					}
					for b.Loop() {
						start := time.Now()
						for range n / width {
							MultiplyIntegers(c, width+16, x, w.from(row*blocks), blocks, m, width, s)
							row = (row + width) % all
						}
						best = min(best, time.Since(start))
					}
					b.ReportMetric(best.Seconds()*1e6, "best-µs")
					b.ReportMetric(float64(2*m*n*blocks*BlockSize)/float64(best), "best-GOP/s")
				})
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
		got, _ := f.quantized(8, blocks)
		want, _ := f.quantized(8, blocks)
		RoundBlocks(got, x)
		roundBlocksGo(want.Fields, want.Scales, x)
		values := func(q Quantized) []float32 {
			return tabulate(blocks, func(b int) float32 { return fromBFloat16(q.Scales[b]) })
		}
		f.same(values(want), values(got))
		assert.Equal(t, want.Fields, got.Fields)
		f.release()
	})
}
