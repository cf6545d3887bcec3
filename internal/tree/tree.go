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

func isNil(v reflect.Value) bool {
	switch v.Kind() {
	case reflect.Pointer, reflect.Interface, reflect.Slice, reflect.Map:
		return v.IsNil()
	}
	return false
}
