package models

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/engine"
)

func TestPackingHasEachTextOnceInFewShapesWithLittlePadding(t *testing.T) {
	for _, kind := range []string{"CPU", "discrete GPU"} {
		p, rng, shapes := packerFor(engine.DeviceInfo{Kind: kind}), rand.New(rand.NewPCG(1, 2)), map[[4]int]bool{}
		for trial := range 400 {
			lengths, shortest := make([]int, 1<<rng.IntN(11)), 8*(trial%2)
			for i, longest := 0, 4<<rng.IntN(8); i < len(lengths); i++ {
				lengths[i] = min(shortest+rng.IntN(longest), 512)
			}
			var seen []int
			var held, run int
			for b := range p.batches(lengths) {
				var tokens, tiles int
				for _, i := range b.texts {
					tokens, tiles = tokens+lengths[i], tiles+tilesFor(lengths[i], max(b.tile, 1))
					require.LessOrEqual(t, lengths[i], b.length)
				}
				require.LessOrEqual(t, tokens, b.rows*b.length)
				require.True(t, tiles <= b.tiles || b.tiles == 0 && len(b.texts) == b.rows)
				seen, held, run = append(seen, b.texts...), held+tokens, run+b.rows*b.length
				shapes[[4]int{b.rows, b.length, b.tiles, b.tile}] = true
			}
			require.Len(t, seen, len(lengths))
			require.Len(t, slices.Compact(slices.Sorted(slices.Values(seen))), len(lengths))
			if shortest > 0 && held > 10*p.tokens {
				assert.Less(t, float64(run), 1.04*float64(held), kind)
			}
		}
		assert.Less(t, len(shapes), 90, kind)
		t.Log(kind, len(shapes))
	}
}
