package vulkan

import (
	"cmp"
	"slices"
)

// interval is the bytes from start up to end.
type interval struct {
	start, end int
}

// freeList is the unused parts of a block, in order. No two touch.
type freeList []interval

// take removes bytes from the first part that has enough, and returns their offset.
func (f *freeList) take(bytes int) (offset int, ok bool) {
	i := slices.IndexFunc(*f, func(v interval) bool { return v.end-v.start >= bytes })
	if i < 0 {
		return 0, false
	}
	v := &(*f)[i]
	offset = v.start
	if v.start += bytes; v.start == v.end {
		*f = slices.Delete(*f, i, i+1)
	}
	return offset, true
}

// give returns what was taken.
func (f *freeList) give(offset, bytes int) {
	list, v := *f, interval{offset, offset + bytes}
	from, _ := slices.BinarySearchFunc(list, offset, func(v interval, offset int) int { return cmp.Compare(v.start, offset) })
	to := from
	if from > 0 && list[from-1].end == v.start {
		from--
		v.start = list[from].start
	}
	if to < len(list) && list[to].start == v.end {
		v.end = list[to].end
		to++
	}
	*f = slices.Replace(list, from, to, v)
}
