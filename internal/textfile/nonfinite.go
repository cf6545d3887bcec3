package textfile

import (
	"bytes"
	"encoding/json"
	"errors"
	"math"
	"reflect"
	"regexp"
	"strconv"
)

// Python writes floats that JSON has no spelling for. Each is decoded by way of
// a finite number that no real file has.
var nonFinite = []struct {
	name           string
	standIn, value float64
}{
	{"-Infinity", -1.79769313486e308, math.Inf(-1)},
	{"Infinity", 1.79769313486e308, math.Inf(1)},
	{"NaN", 1.79769313485e308, math.NaN()},
}

// stringOrNonFinite matches such a float, bare or in the object that transformers 5
// wraps it in. It matches strings so that what they hold is passed over.
var stringOrNonFinite = regexp.MustCompile(`\{\s*"__float__"\s*:\s*"(?:-?Infinity|NaN)"\s*\}|"(?:[^"\\]|\\.)*"|-?Infinity|NaN`)

// unmarshal is json.Unmarshal, for a text that may have those floats.
func unmarshal(text []byte, into any) (decoded []byte, err error) {
	if !bytes.Contains(text, []byte("Infinity")) && !bytes.Contains(text, []byte("NaN")) {
		return text, json.Unmarshal(text, into)
	}
	text = stringOrNonFinite.ReplaceAllFunc(text, func(match []byte) []byte {
		for _, n := range nonFinite {
			if match[0] != '"' && bytes.Contains(match, []byte(n.name)) {
				lines := bytes.Repeat([]byte("\n"), bytes.Count(match, []byte("\n"))) // so that errors name the right one
				return append([]byte(" "+spell(n.standIn)+" "), lines...)
			}
		}
		return match
	})
	err = json.Unmarshal(text, into)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		for _, n := range nonFinite {
			if wrong.Value == "number "+spell(n.standIn) {
				wrong.Value = "number " + n.name
			}
		}
	}
	restore(reflect.ValueOf(into))
	return text, err
}

func spell(x float64) string { return strconv.FormatFloat(x, 'g', -1, 64) }

// restore replaces the stand-ins in a decoded value.
func restore(v reflect.Value) {
	restored := func(v reflect.Value) reflect.Value { // for what cannot be changed in place
		to := reflect.New(v.Type()).Elem()
		to.Set(v)
		restore(to)
		return to
	}
	switch kind := v.Kind(); {
	case !v.IsValid():
	case kind == reflect.Pointer:
		restore(v.Elem())
	case kind == reflect.Struct:
		for field, part := range v.Fields() {
			if field.IsExported() || field.Anonymous {
				restore(part)
			}
		}
	case !v.CanSet():
	case kind == reflect.Float64:
		for _, n := range nonFinite {
			if v.Float() == n.standIn {
				v.SetFloat(n.value)
			}
		}
	case kind == reflect.Interface && !v.IsNil():
		v.Set(restored(v.Elem()))
	case kind == reflect.Slice:
		for i := range v.Len() {
			restore(v.Index(i))
		}
	case kind == reflect.Map:
		for key, value := range v.Seq2() {
			v.SetMapIndex(key, restored(value))
		}
	}
}
