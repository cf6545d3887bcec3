package kernels

import (
	"slices"

	"github.com/reprise/reprise/backend/cpu/internal/tile"
	"github.com/reprise/reprise/graph/kernel"
)

// pieces is the parts of an elementwise kernel between its bounds. A unit of work is the same share of each,
// since borders and interleaved phases lie in the cache lines that the other pieces use.
type pieces struct {
	grids []*grid
	units int
	cost  float64 // of them all
}

func (p *pieces) run(t *Team) { t.share(p, p.units, p.cost/float64(p.units)) }

func (p *pieces) do(t *Team, w *worker, first, end int) {
	for unit := first; unit < end; unit++ {
		for _, g := range p.grids {
			start := func(unit int) int { return int(int64(unit) * int64(g.tiles()) / int64(p.units)) }
			g.do(t, w, start(unit), start(unit+1))
		}
	}
}

// newMap compiles an elementwise kernel. Its points are divided into tiles that fit
// in L1, and threads take tiles. On a tile, each op is one vector loop, whose
// result stays in the cache for the next.
func newMap(k *kernel.Kernel) Kernel {
	p := &pieces{units: ceil(k.Extent(kernel.Row), 8*tilePoints)}
	for _, piece := range splitAtBounds(k) {
		l := mapLayout(piece)
		g := newGrid(piece, tile.Spec{Layout: enlarged(piece, l, 4), Stores: true})
		if g.program.Light && g.tiles() >= 2*fewestTiles {
			g = newGrid(piece, tile.Spec{Layout: enlarged(piece, l, 4*lightTimes), Stores: true})
		}
		p.grids, p.cost = append(p.grids, g), p.cost+float64(g.tiles())*g.tileCost()
	}
	if len(p.grids) == 1 {
		return p.grids[0]
	}
	return p
}

const (
	fewestTiles = 32 // to which larger tiles may bring a kernel
	lightTimes  = 4  // how much larger they are if its program is Light
)

// enlarged returns a layout whose tiles are up to so many times l's, if k still has enough
// of them to share out. Starting an op costs as much as a few hundred additions, which
// outweighs staying in L1 when the operands come from further away.
func enlarged(k *kernel.Kernel, l tile.Layout, most int) tile.Layout {
	if times := min(k.Extent(kernel.Row)/(fewestTiles*tilePoints), most); times > 1 && l.Width > transposeSide {
		larger := layout(k, l.Rows, l.Cols, times*l.Width, times*tilePoints)
		l.Height, l.Width = larger.Height, larger.Width
	}
	return l
}

const (
	shortRow      = 12 // a row shorter than this is not worth a vector operation
	transposeSide = 32 // of a tile that is contiguous one way in one operand and the other way in another
)

// mapLayout chooses the axes of a Map, or of a short sum's outputs, whose dimensions may go in any order.
func mapLayout(k *kernel.Kernel) tile.Layout {
	dims := dimsOf(k, kernel.Row)
	if len(dims) <= 1 {
		return layout(k, nil, dims, tilePoints, tilePoints)
	}

	// Short last dimensions are joined to make a tile's row, which is then accessed
	// through a table of indices. That pays only if several rows share the table.
	// So if the row would be long, the long dimension alone becomes the tile's
	// columns, and the short ones its rows.
	split := len(dims) - 1
	if k.Dims[split].Size < shortRow {
		for split > 0 && tile.Extent(k, dims[split:]) < 4*shortRow {
			split--
		}
		if tile.Extent(k, dims[split:]) > tilePoints/4 {
			rows := dims[split+1:]
			l := layout(k, rows, dims[split:split+1], max(tilePoints/tile.Extent(k, rows), 64), tilePoints)
			l.Fixed = dims[:split]
			return l
		}
		return layout(k, dims[:split], dims[split:], tilePoints, tilePoints)
	}

	others, across, width := dims[:split], split-1, tilePoints
	for _, a := range storeAccesses(k) {
		if d := slices.Index(a.Strides[:split], 1); d >= 0 && a.Strides[split] > 1 && k.Dims[d].Size >= shortRow {
			across, width = d, transposeSide
		}
	}
	if width == tilePoints && k.Dims[across].Size*k.Dims[split].Size < tilePoints/2 {
		// Rows that are not evenly spaced are gathered one by one, as are the exchanged halves
		// of a rotary embedding. A longer dimension further out avoids that.
		across = slices.MaxFunc(others, func(a, b int) int { return k.Dims[a].Size - k.Dims[b].Size })
		if rows := tile.NewWalk(k, others, storeAccesses(k)...); rows.Linear() || k.Dims[across].Size*k.Dims[split].Size < tilePoints/4 {
			return layout(k, others, dims[split:], width, tilePoints)
		}
	}
	// With one dimension on each axis, every tile of every operand is a block.
	l := layout(k, []int{across}, dims[split:], width, tilePoints)
	l.Fixed = slices.Delete(slices.Clone(others), across, across+1)
	return l
}
