package kernels

import (
	"slices"

	"github.com/reprise/reprise/backend/cpu/internal/tile"
	"github.com/reprise/reprise/graph/kernel"
)

// sequence runs kernels one after another.
type sequence []Kernel

func (s sequence) run(t *Team) {
	for _, k := range s {
		k.run(t)
	}
}

func newMap(k *kernel.Kernel) Kernel {
	var pieces sequence
	for _, piece := range cutAtBounds(k) {
		pieces = append(pieces, newGrid(piece, tile.Spec{Layout: mapLayout(piece), Stores: true}))
	}
	return pieces
}

const (
	shortRow      = 12 // a row shorter than this is not worth a vector operation
	transposeSide = 32 // of a tile that is contiguous one way in one operand and the other way in another
)

// mapLayout chooses the axes of a Map, whose dimensions may go in any order.
func mapLayout(k *kernel.Kernel) tile.Layout {
	dims := dimsOf(k, kernel.Row)
	if len(dims) <= 1 {
		return layout(k, nil, dims, tilePoints, tilePoints)
	}

	// Short last dimensions join to make a row. But a row's table of places
	// pays only if several rows share it, so a long one goes along the tile
	// by itself, with the short ones across.
	cut := len(dims) - 1
	if k.Dims[cut].Size < shortRow {
		for cut > 0 && tile.Extent(k, dims[cut:]) < 4*shortRow {
			cut--
		}
		if tile.Extent(k, dims[cut:]) > tilePoints/4 {
			rows := dims[cut+1:]
			l := layout(k, rows, dims[cut:cut+1], max(tilePoints/tile.Extent(k, rows), 64), tilePoints)
			l.Fixed = dims[:cut]
			return l
		}
		return layout(k, dims[:cut], dims[cut:], tilePoints, tilePoints)
	}

	others, across, width := dims[:cut], cut-1, tilePoints
	for _, a := range storeAccesses(k) {
		if d := slices.Index(a.Strides, 1); d >= 0 && d != cut && a.Strides[cut] > 1 && k.Dims[d].Size >= shortRow {
			across, width = d, transposeSide
		}
	}
	if width == tilePoints && k.Dims[across].Size*k.Dims[cut].Size < tilePoints/2 {
		return layout(k, others, dims[cut:], width, tilePoints)
	}
	// With one dimension on each axis, every tile of every operand is a block.
	l := layout(k, []int{across}, dims[cut:], width, tilePoints)
	l.Fixed = slices.Delete(slices.Clone(others), across, across+1)
	return l
}
