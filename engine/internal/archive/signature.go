package archive

import (
	"errors"
	"fmt"
	"slices"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/internal/exec"
	"github.com/reprise/reprise/internal/trace"
	"github.com/reprise/reprise/internal/tree"
)

// Signature is a function's graph for one kind of input.
type Signature struct {
	Function string
	Training bool
	In, Out  tree.Value // whose nodes are the graph's parameters, and its results
	State    []State
	Writes   []Write
	Stream   trace.Stream

	Nodes []*ir.Node // in order; only in one that was decoded
}

// State is a parameter that is one of the file's variables.
type State struct {
	Param    *ir.Node
	Variable *exec.Variable
}

// Write is the new value of a parameter that is a variable, passed or not.
type Write struct{ Param, Value *ir.Node }

func (s *Signature) String() string {
	if s.Training {
		return s.In.String() + ", in a scope that is training"
	}
	return s.In.String()
}

// graph returns s as a graph, if its parts refer to each other as they should.
func (s *Signature) graph() (*ir.Graph, error) {
	g := new(ir.Graph)
	variables := make(map[*ir.Node]int) // where each is among the parameters
	for _, leaf := range s.In.Leaves() {
		if leaf.Kind != tree.Tensor {
			if _, repeated := variables[leaf.Node]; repeated {
				continue
			}
			variables[leaf.Node] = len(g.Params)
		}
		g.Params = append(g.Params, leaf.Node)
	}
	seen := make(map[*exec.Variable]bool)
	for _, state := range s.State {
		if err := state.Variable.Fits(state.Param); err != nil || seen[state.Variable] {
			return nil, errors.New("a variable is listed twice, or with another type or shape")
		}
		seen[state.Variable], variables[state.Param], g.Params = true, len(g.Params), append(g.Params, state.Param)
	}
	if s.Stream.Draws > 0 {
		for _, n := range []*ir.Node{s.Stream.Key, s.Stream.Base} {
			if g.Params = append(g.Params, n); n.DType != ir.Int64 || len(n.Shape) != 0 {
				return nil, errors.New("the random stream is not two Int64 scalars")
			}
		}
	}
	if slices.ContainsFunc(g.Params, func(n *ir.Node) bool { return n.Op != ir.Param || n.In != nil || n.Ints != nil }) {
		return nil, errors.New("an input or a variable is not a bare param")
	}

	for _, leaf := range s.Out.Leaves() {
		if leaf.Kind != tree.Tensor || len(leaf.Node.Shape) > trace.MaxRank {
			return nil, fmt.Errorf("a result is not a tensor of at most %d axes", trace.MaxRank)
		}
		g.Results = append(g.Results, leaf.Node)
	}
	for _, w := range s.Writes {
		i, ok := variables[w.Param]
		if !ok {
			return nil, errors.New("it writes to what is not a variable")
		}
		g.Writes = append(g.Writes, ir.Write{Param: i, Value: w.Value})
	}
	return g, nil
}

// verify checks a signature that was decoded.
func (s *Signature) verify() error {
	g, err := s.graph()
	if err != nil {
		return err
	}
	if len(g.Nodes()) != len(s.Nodes) { // Verify would not see the others
		return errors.New("it has nodes that nothing uses")
	}
	return g.Verify()
}
