package promises

import (
	"fmt"
	"go/types"
	"path/filepath"
	"strings"
	"testing"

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
	fixture.Promised(t, filepath.Join(root, "api.txt"), lines)
}

// lister gives a line to each thing in a package that a program can depend on.
type lister struct {
	pkg   *types.Package
	lines []string
}

func (l *lister) addf(format string, args ...any) {
	l.lines = append(l.lines, strings.TrimPrefix(l.pkg.Path(), module)+": "+fmt.Sprintf(format, args...))
}

func (l *lister) name(t types.Type) string {
	return types.TypeString(t, func(pkg *types.Package) string {
		if pkg == l.pkg {
			return ""
		}
		return pkg.Name()
	})
}

// signature leaves out the names of parameters, which no caller sees.
func (l *lister) signature(s *types.Signature) string {
	unnamed := func(tuple *types.Tuple) *types.Tuple {
		var vars []*types.Var
		for v := range tuple.Variables() {
			vars = append(vars, types.NewParam(0, nil, "", v.Type()))
		}
		return types.NewTuple(vars...)
	}
	plain := types.NewSignatureType(nil, nil, nil, unnamed(s.Params()), unnamed(s.Results()), s.Variadic())
	return l.typeParams(s.TypeParams()) + strings.TrimPrefix(l.name(plain), "func")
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
		// One line has all its methods, since a new one breaks those who implement it.
		l.addf("type %s %s", head, l.name(under))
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
