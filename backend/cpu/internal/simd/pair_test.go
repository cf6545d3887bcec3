package simd

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestPairsHaveTheBitsOfTheirTwoOps(t *testing.T) {
	eachSet(t, func(t *testing.T, f *fixture) {
		assert.Equal(t, Assembly(), Pair{First: OpMul, Second: OpAdd}.Exists())
		for i := range 4 * int(numOps*numOps) {
			p := Pair{Op(i/4) / numOps, Op(i/4) % numOps, i&1 != 0, i&2 != 0}
			if !p.Exists() {
				continue
			}
			bStep, cStep := 1-i&1, 1-i&2/2
			for _, cols := range lengths[1:] {
				rows, dstRow, aRow, bRow, cRow := 1+f.IntN(4), cols+f.IntN(3), f.IntN(cols+3), f.IntN(cols+3), f.IntN(cols+3)
				dst, a := f.numbers(extent(rows, dstRow, cols, 1)), f.awkward(extent(rows, aRow, cols, 1))
				b, c := f.numbers(extent(rows, bRow, cols, bStep)), f.awkward(extent(rows, cRow, cols, cStep))
				want := slices.Clone(dst)
				for i := range rows {
					for j := range cols {
						want[i*dstRow+j] = apply(p.Second, apply(p.First, a[i*aRow+j], b[i*bRow+j*bStep]), c[i*cRow+j*cStep])
					}
				}
				p.Rows(dst, dstRow, a, aRow, b, bRow, c, cRow, rows, cols)
				f.same(want, dst, p)
				f.release()
			}
		}
	})
}
