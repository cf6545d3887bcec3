package vkshaders

import (
	"slices"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/kernel"
)

// Split-K divides the reduced axis into parts, to give the device more work at once and
// to keep loops short. A first dispatch stores each part's totals in scratch memory, and
// a second adds those in order and runs the epilogue. Nothing is added atomically.

// splitK is a division of K into parts of some length. The last may be shorter.
type splitK struct{ parts, length int }

// splitEvery returns the split of a K into parts of at most the given length,
// rounded up so that no tile or vec4 lies in two.
func splitEvery(kLen, length int) splitK {
	length = roundUp(length, 16)
	return splitK{ceilDiv(kLen, length), length}
}

// splitSpec is a splitK in a shader's numbers.
type splitSpec struct {
	several      bool
	length, kLen num
}

func (p *shaderSpec) describeSplit(c splitK) splitSpec {
	s := splitSpec{several: p.flag(c.parts > 1), kLen: p.num(p.k.Extent(kernel.K))}
	if s.several {
		s.length = p.num(c.length)
	}
	return s
}

// enterPart reads i as part·n + task. It sets the current part, and returns the task
// and that part's interval of K.
func (e *emitter) enterPart(s splitSpec, i value, n divisor) (task, start, end value) {
	if !s.several {
		return i, e.Uint(0), e.num(s.kLen)
	}
	e.part, task = e.divMod(i, n)
	start = e.part.Mul(e.num(s.length))
	return task, start, start.Add(e.num(s.length)).Min(e.num(s.kLen))
}

// inTwoPasses splits a Reduce or MatMul kernel. The first pass stores each
// part's totals in scratch memory. The second is a Reduce over those, and then
// does the rest of k. Its K is contiguous if inner is set, and otherwise
// its rows are.
func (l *lowering) inTwoPasses(k *kernel.Kernel, parts int, inner bool) (first, second *kernel.Kernel) {
	outputs := extentsOf(k).outputs()
	rowStep, partStep := 1, outputs
	if inner {
		rowStep, partStep = parts, 1
	}
	var totals []int
	for i, v := range k.Values {
		if v.Op.Class() == ir.Reduction || v.Op == ir.MatMul {
			totals = append(totals, i)
		}
	}
	offsets, bytes := make([]int, len(totals)), 0
	for i, total := range totals {
		size := k.Values[total].DType.Size()
		offsets[i] = bytes / size
		bytes += roundUp(outputs*parts*size, 16)
	}
	region := l.scratch(bytes)

	first = derive(k, k.Kind)
	part := kernel.Dynamic{Value: add(first, kernel.Value{Op: opPart, DType: ir.Int32}), Stride: partStep, Limit: parts}
	second = overParts(k, kernel.Reduce, parts, inner)
	for i, total := range totals {
		v := k.Values[total]
		first.Stores = append(first.Stores, kernel.Store{Value: total, Access: kernel.Access{
			Operand: region, Index: packed(k, offsets[i], rowStep), Dynamic: part,
		}})

		index := packed(second, offsets[i], rowStep)
		index.Strides[len(index.Strides)-1] = partStep
		second.Values[total] = kernel.Value{Op: v.Op, DType: v.DType, Args: []int{i - len(totals)}}
		if v.Op == ir.MatMul {
			second.Values[total].Op = ir.ReduceSum
		}
		add(second, kernel.Value{Op: ir.Load, DType: v.DType, Access: kernel.Access{Operand: region, Index: index}})
	}
	moveToFront(second, len(totals))
	return first, second
}

// overParts returns a copy of k in which K is one dimension, along which no
// access moves, and all the other dimensions are rows.
func overParts(k *kernel.Kernel, kind kernel.Kind, parts int, inner bool) *kernel.Kernel {
	rows, _ := dimsOf(k, kernel.K)
	d := derive(k, kind)
	d.Stores, d.Inner = slices.Clone(k.Stores), inner
	for i := range rows {
		d.Dims[i].Role = kernel.Row
	}
	d.Dims = append(d.Dims[:rows], kernel.Dim{Size: parts, Role: kernel.K})
	rewrite(d, func(a kernel.Affine) kernel.Affine {
		return kernel.Affine{Offset: a.Offset, Strides: append(a.Strides[:rows:rows], 0)}
	})
	return d
}

// moveToFront makes a kernel's last n values its first. Other values refer to
// them by the numbers −n to −1.
func moveToFront(k *kernel.Kernel, n int) {
	rest := len(k.Values) - n
	k.Values = slices.Concat(k.Values[rest:], k.Values[:rest])
	for i := range k.Values {
		v := &k.Values[i]
		v.Args = slices.Clone(v.Args)
		for j := range v.Args {
			v.Args[j] += n
		}
		v.Dynamic.Value += n
	}
	for i := range k.Stores {
		k.Stores[i].Value += n
		k.Stores[i].Dynamic.Value += n
	}
}
