package tensor

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/reprise/reprise/graph/ir"
)

// A tensor of more than printLimit elements shows only printEdge at each end of an axis.
const (
	printLimit = 256
	printEdge  = 3
)

// String evaluates t, and returns its type, shape and elements. A large tensor
// is shortened. One that cannot be read, as while tracing, says why instead.
func (t *Tensor) String() string { return t.text("") }

// Format is for package fmt. The verbs %v, %s and %q print [Tensor.String]. Any
// other prints only the elements, each with that verb: a loss with %.3f is "0.693".
func (t *Tensor) Format(f fmt.State, verb rune) {
	switch verb {
	case 'v', 's':
		fmt.Fprintf(f, fmt.FormatString(f, 's'), t.String())
	case 'q':
		fmt.Fprintf(f, fmt.FormatString(f, verb), t.String())
	default:
		fmt.Fprint(f, t.text(fmt.FormatString(f, verb)))
	}
}

// text returns the elements in a format or, if that is empty, under a title.
func (t *Tensor) text(format string) string {
	if t == nil || t.state().Node() == nil {
		return "<nil>"
	}
	n := t.node()
	title := fmt.Sprintf("%v%v", n.DType, n.Shape)
	data, err := t.bytes("String")
	if err != nil {
		return fmt.Sprintf("%s (%v)", title, errors.Unwrap(err))
	}
	elements := "[]"
	if n.Len() > 0 {
		p := printer{dtype: n.DType, data: data, format: format, short: n.Len() > printLimit}
		p.print(n.Shape, 0, 0) // to find the width
		p.Reset()
		p.print(n.Shape, 0, 0)
		elements = p.String()
	}
	switch {
	case format != "":
		return elements
	case len(n.Shape) > 1 && n.Len() > 0:
		return title + "\n" + elements
	}
	return title + " " + elements
}

type printer struct {
	strings.Builder
	dtype  ir.DType
	data   []byte
	format string // of an element; empty for the default
	short  bool
	width  int // of the widest element so far
}

func (p *printer) element(i int) string {
	s := p.dtype.At(p.data, i)
	switch {
	case p.dtype.IsFloat():
		return fmt.Sprintf(cmp.Or(p.format, "%.6g"), s.Float())
	case p.dtype == ir.Bool:
		return fmt.Sprintf(cmp.Or(p.format, "%t"), s != 0)
	case p.dtype == ir.Uint64:
		return fmt.Sprintf(cmp.Or(p.format, "%d"), uint64(s))
	}
	return fmt.Sprintf(cmp.Or(p.format, "%d"), int64(s))
}

// print writes the array of a shape that starts at an element, inside some brackets.
func (p *printer) print(shape ir.Shape, start, depth int) {
	if len(shape) == 0 {
		text := p.element(start)
		if depth > 1 {
			p.width = max(p.width, utf8.RuneCountInString(text))
		}
		fmt.Fprintf(p, "%*s", p.width, text)
		return
	}
	between := " "
	if len(shape) > 1 {
		between = strings.Repeat("\n", len(shape)-1) + strings.Repeat(" ", depth+1)
	}
	p.WriteByte('[')
	for i := 0; i < shape[0]; i++ {
		if i > 0 {
			p.WriteString(between)
		}
		if p.short && i == printEdge && shape[0] > 2*printEdge {
			p.WriteString("…" + between)
			i = shape[0] - printEdge
		}
		p.print(shape[1:], start+i*shape[1:].Len(), depth+1)
	}
	p.WriteByte(']')
}
