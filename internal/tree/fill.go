package tree

import (
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/tensor"
)

// Fill makes the zero value in dst what v describes, or names the field that
// does not fit dst's type. Its tensors come from tensorOf.
func (v *Value) Fill(dst reflect.Value, tensorOf func(*ir.Node) *tensor.Tensor) error {
	return filler{tensorOf: tensorOf}.fill(dst, v, 0)
}

// Admits returns nil if some value of type t matches v, and otherwise names the
// field that none can.
func (v *Value) Admits(t reflect.Type) error {
	return filler{}.fill(reflect.New(t).Elem(), v, 0)
}

type filler struct {
	// tensorOf is nil if the value is an input, which its caller will make: so
	// an interface may hold anything, and a field need not be exported.
	tensorOf func(*ir.Node) *tensor.Tensor
}

func (f filler) fill(dst reflect.Value, v *Value, depth int) error {
	t, input := dst.Type(), f.tensorOf == nil
	switch {
	case depth > MaxDepth:
		return mismatchf("nests more than %d deep", MaxDepth)
	case !dst.CanSet() && input:
		return f.fill(reflect.New(t).Elem(), v, depth)
	case !dst.CanSet() && t.Kind() != reflect.Struct: // an embedded struct may have fields that can be set
		return mismatchf("is not exported, so it cannot be set")
	case v.Kind == Nil && isNil(dst), input && t.Kind() == reflect.Interface,
		t == variableType && (v.Kind == Variable || v.Kind == Parameter):
		return nil
	case v.Kind == Tensor && tensorType.AssignableTo(t):
		if !input {
			dst.Set(reflect.ValueOf(f.tensorOf(v.Node)))
		}
		return nil
	case t == tensorType || t == variableType || t == tensorType.Elem() || t == variableType.Elem():
	case t.Kind() == reflect.Pointer && !v.Kind.HasNode(), t.Kind() == reflect.Pointer && t.Elem().Kind() != reflect.Struct:
		dst.Set(reflect.New(t.Elem()))
		return f.fill(dst.Elem(), v, depth+1)
	case kindOf(t) != v.Kind:
	case v.Kind == Struct:
		return f.fields(dst, v, depth)
	case v.Kind == Map:
		return f.entries(dst, v, depth)
	case t.Kind() == reflect.Slice || t.Kind() == reflect.Array && t.Len() == len(v.Parts):
		return f.elements(dst, v, depth)
	case v.Kind.HasText() && setText(dst, v.Text):
		return nil
	}
	return mismatchf("is of type %v, but was exported as %s", t, v.brief())
}

func (f filler) fields(dst reflect.Value, v *Value, depth int) error {
	filled := make([]bool, len(v.Parts))
	for field, part := range dst.Fields() {
		if field.Name == "_" {
			continue
		}
		i, found := slices.BinarySearchFunc(v.Parts, field.Name, func(p Value, name string) int { return strings.Compare(p.Key, name) })
		if !found {
			return at("."+field.Name, mismatchf("was not exported; the file has %v", v))
		}
		if err := f.fill(part, &v.Parts[i], depth+1); err != nil {
			return at(v.step(i), err)
		}
		filled[i] = true
	}
	if i := slices.Index(filled, false); i >= 0 {
		return at(v.step(i), mismatchf("is missing from %v; it was exported as %s", dst.Type(), v.Parts[i].brief()))
	}
	return nil
}

func (f filler) entries(dst reflect.Value, v *Value, depth int) error {
	t := dst.Type()
	dst.Set(reflect.MakeMap(t))
	for i := range v.Parts {
		key, value := reflect.New(t.Key()).Elem(), reflect.New(t.Elem()).Elem()
		if kind := kindOf(t.Key()); kind != String && kind != Int || !setText(key, v.Parts[i].Key) {
			return at(v.step(i), mismatchf("has a key that is not of type %v", t.Key()))
		}
		if err := f.fill(value, &v.Parts[i], depth+1); err != nil {
			return at(v.step(i), err)
		}
		dst.SetMapIndex(key, value)
	}
	return nil
}

func (f filler) elements(dst reflect.Value, v *Value, depth int) error {
	if dst.Kind() == reflect.Slice {
		dst.Set(reflect.MakeSlice(dst.Type(), len(v.Parts), len(v.Parts)))
	}
	for i := range v.Parts {
		if err := f.fill(dst.Index(i), &v.Parts[i], depth+1); err != nil {
			return at(v.step(i), err)
		}
	}
	return nil
}

// setText sets a plain value, and reports whether it holds the text exactly.
// That comparison catches whatever parsing would.
func setText(dst reflect.Value, text string) bool {
	switch {
	case dst.CanInt():
		n, _ := strconv.ParseInt(text, 10, 64)
		dst.SetInt(n)
	case dst.CanUint():
		n, _ := strconv.ParseUint(text, 10, 64)
		dst.SetUint(n)
	case dst.CanFloat():
		x, _ := strconv.ParseFloat(text, 64)
		dst.SetFloat(x)
	case dst.CanComplex():
		z, _ := strconv.ParseComplex(text, 128)
		dst.SetComplex(z)
	case dst.Kind() == reflect.Bool:
		dst.SetBool(text == "true")
	default:
		dst.SetString(text)
	}
	return textOf(dst) == text
}
