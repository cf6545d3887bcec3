package tile

import "github.com/reprise/reprise/graph/kernel"

// Walk is how some affine functions, its terms, change along one axis of a layout.
// Dimensions are merged wherever all the terms allow, and there is at least one.
// A run is a stretch along the last of them, in which each term has one stride.
type Walk struct {
	sizes   []int
	strides [][]int // for each dimension, of each term
}

// NewWalk returns the walk of terms along some of k's dimensions. A term
// without strides is constant.
func NewWalk(k *kernel.Kernel, dims []int, terms ...kernel.Affine) Walk {
	var w Walk
	for _, d := range dims {
		size, strides := k.Dims[d].Size, make([]int, len(terms))
		n := len(w.sizes)
		merges := n > 0
		for t, term := range terms {
			if term.Strides != nil {
				strides[t] = term.Strides[d]
			}
			merges = merges && w.strides[n-1][t] == size*strides[t]
		}
		if merges {
			w.sizes[n-1], w.strides[n-1] = w.sizes[n-1]*size, strides
		} else {
			w.sizes, w.strides = append(w.sizes, size), append(w.strides, strides)
		}
	}
	if w.sizes == nil {
		return Walk{[]int{1}, [][]int{make([]int, len(terms))}}
	}
	return w
}

// Linear reports whether the walk is a single run.
func (w *Walk) Linear() bool { return len(w.sizes) == 1 }

// Run returns the length of the walk's runs, and the first term's stride in them.
func (w *Walk) Run() (length, stride int) {
	last := len(w.sizes) - 1
	return w.sizes[last], w.strides[last][0]
}

// Stack returns how many runs follow one another at one stride of the first term, and that stride.
func (w *Walk) Stack() (runs, stride int) {
	if w.Linear() {
		return 1, 0
	}
	d := len(w.sizes) - 2
	return w.sizes[d], w.strides[d][0]
}

// Period returns how many positions one step of the outermost dimension spans, and the first term's stride in such steps.
func (w *Walk) Period() (length, stride int) {
	length = 1
	for _, size := range w.sizes[1:] {
		length *= size
	}
	return length, w.strides[0][0]
}

// At returns what position i adds to the first term.
func (w *Walk) At(i int) int {
	offset := 0
	for d := len(w.sizes) - 1; d > 0; d-- {
		offset += i % w.sizes[d] * w.strides[d][0]
		i /= w.sizes[d]
	}
	return offset + i*w.strides[0][0]
}

// straight reports whether the n positions from i lie in one run.
func (w *Walk) straight(i, n int) bool {
	last := len(w.sizes) - 1
	return last == 0 || n == 1 || i%w.sizes[last]+n <= w.sizes[last]
}

func (w *Walk) moves() bool {
	for _, strides := range w.strides {
		for _, stride := range strides {
			if stride != 0 {
				return true
			}
		}
	}
	return false
}

// cursor is a position in a walk.
type cursor struct {
	coords []int
	terms  []int
}

// start sets the terms to base, or to zeros if it is nil, for seek to add to.
func (c *cursor) start(base []int, terms int) {
	c.terms = resize(c.terms, terms)
	clear(c.terms[copy(c.terms, base):])
}

func (c *cursor) seek(w *Walk, i int) {
	c.coords = resize(c.coords, len(w.sizes))
	for d := len(w.sizes) - 1; d >= 0; d-- {
		coord := i
		if d > 0 {
			coord, i = i%w.sizes[d], i/w.sizes[d]
		}
		c.coords[d] = coord
		c.shift(w.strides[d], coord)
	}
}

// left returns the positions that remain in the current run.
func (c *cursor) left(w *Walk) int {
	last := len(w.sizes) - 1
	return w.sizes[last] - c.coords[last]
}

// advance moves n positions on, which is no further than the end of the run.
func (c *cursor) advance(w *Walk, n int) {
	for d := len(w.sizes) - 1; ; d, n = d-1, 1 {
		if d == 0 || c.coords[d]+n < w.sizes[d] {
			c.coords[d] += n
			c.shift(w.strides[d], n)
			return
		}
		c.shift(w.strides[d], -c.coords[d])
		c.coords[d] = 0
	}
}

func (c *cursor) shift(strides []int, n int) {
	for t, stride := range strides {
		c.terms[t] += n * stride
	}
}

// resize returns a slice of n elements with undefined contents, s if it will do.
func resize(s []int, n int) []int {
	if cap(s) < n {
		return make([]int, n, max(2*n, 16))
	}
	return s[:n]
}
