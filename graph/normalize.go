package graph

import (
	"encoding/binary"
	"slices"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/kernel"
)

// valueTable is a kernel's values, each of them once.
type valueTable struct {
	values []kernel.Value
	index  map[string]int
	key    []byte
}

func (t *valueTable) add(v kernel.Value) int {
	t.key = append(t.key[:0], byte(v.Op), byte(v.DType))
	t.key = binary.AppendVarint(t.key, int64(v.Const))
	t.key = appendAccess(appendWeights(ir.AppendInts(t.key, v.Args...), &v), v.Access)
	if i, ok := t.index[string(t.key)]; ok {
		return i
	}
	if t.index == nil {
		t.index = make(map[string]int)
	}
	t.index[string(t.key)] = len(t.values)
	t.values = append(t.values, v)
	return len(t.values) - 1
}

func appendWeights(key []byte, v *kernel.Value) []byte {
	if v.Op != ir.Dequantize {
		return key
	}
	return ir.AppendInts(ir.AppendInts(key, v.Weights.Format.ID), v.Planes()...)
}

func appendAccess(key []byte, a kernel.Access) []byte {
	key = ir.AppendInts(key, a.Operand, a.Index.Offset, a.Dynamic.Value, a.Dynamic.Stride, a.Dynamic.Limit)
	key = ir.AppendInts(key, a.Index.Strides...)
	for _, b := range a.Bounds {
		key = ir.AppendInts(ir.AppendInts(key, b.Index.Offset, b.Limit), b.Index.Strides...)
	}
	return key
}

// loadsElement reports whether v is a Load of the very element that a store picks.
func loadsElement(v *kernel.Value, store kernel.Access) bool {
	return v.Op == ir.Load && v.Bounds == nil && v.Dynamic == store.Dynamic && sameAffine(v.Index, store.Index)
}

// renumbered returns v with its inputs at their new indices.
func renumbered(v kernel.Value, index []int) kernel.Value {
	v.Args = slices.Clone(v.Args)
	for i, arg := range v.Args {
		v.Args[i] = index[arg]
	}
	if v.Dynamic.Limit > 0 {
		v.Dynamic.Value = index[v.Dynamic.Value]
	}
	return v
}

func renumberedStore(s kernel.Store, index []int) kernel.Store {
	s.Value = index[s.Value]
	if s.Dynamic.Limit > 0 {
		s.Dynamic.Value = index[s.Dynamic.Value]
	}
	return s
}

// eachAffine calls visit with each affine function of k.
func eachAffine(k *kernel.Kernel, visit func(*kernel.Affine)) {
	for i := range k.Values {
		v := &k.Values[i]
		if v.Op == ir.Load || v.Op == ir.Dequantize || v.Op == ir.Index {
			visit(&v.Index)
		}
		for j := range v.Bounds {
			visit(&v.Bounds[j].Index)
		}
	}
	for i := range k.Stores {
		visit(&k.Stores[i].Index)
	}
}

// dimSource is where a new dimension comes from: a step along it is scale steps
// along an old one, which may be none.
type dimSource struct{ dim, scale int }

// withDims returns a copy of k over other dimensions.
func withDims(k kernel.Kernel, dims []kernel.Dim, from []dimSource) kernel.Kernel {
	k.Dims, k.Values, k.Stores = dims, slices.Clone(k.Values), slices.Clone(k.Stores)
	for i := range k.Values {
		k.Values[i].Bounds = slices.Clone(k.Values[i].Bounds)
	}
	eachAffine(&k, func(a *kernel.Affine) {
		strides := make([]int, len(dims))
		for i, s := range from {
			if s.dim != none {
				strides[i] = a.Strides[s.dim] * s.scale
			}
		}
		a.Strides = strides
	})
	return k
}

// normalize drops unused values, sorts the dimensions by role, and joins the
// neighbours that every access walks as one.
func normalize(k *kernel.Kernel) {
	dropUnused(k)
	order := ir.Axes(len(k.Dims))
	slices.SortStableFunc(order, func(i, j int) int { return int(k.Dims[i].Role) - int(k.Dims[j].Role) })
	var dims []kernel.Dim
	var from []dimSource
	for _, i := range order {
		d, last := k.Dims[i], len(dims)-1
		if d.Size == 1 {
			continue
		}
		joins := last >= 0 && dims[last].Role == d.Role
		eachAffine(k, func(a *kernel.Affine) {
			joins = joins && a.Strides[from[last].dim] == a.Strides[i]*d.Size
		})
		if joins {
			dims[last].Size *= d.Size
			from[last].dim = i
		} else {
			dims, from = append(dims, d), append(from, dimSource{i, 1})
		}
	}
	*k = withDims(*k, dims, from)
}

func dropUnused(k *kernel.Kernel) {
	used := k.Needed(k.Stores)
	if !slices.Contains(used, false) {
		return
	}
	index := make([]int, len(k.Values))
	var values []kernel.Value
	for i, v := range k.Values {
		if used[i] {
			index[i] = len(values)
			values = append(values, renumbered(v, index))
		}
	}
	k.Values, k.Stores = values, slices.Clone(k.Stores)
	for i, s := range k.Stores {
		k.Stores[i] = renumberedStore(s, index)
	}
}
