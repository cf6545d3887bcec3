package archive

import (
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/internal/exec"
	"github.com/reprise/reprise/internal/trace"
	"github.com/reprise/reprise/internal/tree"
)

// File is the content of a file.
type File struct {
	Signatures []*Signature
	Named      map[string]*exec.Variable

	// Kernels are a device.Carrier's entries. They are of use only to a program
	// with the same Generator.
	Kernels   map[string][]byte
	Generator string

	variables []*exec.Variable
	constants []*ir.Node
}

// Read reads and verifies a file of some size.
func Read(r io.Reader, size int64) (*File, error) {
	sections, err := readSections(r, size)
	if err != nil {
		return nil, err
	}
	f := &File{Named: make(map[string]*exec.Variable), Kernels: make(map[string][]byte)}
	if err := f.decodeTables(&decoder{data: sections[0]}, sections[headerSections:]); err != nil {
		return nil, err
	}
	if err := f.decodeSignatures(sections[1], func(s *Signature) { f.Signatures = append(f.Signatures, s) }); err != nil {
		return nil, err
	}
	return f, nil
}

func (f *File) decodeSignatures(section []byte, use func(*Signature)) error {
	for i, d := 0, (&decoder{data: section}); len(d.data) > 0; i++ {
		if i == maxSignatures {
			return fmt.Errorf("it has over %d signatures", maxSignatures)
		}
		s, err := f.decodeSignature(d)
		if err != nil {
			return fmt.Errorf("signature %d: %w", i, err)
		}
		use(s)
	}
	return nil
}

// decodeTables gives each of the sections to the variable, constant or kernel that it is.
func (f *File) decodeTables(d *decoder, sections [][]byte) error {
	next := func() (data []byte) {
		if len(sections) == 0 {
			d.failf("the header lists more than the file holds")
			return nil
		}
		data, sections = sections[0], sections[1:]
		return data
	}
	elements := func(what string) *trace.Tensor {
		dt, shape := d.array(trace.MaxRank)
		data := next()
		if int64(len(data)) != int64(shape.Len())*int64(dt.Size()) {
			d.failf("%s is %v%v, but has %d bytes", what, dt, shape, len(data))
		}
		if dt == ir.Bool && slices.ContainsFunc(data, func(b byte) bool { return b > 1 }) {
			d.failf("%s has a bool that is neither 0 nor 1", what)
		}
		return trace.FromBlob(dt, shape, exec.HostBlob(data))
	}

	for i := range d.list("the number of variables", maxList) {
		name := d.string()
		initial, trainable := elements(variableName(name, i)), d.bool()
		if f.Named[name] != nil || trainable && !initial.Node().DType.IsFloat() {
			d.failf("%s is listed twice, or is trainable but not a float", variableName(name, i))
		}
		v, err := trace.NewVariable(initial, trainable)
		if err != nil {
			return err
		}
		if f.variables = append(f.variables, v); name != "" {
			f.Named[name] = v
		}
	}
	for i := range d.list("the number of constants", maxList) {
		f.constants = append(f.constants, elements(fmt.Sprint("constant ", i)).Node())
	}
	f.Generator = d.string()
	for range d.list("the number of kernels", maxList) {
		key := d.string()
		f.Kernels[key] = next()
	}
	if d.err == nil && len(d.data)+len(sections) > 0 {
		return errors.New("the file holds more than its header lists")
	}
	return d.err
}

func (f *File) decodeSignature(d *decoder) (*Signature, error) {
	s := &Signature{Function: d.string(), Training: d.bool()}
	var sites []*ir.Site
	for range d.list("the number of sites", maxList) {
		sites = append(sites, &ir.Site{Place: d.string(), Op: d.string(), What: d.string(), Gradient: d.bool()})
	}
	for range d.list("the number of nodes", maxList) {
		s.Nodes = append(s.Nodes, f.decodeNode(d, s.Nodes, sites))
	}
	node := func() *ir.Node { return pick(d, "the index of a node", s.Nodes) }
	s.In, s.Out = decodeValue(d, node, 0), decodeValue(d, node, 0)
	for range d.list("the number of variables", maxList) {
		s.State = append(s.State, State{node(), pick(d, "the index of a variable", f.variables)})
	}
	for range d.list("the number of writes", maxList) {
		s.Writes = append(s.Writes, Write{node(), node()})
	}
	if draws := d.within("the number of draws", 0, exec.MaxDraws); draws > 0 {
		s.Stream = trace.Stream{Key: node(), Base: node(), Draws: draws}
	}
	if d.err != nil {
		return nil, d.err
	}
	return s, s.verify()
}

func (f *File) decodeNode(d *decoder, earlier []*ir.Node, sites []*ir.Site) *ir.Node {
	name := d.string()
	op, ok := opsByName[name]
	if !ok {
		d.unknown("op", name)
	}
	dt, shape := d.array(maxRank)
	n := ir.New(op, dt, shape, nil)
	for range d.list("the number of operands", maxOperands) {
		n.In = append(n.In, pick(d, "the index of an operand", earlier))
	}
	n.Ints = d.ints("the number of settings", maxRank)
	site := pick(d, "the index of a site", sites)
	if site != nil && *site != (ir.Site{}) {
		n.Site = site
	}

	switch op {
	case ir.Const, ir.Attention, ir.AttentionGrad:
		n.Value = ir.Scalar(d.int64())
	case ir.Data:
		if c := pick(d, "the index of a constant", f.constants); c != nil {
			if n.SetStored(c.Stored()); c.DType != dt || !c.Shape.Equal(shape) {
				d.failf("a constant is %v%v, but is used as %v%v", c.DType, c.Shape, dt, shape)
			}
		}
	case ir.Check:
		n.SetCheckSite(site)
	}
	return n
}

func decodeValue(d *decoder, node func() *ir.Node, depth int) tree.Value {
	v := tree.Value{Kind: tree.Kind(d.string())}
	switch {
	case depth > tree.MaxDepth:
		d.failf("a value nests more than %d deep", tree.MaxDepth)
	case v.Kind.HasNode():
		v.Node = node()
	case v.Kind.HasText():
		v.Text = d.string()
	case v.Kind == tree.List || v.Kind.HasKeys():
		for i := range d.list("the number of fields or elements", maxList) {
			var key string
			if v.Kind.HasKeys() {
				if key = d.string(); i > 0 && key <= v.Parts[i-1].Key {
					d.failf("the field %.40q is repeated, or out of order", key)
				}
			}
			v.Parts = append(v.Parts, decodeValue(d, node, depth+1))
			v.Parts[i].Key = key
		}
	case v.Kind != tree.Nil:
		d.unknown("kind of value", string(v.Kind))
	}
	return v
}
