package serve

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"reflect"
	"slices"
	"unicode/utf8"
)

// An object is a JSON object of a request, whose members are taken one by one. Those that are
// left at its end are refused, so no parameter is ignored by oversight. A null member is absent.
// The first mistake is kept for the whole request, and after it there is nothing to take.
type object struct {
	path    string // as in "messages[2]."; empty for the request itself
	members map[string]json.RawMessage
	mistake **apiError
}

func parseRequest(body []byte) *object {
	o := &object{mistake: new(*apiError)}
	body = bytes.TrimPrefix(body, []byte("\ufeff")) // which .NET and Windows' editors write
	err := json.Unmarshal(body, &o.members)
	switch syntax, malformed := errors.AsType[*json.SyntaxError](err); {
	case !utf8.Valid(body):
		o.reject(refuse(http.StatusBadRequest, "invalid_json", "the body is not UTF-8"))
	case malformed:
		o.reject(refuse(http.StatusBadRequest, "invalid_json", "the body is not JSON: %v, at byte %d", syntax, syntax.Offset))
	case o.members == nil:
		o.reject(refuse(http.StatusBadRequest, "invalid_json", "the body must be a JSON object"))
	}
	return o
}

func (o *object) failed() bool { return *o.mistake != nil }

func (o *object) err() error {
	if o.failed() {
		return *o.mistake
	}
	return nil
}

func (o *object) reject(e *apiError) {
	if !o.failed() {
		*o.mistake = e
	}
}

// blame rejects the request for a member. The message follows that member's name.
func (o *object) blame(name, code, format string, args ...any) {
	param := o.path + name
	o.reject(&apiError{http.StatusBadRequest, code, param, param + " " + fmt.Sprintf(format, args...)})
}

func (o *object) invalid(name, format string, args ...any) {
	o.blame(name, "invalid_value", format, args...)
}

func (o *object) unsupported(name, format string, args ...any) {
	o.blame(name, "unsupported_parameter", format, args...)
}

// raw takes a member as it is written, or returns nil.
func (o *object) raw(name string) json.RawMessage {
	value := o.members[name]
	delete(o.members, name)
	if o.failed() || string(value) == "null" {
		return nil
	}
	return value
}

// take decodes a member, and reports whether it is there and sound.
func (o *object) take(name string, into any) bool {
	value := o.raw(name)
	return value != nil && o.decode(name, value, into)
}

// need is take for a member that must be there.
func (o *object) need(name string, into any) bool {
	ok := o.take(name, into)
	if !ok {
		o.blame(name, "missing_required_parameter", "is required")
	}
	return ok
}

func (o *object) decode(name string, value json.RawMessage, into any) bool {
	err := json.Unmarshal(value, into)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		o.blame(name, "invalid_type", "has a JSON %.40s where %s belongs", wrong.Value, describe(wrong.Type))
	} else if err != nil {
		o.invalid(name, "is invalid: %v", err)
	} else if string(value) == "null" {
		o.blame(name, "invalid_type", "must not be null")
	}
	return !o.failed()
}

func describe(t reflect.Type) string {
	switch t.Kind() {
	case reflect.Bool:
		return "true or false"
	case reflect.String:
		return "a string"
	case reflect.Float64:
		return "a number"
	case reflect.Slice:
		return "an array"
	case reflect.Map, reflect.Struct:
		return "an object"
	}
	return "an integer"
}

// takeWithin takes a number that must be from low to high.
func takeWithin[T int | float64](o *object, name string, into *T, low, high T) bool {
	var value T
	if !o.take(name, &value) {
		return false
	}
	if value < low || value > high {
		o.invalid(name, "is %v, and must be from %v to %v", value, low, high)
		return false
	}
	*into = value
	return true
}

// only takes a parameter that is supported with one value alone.
func only[T any](o *object, name string, want T) {
	var got T
	if o.take(name, &got) && !reflect.DeepEqual(got, want) {
		spelled, _ := json.Marshal(want)
		o.unsupported(name, "is supported only as %s", spelled)
	}
}

// ignore takes members that cannot change the result.
func (o *object) ignore(names ...string) {
	for _, name := range names {
		delete(o.members, name)
	}
}

// nested returns the object that is the value of a member, or of an element. It is empty if the value is nil.
func (o *object) nested(name string, value json.RawMessage) *object {
	inner := &object{path: o.path + name + ".", mistake: o.mistake}
	if value != nil {
		o.decode(name, value, &inner.members)
	}
	return inner
}

// child takes a member that is an object.
func (o *object) child(name string) *object { return o.nested(name, o.raw(name)) }

func (o *object) present() bool { return o.members != nil }

// end refuses the members that nobody has taken, and reports whether all is well.
func (o *object) end() bool {
	for _, name := range slices.Sorted(maps.Keys(o.members)) {
		if o.raw(name) != nil {
			o.unsupported(fmt.Sprintf("%.80s", name), "is not supported; leave it out")
		}
	}
	return !o.failed()
}

func element(name string, i int) string { return fmt.Sprintf("%s[%d]", name, i) }
