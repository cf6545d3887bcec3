package graph

import (
	"encoding/binary"
	"slices"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/kernel"
)

// fewVariants is how many kernels may differ only in their numbers and still each
// get code of its own, as those for a query, a key and a value do.
const fewVariants = 3

// share finds the kernels that differ only in offsets, bounds and constants, as
// the steps of an unrolled loop do, and marks the numbers that differ. A backend
// can then pass those as parameters, and compile the loop's body once.
func share(p *planner) error {
	if p.opts.Generic {
		return nil
	}
	groups := make(map[string][]*kernel.Kernel)
	var key []byte
	for _, step := range p.plan.Steps {
		if k := step.Kernel; k.Attention == nil {
			key = appendStructure(key[:0], k)
			groups[string(key)] = append(groups[string(key)], k)
		}
	}
	for _, group := range groups {
		if len(group) > fewVariants {
			markVarying(group)
		}
	}
	return nil
}

// appendStructure encodes all of k but the numbers that appendNumbers does.
func appendStructure(key []byte, k *kernel.Kernel) []byte {
	access := func(a *kernel.Access) {
		key = ir.AppendInts(key, a.Operand, a.Dynamic.Value, a.Dynamic.Stride, len(a.Bounds))
		key = ir.AppendInts(key, a.Index.Strides...)
		for _, b := range a.Bounds {
			key = ir.AppendInts(key, b.Index.Strides...)
		}
	}
	key = ir.AppendInts(key, int(k.Kind), len(k.Dims), len(k.Values))
	for _, d := range k.Dims {
		key = ir.AppendInts(key, d.Size, int(d.Role))
	}
	for i := range k.Values {
		v := &k.Values[i]
		key = appendWeights(ir.AppendInts(append(key, byte(v.Op), byte(v.DType)), v.Args...), v)
		access(&v.Access)
	}
	for i := range k.Stores {
		key = ir.AppendInts(key, k.Stores[i].Value)
		access(&k.Stores[i].Access)
	}
	return key
}

// accessAt returns the access of k's value i, or of a store for an i past the values.
func accessAt(k *kernel.Kernel, i int) *kernel.Access {
	if i < len(k.Values) {
		return &k.Values[i].Access
	}
	return &k.Stores[i-len(k.Values)].Access
}

// appendNumbers encodes the constant, the offset and the bounds at accessAt(k, i).
func appendNumbers(key []byte, k *kernel.Kernel, i int) []byte {
	if i < len(k.Values) {
		key = binary.AppendVarint(key, int64(k.Values[i].Const))
	}
	a := accessAt(k, i)
	key = binary.AppendVarint(key, int64(a.Index.Offset))
	for _, b := range a.Bounds {
		key = ir.AppendInts(key, b.Index.Offset, b.Limit)
	}
	return key
}

// markVarying marks the accesses at which a group's kernels differ, if they are of
// more than a few variants.
func markVarying(group []*kernel.Kernel) {
	first := group[0]
	var varying []int
	var own, other []byte
	for i := range len(first.Values) + len(first.Stores) {
		own = appendNumbers(own[:0], first, i)
		if slices.ContainsFunc(group, func(k *kernel.Kernel) bool {
			other = appendNumbers(other[:0], k, i)
			return !slices.Equal(own, other)
		}) {
			varying = append(varying, i)
		}
	}
	variants := make(map[string]bool)
	for _, k := range group {
		own = own[:0]
		for _, i := range varying {
			own = appendNumbers(own, k, i)
		}
		variants[string(own)] = true
	}
	if len(variants) <= fewVariants {
		return
	}
	for _, k := range group {
		for _, i := range varying {
			accessAt(k, i).Varies = true
		}
	}
}
