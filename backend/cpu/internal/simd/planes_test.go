package simd

import (
	"slices"
	"testing"
)

func TestCopyPlanes(t *testing.T) {
	eachSet(t, func(_ *testing.T, f *fixture) {
		for _, size := range [][3]int{{1, 1, 1}, {1, 3, 2}, {2, 1, 1}, {2, 2, 3}, {3, 2, 2}} {
			step, planes, rows := size[0], size[1], size[2]
			for _, cols := range lengths[1:] {
				stack := func(width, gap int) Planes {
					row := width + gap
					plane := rows*row + gap
					return Planes{f.awkward((planes-1)*plane + (rows-1)*row + width), plane, row}
				}
				dst, a := stack(cols, 1), stack((cols-1)*step+1, 3)
				want := slices.Clone(dst.Data)
				for n := range planes * rows * cols {
					p, i, j := n/cols/rows, n/cols%rows, n%cols
					want[p*dst.Plane+i*dst.Row+j] = a.Data[p*a.Plane+i*a.Row+j*step]
				}
				CopyPlanes(dst, a, step, planes, rows, cols)
				f.same(want, dst.Data, size, cols)
				f.release()
			}
		}
	})
}
