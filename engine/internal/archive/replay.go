package archive

import (
	"errors"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/internal/exec"
	"github.com/reprise/reprise/internal/trace"
	"github.com/reprise/reprise/internal/tree"
	"github.com/reprise/reprise/tensor"
)

// replay is a signature's graph being recorded in a scope.
type replay struct {
	scope     *trace.Scope
	variables map[*ir.Node]*exec.Variable // by parameter
	copies    map[*ir.Node]*ir.Node
	sources   []*tensor.Tensor // all that a gradient might be taken by
}

// Replay records the graph in a scope, for an input that matches. It returns
// what gives the tensor for each node of Out. Like an op, it panics on an error.
func (s *Signature) Replay(scope *trace.Scope, in *tree.Value) func(*ir.Node) *tensor.Tensor {
	r := &replay{scope: scope, variables: make(map[*ir.Node]*exec.Variable), copies: make(map[*ir.Node]*ir.Node, len(s.Nodes))}
	trace.Must(s.Function, r.bind(s, in))
	recalls := make(map[int][]int)
	for _, n := range s.Nodes {
		if n.Op == ir.Param {
			continue
		}
		operands := make([]*ir.Node, len(n.In))
		for i, x := range n.In {
			operands[i] = r.value(x)
		}
		c := n.With(operands)
		scope.Rename(c)
		if r.copies[n] = c; n.Op == ir.Recall { // its number must be no other recomputation's
			if recalls[n.Ints[0]] == nil {
				recalls[n.Ints[0]] = []int{c.ID}
			}
			c.Ints = recalls[n.Ints[0]]
		}
	}

	// A result or a write may be a variable's old value, so all are read before any is Set.
	for _, leaf := range s.Out.Leaves() {
		r.value(leaf.Node)
	}
	for _, w := range s.Writes {
		r.value(w.Value)
	}
	for _, w := range s.Writes {
		trace.Must(s.Function, scope.Set(r.variables[w.Param], r.copies[w.Value]))
		r.get(r.variables[w.Param]) // a result may have been computed from the new value
	}
	return r.results(s.Function)
}

// bind says what each parameter is.
func (r *replay) bind(s *Signature, in *tree.Value) error {
	passed := make(map[int]*ir.Node) // by ID
	given := in.Leaves()
	for i, leaf := range s.In.Leaves() {
		if v := given[i].Variable; v != nil {
			r.variables[leaf.Node], passed[v.ID()] = v, leaf.Node
		} else {
			r.copies[leaf.Node], r.sources = given[i].Node, append(r.sources, r.tensor(given[i].Node))
		}
	}
	twice := make(map[*ir.Node]bool)
	for _, state := range s.State {
		r.variables[state.Param] = state.Variable
		if param := passed[state.Variable.ID()]; param != nil {
			twice[param], twice[state.Param] = true, true
		}
	}
	for _, w := range s.Writes {
		if twice[w.Param] { // the graph does not say which came first
			return errors.New("the input has a variable that the function also uses as its own, and writes; pass another")
		}
	}
	if s.Stream.Draws > 0 {
		stream := r.scope.Draw(s.Stream.Draws)
		r.copies[s.Stream.Key], r.copies[s.Stream.Base] = stream.Key, stream.Base
	}
	return nil
}

// value returns the copy of a node. A variable is read only once it is needed,
// since an eager call conflicts with writes to those that it has read.
func (r *replay) value(n *ir.Node) *ir.Node {
	if r.copies[n] == nil {
		r.copies[n] = r.get(r.variables[n])
	}
	return r.copies[n]
}

func (r *replay) get(v *exec.Variable) *ir.Node {
	n, err := r.scope.Get(v)
	trace.Must("Get", err)
	r.sources = append(r.sources, r.tensor(n))
	return n
}

func (r *replay) tensor(n *ir.Node) *tensor.Tensor {
	return (*tensor.Tensor)(trace.NewTensor(n, r.scope.Body()))
}

// results returns tensors that refuse a gradient. A file has no gradient rules,
// and the primitives' own would be wrong wherever the function had replaced them.
func (r *replay) results(function string) func(*ir.Node) *tensor.Tensor {
	refuse := func(_, _ *tensor.Tensor, _ []*tensor.Tensor) []*tensor.Tensor {
		panic(trace.Errorf("Grad", "the function %q was imported from a file, which has no gradient rules; "+
			"export the whole training step, or apply StopGrad to the result", function))
	}
	// Through one node, so that the edges are not results × sources.
	all := tensor.WithGrad(r.tensor(ir.NewConst(ir.Float32, nil, 0)), refuse, r.sources...)
	return func(n *ir.Node) *tensor.Tensor { return tensor.WithGrad(r.tensor(r.copies[n]), refuse, all) }
}
