// Package run makes a model ready to run, and runs it.
//
// A graph is traced from its start until a node needs a value that is not known. That much is a
// piece: a compiled function, whose result says where it stopped and why. The value is read, and the
// next piece starts there. Most graphs are one piece.
package run

import (
	"slices"

	"github.com/reprise/reprise/onnx/internal/model"
	"github.com/reprise/reprise/onnx/internal/ops"
	"github.com/reprise/reprise/tensor"
)

// Options says how to load a model.
type Options struct {
	Float32   bool                   // in place of float64
	Trainable func(name string) bool // of a float initializer; it may be nil
}

// Problem is something that is not supported, and everywhere that it was found.
type Problem struct {
	Subject string // an op, or "input", "output" or "initializer"
	Reason  string
	Names   []string // of the nodes or values
}

// Program is a model that is ready to run, unless it has Problems. It is never changed.
type Program struct {
	Inputs, Outputs []model.ValueInfo
	Facts           *ops.Facts
	Variables       map[string]*tensor.Variable // the initializers that are not constants
	Problems        []Problem

	main       *ops.Graph
	constants  map[string]*tensor.Tensor
	isConstant map[*tensor.Tensor]bool
	lastUse    map[*ops.Graph]map[string]int // the position of the last node that needs a value
	repeated   map[*ops.Graph]bool           // the graphs in loops
	apart      map[*ops.Node]bool            // the views in those, whose Host inputs join no signature
	problemAt  map[[2]string]int
}

// rewrites are the passes that replace patterns of nodes. Each is given every graph, sorted, with no
// Identity, and with all its nodes supported. It may add nodes in any order, with no Row yet, and
// need not remove those that nothing uses any more.
var rewrites = []func(g *ops.Graph, facts *ops.Facts){ops.FuseDynamicMatMuls, recognize}

// Load prepares a model. An error means that it is malformed.
func Load(m *model.Model, o Options) (*Program, error) {
	p := &Program{
		Inputs: FedInputs(m.Graph), Outputs: m.Graph.Outputs,
		Facts:     &ops.Facts{Initializers: make(map[string]*model.Tensor), Types: make(map[string]model.Type), Float32: o.Float32},
		Variables: make(map[string]*tensor.Variable), constants: make(map[string]*tensor.Tensor),
		lastUse: make(map[*ops.Graph]map[string]int), problemAt: make(map[[2]string]int),
		repeated: make(map[*ops.Graph]bool), apart: make(map[*ops.Node]bool), isConstant: make(map[*tensor.Tensor]bool),
	}
	p.checkDeclared("input", p.Inputs)
	p.checkDeclared("output", p.Outputs)
	l := newLowering(p, m)
	if p.main = l.graph(m.Graph, &scope{opsets: m.Opsets}); l.err != nil {
		return nil, l.err
	}
	if err := p.sort(p.main); err != nil {
		return nil, err
	}
	dropIdentities(p.main, make(map[string]string))
	if err := p.bind(); err != nil {
		return nil, err
	}
	for _, rewrite := range rewrites {
		if p.Problems != nil {
			break
		}
		var graphs []*ops.Graph // without those that the pass makes
		eachGraph(p.main, func(g *ops.Graph) { graphs = append(graphs, g) })
		for _, g := range graphs {
			rewrite(g, p.Facts)
		}
		if err := p.bind(); err != nil {
			return nil, err
		}
	}
	eachGraph(p.main, p.noteLastUses)
	eachGraph(p.main, p.noteLoops)
	return p, p.makeWeights(func(name string) bool { return o.Trainable != nil && !l.lifted[name] && o.Trainable(name) })
}

// FedInputs returns a graph's inputs but for its initializers, which older files list among them.
func FedInputs(g *model.Graph) []model.ValueInfo {
	stored := make(map[string]bool)
	for _, t := range g.Initializers {
		stored[t.Name] = true
	}
	return slices.DeleteFunc(slices.Clone(g.Inputs), func(v model.ValueInfo) bool { return stored[v.Name] })
}

func (p *Program) refuse(subject, reason, name string) {
	at, seen := p.problemAt[[2]string{subject, reason}]
	if !seen {
		at = len(p.Problems)
		p.problemAt[[2]string{subject, reason}], p.Problems = at, append(p.Problems, Problem{Subject: subject, Reason: reason})
	}
	p.Problems[at].Names = append(p.Problems[at].Names, name)
}

func (p *Program) checkDeclared(subject string, values []model.ValueInfo) {
	for _, v := range values {
		switch _, err := p.Facts.DType(v.Type.Elem); {
		case v.Type.Kind == "":
			p.refuse(subject, "it has no type", v.Name)
		case v.Type.Kind != model.TensorKind:
			p.refuse(subject, "type "+string(v.Type.Kind)+" is not supported; it must be a tensor", v.Name)
		case err != nil:
			p.refuse(subject, err.Error(), v.Name)
		}
	}
}

// bind sorts the graphs, and finds the row of each node that has none.
func (p *Program) bind() error {
	if err := p.sort(p.main); err != nil {
		return err
	}
	eachGraph(p.main, func(g *ops.Graph) {
		for _, n := range g.Nodes {
			if n.Row != nil {
				continue
			}
			op := n.Op
			if n.Domain != "" {
				op = n.Domain + "." + op
			}
			for _, reason := range n.Bind() {
				p.refuse(op, reason, n.Name)
			}
		}
	})
	return nil
}

func (p *Program) noteLastUses(g *ops.Graph) {
	last := make(map[string]int)
	for i, n := range g.Nodes {
		for _, name := range uses(n) {
			last[name] = i
		}
	}
	for _, name := range g.Outputs {
		last[name] = len(g.Nodes)
	}
	p.lastUse[g] = last
}

// noteLoops is called for a graph after the one around it.
func (p *Program) noteLoops(g *ops.Graph) {
	for _, n := range g.Nodes {
		if n.Row == nil {
			continue
		}
		if p.repeated[g] && n.Row.View {
			p.apart[n] = true
		}
		for _, inner := range n.Graphs {
			p.repeated[inner] = p.repeated[g] || n.Row.Repeats
		}
	}
}

// live reports whether a value is needed by a graph's outputs, or by its nodes from a position on.
func (p *Program) live(g *ops.Graph, name string, from int) bool {
	last, used := p.lastUse[g][name]
	return used && last >= from
}
