package tree

import (
	"cmp"
	"fmt"
	"iter"
	"reflect"
	"strconv"
	"strings"

	"github.com/reprise/reprise/tensor"
)

// Named is a variable, and the path of fields that leads to it.
type Named struct {
	Path     string
	Variable *tensor.Variable
}

// Variables returns each variable in a model once, under its first path. It
// passes over fields tagged `nn:"-"`, and fails if any other that is not
// exported leads to a variable.
func Variables(model any) (found []Named, err error) {
	Walk(model, func(steps []string, v reflect.Value) bool {
		if err != nil || v.Type() != variableType && v.Type() != variableType.Elem() {
			return err == nil
		}
		switch path := strings.Join(steps, "."); {
		case v.Kind() != reflect.Pointer:
			err = fmt.Errorf("%s is a %v; use a pointer to it", Subject(path), v.Type())
		case !v.CanInterface():
			err = fmt.Errorf("the variable %s is behind a field that is not exported, so it would be neither trained nor saved; "+
				"export the field, or tag it `nn:\"-\"` to leave it out", path)
		default:
			found = append(found, Named{path, v.Interface().(*tensor.Variable)})
		}
		return false
	})
	return found, err
}

// Walk visits, once each and depth first, the parts of a model that may lead to a
// variable. So it spares a walk through a vocabulary or a data set that a model keeps.
// It goes into a part if visit returns true, and never into a variable or a field tagged `nn:"-"`.
func Walk(model any, visit func(path []string, v reflect.Value) bool) {
	seen, holds := make(Seen), make(map[reflect.Type]bool)
	var walk func([]string, reflect.Value)
	walk = func(path []string, v reflect.Value) {
		if !v.IsValid() {
			return
		}
		if _, known := holds[v.Type()]; !known {
			holds[v.Type()] = reaches(v.Type(), true, make(map[reflect.Type]bool))
		}
		switch {
		case !holds[v.Type()] || seen.Exhausted(v) || !visit(path, v):
		case v.Type() == variableType || v.Type() == variableType.Elem(): // which other goroutines may be changing
		case v.Kind() == reflect.Pointer || v.Kind() == reflect.Interface:
			walk(path, v.Elem())
		default:
			for name, part := range parts(v) {
				walk(append(path, name), part)
			}
		}
	}
	walk(nil, reflect.ValueOf(model))
}

// reference identifies what a pointer, a map or a slice refers to.
type reference struct {
	typ      reflect.Type
	address  uintptr
	length   int
	exported bool
}

// referenceOf returns v's reference, if it is of a kind that has one.
func referenceOf(v reflect.Value) (reference, bool) {
	switch v.Kind() {
	case reflect.Pointer, reflect.Map:
		return reference{v.Type(), v.Pointer(), 0, v.CanInterface()}, true
	case reflect.Slice:
		return reference{v.Type(), v.Pointer(), v.Len(), v.CanInterface()}, true
	}
	return reference{}, false
}

// Seen is the references that a walk through a model has followed.
type Seen map[reference]bool

// Exhausted reports whether v is nil, or a reference that it was given before.
func (s Seen) Exhausted(v reflect.Value) bool {
	ref, ok := referenceOf(v)
	before := s[ref]
	s[ref] = ok
	return before || isNil(v)
}

// parts yields what is in a struct, a map, a slice or an array, by name.
func parts(v reflect.Value) iter.Seq2[string, reflect.Value] {
	return func(yield func(string, reflect.Value) bool) {
		switch v.Kind() {
		case reflect.Struct:
			for field, part := range v.Fields() {
				if name := cmp.Or(field.Tag.Get("nn"), field.Name); name != "-" && !yield(name, part) {
					return
				}
			}
		case reflect.Map:
			for _, entry := range Entries(v) {
				if !yield(fmt.Sprint(entry.Key), entry.Value) {
					return
				}
			}
		default:
			for i := range v.Len() {
				if !yield(strconv.Itoa(i), v.Index(i)) {
					return
				}
			}
		}
	}
}

// Holds reports whether a type leads to a variable, other than through an interface.
func Holds(t reflect.Type) bool { return reaches(t, false, make(map[reflect.Type]bool)) }

// enginePath is the package whose values, like tensors, other goroutines may be
// changing. A model may keep a compiled function, but nothing in that is its own.
var enginePath = strings.TrimSuffix(tensorType.Elem().PkgPath(), "tensor") + "engine"

func reaches(t reflect.Type, interfaces bool, tried map[reflect.Type]bool) bool {
	if tried[t] || t == tensorType || t.PkgPath() == enginePath {
		return false
	}
	tried[t] = true
	switch t.Kind() {
	case reflect.Interface:
		return interfaces
	case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
		return reaches(t.Elem(), interfaces, tried)
	case reflect.Struct:
		if t.PkgPath() == variableType.Elem().PkgPath() {
			return t == variableType.Elem()
		}
		for field := range t.Fields() {
			if reaches(field.Type, interfaces, tried) {
				return true
			}
		}
	}
	return false
}
