package tree

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/internal/exec"
	"github.com/reprise/reprise/internal/trace"
	"github.com/reprise/reprise/tensor"
)

// Kind is what a Value is. Exported files hold these words, so they never change.
type Kind string

// The kinds.
const (
	Nil Kind = "nil"

	Tensor    Kind = "tensor"
	Variable  Kind = "variable"
	Parameter Kind = "parameter" // a trainable variable

	Bool    Kind = "bool"
	Int     Kind = "int" // of any size, signed or not
	Float   Kind = "float"
	Complex Kind = "complex"
	String  Kind = "string"

	List   Kind = "list" // a slice or an array
	Struct Kind = "struct"
	Map    Kind = "map"
)

// HasNode reports whether k is a tensor or a variable.
func (k Kind) HasNode() bool { return k == Tensor || k == Variable || k == Parameter }

// HasText reports whether k is a plain value.
func (k Kind) HasText() bool {
	return k == Bool || k == Int || k == Float || k == Complex || k == String
}

// HasKeys reports whether the parts of a k have keys.
func (k Kind) HasKeys() bool { return k == Struct || k == Map }

// Value is a signature without Go's types, so that two programs can agree on
// it. Pointers and interfaces leave no trace, and nor does the order of fields.
type Value struct {
	Kind  Kind
	Key   string // in the struct or the map that has it
	Text  string
	Node  *ir.Node
	Parts []Value // by Key, if they have one

	Variable *exec.Variable // only in what ValueOf returns
}

// mismatch is an error that gains its path on the way out of a walk.
type mismatch struct{ path, what string }

func (m *mismatch) Error() string { return Subject(strings.TrimPrefix(m.path, ".")) + " " + m.what }

func mismatchf(format string, args ...any) error {
	return &mismatch{what: fmt.Sprintf(format, args...)}
}

// at puts a step before the path of err, which is a mismatch or nil.
func at(step string, err error) error {
	if m, ok := err.(*mismatch); ok { //nolint:errorlint // it is not wrapped until the walk ends
		m.path = step + m.path
	}
	return err
}

// step returns the part of a path that leads to v's part i.
func (v *Value) step(i int) string {
	switch v.Kind {
	case Struct:
		return "." + printable(v.Parts[i].Key)
	case Map:
		return "[" + printable(v.Parts[i].Key) + "]"
	}
	return "[" + strconv.Itoa(i) + "]"
}

// ValueOf describes a value that a [Signature] has read. It takes each variable's
// node from nodes, by its ID, and adds those that are missing.
func ValueOf(v reflect.Value, nodes map[int]*ir.Node) (Value, error) {
	switch kind := v.Kind(); {
	case isNil(v):
		return Value{Kind: Nil}, nil
	case v.Type() == tensorType:
		return Value{Kind: Tensor, Node: (*trace.Tensor)(v.Interface().(*tensor.Tensor)).Node()}, nil
	case v.Type() == variableType:
		variable := (*exec.Variable)(v.Interface().(*tensor.Variable))
		if nodes[variable.ID()] == nil {
			nodes[variable.ID()] = ir.NewParam(variable.DType(), variable.Shape())
		}
		return Value{Kind: [...]Kind{Variable, Parameter}[ir.Flag(variable.Trainable())], Node: nodes[variable.ID()], Variable: variable}, nil
	case kind == reflect.Pointer || kind == reflect.Interface:
		return ValueOf(v.Elem(), nodes)
	case kindOf(v.Type()).HasText():
		return Value{Kind: kindOf(v.Type()), Text: textOf(v)}, nil
	}
	return compositeOf(v, nodes)
}

func compositeOf(v reflect.Value, nodes map[int]*ir.Node) (Value, error) {
	value := Value{Kind: kindOf(v.Type())}
	var keys []string
	var parts []reflect.Value
	switch value.Kind {
	case Struct:
		for field, part := range v.Fields() {
			if field.Name != "_" {
				keys, parts = append(keys, field.Name), append(parts, part)
			}
		}
	case Map:
		if key := kindOf(v.Type().Key()); key != String && key != Int {
			return value, mismatchf("has keys of type %v; in an exported function they must be strings or integers", v.Type().Key())
		}
		for _, entry := range Entries(v) {
			keys, parts = append(keys, textOf(entry.Key)), append(parts, entry.Value)
		}
	default:
		for i := range v.Len() {
			keys, parts = append(keys, ""), append(parts, v.Index(i))
		}
	}
	for i, part := range parts {
		p, err := ValueOf(part, nodes)
		p.Key = keys[i]
		if value.Parts = append(value.Parts, p); err != nil {
			return value, at(value.step(i), err)
		}
	}
	slices.SortStableFunc(value.Parts, func(a, b Value) int { return cmp.Compare(a.Key, b.Key) })
	return value, nil
}

// kindOf returns the kind of a plain or a composite type, and otherwise "".
func kindOf(t reflect.Type) Kind {
	switch k := t.Kind(); {
	case k == reflect.Bool:
		return Bool
	case k >= reflect.Int && k <= reflect.Uintptr:
		return Int
	case k == reflect.Float32 || k == reflect.Float64:
		return Float
	case k == reflect.Complex64 || k == reflect.Complex128:
		return Complex
	case k == reflect.String:
		return String
	case k == reflect.Slice || k == reflect.Array:
		return List
	case k == reflect.Struct:
		return Struct
	case k == reflect.Map:
		return Map
	}
	return ""
}

func textOf(v reflect.Value) string {
	switch {
	case v.CanInt():
		return strconv.FormatInt(v.Int(), 10)
	case v.CanUint():
		return strconv.FormatUint(v.Uint(), 10)
	case v.CanFloat():
		return strconv.FormatFloat(v.Float(), 'g', -1, 64)
	case v.CanComplex():
		return strconv.FormatComplex(v.Complex(), 'g', -1, 128)
	case v.Kind() == reflect.Bool:
		return strconv.FormatBool(v.Bool())
	}
	return v.String()
}

// Leaves returns the tensors and variables in v. Those of two values that match
// correspond.
func (v *Value) Leaves() []*Value { return v.appendLeaves(nil) }

func (v *Value) appendLeaves(leaves []*Value) []*Value {
	if v.Kind.HasNode() {
		return append(leaves, v)
	}
	for i := range v.Parts {
		leaves = v.Parts[i].appendLeaves(leaves)
	}
	return leaves
}

// Match returns nil if got has v's signature. Otherwise it names the first field
// that differs, and counts the parts that matched before it.
func (v *Value) Match(got *Value) (matched int, err error) {
	m := matcher{want: make(map[*ir.Node]int), got: make(map[*ir.Node]int)}
	err = m.match(v, got)
	return m.matched, err
}

type matcher struct {
	matched   int
	want, got map[*ir.Node]int // by variable: the value of matched when it was last met
}

func (m *matcher) match(want, got *Value) error {
	switch {
	case want.Kind != got.Kind, want.Text != got.Text, want.Kind == List && len(want.Parts) != len(got.Parts),
		want.Kind.HasNode() && (want.Node.DType != got.Node.DType || !want.Node.Shape.Equal(got.Node.Shape)):
		return mismatchf("is %s, not %s", got.brief(), want.brief())
	case want.Kind == Variable || want.Kind == Parameter:
		if m.want[want.Node] != m.got[got.Node] {
			return mismatchf("must be the same variable as another field if, and only if, it was in the example")
		}
		m.want[want.Node], m.got[got.Node] = m.matched+1, m.matched+1
	}
	m.matched++
	for i := range max(len(want.Parts), len(got.Parts)) {
		switch {
		case i == len(got.Parts) || i < len(want.Parts) && want.Parts[i].Key < got.Parts[i].Key:
			return at(want.step(i), mismatchf("is missing"))
		case i == len(want.Parts) || want.Parts[i].Key > got.Parts[i].Key:
			return at(got.step(i), mismatchf("was not exported"))
		}
		if err := m.match(&want.Parts[i], &got.Parts[i]); err != nil {
			return at(want.step(i), err)
		}
	}
	return nil
}

// brief describes v without its parts.
func (v *Value) brief() string {
	switch {
	case v.Kind == Tensor:
		return fmt.Sprintf("%v%v", v.Node.DType, v.Node.Shape)
	case v.Kind.HasNode():
		return fmt.Sprintf("a %s of %v%v", v.Kind, v.Node.DType, v.Node.Shape)
	case v.Kind == String:
		return fmt.Sprintf("%.100q", v.Text)
	case v.Kind.HasText():
		return fmt.Sprintf("the %s %.100s", v.Kind, v.Text)
	case v.Kind == List:
		return fmt.Sprintf("a list of %d", len(v.Parts))
	case v.Kind == Nil:
		return "nil"
	}
	return "a " + string(v.Kind)
}

// EachLeaf visits the tensors and variables in v, with their paths, which are cut short if they are long.
func (v *Value) EachLeaf(visit func(path string, leaf *Value)) {
	var walk func(path string, v *Value)
	walk = func(path string, v *Value) {
		if v.Kind.HasNode() {
			visit(path, v)
		}
		for i := range v.Parts {
			step := strconv.Itoa(i)
			if v.Kind.HasKeys() {
				step = v.Parts[i].Key
			}
			if path != "" {
				step = fmt.Sprintf("%.200s.%s", path, step)
			}
			walk(step, &v.Parts[i])
		}
	}
	walk("", v)
}

// String lists v's fields in a line, which is cut short if they are many.
func (v *Value) String() string {
	const most = 400
	var b strings.Builder
	var list func(path string, v *Value)
	list = func(path string, v *Value) {
		if len(v.Parts) == 0 {
			b.WriteString(", " + strings.TrimSpace(strings.TrimPrefix(path, ".")+" "+v.brief()))
		}
		for i := 0; i < len(v.Parts) && b.Len() <= most; i++ {
			list(fmt.Sprintf("%.*s", most, path+v.step(i)), &v.Parts[i])
		}
	}
	if list("", v); b.Len() > most {
		b.WriteString(" …")
	}
	return b.String()[len(", "):]
}
