// Package footprint tells how much memory a model's variables take, without reading them.
package footprint

import (
	"reflect"

	"github.com/reprise/reprise/internal/tree"
	"github.com/reprise/reprise/tensor"
)

// Of returns the bytes of all the variables in a model's exported fields.
func Of(model any) (bytes int64) {
	tree.Walk(model, func(_ []string, part reflect.Value) bool {
		if !part.CanInterface() {
			return part.Kind() == reflect.Struct || part.Kind() == reflect.Pointer // it may be embedded
		}
		v, found := reflect.TypeAssert[*tensor.Variable](part)
		if found && v != nil && part.Kind() == reflect.Pointer {
			bytes += Elements(v) * int64(v.DType().Size())
			return false
		}
		return true
	})
	return bytes
}

// Elements returns how many elements a variable has.
func Elements(v *tensor.Variable) int64 {
	elements := int64(1)
	for _, size := range v.Shape() {
		elements *= int64(size)
	}
	return elements
}
