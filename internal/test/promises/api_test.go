package promises

import (
	"fmt"
	"go/types"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/reprise/reprise/internal/test/fixture"
)

func TestTheAPIIsAsListed(t *testing.T) {
	public, _ := load(t)
	var lines []string
	for _, pkg := range public {
		l := lister{pkg: pkg}
		for _, name := range pkg.Scope().Names() {
			l.object(pkg.Scope().Lookup(name))
		}
		lines = append(lines, l.lines...)
	}
	fixture.Promised(t, filepath.Join(root, "api.txt"), filepath.Join(root, "CHANGELOG.md"), lines, nameIn)
}

var declared = regexp.MustCompile(`^(?:\S*/)?(\w+): \w+ (?:\(\*?(\w+)\) )?([\w.]+)`)

// nameIn returns what a line of api.txt is about, as in "nn.Linear.Forward".
func nameIn(line string) string {
	return strings.Join(slices.DeleteFunc(declared.FindStringSubmatch(line)[1:], func(part string) bool { return part == "" }), ".")
}

func TestALineOfTheListHasAName(t *testing.T) {
	for line, want := range map[string]string{
		"nn/optim: func NewSGD([]*tensor.Variable)": "optim.NewSGD",
		"nn: method (*Linear) Forward()":            "nn.Linear.Forward",
		"nn: field Linear.Bias *tensor.Variable":    "nn.Linear.Bias",
		"engine: type Func[In any, Out any] struct": "engine.Func",
	} {
		assert.Equal(t, want, nameIn(line))
	}
}

// lister gives a line to each thing in a package that a program can depend on.
type lister struct {
	pkg   *types.Package
	lines []string
}

func (l *lister) addf(format string, args ...any) {
	l.lines = append(l.lines, strings.TrimPrefix(l.pkg.Path(), module)+": "+fmt.Sprintf(format, args...))
}

var lowerCase = regexp.MustCompile(`\b[a-z]\w*\b\.?`)

// name spells a type without what no program can spell: the names of parameters,
// and those of unexported types, which become "_".
func (l *lister) name(t types.Type) string {
	text := types.TypeString(unnamed(t), func(pkg *types.Package) string {
		if pkg == l.pkg {
			return ""
		}
		return pkg.Name()
	})
	return lowerCase.ReplaceAllStringFunc(text, func(word string) string {
		if _, ours := l.pkg.Scope().Lookup(word).(*types.TypeName); ours {
			return "_"
		}
		return word
	})
}

// unnamed returns a function type without the names of its parameters, and any other type as it is.
func unnamed(t types.Type) types.Type {
	s, ok := t.(*types.Signature)
	if !ok {
		return t
	}
	strip := func(tuple *types.Tuple) *types.Tuple {
		var vars []*types.Var
		for v := range tuple.Variables() {
			vars = append(vars, types.NewParam(0, nil, "", unnamed(v.Type())))
		}
		return types.NewTuple(vars...)
	}
	return types.NewSignatureType(nil, nil, nil, strip(s.Params()), strip(s.Results()), s.Variadic())
}

func (l *lister) signature(s *types.Signature) string {
	return l.typeParams(s.TypeParams()) + strings.TrimPrefix(l.name(s), "func")
}

func (l *lister) typeParams(list *types.TypeParamList) string {
	var params []string
	for p := range list.TypeParams() {
		params = append(params, p.Obj().Name()+" "+l.name(p.Constraint()))
	}
	if params == nil {
		return ""
	}
	return "[" + strings.Join(params, ", ") + "]"
}

func (l *lister) object(o types.Object) {
	if !o.Exported() {
		return
	}
	switch o := o.(type) {
	case *types.Const:
		l.addf("const %s %s = %s", o.Name(), l.name(o.Type()), o.Val().ExactString())
	case *types.Var:
		l.addf("var %s %s", o.Name(), l.name(o.Type()))
	case *types.Func:
		l.addf("func %s%s", o.Name(), l.signature(o.Signature()))
	case *types.TypeName:
		l.typeName(o)
	}
}

func (l *lister) typeName(o *types.TypeName) {
	t, head := types.Unalias(o.Type()), o.Name()
	if named, ok := t.(*types.Named); ok {
		head += l.typeParams(named.TypeParams())
	}
	switch under := t.Underlying().(type) {
	case *types.Struct:
		l.addf("type %s struct", head)
		for field := range under.Fields() {
			if field.Exported() {
				l.addf("field %s.%s %s", o.Name(), field.Name(), l.name(field.Type()))
			}
		}
	case *types.Interface:
		l.addf("type %s interface", head)
		var parts []string
		sealed := false
		for m := range under.Methods() {
			if sealed = sealed || !m.Exported(); m.Exported() {
				parts = append(parts, m.Name()+l.signature(m.Signature()))
				l.addf("method (%s) %s", o.Name(), parts[len(parts)-1])
			}
		}
		// A new method breaks those who implement it, and a constraint's types are a promise too.
		if !under.IsMethodSet() {
			l.addf("implement %s %s", o.Name(), l.name(under))
		} else if !sealed {
			l.addf("implement %s interface{%s}", o.Name(), strings.Join(parts, "; "))
		}
		return
	case *types.Signature:
		l.addf("type %s func%s", head, l.signature(under))
	default:
		l.addf("type %s %s", head, l.name(under))
	}
	byValue := types.NewMethodSet(t)
	for m := range types.NewMethodSet(types.NewPointer(t)).Methods() {
		if !m.Obj().Exported() {
			continue
		}
		receiver := "*" + o.Name()
		if byValue.Lookup(m.Obj().Pkg(), m.Obj().Name()) != nil {
			receiver = o.Name()
		}
		l.addf("method (%s) %s%s", receiver, m.Obj().Name(), l.signature(m.Obj().(*types.Func).Signature()))
	}
}
