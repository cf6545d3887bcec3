package archive

import (
	"encoding/binary"
	"fmt"
	"iter"
	"math"

	"github.com/reprise/reprise/graph/ir"
)

// encoder appends to a section of the header, which is made of varints.
type encoder struct{ data []byte }

func (e *encoder) int64(v int64) { e.data = binary.AppendVarint(e.data, v) }
func (e *encoder) int(v int)     { e.int64(int64(v)) }
func (e *encoder) bool(b bool)   { e.int(ir.Flag(b)) }

func (e *encoder) string(s string) {
	e.int(len(s))
	e.data = append(e.data, s...)
}

func (e *encoder) ints(list []int) {
	e.int(len(list))
	for _, v := range list {
		e.int(v)
	}
}

func (e *encoder) array(dt ir.DType, shape ir.Shape) {
	e.string(dtypeNames[dt])
	e.ints(shape)
}

// decoder reads what an encoder wrote. After its first error it yields zeros and
// empty lists.
type decoder struct {
	data []byte
	err  error
}

func (d *decoder) failf(format string, args ...any) {
	if d.err == nil {
		d.data, d.err = nil, fmt.Errorf(format, args...)
	}
}

// unknown fails on a name that a later Reprise may have given a meaning.
func (d *decoder) unknown(what, name string) {
	d.failf("%w", tooNew(fmt.Sprintf("this Reprise does not know the %s %.40q", what, name)))
}

// tooNew is the error for what a later Reprise may have written.
type tooNew string

func (e tooNew) Error() string { return string(e) + "; upgrade Reprise" }

func (d *decoder) int64() int64 {
	v, n := binary.Varint(d.data)
	if n <= 0 {
		d.failf("the header ends early, or has a number that is too long")
		return 0
	}
	d.data = d.data[n:]
	return v
}

func (d *decoder) within(what string, least, most int) int {
	v := d.int64()
	if v < int64(least) || v > int64(most) {
		d.failf("%s is %d; it must be from %d to %d", what, v, least, most)
		return 0
	}
	return int(v)
}

func (d *decoder) bool() bool { return d.within("a flag", 0, 1) == 1 }

func (d *decoder) string() string {
	n := d.within("the length of a string", 0, math.MaxInt)
	if n > len(d.data) {
		d.failf("the header ends within a string")
		return ""
	}
	s := string(d.data[:n])
	d.data = d.data[n:]
	return s
}

// list reads a count, and counts up to it while all is well. So what is allocated
// follows the bytes that are there, and not the count.
func (d *decoder) list(what string, most int) iter.Seq[int] {
	return func(yield func(int) bool) {
		for i := range d.within(what, 0, most) {
			if d.err != nil || !yield(i) {
				return
			}
		}
	}
}

func (d *decoder) ints(what string, most int) []int {
	var list []int
	for range d.list(what, most) {
		list = append(list, d.within("a number", math.MinInt, math.MaxInt))
	}
	return list
}

func (d *decoder) array(rank int) (ir.DType, ir.Shape) {
	name := d.string()
	dt, ok := dtypesByName[name]
	if !ok {
		d.unknown("element type", name)
	}
	shape := ir.Shape(d.ints("the number of axes", rank))
	if !shape.Possible() {
		d.failf("no tensor has the shape %v", shape)
	}
	return dt, shape
}

// pick reads an index into a list, and returns that element.
func pick[T any](d *decoder, what string, list []T) (element T) {
	if i := d.within(what, 0, len(list)-1); d.err == nil {
		return list[i]
	}
	return element
}
