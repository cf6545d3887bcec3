package models

import (
	"reflect"

	"github.com/reprise/reprise/internal/tree"
)

// layersIn returns each layer of type T in a model, once, in the order of the exported
// fields that lead to them. It does not look inside a Projection.
func layersIn[T any](model any) (found []*T) {
	tree.Walk(model, func(_ []string, v reflect.Value) bool {
		if v.Type() == reflect.TypeFor[T]() && v.CanAddr() && v.CanInterface() {
			found = append(found, v.Addr().Interface().(*T))
		}
		return v.Type() != reflect.TypeFor[Projection]()
	})
	return found
}
