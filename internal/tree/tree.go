// Package tree finds the tensors and variables in users' Go values: structs,
// slices, arrays, maps, pointers and interfaces, nested in any way.
package tree

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"

	"github.com/reprise/reprise/tensor"
)

// MaxDepth is how deeply a value may nest. Beyond it, it is taken to refer to itself.
const MaxDepth = 100

var (
	tensorType   = reflect.TypeFor[*tensor.Tensor]()
	variableType = reflect.TypeFor[*tensor.Variable]()
)

// Root returns the value that p points to, with its static type.
func Root[T any](p *T) reflect.Value { return reflect.ValueOf(p).Elem() }

// Entry is one key of a map, and its value.
type Entry struct{ Key, Value reflect.Value }

// Entries returns a map's entries in a fixed order.
func Entries(m reflect.Value) []Entry {
	entries := make([]Entry, 0, m.Len())
	for key, value := range m.Seq2() {
		entries = append(entries, Entry{key, value})
	}
	slices.SortFunc(entries, func(a, b Entry) int {
		switch {
		case a.Key.CanInt():
			return cmp.Compare(a.Key.Int(), b.Key.Int())
		case a.Key.Kind() == reflect.String:
			return cmp.Compare(a.Key.String(), b.Key.String())
		}
		return cmp.Compare(keyText(a.Key), keyText(b.Key))
	})
	return entries
}

func keyText(key reflect.Value) string {
	if key.Kind() == reflect.Interface && !key.IsNil() {
		return fmt.Sprintf("%#v %d", key, typeID(key.Elem().Type()))
	}
	return fmt.Sprintf("%#v", key)
}

// Mapper copies values, with other tensors and variables in place of theirs. It
// meets them in the order that [Signature] does. Unexported fields are copied
// as they are.
type Mapper struct {
	Tensor   func(*tensor.Tensor) *tensor.Tensor     // nil to keep them
	Variable func(*tensor.Variable) *tensor.Variable // likewise
}

// Replace gives *p a copy of all that it refers to, and so changes nothing that
// it shared. It fails if the value refers to itself.
func Replace[T any](m Mapper, p *T) error { return m.replace(Root(p), 0) }

func (m Mapper) replace(v reflect.Value, depth int) error {
	if depth > MaxDepth {
		return fmt.Errorf("%v nests more than %d deep, or refers to itself", v.Type(), MaxDepth)
	}
	// copied returns a copy of a value that cannot be changed in place.
	copied := func(from reflect.Value) (reflect.Value, error) {
		to := reflect.New(from.Type()).Elem()
		to.Set(from)
		return to, m.replace(to, depth+1)
	}
	switch kind := v.Kind(); {
	case !v.CanSet() && (kind != reflect.Struct || !v.CanAddr()), isNil(v):
	case v.Type() == tensorType:
		if m.Tensor != nil {
			v.Set(reflect.ValueOf(m.Tensor(v.Interface().(*tensor.Tensor))))
		}
	case v.Type() == variableType:
		if m.Variable != nil {
			v.Set(reflect.ValueOf(m.Variable(v.Interface().(*tensor.Variable))))
		}
	case kind == reflect.Struct:
		for i := range v.NumField() {
			if err := m.replace(v.Field(i), depth+1); err != nil {
				return err
			}
		}
	case kind == reflect.Slice || kind == reflect.Array:
		if kind == reflect.Slice {
			v.Set(reflect.AppendSlice(reflect.MakeSlice(v.Type(), 0, v.Len()), v))
		}
		for i := range v.Len() {
			if err := m.replace(v.Index(i), depth+1); err != nil {
				return err
			}
		}
	case (kind == reflect.Pointer || kind == reflect.Interface) && !opaque(v.Elem().Type()):
		to, err := copied(v.Elem())
		if kind == reflect.Pointer {
			to = to.Addr()
		}
		v.Set(to)
		return err
	case kind == reflect.Map:
		to := reflect.MakeMapWithSize(v.Type(), v.Len())
		for _, entry := range Entries(v) {
			value, err := copied(entry.Value)
			if err != nil {
				return err
			}
			to.SetMapIndex(entry.Key, value)
		}
		v.Set(to)
	}
	return nil
}

func isNil(v reflect.Value) bool {
	switch v.Kind() {
	case reflect.Pointer, reflect.Interface, reflect.Slice, reflect.Map:
		return v.IsNil()
	}
	return false
}

// opaque reports whether t is a struct with nothing in it to replace, such as
// an error or a generator, whose identity may matter.
func opaque(t reflect.Type) bool {
	if t.Kind() != reflect.Struct {
		return false
	}
	for field := range t.Fields() {
		if field.IsExported() || field.Anonymous {
			return false
		}
	}
	return true
}
