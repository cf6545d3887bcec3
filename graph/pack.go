package graph

import (
	"cmp"
	"slices"

	"github.com/reprise/reprise/graph/plan"
)

// block is a range of memory, and the steps from the first to the last that use it.
type block struct {
	plan.Place
	first, last int
}

func (b *block) meets(c *block) bool { return b.first <= c.last && c.first <= b.last }

// carefulBlocks is how many of the largest blocks are packed by the quadratic
// method. The rest, if any, only reuse the memory of blocks of their own size.
const carefulBlocks = 4096

// pack gives each block a chunk and an offset, so that no two that are in use
// at once overlap, and returns the size of each chunk. It is greedy by size: the
// largest block first, each in the lowest gap that is free throughout its life.
func pack(blocks []*block, target plan.Target) []int {
	a := arena{target: target}
	slices.SortStableFunc(blocks, func(a, b *block) int { return cmp.Compare(b.Bytes, a.Bytes) })
	split := min(len(blocks), carefulBlocks)
	var placed []*block // by chunk and offset
	for _, b := range blocks[:split] {
		a.inLowestGap(b, placed)
		a.grow(b)
		placed = insert(placed, b)
	}
	if target.Overlap > 0 {
		a.spread(placed)
	}
	a.bySize(blocks[split:])
	return a.chunks
}

// insert adds a block to some that are in order of chunk and offset.
func insert(placed []*block, b *block) []*block {
	i, _ := slices.BinarySearchFunc(placed, b, func(a, b *block) int {
		return cmp.Or(cmp.Compare(a.Index, b.Index), cmp.Compare(a.Offset, b.Offset))
	})
	return slices.Insert(placed, i, b)
}

type arena struct {
	target plan.Target
	chunks []int
}

func (a *arena) aligned(bytes int) int { return (bytes + a.target.Align - 1) &^ (a.target.Align - 1) }

// put places b at an offset, or at the start of the next chunk if it would overfill this one.
func (a *arena) put(b *block, chunk, offset int) {
	if offset > 0 && offset+b.Bytes > a.target.MaxChunk {
		chunk, offset = chunk+1, 0
	}
	b.Index, b.Offset = chunk, offset
}

func (a *arena) grow(b *block) {
	if b.Index == len(a.chunks) {
		a.chunks = append(a.chunks, 0)
	}
	a.chunks[b.Index] = max(a.chunks[b.Index], b.Offset+a.aligned(b.Bytes))
}

func (a *arena) inLowestGap(b *block, placed []*block) {
	a.put(b, 0, 0)
	for _, c := range placed {
		if c.Index < b.Index || !b.meets(c) {
			continue
		}
		if c.Index > b.Index || c.Offset >= b.Offset+b.Bytes {
			break
		}
		a.put(b, b.Index, max(b.Offset, c.Offset+a.aligned(c.Bytes)))
	}
}

// spread moves each block, if the arena has room, to memory that is idle for some
// steps before and after it. Reusing memory at once makes a false dependency:
// a step has to wait for the last user of the memory, and cannot overlap with it.
func (a *arena) spread(placed []*block) {
	for _, b := range slices.Clone(placed) {
		i := slices.Index(placed, b)
		placed = slices.Delete(placed, i, i+1)
		for margin := a.target.Overlap; margin > 0; margin /= 4 {
			trial := block{b.Place, b.first - margin, b.last + margin}
			a.inLowestGap(&trial, placed)
			if trial.Index < len(a.chunks) && trial.Offset+trial.Bytes <= a.chunks[trial.Index] {
				b.Place = trial.Place
				break
			}
		}
		placed = insert(placed, b)
	}
}

// bySize places blocks after all the others, in order of time.
func (a *arena) bySize(blocks []*block) {
	slices.SortStableFunc(blocks, func(a, b *block) int { return cmp.Compare(a.first, b.first) })
	ending := slices.Clone(blocks)
	slices.SortStableFunc(ending, func(a, b *block) int { return cmp.Compare(a.last, b.last) })
	idle := make(map[int][]*block)
	for _, b := range blocks {
		for ; ending[0].last < b.first; ending = ending[1:] {
			idle[ending[0].Bytes] = append(idle[ending[0].Bytes], ending[0])
		}
		if same := idle[b.Bytes]; len(same) > 0 {
			b.Place, idle[b.Bytes] = same[0].Place, same[1:]
			continue
		}
		a.put(b, len(a.chunks)-1, a.chunks[len(a.chunks)-1])
		a.grow(b)
	}
}
