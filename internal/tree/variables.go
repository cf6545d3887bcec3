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
func Variables(model any) ([]Named, error) {
	f := finder{seen: make(map[reference]bool), holds: make(map[reflect.Type]bool)}
	err := f.walk(reflect.ValueOf(model))
	return f.found, err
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

type finder struct {
	path  []string
	found []Named
	seen  map[reference]bool
	holds map[reflect.Type]bool
}

func (f *finder) walk(v reflect.Value) error {
	if !v.IsValid() || isNil(v) || !f.mayHold(v.Type()) {
		return nil
	}
	if ref, ok := referenceOf(v); ok {
		if f.seen[ref] {
			return nil
		}
		f.seen[ref] = true
	}
	switch kind := v.Kind(); {
	case v.Type() == variableType || v.Type() == variableType.Elem():
		return f.leaf(v)
	case kind == reflect.Pointer || kind == reflect.Interface:
		return f.walk(v.Elem())
	}
	for name, part := range parts(v) {
		f.path = append(f.path, name)
		if err := f.walk(part); err != nil {
			return err
		}
		f.path = f.path[:len(f.path)-1]
	}
	return nil
}

func (f *finder) leaf(v reflect.Value) error {
	path := strings.Join(f.path, ".")
	switch {
	case v.Kind() != reflect.Pointer:
		return fmt.Errorf("%s is a %v; use a pointer to it", Subject(path), v.Type())
	case !v.CanInterface():
		return fmt.Errorf("the variable %s is behind a field that is not exported, so it would be neither trained nor saved; "+
			"export the field, or tag it `nn:\"-\"` to leave it out", path)
	}
	f.found = append(f.found, Named{path, v.Interface().(*tensor.Variable)})
	return nil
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

// mayHold reports whether a value of type t can lead to a variable. It spares a
// walk through a vocabulary or a data set that a model keeps.
func (f *finder) mayHold(t reflect.Type) bool {
	holds, known := f.holds[t]
	if !known {
		holds = reaches(t, make(map[reflect.Type]bool))
		f.holds[t] = holds
	}
	return holds
}

// enginePath is the package whose values, like tensors, other goroutines may be
// changing. A model may keep a compiled function, but nothing in that is its own.
var enginePath = strings.TrimSuffix(tensorType.Elem().PkgPath(), "tensor") + "engine"

func reaches(t reflect.Type, tried map[reflect.Type]bool) bool {
	if tried[t] || t == tensorType || t.PkgPath() == enginePath {
		return false
	}
	tried[t] = true
	switch t.Kind() {
	case reflect.Interface:
		return true
	case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
		return reaches(t.Elem(), tried)
	case reflect.Struct:
		if t.PkgPath() == variableType.Elem().PkgPath() {
			return t == variableType.Elem()
		}
		for field := range t.Fields() {
			if reaches(field.Type, tried) {
				return true
			}
		}
	}
	return false
}

// Clone gives *p a copy of all that its exported fields refer to, with the
// result of variable in place of each variable. What was shared is shared in
// the copy, so cycles are kept too.
func Clone[T any](p *T, variable func(*tensor.Variable) *tensor.Variable) {
	cloner{variable, make(map[reference]reflect.Value)}.replace(Root(p))
}

type cloner struct {
	variable func(*tensor.Variable) *tensor.Variable
	copies   map[reference]reflect.Value
}

func (c cloner) replace(v reflect.Value) {
	ref, _ := referenceOf(v)
	switch kind := v.Kind(); {
	case kind == reflect.Struct: // even an unexported one, if embedded, has fields that can be set
		for _, field := range v.Fields() {
			c.replace(field)
		}
	case isNil(v) || !v.CanSet():
	case c.copies[ref].IsValid():
		v.Set(c.copies[ref])
	case v.Type() == variableType:
		c.copies[ref] = reflect.ValueOf(c.variable(v.Interface().(*tensor.Variable)))
		v.Set(c.copies[ref])
	case kind == reflect.Interface:
		v.Set(c.copyOf(v.Elem()))
	case kind == reflect.Pointer && !opaque(v.Type().Elem()) && v.Type().Elem().PkgPath() != enginePath:
		c.copies[ref] = reflect.New(v.Type().Elem())
		c.copies[ref].Elem().Set(v.Elem())
		v.Set(c.copies[ref])
		c.replace(v.Elem())
	case kind == reflect.Map:
		c.copies[ref] = reflect.MakeMapWithSize(v.Type(), v.Len())
		for key, value := range v.Seq2() {
			c.copies[ref].SetMapIndex(c.copyOf(key), c.copyOf(value))
		}
		v.Set(c.copies[ref])
	case kind == reflect.Slice || kind == reflect.Array:
		if kind == reflect.Slice {
			c.copies[ref] = reflect.AppendSlice(reflect.MakeSlice(v.Type(), 0, v.Len()), v)
			v.Set(c.copies[ref])
		}
		for i := range v.Len() {
			c.replace(v.Index(i))
		}
	}
}

// copyOf returns a copy of a value that cannot be changed in place.
func (c cloner) copyOf(v reflect.Value) reflect.Value {
	to := reflect.New(v.Type()).Elem()
	to.Set(v)
	c.replace(to)
	return to
}
