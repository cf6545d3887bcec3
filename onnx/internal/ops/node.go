package ops

import (
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/reprise/reprise/onnx/internal/model"
	"github.com/reprise/reprise/tensor"
)

// Graph is a graph whose functions are inlined. No two values of a model have the same name.
type Graph struct {
	Inputs, Outputs []string
	OutputTypes     []model.Type // as declared, which may be not at all
	Nodes           []*Node
	Captures        []string // the values of outer graphs that it uses, but for initializers
}

// Facts is what the nodes of a model can know at load.
type Facts struct {
	Initializers map[string]*model.Tensor // and the values of Constant nodes
	Types        map[string]model.Type    // where the file declares them
	Float32      bool                     // float32 stands in for float64
}

// Node is one use of an op. An input or output that is left out has the name "".
type Node struct {
	Name, Domain, Op string
	Opset            int // of its domain
	Inputs, Outputs  []string
	Attrs            map[string]*model.Attribute
	Graphs           map[string]*Graph // by attribute
	Facts            *Facts

	Row   *Row // set by Bind
	State any  // what the row's Check made for its Run, which only reads it

	refusals []string
}

// Bind finds n's row, and returns all that is not supported in n.
func (n *Node) Bind() []string {
	rows := table[[2]string{n.Domain, n.Op}]
	for _, r := range rows {
		if r.Since <= n.Opset {
			n.Row = r
		}
	}
	newest, limited := Newest[n.Domain]
	switch {
	case rows == nil:
		return []string{"the op is not supported"}
	case n.Row == nil:
		return []string{fmt.Sprintf("opset %d is too old; the oldest supported is %d", n.Opset, rows[0].Since)}
	case limited && n.Opset > newest:
		return []string{fmt.Sprintf("opset %d is too new; the newest supported is %d", n.Opset, newest)}
	}
	if used(n.Inputs) > n.Row.Inputs {
		n.Refuse("%d inputs are not supported; the most is %d", used(n.Inputs), n.Row.Inputs)
	}
	if most := max(n.Row.Outputs, 1); used(n.Outputs) > most {
		n.Refuse("%d outputs are not supported; the most is %d", used(n.Outputs), most)
	}
	if n.checkAttrs() && n.Row.Check != nil {
		n.Row.Check(n)
	}
	return n.refusals
}

// used returns the length of a list of names, less those left out at its end.
func used(names []string) int {
	for len(names) > 0 && names[len(names)-1] == "" {
		names = names[:len(names)-1]
	}
	return len(names)
}

// checkAttrs refuses what the row does not declare, and reports whether the rest have their declared types.
func (n *Node) checkAttrs() bool {
	sound := true
	for _, name := range slices.Sorted(maps.Keys(n.Attrs)) {
		switch kind, declared := n.Row.Attrs[name]; {
		case !declared:
			n.Refuse("attribute %q is not supported", name)
		case kind != n.Attrs[name].Kind:
			n.Refuse("attribute %q has the wrong type", name)
			sound = false
		case kind == Tensor:
			if err := n.Facts.Usable(n.Attrs[name].Tensor); err != nil {
				n.Refuse("%v", err)
			}
		}
	}
	return sound
}

// Refuse adds, in a row's Check, to the list of what the model cannot be loaded for. It returns.
func (n *Node) Refuse(format string, args ...any) {
	n.refusals = append(n.refusals, fmt.Sprintf(format, args...))
}

// Require refuses n unless it has some attributes.
func (n *Node) Require(names ...string) {
	for _, name := range names {
		if !n.Has(name) {
			n.Refuse("attribute %q is missing", name)
		}
	}
}

// OneOf refuses n if it has a text attribute that is none of some choices.
func (n *Node) OneOf(name string, choices ...string) {
	if value := n.Text(name, ""); n.Has(name) && !slices.Contains(choices, value) {
		n.Refuse("%s %q is not supported", name, value)
	}
}

// CheckDType refuses n if it has an attribute that names an element type which is not supported.
func (n *Node) CheckDType(name string) {
	if _, err := n.Facts.DType(model.Elem(n.Int(name, 0))); n.Has(name) && err != nil {
		n.Refuse("%v", err)
	}
}

// HasInput reports whether input i is given.
func (n *Node) HasInput(i int) bool { return i < len(n.Inputs) && n.Inputs[i] != "" }

// Wants reports whether the node names output i.
func (n *Node) Wants(i int) bool { return i < len(n.Outputs) && n.Outputs[i] != "" }

// Initializer returns input i if it is stored in the file, and otherwise nil.
func (n *Node) Initializer(i int) *model.Tensor {
	if !n.HasInput(i) {
		return nil
	}
	return n.Facts.Initializers[n.Inputs[i]]
}

// Take is Initializer, and also removes that input, so that it gets no variable and may be of
// any type. It is for a Check that keeps the weights in State, in a form of its own.
func (n *Node) Take(i int) *model.Tensor {
	t := n.Initializer(i)
	if t != nil {
		n.Inputs[i] = ""
	}
	return t
}

// InputElem returns the element type of input i, or model.Undefined if the file does not say.
func (n *Node) InputElem(i int) model.Elem {
	if t := n.Initializer(i); t != nil {
		return t.Elem
	}
	if !n.HasInput(i) {
		return model.Undefined
	}
	return n.Facts.Types[n.Inputs[i]].Elem
}

// Has reports whether n has an attribute.
func (n *Node) Has(name string) bool { return n.Attrs[name] != nil }

// Int returns an attribute, or a default.
func (n *Node) Int(name string, otherwise int) int {
	if a := n.Attrs[name]; a != nil {
		return clampInt(a.Int)
	}
	return otherwise
}

// Flag reports whether an integer attribute is other than 0, or returns a default.
func (n *Node) Flag(name string, otherwise bool) bool {
	if a := n.Attrs[name]; a != nil {
		return a.Int != 0
	}
	return otherwise
}

// Float returns an attribute, or a default.
func (n *Node) Float(name string, otherwise float64) float64 {
	if a := n.Attrs[name]; a != nil {
		return float64(a.Float)
	}
	return otherwise
}

// Text returns an attribute, or a default.
func (n *Node) Text(name, otherwise string) string {
	if a := n.Attrs[name]; a != nil {
		return a.Text
	}
	return otherwise
}

// Ints returns a copy of an attribute, or a default.
func (n *Node) Ints(name string, otherwise ...int) []int {
	if a := n.Attrs[name]; a != nil {
		return convertEach(a.IntList, clampInt)
	}
	return otherwise
}

// Floats returns a copy of an attribute, or a default.
func (n *Node) Floats(name string, otherwise ...float64) []float64 {
	if a := n.Attrs[name]; a != nil {
		return convertEach(a.FloatList, func(v float32) float64 { return float64(v) })
	}
	return otherwise
}

// Texts returns a copy of an attribute, or a default.
func (n *Node) Texts(name string, otherwise ...string) []string {
	if a := n.Attrs[name]; a != nil {
		return slices.Clone(a.TextList)
	}
	return otherwise
}

// DType returns the element type that an attribute names, or a default. The row's Check must call CheckDType.
func (n *Node) DType(name string, otherwise tensor.DType) tensor.DType {
	if !n.Has(name) {
		return otherwise
	}
	return must(n.Facts.DType(model.Elem(n.Int(name, 0))))
}

// Tensor returns an attribute as a known tensor, or nil.
func (n *Node) Tensor(name string) *tensor.Tensor {
	if !n.Has(name) {
		return nil
	}
	return must(n.Facts.Tensor(n.Attrs[name].Tensor))
}

// clampInt returns the nearest int, which differs only on 32-bit processors.
func clampInt(v int64) int { return int(min(max(v, math.MinInt), math.MaxInt)) }

// convertEach returns f of each element. The result is not nil.
func convertEach[From, To any](list []From, f func(From) To) []To {
	out := make([]To, len(list))
	for i, v := range list {
		out[i] = f(v)
	}
	return out
}
