package vulkan

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

// The model has a byte for each byte of the block: 1 if it is taken.
func TestFreeListIsFirstFitAndCoalesces(t *testing.T) {
	const size = 200
	rng := rand.New(rand.NewPCG(7, 8))
	list, model := freeList{{0, size}}, make([]byte, size)
	var taken []interval
	give := func(i int) {
		v := taken[i]
		list.give(v.start, v.end-v.start)
		clear(model[v.start:v.end])
		taken = slices.Delete(taken, i, i+1)
	}
	for range 20_000 {
		if len(taken) > 0 && rng.IntN(5) < 2 {
			give(rng.IntN(len(taken)))
			continue
		}
		n := 1 + rng.IntN(20)
		want := bytes.Index(model, make([]byte, n))
		offset, ok := list.take(n)
		require.Equal(t, want >= 0, ok)
		if ok {
			require.Equal(t, want, offset)
			copy(model[offset:], bytes.Repeat([]byte{1}, n))
			taken = append(taken, interval{offset, offset + n})
		}
	}
	for len(taken) > 0 {
		give(0)
	}
	require.Equal(t, freeList{{0, size}}, list)
}
