package graph

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/graph/plan"
)

func sharesMemory(a, b *block) bool {
	return a.Index == b.Index && a.Offset < b.Offset+b.Bytes && b.Offset < a.Offset+a.Bytes
}

func TestStepsThatMayOverlapDoNotReuseMemoryWhereThereIsRoom(t *testing.T) {
	for overlap, reused := range map[int]bool{0: true, 8: false} {
		temporary := func(bytes, step int) *block { return &block{plan.Place{Bytes: bytes}, step, step} }
		a, b := temporary(64, 20), temporary(64, 21)
		chunks := pack([]*block{temporary(256, 0), a, b}, plan.Target{Align: 16, MaxChunk: 1 << 20, Overlap: overlap})
		assert.Equal(t, []int{256}, chunks)
		assert.Equal(t, reused, sharesMemory(a, b), "overlap %d", overlap)
	}
}

func TestSpreadingKeepsLiveBlocksApartInTheSameArena(t *testing.T) {
	packed := func(seed uint64, overlap int) ([]*block, []int) {
		rng := rand.New(rand.NewPCG(seed, 1))
		blocks := make([]*block, 60)
		for i := range blocks {
			first := rng.IntN(80)
			blocks[i] = &block{plan.Place{Bytes: 1 + rng.IntN(500)}, first, first + rng.IntN(10)}
		}
		return blocks, pack(blocks, plan.Target{Align: 16, MaxChunk: 1024, Overlap: overlap})
	}
	for seed := range uint64(50) {
		_, tight := packed(seed, 0)
		blocks, chunks := packed(seed, 8)
		require.Equal(t, tight, chunks)
		for i, b := range blocks {
			require.LessOrEqual(t, b.Offset+b.Bytes, chunks[b.Index])
			for _, c := range blocks[:i] {
				require.False(t, b.meets(c) && sharesMemory(b, c), "seed %d", seed)
			}
		}
	}
}
