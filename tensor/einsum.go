package tensor

import (
	"maps"
	"slices"
	"strings"

	"github.com/reprise/reprise/graph/ir"
)

// Einsum returns the sum of products that an equation such as "bij,bjk->bik"
// describes. It has a letter for each axis of each operand, and the sum is over
// those that the result lacks. A letter that an operand has twice takes a
// diagonal, "..." stands for the remaining axes, and sizes of 1 broadcast.
// Without "->", the result has "..." and then the letters that occur once, sorted.
//
// Operands are multiplied from left to right, so order them to keep the partial
// results small. If anything is summed, uint8s give int64s.
func Einsum(equation string, operands ...*Tensor) *Tensor {
	o := begin("Einsum", operands...)
	inputs, output, explicit := strings.Cut(strings.ReplaceAll(equation, " ", ""), "->")
	texts := strings.Split(inputs, ",")
	if len(texts) != len(operands) {
		o.Failf("%q is for %d operands, not %d", equation, len(texts), len(operands))
	}
	o.SameType(o.In...)
	o.Accepts(ir.MatMul, o.x)

	terms := make([]term, len(operands))
	sizes, uses, unnamed := make(map[label]int), make(map[label]int), 0
	for i, t := range operands {
		rest := max(t.Rank()-len(strings.Replace(texts[i], "...", "", 1)), 0)
		terms[i], unnamed = term{t, o.labels(texts[i], rest)}, max(unnamed, rest)
		if len(terms[i].labels) != t.Rank() {
			o.Failf("%q does not fit operand %d, which has %d axes", texts[i], i, t.Rank())
		}
		for axis, l := range terms[i].labels {
			switch size := t.Dim(axis); {
			case size != terms[i].size(l):
				o.Failf("the diagonal along %q has the sizes %d and %d", l, terms[i].size(l), size)
			case uses[l] == 0 || sizes[l] == 1:
				sizes[l] = size
			case size != sizes[l] && size != 1:
				o.Failf("the axes that %q stands for have the sizes %d and %d", l, sizes[l], size)
			}
			uses[l]++
		}
	}

	result := o.labels(output, unnamed)
	if !explicit {
		result = slices.DeleteFunc(slices.Sorted(maps.Keys(uses)), func(l label) bool { return l > 0 && uses[l] > 1 })
	}
	for i, l := range result {
		if uses[l] == 0 || slices.Index(result, l) != i {
			o.Failf("%q must be in an operand, and in the result only once", l)
		}
	}

	for i, t := range terms {
		if len(result) < len(uses) {
			t.t = o.end(accumulable(o.In[i]))
		}
		terms[i] = t.diagonals().withoutBroadcast(sizes)
	}
	product := terms[0]
	for i, t := range terms[1:] {
		needed := slices.Clone(result)
		for _, later := range terms[i+2:] {
			needed = append(needed, later.labels...)
		}
		product = product.times(t, needed)
	}
	return product.keeping(result).ordered(result)
}

// A label names an axis in an equation. It is a letter or, for one of the axes
// that "..." stands for, its negative place from the end of those.
type label rune

func (l label) String() string {
	if l < 0 {
		return "..."
	}
	return string(rune(l))
}

// labels reads one side of a comma or an arrow, in which "..." is so many axes.
func (o op) labels(text string, unnamed int) (labels []label) {
	before, after, ellipsis := strings.Cut(text, "...")
	for _, r := range before + after {
		if (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') {
			o.Failf(`%q has %q; an axis is a letter from a to z or A to Z, and "..." may stand once`, text, r)
		}
		labels = append(labels, label(r))
	}
	for i := 0; ellipsis && i < unnamed; i++ {
		labels = slices.Insert(labels, len(before)+i, label(i-unnamed))
	}
	return labels
}

// term is a tensor with a label for each axis.
type term struct {
	t      *Tensor
	labels []label
}

func (a term) size(l label) int { return a.t.Dim(slices.Index(a.labels, l)) }

func (a term) sizes(labels []label) ir.Shape {
	shape := make(ir.Shape, len(labels))
	for i, l := range labels {
		shape[i] = a.size(l)
	}
	return shape
}

// split returns the labels that are among some others, and the rest.
func split(labels, others []label) (among, rest []label) {
	for _, l := range labels {
		if slices.Contains(others, l) {
			among = append(among, l)
		} else {
			rest = append(rest, l)
		}
	}
	return among, rest
}

func (a term) axes(labels []label) []int {
	axes := make([]int, len(labels))
	for i, l := range labels {
		axes[i] = slices.Index(a.labels, l)
	}
	return axes
}

// ordered returns the tensor with its axes in the order of some groups of labels.
func (a term) ordered(groups ...[]label) *Tensor {
	return a.t.Permute(a.axes(slices.Concat(groups...))...)
}

// diagonals returns a with each label once.
func (a term) diagonals() term {
	for second, l := range a.labels {
		if first := slices.Index(a.labels, l); first != second {
			axes := slices.DeleteFunc(ir.Axes(len(a.labels)), func(axis int) bool { return axis == first || axis == second })
			labels := slices.Concat(a.labels[:first], a.labels[first+1:second], a.labels[second+1:], []label{l})
			return term{a.t.Permute(append(axes, first, second)...).Diagonal(), labels}.diagonals()
		}
	}
	return a
}

// withoutBroadcast drops the axes of size 1 whose labels have another size elsewhere.
func (a term) withoutBroadcast(sizes map[label]int) term {
	labels := slices.DeleteFunc(slices.Clone(a.labels), func(l label) bool { return a.size(l) != sizes[l] })
	return term{a.t.Reshape(a.sizes(labels)...), labels}
}

// keeping sums over the labels that are not needed.
func (a term) keeping(needed []label) term {
	kept, summed := split(a.labels, needed)
	if len(summed) == 0 {
		return a
	}
	return term{a.t.Sum(a.axes(summed)...), kept}
}

// times returns a · b, summed over the labels that are not needed afterwards.
func (a term) times(b term, needed []label) term {
	a, b = a.keeping(slices.Concat(needed, b.labels)), b.keeping(slices.Concat(needed, a.labels))
	common, rows := split(a.labels, b.labels)
	_, cols := split(b.labels, common)
	batch, inner := split(common, needed)
	k := a.sizes(inner).Len()
	x := a.ordered(batch, rows, inner).Reshape(append(a.sizes(batch), a.sizes(rows).Len(), k)...)
	y := b.ordered(batch, inner, cols).Reshape(append(a.sizes(batch), k, b.sizes(cols).Len())...)
	multiply := x.MatMul
	if len(inner) == 0 { // nothing is summed, so the product can fuse with its neighbours
		multiply = x.Mul
	}
	shape := slices.Concat(a.sizes(batch), a.sizes(rows), b.sizes(cols))
	return term{multiply(y).Reshape(shape...), slices.Concat(batch, rows, cols)}
}
