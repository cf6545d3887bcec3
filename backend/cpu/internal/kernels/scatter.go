package kernels

import (
	"github.com/reprise/reprise/backend/cpu/internal/tile"
	"github.com/reprise/reprise/graph/kernel"
)

// scatter gives each thread some of the kernel's rows, all the way along Depth.
type scatter struct {
	*grid
	columns bool // the kernel's rows lie side by side in a tile's columns
}

func newScatter(k *kernel.Kernel, threads int) Kernel {
	rows, depth := dimsOf(k, kernel.Row), dimsOf(k, kernel.K)
	accesses := storeAccesses(k)
	if walkCost(k, depth, accesses) < walkCost(k, rows, accesses) && !wholeRows(k) {
		return &scatter{newGrid(k, tile.Spec{Layout: layout(k, rows, depth, tilePoints, tilePoints), Stores: true}), false}
	}
	width := min(max(k.Extent(kernel.Row)/threads, 64), tilePoints)
	return &scatter{newGrid(k, tile.Spec{Layout: layout(k, depth, rows, width, tilePoints), Stores: true}), true}
}

// wholeRows reports whether long runs of points share their index, as in the
// gradient of an embedding.
func wholeRows(k *kernel.Kernel) bool {
	return k.Extent(kernel.Row) >= shortRow && !k.Varying(kernel.Row)[k.Stores[0].Dynamic.Value]
}

// tiles returns the number of tiles along the kernel's rows and along its depth.
func (s *scatter) tiles() (rows, depth int) {
	rows, depth = ceil(s.rows, s.height), ceil(s.cols, s.width)
	if s.columns {
		return depth, rows
	}
	return rows, depth
}

func (s *scatter) run(t *Team) {
	rows, depth := s.tiles()
	t.share(s, rows, float64(depth)*s.tileCost())
}

func (s *scatter) do(t *Team, w *worker, first, end int) {
	m := &w.machines[0]
	m.Begin(s.program, t.operands, 0)
	_, depth := s.tiles()
	for row := first; row < end; row++ {
		for at := 0; at < depth && !t.stopped(); at++ {
			if s.columns {
				m.Run(s.tile(at, row))
			} else {
				m.Run(s.tile(row, at))
			}
		}
	}
}
