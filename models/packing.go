package models

import (
	"iter"
	"math/bits"
	"slices"

	"github.com/reprise/reprise/engine"
)

// A packer divides texts among batches, in which their tokens lie end to end. So that a few plans
// serve all texts, a batch's shape is only its number of tokens, rounded up, and one of two sizes of tile.
type packer struct {
	tokens    int // in a full batch
	steps     int // sizes of batch for each doubling
	largeTile int
}

// smallTile is the queries in a tile of attention, where the texts are too short to fill large ones.
const smallTile = 16

func packerFor(d engine.DeviceInfo) packer {
	if d.Kind == "CPU" { // where padding is dear and plans are cheap, and activations should stay in the cache
		return packer{tokens: 1024, steps: 4, largeTile: 24}
	}
	return packer{tokens: 4096, steps: 2, largeTile: 64}
}

// A batchPlan is some texts, and the shape in which they run.
type batchPlan struct {
	texts []int // by their indices

	// The tokens are [rows, length]. With tiles there is one row; without, each text has its own.
	rows, length int
	tiles, tile  int
}

// batches yields batches that have each text once. Each takes the longest texts that it still has room for.
func (p packer) batches(lengths []int) iter.Seq[batchPlan] {
	return func(yield func(batchPlan) bool) {
		if len(lengths) == 0 {
			return
		}
		waiting := make([][]int, slices.Max(lengths)+1) // by length
		for i, n := range lengths {
			waiting[n] = append(waiting[n], i)
		}
		full := max(p.tokens, p.roundUp(len(waiting)-1))
		for left := len(lengths); left > 0; {
			var texts []int
			room, tiles := full, smallTilesIn(full)
			for n := len(waiting) - 1; n >= 0; n-- {
				for ; len(waiting[n]) > 0 && n <= room && tilesFor(n, smallTile) <= tiles; waiting[n] = waiting[n][1:] {
					texts, room, tiles = append(texts, waiting[n][0]), room-n, tiles-tilesFor(n, smallTile)
				}
			}
			if left -= len(texts); !yield(p.shape(texts, lengths)) {
				return
			}
		}
	}
}

// shape is given texts with the longest first.
func (p packer) shape(texts, lengths []int) batchPlan {
	var tokens, small, large int
	for _, i := range texts {
		tokens, small, large = tokens+lengths[i], small+tilesFor(lengths[i], smallTile), large+tilesFor(lengths[i], p.largeTile)
	}
	length, total := p.roundUp(lengths[texts[0]]), p.roundUp(max(tokens, small*smallTile/2))
	switch room := (total + total/2) / p.largeTile; {
	case len(texts) == 1, total == p.tokens && len(texts)*length == total:
		return batchPlan{texts: texts, rows: len(texts), length: length}
	case large <= room:
		return batchPlan{texts, 1, total, room, p.largeTile}
	}
	return batchPlan{texts, 1, total, smallTilesIn(total), smallTile}
}

// roundUp returns the least size of batch that has room for some tokens.
func (p packer) roundUp(tokens int) int {
	tokens = max(tokens, 8)
	step := max(1<<(bits.Len(uint(tokens))-1)/p.steps, 4)
	return (tokens + step - 1) / step * step
}

// smallTilesIn returns how many a batch of some tokens has. They have room for twice as many.
func smallTilesIn(tokens int) int { return 2 * tokens / smallTile }

// tilesFor returns how many a text takes. Even an empty one takes one, so a batch has no more texts than tiles.
func tilesFor(length, tile int) int { return max((length+tile-1)/tile, 1) }
