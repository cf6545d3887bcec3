package kernels

import (
	"github.com/reprise/reprise/backend/cpu/internal/tile"
	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/kernel"
)

// tilePoints is the size of a tile whose few live registers stay in L1.
const tilePoints = 1024

// grid runs a program on every tile of its layout. The tiles are independent.
type grid struct {
	program           *tile.Program
	fixed, rows, cols int
	height, width     int
}

func newGrid(k *kernel.Kernel, spec tile.Spec) *grid {
	return &grid{
		program: tile.Compile(k, spec),
		fixed:   tile.Extent(k, spec.Fixed),
		rows:    tile.Extent(k, spec.Rows),
		cols:    tile.Extent(k, spec.Cols),
		height:  spec.Height,
		width:   spec.Width,
	}
}

func (g *grid) run(t *Team) { t.share(g, g.tiles(), g.tileCost()) }

func (g *grid) tiles() int { return g.fixed * ceil(g.rows, g.height) * ceil(g.cols, g.width) }

func (g *grid) tileCost() float64 { return float64(g.height*g.width) * float64(g.program.Cost) }

func (g *grid) do(t *Team, w *worker, first, end int) {
	m := &w.machines[0]
	down, across := ceil(g.rows, g.height), ceil(g.cols, g.width)
	fixed, i, j := first/across/down, first/across%down, first%across
	for n := first; n < end; n++ {
		if n == first || i == 0 && j == 0 {
			m.Begin(g.program, t.operands, fixed)
		}
		m.Run(g.tile(i, j))
		if j++; j == across {
			if i, j = i+1, 0; i == down {
				fixed, i = fixed+1, 0
			}
		}
	}
}

// tile returns the tile that is i down and j across.
func (g *grid) tile(i, j int) tile.Tile {
	row, col := i*g.height, j*g.width
	return tile.Tile{Row: row, Height: min(g.height, g.rows-row), Col: col, Width: min(g.width, g.cols-col)}
}

// layout returns a layout whose tiles are as wide as they can be, up to width,
// and have about so many points.
func layout(k *kernel.Kernel, rows, cols []int, width, points int) tile.Layout {
	width = evenly(tile.Extent(k, cols), width, 16)
	height := min(tile.Extent(k, rows), max(points/width, 1))
	return tile.Layout{Rows: rows, Cols: cols, Height: height, Width: width}
}

func ceil(n, d int) int { return (n-1)/d + 1 }

func roundUp(n, unit int) int { return ceil(n, unit) * unit }

// evenly returns the size of the pieces into which n divides most evenly, given
// that they are about as few as pieces of size most. It is a multiple of unit,
// unless there is one piece.
func evenly(n, most, unit int) int {
	if n <= most {
		return n
	}
	return roundUp(ceil(n, ceil(n, most)), unit)
}

// dimsOf returns the dimensions with a role.
func dimsOf(k *kernel.Kernel, role kernel.Role) []int {
	var dims []int
	for i, d := range k.Dims {
		if d.Role == role {
			dims = append(dims, i)
		}
	}
	return dims
}

// loadsOf returns the indices of the loads that some values need. It does not
// look past a matmul.
func loadsOf(k *kernel.Kernel, values ...int) []kernel.Affine {
	needed := make([]bool, len(k.Values))
	for _, v := range values {
		needed[v] = true
	}
	var loads []kernel.Affine
	for i := len(k.Values) - 1; i >= 0; i-- {
		v := &k.Values[i]
		if !needed[i] || v.Op == ir.MatMul {
			continue
		}
		if v.Op == ir.Load {
			loads = append(loads, v.Index)
		}
		for _, in := range v.Inputs() {
			needed[in] = true
		}
	}
	return loads
}

// storeAccesses returns the indices of the stores, and of the loads they need.
func storeAccesses(k *kernel.Kernel) []kernel.Affine {
	var accesses []kernel.Affine
	var values []int
	for _, s := range k.Stores {
		accesses, values = append(accesses, s.Index), append(values, s.Value)
	}
	return append(accesses, loadsOf(k, values...)...)
}

// walkCost estimates the additions that it costs, for each point, to make some
// accesses along dims.
func walkCost(k *kernel.Kernel, dims []int, accesses []kernel.Affine) float64 {
	cost := 0.0
	for _, a := range accesses {
		walk := tile.NewWalk(k, dims, a)
		length, stride := walk.Run()
		cost += 32 / float64(min(length, 256))
		if stride != 0 && stride != 1 {
			cost += 6
		}
	}
	return cost
}
