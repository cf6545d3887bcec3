package ops

import (
	"context"

	"github.com/reprise/reprise/internal/trace"
	"github.com/reprise/reprise/tensor"
)

// Kind says what a Value is.
type Kind uint8

// The kinds of value. An optional that has an element is that element.
const (
	None     Kind = iota // an optional with no element, or an input that is left out
	Single               // a tensor
	Sequence             // of tensors
)

// Value is what flows from one node to another. It is never changed.
type Value struct {
	Kind   Kind
	Tensor *tensor.Tensor
	Items  []*tensor.Tensor
}

// Of returns a tensor as a value, which is None if that is nil.
func Of(t *tensor.Tensor) Value {
	if t == nil {
		return Value{}
	}
	return Value{Kind: Single, Tensor: t}
}

// Tensors returns a value for each tensor. An output that is not wanted may be nil.
func Tensors(tensors ...*tensor.Tensor) []Value { return convertEach(tensors, Of) }

// SequenceOf returns one value that holds some tensors.
func SequenceOf(items ...*tensor.Tensor) Value { return Value{Kind: Sequence, Items: items} }

// Runner is what runs a graph, as its rows see it.
type Runner interface {
	// Context returns the context of the call.
	Context() context.Context

	// Read computes t. If t is not known, the graph is cut on both sides of the node, and the row
	// starts again between those pieces, where it can read anything. So a row must have no side
	// effect. In a function of the user's that is being traced, such a read is an error.
	Read(t *tensor.Tensor) Literal

	// Alone cuts the graph in the same way, if it can be cut. A long loop does so in order not to be unrolled.
	Alone()

	// RunGraph runs a subgraph of the node: inlined, or as compiled pieces if the node is alone.
	RunGraph(g *Graph, inputs ...Value) []Value
}

// Call is one run of a node. Its methods, like tensor ops, panic with a *tensor.Error that names the node.
type Call struct {
	*Node
	Runner
	Args []Value

	// Scope is for random numbers and variables. It may be nil once the graph has been cut around the node.
	Scope *tensor.Scope
}

// Invoke runs the node's row.
func (c *Call) Invoke() []Value {
	if c.Row.Run != nil {
		return Tensors(c.Row.Run(c))
	}
	return c.Row.Multi(c)
}

// Failf ends the call with an error.
func (c *Call) Failf(format string, args ...any) { trace.Failf(c.Op, format, args...) }

func must[T any](v T, err error) T {
	trace.Must("ONNX", err)
	return v
}

// Arg returns input i, of any kind.
func (c *Call) Arg(i int) Value {
	if i >= len(c.Args) {
		return Value{}
	}
	return c.Args[i]
}

// In returns input i, which must be a tensor.
func (c *Call) In(i int) *tensor.Tensor {
	if c.Arg(i).Kind != Single {
		c.Failf("input %d is missing, or is not a tensor", i)
	}
	return c.Args[i].Tensor
}

// Optional is In, but returns nil for an input that is left out.
func (c *Call) Optional(i int) *tensor.Tensor {
	if c.Arg(i).Kind == None {
		return nil
	}
	return c.In(i)
}

// All returns the inputs, which must be tensors, and at least one.
func (c *Call) All() []*tensor.Tensor {
	all := make([]*tensor.Tensor, max(len(c.Args), 1))
	for i := range all {
		all[i] = c.In(i)
	}
	return all
}

// Items returns input i, which must be a sequence. The list must not be changed.
func (c *Call) Items(i int) []*tensor.Tensor {
	if c.Arg(i).Kind != Sequence {
		c.Failf("input %d is missing, or is not a sequence", i)
	}
	return c.Args[i].Items
}

// HostInts returns the elements of input i, which the row lists in Host. It is nil only if the input is left out.
func (c *Call) HostInts(i int) []int {
	if c.Optional(i) == nil {
		return nil
	}
	return convertEach(c.Read(c.In(i)).Int64s(), clampInt)
}

// HostFloats is as HostInts.
func (c *Call) HostFloats(i int) []float64 {
	if c.Optional(i) == nil {
		return nil
	}
	return c.Read(c.In(i)).Float64s()
}

// HostInt returns the one element of input i, which the row lists in Host. A bool is 0 or 1.
func (c *Call) HostInt(i int) int {
	c.oneElement(i)
	return c.HostInts(i)[0]
}

// HostFloat is as HostInt.
func (c *Call) HostFloat(i int) float64 {
	c.oneElement(i)
	return c.HostFloats(i)[0]
}

func (c *Call) oneElement(i int) {
	if t := c.In(i); t.Len() != 1 {
		c.Failf("input %d has the shape %v; it must have one element", i, t.Shape())
	}
}

// IntsFrom returns a list that older opsets have as an attribute, and newer ones as input i. It is nil if there is neither.
func (c *Call) IntsFrom(attribute string, i int) []int {
	if c.Has(attribute) {
		return c.Ints(attribute)
	}
	return c.HostInts(i)
}

// Axis returns an axis of a tensor of some rank, counted from the start.
func (c *Call) Axis(axis, rank int) int { return trace.Begin(c.Op).Axis(axis, rank) }

// Axes is Axis for several, which must differ.
func (c *Call) Axes(axes []int, rank int) []int { return trace.Begin(c.Op).Axes(axes, rank) }
