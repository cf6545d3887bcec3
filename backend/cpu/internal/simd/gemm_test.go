package simd

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/gonum"
)

// layout returns strides for a matrix: by rows, by columns, or with gaps in both.
func (f *fixture) layout(rows, cols int) (rowStride, colStride int) {
	s := [][2]int{{cols + f.IntN(3), 1}, {1, rows + f.IntN(3)}, {2*cols + 1, 2}}[f.IntN(3)]
	return s[0], s[1]
}

func TestGemmSumsInOrderAtEveryEdgeAndInEveryLayout(t *testing.T) {
	eachSet(t, func(_ *testing.T, f *fixture) {
		for m := 1; m <= 2*MR+1; m++ {
			for n := 1; n <= NR()+5; n++ {
				k, add, cRow := 1+f.IntN(10), f.IntN(2) == 0, n+f.IntN(3)
				aRow, aStep := f.layout(m, k)
				bStep, bCol := f.layout(k, n)
				a, b := f.numbers(extent(m, aRow, k, aStep)), f.numbers(extent(k, bStep, n, bCol))
				c := f.numbers(extent(m, cRow, n, 1))

				want := slices.Clone(c)
				for i := range m {
					for j := range n {
						var sum float32
						for p := range k {
							sum = addProduct(sum, a[i*aRow+p*aStep], b[p*bStep+j*bCol])
						}
						if add {
							sum += c[i*cRow+j]
						} else {
							c[i*cRow+j] = nan
						}
						want[i*cRow+j] = sum
					}
				}

				left, right := StridedLeft(a, aRow, aStep), StridedRight(b, bStep)
				if f.IntN(2) == 0 {
					left = PackLeft(f.awkward(roundUp(m, MR)*k), a, aRow, aStep, m, k)
				}
				if bCol != 1 || f.IntN(2) == 0 {
					right = PackRight(f.awkward(roundUp(n, NR())*k), b, bStep, bCol, k, n)
				}
				Gemm(c, cRow, left, right, m, n, k, add)
				f.same(want, c, m, n, k)
				f.release()
			}
		}
	})
}

func TestGemmInQuartersMatchesGonum(t *testing.T) {
	eachSet(t, func(t *testing.T, f *fixture) {
		const m, k = 3*MR + 1, 67
		n := 2*NR() + 3
		a, b, c, want := f.numbers(k*m), f.numbers(n*k), f.numbers(m*n), make([]float32, m*n)
		gonum.Implementation{}.Sgemm(blas.Trans, blas.Trans, m, n, k, 1, a, m, b, k, 0, want, n)

		left := PackLeft(f.numbers(roundUp(m, MR)*k), a, 1, m, m, k)
		right := PackRight(f.numbers(roundUp(n, NR())*k), b, 1, k, k, n)
		for _, rows := range [][2]int{{0, MR}, {MR, m}} {
			for _, cols := range [][2]int{{0, NR()}, {NR(), n}} {
				i, j := rows[0], cols[0]
				Gemm(c[i*n+j:], n, left.From(i), right.From(j), rows[1]-i, cols[1]-j, k, false)
			}
		}
		require.InDeltaSlice(t, want, c, 2e-5)
		f.release()
	})
}

func TestGemmWithEmptyKIsZero(t *testing.T) {
	c := []float32{1, 2, 3}
	Gemm(c, 2, Left{}, Right{}, 2, 1, 0, true)
	require.Equal(t, []float32{1, 2, 3}, c)
	Gemm(c, 2, Left{}, Right{}, 2, 1, 0, false)
	require.Equal(t, []float32{0, 2, 0}, c)
}
