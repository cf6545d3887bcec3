package vulkan

import (
	"math/bits"
	"slices"

	"github.com/reprise/reprise/backend/vulkan/internal/vk"
)

const shaderAccess = vk.AccessShaderReadBit | vk.AccessShaderWriteBit

// The barriers before a dispatch. Those before a copy or a read by the host are
// at the end of every command buffer.
var (
	copyToKernel = vk.Barrier{
		SrcStages: vk.PipelineStageTransferBit, SrcAccess: vk.AccessTransferWriteBit,
		DstStages: vk.PipelineStageComputeShaderBit, DstAccess: shaderAccess,
	}
	kernelToKernel = vk.Barrier{
		SrcStages: vk.PipelineStageComputeShaderBit, SrcAccess: vk.AccessShaderWriteBit,
		DstStages: vk.PipelineStageComputeShaderBit, DstAccess: shaderAccess,
	}
)

// access is a dispatch's use of some bytes, in an address space in which all of
// a plan's memory lies end to end.
type access struct {
	interval
	write bool
}

// levels gives each dispatch the earliest level, from 0, that is above that of
// every earlier dispatch it conflicts with. Two conflict if they have a byte in
// common and either writes it. So a barrier between levels is all that is needed.
//
// held is a sorted list of indices. Those dispatches get no lower a level than any
// dispatch before held[0].
func levels(dispatches [][]access, held ...int) []int {
	// Only the ends of the intervals matter, so the trees index by their rank.
	var ends []int
	for _, accesses := range dispatches {
		for _, a := range accesses {
			ends = append(ends, a.start, a.end)
		}
	}
	slices.Sort(ends)
	ends = slices.Compact(ends)

	// For each byte, the first level after all its writes, and after all its uses.
	written, used := newMaxTree(len(ends)), newMaxTree(len(ends))
	result := make([]int, len(dispatches))
	var ranked []access
	floor := 0 // of those that are held
	for i, accesses := range dispatches {
		level := 0
		if _, ok := slices.BinarySearch(held, i); ok {
			level = floor
		}
		ranked = ranked[:0]
		for _, a := range accesses {
			a.start, _ = slices.BinarySearch(ends, a.start)
			a.end, _ = slices.BinarySearch(ends, a.end)
			ranked = append(ranked, a)
			if a.write {
				level = max(level, used.highest(a.interval))
			} else {
				level = max(level, written.highest(a.interval))
			}
		}
		for _, a := range ranked {
			used.raise(a.interval, level+1)
			if a.write {
				written.raise(a.interval, level+1)
			}
		}
		if result[i] = level; len(held) > 0 && i < held[0] {
			floor = max(floor, level)
		}
	}
	return result
}

// maxTree is an array of numbers that start at 0, in which an interval, which
// is not empty, can be raised or searched in logarithmic time. Node i covers
// nodes 2i and 2i+1, and the array is the second half.
type maxTree []struct {
	floor int // to which all of the node was raised
	peak  int // to which any part of it was, other than through an ancestor
}

func newMaxTree(n int) maxTree { return make(maxTree, 2<<bits.Len(uint(n))) }

// raise lifts every number in v to at least value.
func (t maxTree) raise(v interval, value int) {
	t.walk(v,
		func(i int) { t[i].floor, t[i].peak = max(t[i].floor, value), max(t[i].peak, value) },
		func(i int) { t[i].peak = max(t[i].peak, value) })
}

// highest returns the largest number in v.
func (t maxTree) highest(v interval) (value int) {
	t.walk(v,
		func(i int) { value = max(value, t[i].peak) },
		func(i int) { value = max(value, t[i].floor) })
	return value
}

// walk calls inside for the nodes that make up v, and above for those that hold
// either of its ends, among which are all the ancestors of the former.
func (t maxTree) walk(v interval, inside, above func(node int)) {
	start, end := v.start+len(t)/2, v.end+len(t)/2
	for first, last := start/2, (end-1)/2; first > 0; first, last = first/2, last/2 {
		above(first)
		above(last)
	}
	for ; start < end; start, end = (start+1)/2, end/2 {
		if start%2 == 1 {
			inside(start)
		}
		if end%2 == 1 {
			inside(end - 1)
		}
	}
}
