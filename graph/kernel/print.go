package kernel

import (
	"fmt"
	"strings"

	"github.com/reprise/reprise/graph/ir"
)

func (k Kind) String() string {
	return [...]string{"map", "reduce", "matmul", "scan", "sort", "scatter", "attention", "attention-grad", "fourier"}[k]
}

func (r Role) String() string { return [...]string{"batch", "row", "col", "depth"}[r] }

// Title names the kernel's kind and sizes in one line.
func (k *Kernel) Title() string {
	var b strings.Builder
	b.WriteString(k.Kind.String())
	for _, d := range k.Dims {
		fmt.Fprintf(&b, " %v:%d", d.Role, d.Size)
	}
	if a := k.Attention; a != nil {
		fmt.Fprintf(&b, " batch:%d heads:%d queries:%d keys:%d", a.Batch, a.Heads, a.Queries, a.Keys)
	}
	if k.Inner {
		b.WriteString(" inner")
	}
	if k.Half {
		b.WriteString(" half")
	}
	if k.Integer {
		b.WriteString(" integer")
	}
	if k.Replaces {
		b.WriteString(" replacing")
	}
	if k.Kind == Fourier {
		fmt.Fprintf(&b, " %+v", k.Transform)
	}
	if k.Descending {
		b.WriteString(" descending")
	}
	return b.String()
}

// String prints the whole kernel. Kernels that print alike are the same, so
// the text can key a cache.
func (k *Kernel) String() string {
	var b strings.Builder
	b.WriteString(k.Title())
	for i, o := range k.Operands {
		mode := "in"
		if o.Write {
			mode = "out"
			if o.Read {
				mode = "inout"
			}
		}
		fmt.Fprintf(&b, "\n  %s p%d %v[%d]", mode, i, o.DType, o.Len)
	}
	if k.Attention != nil {
		fmt.Fprintf(&b, "\n  %+v", *k.Attention)
	}
	if k.Convolution != nil {
		fmt.Fprintf(&b, "\n  %+v", *k.Convolution)
	}
	for i, v := range k.Values {
		fmt.Fprintf(&b, "\n  v%d = %v %v", i, v.Op, v.DType)
		switch v.Op {
		case ir.Const:
			b.WriteString(" " + v.DType.Format(v.Const))
		case ir.Load:
			fmt.Fprintf(&b, " p%d%s", v.Operand, v.subscript())
		case ir.Dequantize:
			fmt.Fprintf(&b, " %v p%v%s", v.Weights.Format, v.Planes(), v.subscript())
		case ir.Index:
			b.WriteString(" " + v.Index.String())
		}
		for _, arg := range v.Args {
			fmt.Fprintf(&b, " v%d", arg)
		}
		for _, bound := range v.Bounds {
			fmt.Fprintf(&b, " if 0<=%v<%d", bound.Index, bound.Limit)
		}
		b.WriteString(v.mark())
	}
	for _, s := range k.Stores {
		fmt.Fprintf(&b, "\n  p%d%s = v%d%s", s.Operand, s.subscript(), s.Value, s.mark())
	}
	return b.String()
}

func (a Access) mark() string {
	if a.Varies {
		return " varies"
	}
	return ""
}

func (a Access) subscript() string {
	if d := a.Dynamic; d.Limit > 0 {
		return fmt.Sprintf("[%v+%d*clamp(v%d,%d)]", a.Index, d.Stride, d.Value, d.Limit)
	}
	return fmt.Sprintf("[%v]", a.Index)
}

func (a Affine) String() string {
	var terms []string
	for i, stride := range a.Strides {
		if stride == 1 {
			terms = append(terms, fmt.Sprintf("i%d", i))
		} else if stride != 0 {
			terms = append(terms, fmt.Sprintf("%d*i%d", stride, i))
		}
	}
	if a.Offset != 0 || terms == nil {
		terms = append(terms, fmt.Sprint(a.Offset))
	}
	return strings.Join(terms, "+")
}
