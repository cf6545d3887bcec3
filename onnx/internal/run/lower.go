package run

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/reprise/reprise/onnx/internal/model"
	"github.com/reprise/reprise/onnx/internal/ops"
)

// The limits on a model once its functions are inlined.
const (
	MaxValues = 1 << 21 // uses of values, and whatever else takes as much memory
	MaxDepth  = 64      // of subgraphs and calls of functions
)

// What things count as, against MaxValues.
const (
	nodeValues = 4
	valueBytes = 96 // of a name, a list or a constant, each of which a node may keep a copy of
)

// lowering inlines functions, gives every value a name of its own, and makes initializers of Constant nodes.
type lowering struct {
	*Program
	functions map[[3]string]*model.Function
	taken     map[string]bool
	lifted    map[string]bool // the initializers that were Constant nodes
	size      int
	err       error
}

// scope is what the names mean in a graph, or in one call of a function.
type scope struct {
	outer  *scope // nil in a function, which sees no other values
	names  map[string]string
	opsets map[string]int
	attrs  map[string]boundAttribute // of the call
	path   string                    // the calls that it is in, for the names of nodes
	depth  int
}

// boundAttribute is an attribute, and where it was written: a graph refers to the values there.
type boundAttribute struct {
	*model.Attribute
	in *scope
}

func newLowering(p *Program, m *model.Model) *lowering {
	l := &lowering{Program: p, functions: make(map[[3]string]*model.Function), taken: make(map[string]bool), lifted: make(map[string]bool)}
	for _, fn := range m.Functions {
		l.functions[[3]string{fn.Domain, fn.Name, fn.Overload}] = fn
	}
	return l
}

func (l *lowering) failf(format string, args ...any) {
	l.err = cmp.Or(l.err, fmt.Errorf(format, args...))
}

// admit counts some work in a scope, and reports whether to go on.
func (l *lowering) admit(s *scope, size int) bool {
	if l.size += size; l.size > MaxValues {
		l.failf("with its functions inlined, the model has more than %d nodes, attributes and uses of values, or their size in names and lists", MaxValues)
	}
	if s.depth > MaxDepth {
		l.failf("subgraphs and functions nest more than %d deep, or a function calls itself", MaxDepth)
	}
	return l.err == nil
}

// define adds a value to a scope. Those of the main graph come first, and so keep their names.
func (l *lowering) define(s *scope, name string) string {
	if name == "" {
		return ""
	}
	if _, defined := s.names[name]; defined {
		l.failf("value %q is defined twice", name)
	}
	unique := name
	for i := len(l.taken); l.taken[unique]; i++ {
		unique = fmt.Sprintf("%s#%d", name, i)
	}
	l.admit(s, len(unique)/valueBytes)
	l.taken[unique], s.names[name] = true, unique
	return unique
}

func (s *scope) find(name string) (unique string, found bool) {
	for ; s != nil; s = s.outer {
		if unique, found = s.names[name]; found {
			return unique, true
		}
	}
	return "", name == ""
}

func (l *lowering) resolve(s *scope, names ...string) []string {
	out := make([]string, len(names))
	for i, name := range names {
		var found bool
		if out[i], found = s.find(name); !found {
			l.failf("value %q is used, but never defined", name)
		}
	}
	return out
}

func (l *lowering) graph(from *model.Graph, outer *scope) *ops.Graph {
	s := &scope{outer: outer, names: make(map[string]string), opsets: outer.opsets, attrs: outer.attrs, path: outer.path, depth: outer.depth + 1}
	g := new(ops.Graph)
	if !l.admit(s, 1+len(from.Inputs)+len(from.Outputs)+len(from.Initializers)+len(from.Values)+len(from.Sparse)) {
		return g
	}
	for _, t := range from.Initializers {
		l.Facts.Initializers[l.define(s, t.Name)] = t
		l.admit(s, constantBytes(t)/valueBytes)
	}
	delete(l.Facts.Initializers, "")
	for _, v := range FedInputs(from) {
		g.Inputs = append(g.Inputs, l.define(s, v.Name))
	}
	for _, name := range from.Sparse {
		g.Inputs = append(g.Inputs, l.define(s, name))
		l.refuse("initializer", "sparse tensors are not supported", name)
	}
	l.nodes(g, from.Nodes, s)
	for _, v := range from.Outputs {
		g.Outputs, g.OutputTypes = append(g.Outputs, l.resolve(s, v.Name)...), append(g.OutputTypes, v.Type)
	}
	for _, v := range slices.Concat(from.Values, from.Outputs, from.Inputs) {
		if name := s.names[v.Name]; name != "" {
			l.Facts.Types[name] = v.Type
		}
	}
	return g
}

// nodes adds nodes, which may be in any order, to a graph.
func (l *lowering) nodes(g *ops.Graph, nodes []*model.Node, s *scope) {
	for _, n := range nodes {
		if !l.admit(s, nodeValues+len(n.Inputs)+len(n.Outputs)+len(n.Attributes)) {
			return
		}
		for _, name := range n.Outputs {
			if l.define(s, name); l.err != nil {
				return
			}
		}
	}
	for _, n := range nodes {
		if l.err == nil {
			l.node(g, n, s)
		}
	}
}

func (l *lowering) node(g *ops.Graph, from *model.Node, s *scope) {
	n := &ops.Node{
		Name: from.Name, Domain: from.Domain, Op: from.Op, Opset: s.opsets[from.Domain], Facts: l.Facts,
		Inputs: l.resolve(s, from.Inputs...), Outputs: l.resolve(s, from.Outputs...),
		Attrs: make(map[string]*model.Attribute), Graphs: make(map[string]*ops.Graph),
	}
	if n.Name == "" && len(from.Outputs) > 0 {
		n.Name = from.Op + " of " + from.Outputs[0]
	}
	n.Name = s.path + n.Name
	l.admit(s, len(n.Name)/valueBytes)
	attrs := make(map[string]boundAttribute)
	for _, a := range from.Attributes {
		if _, repeated := attrs[a.Name]; repeated {
			l.failf("node %q has attribute %q twice", n.Name, a.Name)
		} else if a.Reference != "" && s.attrs == nil {
			l.failf("attribute %q of node %q refers to that of a function, but the node is in none", a.Name, n.Name)
		} else if a.Reference == "" {
			attrs[a.Name] = boundAttribute{a, s}
		} else if given, ok := s.attrs[a.Reference]; ok {
			attrs[a.Name] = given
		}
	}
	if fn := l.functions[[3]string{from.Domain, from.Op, from.Overload}]; fn != nil {
		l.inline(g, n, fn, attrs, s)
		return
	}
	for _, name := range slices.Sorted(maps.Keys(attrs)) {
		a := attrs[name]
		l.admit(s, 1+(8*(len(a.IntList)+len(a.FloatList)+len(a.TextList))+len(a.Text)+constantBytes(a.Tensor))/valueBytes)
		if n.Attrs[name] = a.Attribute; a.Kind == model.AttrGraph {
			in := *a.in
			in.depth = s.depth
			n.Graphs[name] = l.graph(a.Graph, &in)
		}
	}
	if value := n.Attrs["value"]; isPlain(n, "Constant", 0, 1) && value != nil && value.Kind == model.AttrTensor {
		l.Facts.Initializers[n.Outputs[0]], l.lifted[n.Outputs[0]] = value.Tensor, true
		return
	}
	g.Nodes = append(g.Nodes, n)
}

// constantBytes returns the size of a tensor if it is small enough to be copied as a constant.
func constantBytes(t *model.Tensor) int {
	if t == nil || t.Len() > maxConstant {
		return 0
	}
	return int(t.Size())
}

// isPlain reports whether n is an op of the default domain with one output, and so many inputs and attributes.
func isPlain(n *ops.Node, op string, inputs, attrs int) bool {
	return n.Op == op && n.Domain == "" && len(n.Inputs) == inputs && len(n.Attrs) == attrs && len(n.Outputs) == 1 && n.Wants(0)
}

// inline adds the nodes of a function, in place of a call.
func (l *lowering) inline(g *ops.Graph, call *ops.Node, fn *model.Function, attrs map[string]boundAttribute, outer *scope) {
	s := &scope{names: make(map[string]string), opsets: fn.Opsets, attrs: attrs, path: call.Name + "/", depth: outer.depth + 1}
	if len(call.Inputs) > len(fn.Inputs) || len(call.Outputs) > len(fn.Outputs) {
		l.failf("node %q has more inputs or outputs than its function, %q", call.Name, fn.Name)
	}
	if !l.admit(s, len(fn.Inputs)+len(fn.Attributes)+len(fn.Defaults)+nodeValues*len(call.Outputs)) {
		return
	}
	declared := make(map[string]bool)
	for _, name := range fn.Attributes {
		declared[name] = true
	}
	for _, a := range fn.Defaults {
		if declared[a.Name] = true; attrs[a.Name].Attribute == nil {
			attrs[a.Name] = boundAttribute{a, s}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(attrs)) {
		if !declared[name] {
			l.refuse(fn.Domain+"."+fn.Name, fmt.Sprintf("the function has no attribute %q", name), call.Name)
		}
	}
	for i, name := range fn.Inputs {
		if s.names[name] = ""; call.HasInput(i) {
			s.names[name] = call.Inputs[i]
		}
	}
	l.nodes(g, fn.Nodes, s)
	for i, name := range call.Outputs {
		g.Nodes = append(g.Nodes, &ops.Node{
			Name: call.Name, Op: "Identity", Opset: 1, Facts: l.Facts, Inputs: l.resolve(s, fn.Outputs[i]), Outputs: []string{name},
		})
	}
}
