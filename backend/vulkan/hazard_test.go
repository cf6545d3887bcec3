package vulkan

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func reads(start, end int) access  { return access{interval{start, end}, false} }
func writes(start, end int) access { return access{interval{start, end}, true} }

func TestOnlyOverlapsWithAWriteNeedABarrier(t *testing.T) {
	for name, c := range map[string]struct {
		first, second access
		level         int
	}{
		"read after write":  {writes(0, 8), reads(7, 12), 1},
		"write after read":  {reads(4, 8), writes(0, 12), 1},
		"write after write": {writes(0, 8), writes(0, 8), 1},
		"read after read":   {reads(0, 8), reads(0, 8), 0},
		"neighbours":        {writes(0, 8), writes(8, 16), 0},
	} {
		assert.Equal(t, []int{0, c.level}, levels([][]access{{c.first}, {c.second}}), name)
	}
}

func randomAccesses(rng *rand.Rand, dispatches, space int) [][]access {
	all := make([][]access, dispatches)
	for i := range all {
		for range rng.IntN(4) {
			start := rng.IntN(space)
			all[i] = append(all[i], access{interval{start, start + 1 + rng.IntN(1+rng.IntN(space))}, rng.IntN(3) == 0})
		}
	}
	return all
}

func TestLevelsAreTheEarliestThatHazardsAllow(t *testing.T) {
	conflict := func(first, second []access) bool {
		for _, a := range first {
			for _, b := range second {
				if (a.write || b.write) && a.start < b.end && b.start < a.end {
					return true
				}
			}
		}
		return false
	}
	rng := rand.New(rand.NewPCG(3, 4))
	for range 2000 {
		dispatches := randomAccesses(rng, rng.IntN(40), 1+rng.IntN(200))
		want := make([]int, len(dispatches))
		for i := range dispatches {
			for earlier := range i {
				if conflict(dispatches[earlier], dispatches[i]) {
					want[i] = max(want[i], want[earlier]+1)
				}
			}
		}
		require.Equal(t, want, levels(dispatches), "%v", dispatches)
	}
}

func BenchmarkLevelsOf100000Dispatches(b *testing.B) {
	dispatches := randomAccesses(rand.New(rand.NewPCG(5, 6)), 100_000, 1<<29)
	for b.Loop() {
		levels(dispatches)
	}
}
