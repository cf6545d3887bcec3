package trace

import (
	"context"
	"errors"
	"slices"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/internal/autodiff"
	"github.com/reprise/reprise/internal/exec"
	"github.com/reprise/reprise/internal/exec/ranks"
)

// eager is the part of a frame that only an eager call uses.
type eager struct {
	values  map[*ir.Node]*exec.Blob // a reference to each that is known
	results map[[2]*ir.Node]*ir.Node
	blocks  []*Block // a reference to each that a node calls
	call    int64    // the call's random number, once values has the stream's key
	drew    bool
	reads   int // evaluations in mid-function so far
	EagerOptions
	memoryBounds

	// The inputs and the random stream, if NaNs are watched for.
	given       []*ir.Node
	givenValues []exec.Operand
}

// Argument is an input of a call: its elements, and a node with its type and shape.
type Argument struct {
	Like *ir.Node
	Blob *exec.Blob
}

// EagerOptions describes an eager call.
type EagerOptions struct {
	Name   string // for events
	Inputs []Argument

	// Public converts the error of each evaluation, since the user's function may
	// be the first to see it. It is called with no lock held.
	Public func(error) error
}

// RunEager calls fn, evaluates what it recorded, and only then writes its
// variables.
func RunEager(ctx context.Context, r *exec.Runtime, o EagerOptions, fn Function) (_ []*Tensor, err error) {
	s := newScope(ctx, r, false)
	f := s.body.frame
	f.values, f.results = make(map[*ir.Node]*exec.Blob), make(map[[2]*ir.Node]*ir.Node)
	f.EagerOptions, f.outer, f.grownAt = o, enclosing(), grown.Load()
	finished := false
	defer r.Events.Flush()
	defer func() { f.end(finished) }()
	params := make([]*ir.Node, len(o.Inputs))
	for i, in := range o.Inputs {
		params[i] = ir.NewParam(in.Like.DType, in.Like.Shape)
		if err := in.Blob.Acquire(); err != nil {
			return nil, err
		}
		f.give(params[i], in.Blob)
	}

	results, err := s.run(params, fn)
	if err != nil {
		return nil, err
	}
	blobs, err := f.evaluate(results, true)
	if err != nil {
		return nil, f.Public(err)
	}
	if err := ranks.CallOf(ctx).Commit(); err != nil { // if there was no last plan to do that
		for _, b := range blobs {
			b.Release()
		}
		return nil, err
	}
	finished = true
	tensors := make([]*Tensor, len(blobs))
	for i, b := range blobs {
		tensors[i] = FromBlob(results[i].DType, results[i].Shape, b)
	}
	return tensors, nil
}

// give sets the value of a parameter, and takes over a reference to it. The
// blob must last as long as the call, whatever becomes of that reference.
func (f *frame) give(param *ir.Node, b *exec.Blob) {
	f.put(param, b)
	if f.rt.FindNaN {
		f.given, f.givenValues = append(f.given, param), append(f.givenValues, exec.Operand{Blob: b})
	}
}

// put takes over a reference to n's value.
func (f *frame) put(n *ir.Node, b *exec.Blob) {
	f.drop(n)
	f.values[n], f.held = b, f.held+n.Bytes()
}

// drop frees n's value, if the frame has it.
func (f *frame) drop(n *ir.Node) {
	if b := f.values[n]; b != nil {
		b.Release()
		delete(f.values, n)
		f.held -= n.Bytes()
	}
}

func (f *frame) end(finished bool) {
	f.leave()
	for _, b := range f.values {
		b.Release()
	}
	for _, b := range f.blocks {
		b.Release()
	}
	if f.drew && !finished {
		f.rt.Random.Undo(f.call)
	}
	f.eager = eager{}
}

// read evaluates a node in the middle of the function.
func (f *frame) read(n *ir.Node) (*exec.Blob, error) {
	if f.tracing {
		return nil, errors.New("a value cannot be read while its function is traced; " +
			"return it as a result, choose with tensor.Where, or run the function in Eager mode")
	}
	f.reads++
	blobs, err := f.evaluate([]*ir.Node{n}, false)
	if err != nil {
		return nil, f.Public(err)
	}
	return blobs[0], nil
}

// forget frees the values that were read while a region was open.
func (f *frame) forget(r *autodiff.Region) {
	for n := range f.values {
		if r.Contains(n) {
			f.drop(n)
		}
	}
}

// unchanged fails if another call has written a variable that this one read.
func (f *frame) unchanged() error {
	if slices.ContainsFunc(f.slots, func(s *slot) bool { return s.read && s.v.Writes() != s.version }) {
		return exec.ErrConflict
	}
	return nil
}

// known returns where n's value is, if it has one.
func (f *frame) known(n *ir.Node) (exec.Operand, bool) {
	if s, ok := n.Owner().(*slot); ok && n.Op == ir.Param {
		return exec.Operand{Var: s.v}, true
	}
	b := f.values[n]
	if b == nil {
		// Another goroutine may drop a free tensor's value in the middle of an evaluation.
		if b = valueOf(n); b != nil && n.Op != ir.Data && b.Acquire() == nil {
			f.put(n, b)
		}
	}
	return exec.Operand{Blob: b}, b != nil
}

// pending returns the operands of n that evaluating it goes on to.
func (f *frame) pending(n *ir.Node) []*ir.Node {
	if _, ok := f.known(n); ok {
		return nil
	}
	return n.Operands()
}

// history returns an eager evaluation as a graph from the very start of the
// call, since the values between may be gone, and that graph's operands.
func (f *frame) history(last *ir.Graph) (*ir.Graph, []exec.Operand) {
	g, operands := &ir.Graph{Params: slices.Clone(f.given), Results: last.Results}, slices.Clone(f.givenValues)
	for _, s := range f.slots {
		g.Params, operands = append(g.Params, s.values[0]), append(operands, exec.Operand{Var: s.v})
	}
	index := g.ParamIndex()
	for _, w := range last.Writes {
		g.Writes = append(g.Writes, ir.Write{Param: index[last.Params[w.Param]], Value: w.Value})
	}
	return g, operands
}
