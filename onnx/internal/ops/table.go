// Package ops is the table of ONNX's ops. Each is a [Row], written in tensor and nn ops.
//
// A tensor that follows from shapes and constants alone belongs to no function, so it can be
// read while a function is traced. Such a tensor is "known". An op on known tensors gives
// another, so one row serves for arithmetic on shapes and on data.
package ops

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/reprise/reprise/onnx/internal/model"
	"github.com/reprise/reprise/tensor"
)

// Microsoft is the domain of onnxruntime's own ops.
const Microsoft = "com.microsoft"

// Newest is the last opset of each domain that the rows were written for. A later one may mean something else.
var Newest = map[string]int{"": 26, Microsoft: 1, Training: 1}

// Many is the number of inputs or outputs of an op that has no limit.
const Many = math.MaxInt

// Row is an op, from one opset until that of its next row.
type Row struct {
	Domain, Name string
	Since        int

	Inputs  int   // the most
	Outputs int   // the most; 0 means 1
	Attrs   Attrs // any other is refused

	// Host lists the inputs whose values the row reads: a shape, axes, a count. One that is not
	// known cuts the graph, and each value that it takes has a plan of its own.
	Host []int

	// ShapeOnly says that the result does not depend on the inputs' elements.
	ShapeOnly bool

	// Repeats says that the row may run its graphs many times.
	Repeats bool

	// View says that the row computes nothing. In a loop, where its Host inputs may differ
	// each time, it then runs between two pieces, and their values need no plans.
	View bool

	// Check, which may be nil, is called once at load, to refuse what Run cannot do.
	Check func(n *Node)

	// A row has one of these: Run if it gives one tensor.
	Run   func(c *Call) *tensor.Tensor
	Multi func(c *Call) []Value
}

// Attrs is the type of each attribute of an op.
type Attrs map[string]model.AttrKind

// The types of attribute.
const (
	Int    = model.AttrInt
	Ints   = model.AttrInts
	Float  = model.AttrFloat
	Floats = model.AttrFloats
	Text   = model.AttrText
	Texts  = model.AttrTexts
	Tensor = model.AttrTensor
	Body   = model.AttrGraph
	Type   = model.AttrType
)

// table has each op's rows, the oldest first.
var table = make(map[[2]string][]*Row)

// register adds rows, from an init function.
func register(rows ...Row) {
	for _, r := range rows {
		key := [2]string{r.Domain, r.Name}
		at, found := slices.BinarySearchFunc(table[key], r.Since, func(r *Row, since int) int { return r.Since - since })
		if found || r.Since < 1 || (r.Run == nil) == (r.Multi == nil) {
			panic(fmt.Sprintf("onnx: the row of %s since opset %d is repeated or incomplete", r.Name, r.Since))
		}
		table[key] = slices.Insert(table[key], at, &r)
	}
}

// Has reports whether an op has any row.
func Has(domain, name string) bool { return table[[2]string{domain, name}] != nil }

// Rows returns the table, by domain, name and opset.
func Rows() []*Row {
	var all []*Row
	for _, rows := range table {
		all = append(all, rows...)
	}
	slices.SortFunc(all, func(a, b *Row) int {
		return cmp.Or(cmp.Compare(a.Domain, b.Domain), cmp.Compare(a.Name, b.Name), a.Since-b.Since)
	})
	return all
}
