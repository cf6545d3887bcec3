package run

import (
	"fmt"
	"maps"
	"slices"

	"github.com/reprise/reprise/onnx/internal/ops"
	"github.com/reprise/reprise/tensor"
)

// maxConstant is the most elements of an initializer that is a constant of the plans rather than a variable.
const maxConstant = 1024

// makeWeights makes a constant or a variable of each initializer that is used. A small one is a constant
// if a shape may depend on it, or if it is not to be trained and is integers or one number.
func (p *Program) makeWeights(trainable func(name string) bool) error {
	used := make(map[string]bool)
	eachGraph(p.main, func(g *ops.Graph) {
		for name := range p.lastUse[g] {
			used[name] = true
		}
	})
	onHost, statistics := p.neededOnHost(), p.statistics()
	for _, name := range slices.Sorted(maps.Keys(p.Facts.Initializers)) {
		t := p.Facts.Initializers[name]
		if !used[name] {
			continue
		}
		if err := p.Facts.Usable(t); err != nil {
			p.refuse("initializer", err.Error(), name)
			continue
		}
		dt, err := p.Facts.DType(t.Elem)
		if err != nil {
			return err
		}
		train := dt.IsFloat() && !onHost[name] && !statistics[name] && trainable(name)
		if !train && t.Len() <= maxConstant && (onHost[name] || !dt.IsFloat() || t.Len() <= 1) {
			p.constants[name], err = p.Facts.Tensor(t)
			p.isConstant[p.constants[name]] = true
		} else {
			p.Variables[name], err = p.Facts.Variable(t, train)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// With returns the program with other variables in place of its own, such as those of a copy of its model.
func (p *Program) With(variables map[string]*tensor.Variable) (*Program, error) {
	for name, want := range p.Variables {
		if v := variables[name]; v == nil || v.DType() != want.DType() || !slices.Equal(v.Shape(), want.Shape()) {
			return nil, fmt.Errorf("weight %q must be a %v", name, want)
		}
	}
	for name := range variables {
		if p.Variables[name] == nil {
			return nil, fmt.Errorf("the model has no weight %q", name)
		}
	}
	with := *p
	with.Variables = variables
	return &with, nil
}

// statistics returns the means and variances of batch norms, which are measured rather than trained.
func (p *Program) statistics() map[string]bool {
	found := make(map[string]bool)
	eachGraph(p.main, func(g *ops.Graph) {
		for _, n := range g.Nodes {
			if n.Domain == "" && n.Op == "BatchNormalization" && len(n.Inputs) >= 5 {
				found[n.Inputs[3]], found[n.Inputs[4]] = true, true
			}
		}
	})
	return found
}

// neededOnHost returns the values that rows read and that follow from shapes and
// small initializers alone, and all that those are computed from.
func (p *Program) neededOnHost() map[string]bool {
	derivable := map[string]bool{"": true}
	for name, t := range p.Facts.Initializers {
		derivable[name] = t.Len() <= maxConstant
	}
	var nodes []*ops.Node // each after those that it needs
	eachGraph(p.main, func(g *ops.Graph) { nodes = append(nodes, g.Nodes...) })
	nodes = slices.DeleteFunc(nodes, func(n *ops.Node) bool { return n.Row == nil })
	for _, n := range nodes {
		follows := !slices.ContainsFunc(computedFrom(n), func(name string) bool { return !derivable[name] })
		for _, name := range n.Outputs {
			derivable[name] = follows || name == ""
		}
	}
	needed := make(map[string]bool)
	for _, n := range slices.Backward(nodes) {
		names := hostInputs(n)
		if slices.ContainsFunc(n.Outputs, func(name string) bool { return needed[name] }) {
			names = append(names, computedFrom(n)...)
		}
		for _, name := range names {
			needed[name] = derivable[name]
		}
	}
	return needed
}

// computedFrom returns the values whose elements a node's results depend on.
func computedFrom(n *ops.Node) []string {
	switch {
	case n.Row.ShapeOnly:
		return nil
	case n.Domain == "" && n.Op == "CastLike" && n.HasInput(0):
		return n.Inputs[:1]
	}
	return uses(n)
}

// hostInputs returns the inputs whose values a node's row reads.
func hostInputs(n *ops.Node) (names []string) {
	for _, i := range n.Row.Host {
		if n.HasInput(i) {
			names = append(names, n.Inputs[i])
		}
	}
	return names
}
