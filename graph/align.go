package graph

import (
	"cmp"
	"slices"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/kernel"
)

// pair is a dimension common to two kernels, and where it lies in each.
type pair struct {
	size int
	in   [2]dimSource
}

// align rewrites two kernels over the same dimensions, so that each point touches
// the same element of a buffer in both, and they can be fused. It fails if there
// are no such dimensions, or if a reduction would add in another order.
//
// One kernel leads: the reduction or matmul, if either is one. The result has its
// roles, and its order of dimensions.
func align(first, second *kernel.Kernel, buffer int) (a, b kernel.Kernel, ok bool) {
	kernels := [2]*kernel.Kernel{first, second}
	var walk, rest [2][]int
	for i, k := range kernels {
		if walk[i], rest[i], ok = walkOf(k, buffer); !ok {
			return a, b, false
		}
	}
	pairs, ok := zip(kernels, walk)
	if !ok {
		return a, b, false
	}
	// The dimensions along which the buffer repeats are a reduction's K.
	// In the other kernel they pair up with it, or do not exist.
	lead := 0
	if first.Kind == kernel.Map && second.Kind != kernel.Map {
		lead = 1
	}
	for _, dim := range rest[lead] {
		if kernels[lead].Dims[dim].Role != kernel.K {
			return a, b, false
		}
	}
	switch {
	case len(rest[1-lead]) == 0:
		for _, dim := range rest[lead] {
			p := pair{size: kernels[lead].Dims[dim].Size}
			p.in[lead], p.in[1-lead] = dimSource{dim, 1}, dimSource{none, 0}
			pairs = append(pairs, p)
		}
	case kernels[lead].Kind == kernel.Reduce:
		more, ok := zip(kernels, rest)
		if !ok {
			return a, b, false
		}
		pairs = append(pairs, more...)
	default:
		return a, b, false
	}

	slices.SortFunc(pairs, pairOrder(lead))
	if !agree(kernels, lead, pairs) {
		return a, b, false
	}
	var dims []kernel.Dim
	var from [2][]dimSource
	for _, p := range pairs {
		dims = append(dims, kernel.Dim{Size: p.size, Role: kernels[lead].Dims[p.in[lead].dim].Role})
		from[0], from[1] = append(from[0], p.in[0]), append(from[1], p.in[1])
	}
	return withDims(*first, dims, from[0]), withDims(*second, dims, from[1]), true
}

// pairOrder sorts pairs into the row-major order of one of the kernels.
func pairOrder(side int) func(a, b pair) int {
	return func(a, b pair) int {
		return cmp.Or(cmp.Compare(a.in[side].dim, b.in[side].dim), cmp.Compare(b.in[side].scale, a.in[side].scale))
	}
}

// agree reports whether the kernel that does not lead can run over the pairs
// with the leader's roles.
func agree(kernels [2]*kernel.Kernel, lead int, pairs []pair) bool {
	leader, other := kernels[lead], kernels[1-lead]
	var alongK []pair
	lacks := 0
	for _, p := range pairs {
		role, in := leader.Dims[p.in[lead].dim].Role, p.in[1-lead]
		if role == kernel.K {
			alongK = append(alongK, p)
		}
		if in.dim == none {
			lacks++
		}
		if other.Kind != kernel.Map && (in.dim == none || other.Dims[in.dim].Role != role) {
			return false
		}
	}
	if other.Kind == kernel.Map {
		// It runs once for each row, or once for each point of a reduction.
		return lacks == len(alongK) || lacks == 0 && leader.Kind == kernel.Reduce
	}
	return leader.Inner == other.Inner && slices.IsSortedFunc(alongK, pairOrder(1-lead))
}

// walkOf finds how k goes through a buffer. It returns the dimensions that move
// in it and those that do not, both from the innermost out. It fails unless
// k visits every element, in row-major order of some permutation of its dimensions.
func walkOf(k *kernel.Kernel, buffer int) (walk, rest []int, ok bool) {
	var access kernel.Access
	if i := slices.IndexFunc(k.Stores, func(s kernel.Store) bool { return s.Operand == buffer }); i != none {
		access = k.Stores[i].Access
	} else if i := slices.IndexFunc(k.Values, func(v kernel.Value) bool { return v.Op == ir.Load && v.Operand == buffer }); i != none {
		access = k.Values[i].Access
	} else {
		return nil, nil, false
	}
	strides := access.Index.Strides
	for dim, stride := range slices.Backward(strides) {
		if stride == 0 {
			rest = append(rest, dim)
		} else {
			walk = append(walk, dim)
		}
	}
	slices.SortFunc(walk, func(i, j int) int { return cmp.Compare(strides[i], strides[j]) })
	step := 1
	for _, dim := range walk {
		if strides[dim] != step {
			return nil, nil, false
		}
		step *= k.Dims[dim].Size
	}
	return walk, rest, access.Index.Offset == 0 && access.Bounds == nil && access.Dynamic.Limit == 0
}

// zip splits two lists of dimensions, which count through the same range from the
// innermost out, until their sizes match one to one.
func zip(kernels [2]*kernel.Kernel, dims [2][]int) ([]pair, bool) {
	var pairs []pair
	done := [2]int{1, 1} // how much of each side's first dimension is paired
	for len(dims[0]) > 0 && len(dims[1]) > 0 {
		var left [2]int
		var p pair
		for i := range left {
			left[i] = kernels[i].Dims[dims[i][0]].Size / done[i]
			p.in[i] = dimSource{dims[i][0], done[i]}
		}
		p.size = min(left[0], left[1])
		for i := range left {
			if left[i]%p.size != 0 {
				return nil, false
			}
			if done[i] *= p.size; left[i] == p.size {
				dims[i], done[i] = dims[i][1:], 1
			}
		}
		pairs = append(pairs, p)
	}
	return pairs, len(dims[0]) == 0 && len(dims[1]) == 0
}
