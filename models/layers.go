package models

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"

	"github.com/reprise/reprise/models/internal/watch"
)

// layersIn returns each layer of type T in a model, once, in the order of the exported
// fields that lead to them. It does not look inside a Projection.
func layersIn[T any](model any) (found []*T) {
	seen := make(watch.Seen)
	var walk func(reflect.Value)
	walk = func(v reflect.Value) {
		switch kind := v.Kind(); {
		case seen.Exhausted(v):
		case kind == reflect.Pointer || kind == reflect.Interface:
			walk(v.Elem())
		case kind == reflect.Struct && v.Type() == reflect.TypeFor[T]() && v.CanAddr():
			found = append(found, (*T)(v.Addr().UnsafePointer()))
		case kind == reflect.Struct && v.Type() != reflect.TypeFor[Projection]():
			for field, part := range v.Fields() {
				if (field.IsExported() || field.Anonymous) && field.Tag.Get("nn") != "-" {
					walk(part)
				}
			}
		case kind == reflect.Slice || kind == reflect.Array:
			for i := range v.Len() {
				walk(v.Index(i))
			}
		case kind == reflect.Map:
			keys := v.MapKeys()
			slices.SortFunc(keys, func(a, b reflect.Value) int { return cmp.Compare(fmt.Sprint(a), fmt.Sprint(b)) })
			for _, key := range keys {
				walk(v.MapIndex(key))
			}
		}
	}
	walk(reflect.ValueOf(model))
	return found
}
