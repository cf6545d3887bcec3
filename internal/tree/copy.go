package tree

import (
	"fmt"
	"reflect"

	"github.com/reprise/reprise/tensor"
)

// Mapper copies values, with other tensors and variables in place of theirs. It
// meets them in the order that [Signature] does. Unexported fields are copied
// as they are.
type Mapper struct {
	Tensor   func(*tensor.Tensor) *tensor.Tensor     // nil to keep them
	Variable func(*tensor.Variable) *tensor.Variable // likewise
}

// Replace gives *p a copy of all that it refers to, and so changes nothing that
// it shared. It fails if the value refers to itself.
func Replace[T any](m Mapper, p *T) error {
	c := copier{Mapper: m}
	c.replace(Root(p), 0)
	return c.err
}

// Clone is as [Replace], but what was shared is shared in the copy, so cycles are kept too.
func Clone[T any](p *T, variable func(*tensor.Variable) *tensor.Variable) {
	c := copier{Mapper: Mapper{Variable: variable}, copies: make(map[reference]reflect.Value)}
	c.replace(Root(p), 0)
}

type copier struct {
	Mapper
	copies map[reference]reflect.Value // nil unless sharing is kept
	err    error
}

func (c *copier) replace(v reflect.Value, depth int) {
	ref, _ := referenceOf(v)
	set := func(to reflect.Value) {
		if v.Set(to); c.copies != nil {
			c.copies[ref] = to
		}
	}
	switch kind := v.Kind(); {
	case c.err != nil:
	case depth > MaxDepth && c.copies == nil:
		c.err = fmt.Errorf("%v nests more than %d deep, or refers to itself", v.Type(), MaxDepth)
	case kind == reflect.Struct: // even an unexported one, if embedded, has fields that can be set
		for i := range v.NumField() {
			c.replace(v.Field(i), depth+1)
		}
	case isNil(v) || !v.CanSet():
	case c.copies[ref].IsValid():
		v.Set(c.copies[ref])
	case v.Type() == tensorType && c.Tensor != nil:
		set(reflect.ValueOf(c.Tensor(v.Interface().(*tensor.Tensor))))
	case v.Type() == variableType && c.Variable != nil:
		set(reflect.ValueOf(c.Variable(v.Interface().(*tensor.Variable))))
	case v.Type() == tensorType || v.Type() == variableType:
	case kind == reflect.Interface:
		v.Set(c.copyOf(v.Elem(), depth))
	case kind == reflect.Pointer && !opaque(v.Type().Elem()):
		to := reflect.New(v.Type().Elem())
		to.Elem().Set(v.Elem())
		set(to)
		c.replace(v.Elem(), depth+1)
	case kind == reflect.Map:
		entries := Entries(v)
		set(reflect.MakeMapWithSize(v.Type(), len(entries)))
		for _, entry := range entries {
			if c.copies != nil { // a key's copy must be the one that its other holders get
				entry.Key = c.copyOf(entry.Key, depth)
			}
			v.SetMapIndex(entry.Key, c.copyOf(entry.Value, depth))
		}
	case kind == reflect.Slice || kind == reflect.Array:
		if kind == reflect.Slice {
			set(reflect.AppendSlice(reflect.MakeSlice(v.Type(), 0, v.Len()), v))
		}
		for i := range v.Len() {
			c.replace(v.Index(i), depth+1)
		}
	}
}

// copyOf returns a copy of a value that cannot be changed in place.
func (c *copier) copyOf(v reflect.Value, depth int) reflect.Value {
	to := reflect.New(v.Type()).Elem()
	to.Set(v)
	c.replace(to, depth+1)
	return to
}

// opaque reports whether t is a struct with nothing in it to replace, such as
// an error or a generator, whose identity may matter.
func opaque(t reflect.Type) bool {
	if t.Kind() != reflect.Struct {
		return false
	}
	for field := range t.Fields() {
		if field.IsExported() || field.Anonymous {
			return t.PkgPath() == enginePath
		}
	}
	return true
}
