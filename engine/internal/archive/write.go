package archive

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/internal/exec"
	"github.com/reprise/reprise/internal/trace"
	"github.com/reprise/reprise/internal/tree"
)

// Builder gathers a file. It holds no copy of any elements.
type Builder struct {
	File

	variableIndex map[*exec.Variable]int
	constantIndex map[constantKey]int
	sums          map[*exec.Blob][sha256.Size]byte
	encoded       [][]byte // each of Signatures
}

// constantKey is a constant's content, since a function that makes one makes it
// anew for each signature.
type constantKey struct {
	dtype ir.DType
	shape string
	sum   [sha256.Size]byte
}

// NewBuilder starts a file that has some variables, whether or not they are used.
func NewBuilder(named []tree.Named) (*Builder, error) {
	b := &Builder{
		File:          File{Named: make(map[string]*exec.Variable), Kernels: make(map[string][]byte)},
		variableIndex: make(map[*exec.Variable]int), constantIndex: make(map[constantKey]int), sums: make(map[*exec.Blob][sha256.Size]byte),
	}
	for _, n := range named {
		v := (*exec.Variable)(n.Variable)
		switch {
		case n.Path == "":
			return nil, errors.New("a variable has no name; put it in a struct or a map")
		case b.Named[n.Path] != nil:
			return nil, fmt.Errorf("two variables are named %q", n.Path)
		}
		b.Named[n.Path] = v
		b.variable(v)
	}
	return b, nil
}

func (b *Builder) variable(v *exec.Variable) int {
	if _, ok := b.variableIndex[v]; !ok {
		b.variableIndex[v], b.variables = len(b.variables), append(b.variables, v)
	}
	return b.variableIndex[v]
}

func (b *Builder) constant(n *ir.Node) (int, error) {
	blob := n.Stored().(*exec.Blob)
	if _, ok := b.sums[blob]; !ok {
		data, err := blob.Bytes()
		if err != nil {
			return 0, fmt.Errorf("a tensor that it closes over: %w", err)
		}
		b.sums[blob] = sha256.Sum256(data)
	}
	key := constantKey{n.DType, n.Shape.String(), b.sums[blob]}
	if _, ok := b.constantIndex[key]; !ok {
		b.constantIndex[key], b.constants = len(b.constants), append(b.constants, n)
	}
	return b.constantIndex[key], nil
}

// Add adds a signature, and returns it as a reader will find it. So nothing is
// written that cannot be loaded.
func (b *Builder) Add(s *Signature) (*Signature, error) {
	e := signatureEncoder{b: b, index: make(map[*ir.Node]int), recalls: make(map[int]int), sites: make(map[ir.Site]int)}
	if err := e.signature(s); err != nil {
		return nil, err
	}
	read, err := b.decodeSignature(&decoder{data: e.data})
	if err != nil {
		return nil, err
	}
	for i, other := range b.Signatures {
		if other.Function != s.Function || other.Training != s.Training {
			continue
		}
		if _, err := other.In.Match(&s.In); err != nil {
			continue
		}
		if !bytes.Equal(b.encoded[i], e.data) {
			return nil, fmt.Errorf("it has two different graphs for %v; a file cannot tell inputs apart by their Go types", s)
		}
		return other, nil
	}
	if len(b.Signatures) == maxSignatures {
		return nil, fmt.Errorf("a file has at most %d signatures", maxSignatures)
	}
	b.Signatures, b.encoded = append(b.Signatures, read), append(b.encoded, e.data)
	return read, nil
}

type signatureEncoder struct {
	encoder
	b       *Builder
	index   map[*ir.Node]int
	recalls map[int]int // a recomputation's number is new in each process
	sites   map[ir.Site]int
}

func (e *signatureEncoder) signature(s *Signature) error {
	g, err := s.graph()
	if err != nil {
		return err
	}
	var nodes []*ir.Node
	for _, n := range g.Nodes() {
		if opNames[n.Op] == dropped {
			e.index[n] = e.index[n.In[0]]
		} else {
			e.index[n], nodes = len(nodes), append(nodes, n)
		}
	}
	e.string(s.Function)
	e.bool(s.Training)
	e.listSites(nodes)
	e.int(len(nodes))
	for _, n := range nodes {
		if err := e.node(n); err != nil {
			return err
		}
	}
	e.value(&s.In)
	e.value(&s.Out)
	e.int(len(s.State))
	for _, state := range s.State {
		e.refer(state.Param)
		e.int(e.b.variable(state.Variable))
	}
	e.int(len(s.Writes))
	for _, w := range s.Writes {
		e.refer(w.Param, w.Value)
	}
	if e.int(s.Stream.Draws); s.Stream.Draws > 0 {
		e.refer(s.Stream.Key, s.Stream.Base)
	}
	return nil
}

// siteOf returns where n came from, which is blank if that is unknown.
func siteOf(n *ir.Node) ir.Site {
	check := n.CheckSite()
	return *cmp.Or(check, n.Site, &ir.Site{})
}

func (e *signatureEncoder) listSites(nodes []*ir.Node) {
	var sites []ir.Site
	for _, n := range nodes {
		if _, ok := e.sites[siteOf(n)]; !ok {
			e.sites[siteOf(n)], sites = len(sites), append(sites, siteOf(n))
		}
	}
	e.int(len(sites))
	for _, site := range sites {
		e.string(site.Position())
		e.string(site.Op)
		e.string(site.What)
		e.bool(site.Gradient)
	}
}

func (e *signatureEncoder) refer(nodes ...*ir.Node) {
	for _, n := range nodes {
		e.int(e.index[n])
	}
}

func (e *signatureEncoder) node(n *ir.Node) error {
	e.string(opNames[n.Op])
	e.array(n.DType, n.Shape)
	e.int(len(n.In))
	e.refer(n.In...)
	ints := n.Ints
	if n.Op == ir.Recall {
		if _, ok := e.recalls[ints[0]]; !ok {
			e.recalls[ints[0]] = len(e.recalls)
		}
		ints = []int{e.recalls[ints[0]]}
	}
	e.ints(ints)
	e.int(e.sites[siteOf(n)])

	switch n.Op {
	case ir.Const, ir.Attention, ir.AttentionGrad:
		e.int64(int64(n.Value))
	case ir.Data:
		i, err := e.b.constant(n)
		e.int(i)
		return err
	}
	return nil
}

func (e *signatureEncoder) value(v *tree.Value) {
	switch e.string(string(v.Kind)); {
	case v.Kind.HasNode():
		e.refer(v.Node)
	case v.Kind.HasText():
		e.string(v.Text)
	case v.Kind != tree.Nil:
		e.int(len(v.Parts))
		for i := range v.Parts {
			if v.Kind.HasKeys() {
				e.string(v.Parts[i].Key)
			}
			e.value(&v.Parts[i])
		}
	}
}

// Write writes the file, with the values that its variables have at one moment.
// It has one variable or constant in memory at a time.
func (b *Builder) Write(ctx context.Context, w io.Writer) error {
	return trace.Read(b.variables, func(r *exec.Reader) error { return b.write(ctx, w, r) })
}

func (b *Builder) write(ctx context.Context, w io.Writer, r *exec.Reader) error {
	var tables encoder
	var elements []section
	names := make([]string, len(b.variables))
	for name, v := range b.Named {
		names[b.variableIndex[v]] = name
	}
	tables.int(len(b.variables))
	for i, v := range b.variables {
		tables.string(names[i])
		tables.array(v.DType(), v.Shape())
		tables.bool(v.Trainable())
		elements = append(elements, section{v.Shape().Len() * v.DType().Size(), func(w io.Writer) error {
			if err := r.Dump(v, w); err != nil {
				return fmt.Errorf("%s: %w", variableName(names[i], i), err)
			}
			return ctx.Err()
		}})
	}
	tables.int(len(b.constants))
	for _, n := range b.constants {
		tables.array(n.DType, n.Shape)
		elements = append(elements, section{n.Bytes(), func(w io.Writer) error {
			data, err := n.Stored().(*exec.Blob).Bytes()
			if err == nil {
				_, err = w.Write(data)
			}
			return cmp.Or(err, ctx.Err())
		}})
	}
	tables.string(b.Generator)
	tables.int(len(b.Kernels))
	for _, key := range slices.Sorted(maps.Keys(b.Kernels)) {
		tables.string(key)
		elements = append(elements, bytesSection(b.Kernels[key]))
	}

	signatures := slices.Concat(b.encoded...)
	if max(len(tables.data), len(signatures)) > maxHeaderBytes || max(len(b.variables), len(b.constants), len(b.Kernels)) > maxList {
		return fmt.Errorf("the graphs take over %d MiB, or have over %d variables or constants; export fewer to a file", maxHeaderBytes>>20, maxList)
	}
	return writeSections(w, append([]section{bytesSection(tables.data), bytesSection(signatures)}, elements...))
}

func variableName(name string, i int) string {
	if name == "" {
		return fmt.Sprint("unnamed variable ", i)
	}
	return fmt.Sprintf("variable %.200q", name)
}
