package kernels

import (
	"github.com/reprise/reprise/backend/cpu/internal/tile"
	"github.com/reprise/reprise/graph/kernel"
)

// scatter adds or replaces without atomics. Different rows never touch the same
// element, so each thread takes some of the kernel's rows, and applies their updates
// in order along all of K.
type scatter struct {
	*grid
	columns bool // the kernel's rows lie side by side in a tile's columns
}

func newScatter(k *kernel.Kernel, threads int) Kernel {
	rows, alongK := dimsOf(k, kernel.Row), dimsOf(k, kernel.K)
	accesses := storeAccesses(k)
	lookups := 0.0
	if wholeRows(k) {
		lookups = 6 // which the other layout is spared
	}
	if walkCost(k, alongK, accesses)+lookups < walkCost(k, rows, accesses) {
		return &scatter{newGrid(k, tile.Spec{Layout: layout(k, rows, alongK, tilePoints, tilePoints), Stores: true}), false}
	}
	width := min(max(k.Extent(kernel.Row)/threads, 64), tilePoints)
	return &scatter{newGrid(k, tile.Spec{Layout: layout(k, alongK, rows, width, 4*tilePoints), Stores: true}), true}
}

// wholeRows reports whether long runs of points share their index, as in the
// gradient of an embedding.
func wholeRows(k *kernel.Kernel) bool {
	return k.Extent(kernel.Row) >= shortRow && !k.Varying(kernel.Row)[k.Stores[0].Dynamic.Value]
}

// tiles returns the number of tiles along the kernel's rows and along K.
func (s *scatter) tiles() (rows, alongK int) {
	rows, alongK = ceil(s.rows, s.height), ceil(s.cols, s.width)
	if s.columns {
		return alongK, rows
	}
	return rows, alongK
}

func (s *scatter) run(t *Team) {
	rows, alongK := s.tiles()
	t.share(s, rows, float64(alongK)*s.tileCost())
}

func (s *scatter) do(t *Team, w *worker, first, end int) {
	m := &w.machines[0]
	m.Begin(s.program, t.operands, 0)
	_, alongK := s.tiles()
	for row := first; row < end; row++ {
		for at := 0; at < alongK && !t.stopped(); at++ {
			if s.columns {
				m.Run(s.tile(at, row))
			} else {
				m.Run(s.tile(row, at))
			}
		}
	}
}
