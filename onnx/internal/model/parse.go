package model

import (
	"errors"
	"fmt"
	"io"
)

// The numbers of fields here and in tensor.go are those of onnx.proto.

// Parse reads a model. The elements of its tensors stay in the file.
func Parse(file *File) (*Model, error) {
	m := &Model{File: file, Opsets: make(map[string]int)}
	err := file.view(file.whole(), func(data []byte) error {
		p := &parser{file: file, data: data}
		if err := otherFormat(data); err != nil {
			return err
		}
		for f := range p.fields(data) {
			switch f.number {
			case 1:
				m.IRVersion = f.int()
			case 2:
				m.Producer = f.text()
			case 7:
				if m.Graph != nil {
					p.failf("it has two graphs")
				}
				m.Graph = parseGraph(f)
			case 8:
				addOpset(f, m.Opsets)
			case 14:
				f.addPair(&m.Metadata)
			case 25:
				m.Functions = append(m.Functions, parseFunction(f))
			}
		}
		switch m.Tensors = p.tensors; {
		case errors.Is(p.err, io.ErrUnexpectedEOF), p.err == nil && (m.Graph == nil || len(m.Opsets) == 0):
			return errors.New("it is cut short, or of another format; download or export it again")
		default:
			return p.err
		}
	})
	if err != nil {
		return nil, fmt.Errorf("not a sound ONNX file: %w", err)
	}
	return m, nil
}

// domain returns a domain's name, with one spelling for the default.
func domain(f field) string {
	if name := f.name(); name != "ai.onnx" {
		return name
	}
	return ""
}

func addOpset(message field, to map[string]int) {
	name, version := "", 0
	for f := range message.fields() {
		switch f.number {
		case 1:
			name = domain(f)
		case 2:
			version = f.small()
		}
	}
	to[name] = max(to[name], version)
}

func parseGraph(message field) *Graph {
	g := new(Graph)
	for f := range message.fields() {
		switch f.number {
		case 1:
			g.Nodes = append(g.Nodes, parseNode(f))
		case 5:
			g.Initializers = append(g.Initializers, f.p.tensor(f.bytes()))
		case 11:
			g.Inputs = append(g.Inputs, parseValueInfo(f))
		case 12:
			g.Outputs = append(g.Outputs, parseValueInfo(f))
		case 13:
			g.Values = append(g.Values, parseValueInfo(f))
		case 15:
			if t, expanded := parseSparse(f); expanded {
				g.Initializers = append(g.Initializers, t)
			} else {
				g.Sparse = append(g.Sparse, t.Name)
			}
		}
	}
	return g
}

func parseNode(message field) *Node {
	n := new(Node)
	for f := range message.fields() {
		switch f.number {
		case 1:
			n.Inputs = append(n.Inputs, f.name())
		case 2:
			n.Outputs = append(n.Outputs, f.name())
		case 3:
			n.Name = f.name()
		case 4:
			n.Op = f.name()
		case 5:
			n.Attributes = append(n.Attributes, parseAttribute(f))
		case 7:
			n.Domain = domain(f)
		case 8:
			n.Overload = f.name()
		}
	}
	return n
}

func parseAttribute(message field) *Attribute {
	a := new(Attribute)
	message.p.spend(structBytes)
	for f := range message.fields() {
		switch f.number {
		case 1:
			a.Name = f.name()
		case 2:
			for _, v := range f.appendFloats(nil) {
				a.Float = v
			}
		case 3:
			a.Int = f.int()
		case 4:
			a.Text = f.text()
		case 5:
			a.Tensor = f.p.tensor(f.bytes())
		case 6:
			a.Graph = parseGraph(f)
		case 7:
			a.FloatList = f.appendFloats(a.FloatList)
		case 8:
			a.IntList = f.appendInts(a.IntList)
		case 9:
			a.TextList = append(a.TextList, f.text())
		case 14:
			a.Type = new(parseType(f))
		case 20:
			a.Kind = AttrKind(f.small())
		case 21:
			a.Reference = f.name()
		}
	}
	empty := a.Kind == AttrTensor && a.Tensor == nil || a.Kind == AttrGraph && a.Graph == nil || a.Kind == AttrType && a.Type == nil
	if empty && a.Reference == "" {
		message.p.failf("attribute %q has no value", a.Name)
	}
	return a
}

func parseFunction(message field) *Function {
	fn := &Function{Opsets: make(map[string]int)}
	for f := range message.fields() {
		switch f.number {
		case 1:
			fn.Name = f.name()
		case 4:
			fn.Inputs = append(fn.Inputs, f.name())
		case 5:
			fn.Outputs = append(fn.Outputs, f.name())
		case 6:
			fn.Attributes = append(fn.Attributes, f.name())
		case 7:
			fn.Nodes = append(fn.Nodes, parseNode(f))
		case 9:
			addOpset(f, fn.Opsets)
		case 10:
			fn.Domain = domain(f)
		case 11:
			a := parseAttribute(f)
			if fn.Defaults = append(fn.Defaults, a); a.Reference != "" {
				f.p.failf("the default of attribute %q refers to another", a.Name)
			}
		case 13:
			fn.Overload = f.name()
		}
	}
	return fn
}

func parseValueInfo(message field) (v ValueInfo) {
	for f := range message.fields() {
		switch f.number {
		case 1:
			v.Name = f.name()
		case 2:
			v.Type = parseType(f)
		}
	}
	return v
}

func parseType(message field) (t Type) {
	for f := range message.fields() {
		switch f.number {
		case 1:
			t = parseTensorType(f)
		case 4:
			t = Type{Kind: SequenceKind}
		case 5:
			t = Type{Kind: MapKind}
		case 7:
			t = Type{Kind: OpaqueKind}
		case 8:
			t = Type{Kind: SparseKind}
		case 9:
			t = Type{Kind: OptionalKind}
		}
	}
	return t
}

func parseTensorType(message field) Type {
	t := Type{Kind: TensorKind}
	for f := range message.fields() {
		switch f.number {
		case 1:
			t.Elem = Elem(f.small())
		case 2:
			t.Shape = []Dim{}
			for f := range f.fields() {
				if f.number == 1 {
					t.Shape = append(t.Shape, parseDim(f))
				}
			}
		}
	}
	return t
}

func parseDim(message field) Dim {
	d := Dim{Size: -1}
	for f := range message.fields() {
		switch f.number {
		case 1:
			d.Size = max(f.int(), -1)
		case 2:
			d.Name = f.text()
		}
	}
	return d
}
