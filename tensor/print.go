package tensor

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/reprise/reprise/internal/ir"
)

// A tensor of more than printLimit elements shows only printEdge at each end of an axis.
const (
	printLimit = 256
	printEdge  = 3
)

// String evaluates t, and returns its type, shape and elements. A large tensor
// is shortened. One that cannot be read, as while tracing, says why instead.
func (t *Tensor) String() string {
	if t == nil || t.core().Node() == nil {
		return "<nil>"
	}
	n := t.node()
	title := fmt.Sprintf("%v%v", n.DType, n.Shape)
	data, err := t.bytes("String")
	switch {
	case err != nil:
		return fmt.Sprintf("%s (%v)", title, errors.Unwrap(err))
	case n.Len() == 0:
		return title + " []"
	}
	p := printer{dtype: n.DType, data: data, short: n.Len() > printLimit}
	p.print(n.Shape, 0, 0) // to find the width
	p.Reset()
	p.print(n.Shape, 0, 0)
	if len(n.Shape) > 1 {
		return title + "\n" + p.String()
	}
	return title + " " + p.String()
}

type printer struct {
	strings.Builder
	dtype ir.DType
	data  []byte
	short bool
	width int // of the widest element so far
}

// print writes the array of a shape that starts at an element, inside some brackets.
func (p *printer) print(shape ir.Shape, start, depth int) {
	if len(shape) == 0 {
		s := p.dtype.At(p.data, start)
		text := p.dtype.Format(s)
		if p.dtype.IsFloat() {
			text = strconv.FormatFloat(float64(s.Float()), 'g', 6, 32)
		}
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
