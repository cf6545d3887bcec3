package kernel

import (
	"fmt"
	"math"
	"strings"

	"github.com/reprise/reprise/graph/ir"
)

// Name returns the kernel's kind and extents, such as "matmul 64×256×784".
func (k *Kernel) Name() string {
	name := [...]string{"map", "reduce", "matmul", "scan", "sort", "scatter", "attention", "attention gradient", "fourier"}[k.Kind]
	if k.Convolution != nil {
		name = "convolution"
	}
	var sizes []string
	for _, size := range k.sizes() {
		sizes = append(sizes, fmt.Sprint(size))
	}
	return name + " " + strings.Join(sizes, "×")
}

func (k *Kernel) sizes() []int {
	switch a := k.Attention; {
	case a != nil:
		return []int{a.Batch * a.Heads, a.Queries, a.Keys, a.Width}
	case k.Kind == Map:
		return []int{k.Extent(Row)}
	case k.Kind != MatMul:
		return []int{k.Extent(Row), k.Extent(K)}
	case k.Extent(Batch) == 1:
		return []int{k.Extent(Row), k.Extent(Col), k.Extent(K)}
	}
	return []int{k.Extent(Batch), k.Extent(Row), k.Extent(Col), k.Extent(K)}
}

// FLOPs counts arithmetic as is customary: two operations for each term of a
// matmul, and otherwise one for each op at each point. Attention is counted
// over the keys in its window, or half of them all if it is causal and square.
func (k *Kernel) FLOPs() int64 {
	points := int64(1)
	for _, size := range k.sizes() {
		points *= int64(size)
	}
	if a := k.Attention; a != nil {
		terms := a.Pairs() * int64(a.Width+a.ValueWidth)
		if k.Kind == AttentionGrad {
			return 5 * terms
		}
		return 2 * terms
	}
	if k.Kind == MatMul {
		return 2 * points
	}
	var ops int64
	for _, v := range k.Values {
		if class := v.Op.Class(); class != ir.Leaf && class != ir.KernelOnly {
			ops++
		}
	}
	return ops * points
}

// Traffic returns the bytes that the kernel reads and writes, if each element
// that it touches moves once.
func (k *Kernel) Traffic() int64 {
	touched := make([][2]int64, len(k.Operands)) // elements read, and written
	points := func(a *Access) int64 {
		n := int64(1)
		for i, d := range k.Dims {
			if a.Index.Strides[i] != 0 || a.Dynamic.Limit > 0 {
				n *= int64(d.Size)
			}
		}
		return n
	}
	for i := range k.Values {
		v := &k.Values[i]
		if v.Op == ir.Load {
			touched[v.Operand][0] += points(&v.Access)
		}
		for _, plane := range v.Planes() { // each has its share of every weight
			share := float64(k.Operands[plane].Len) / float64(v.Weights.Len)
			touched[plane][0] += int64(math.Ceil(share * float64(points(&v.Access))))
		}
	}
	for i := range k.Stores {
		touched[k.Stores[i].Operand][1] += points(&k.Stores[i].Access)
	}
	var bytes int64
	for i, o := range k.Operands {
		elements := min(touched[i][0], int64(o.Len)) + min(touched[i][1], int64(o.Len))
		if k.Attention != nil {
			elements = int64(o.Len)
		}
		bytes += elements * int64(o.DType.Size())
	}
	return bytes
}
