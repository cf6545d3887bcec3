// Package watch tells when a model has changed, so that what was compiled or
// computed from it is not used again.
//
// A model's layers are plain structs, which anyone may assign to. So a [Snapshot]
// keeps a copy of each field, and compares memory: that is quick enough to do
// before every token, where walking the model again would not be.
package watch

import (
	"bytes"
	"path"
	"reflect"
	"slices"
	"strings"
	"unsafe"

	"github.com/reprise/reprise/internal/exec"
	"github.com/reprise/reprise/internal/tree"
	"github.com/reprise/reprise/tensor"
)

// A Snapshot is a model's structure at one time: its exported fields, and any
// others whose types lead to a variable. It is safe for many goroutines.
type Snapshot struct {
	fields    []field
	variables []*exec.Variable
	foreign   bool
}

// A field is the memory of one of the model's fields, and a copy from when the snapshot
// was taken. The copy has the field's type, so the garbage collector keeps what it
// points to, and a new layer cannot get an old one's address.
type field struct{ now, was []byte }

// Take returns a snapshot of the model that a pointer leads to.
func Take(model any) *Snapshot {
	w := walker{Snapshot: new(Snapshot), seen: make(tree.Seen)}
	w.walk(reflect.ValueOf(model), false)
	return w.Snapshot
}

// Changed reports whether a field has been given another value, as by adding an
// adapter or quantising a layer.
func (s *Snapshot) Changed() bool {
	return slices.ContainsFunc(s.fields, func(f field) bool { return !bytes.Equal(f.now, f.was) })
}

// Writes grows whenever one of the model's variables is written.
func (s *Snapshot) Writes() (count int64) {
	for _, v := range s.variables {
		count += v.Writes()
	}
	return count
}

// Foreign reports whether the model has a decoder or a layer from outside this module.
// That may depend on what a snapshot cannot see, such as a global or a closure.
func (s *Snapshot) Foreign() bool { return s.foreign }

var (
	variableType = reflect.TypeFor[*tensor.Variable]()
	module       = path.Dir(variableType.Elem().PkgPath())
)

// own reports whether a type is one of this module's layers.
func own(t reflect.Type) bool {
	from := t.PkgPath()
	return from == module+"/nn" || from == module+"/models" || strings.HasPrefix(from, module+"/models/") && !strings.HasSuffix(from, "_test")
}

type walker struct {
	*Snapshot
	seen tree.Seen
}

// walk copies a value, and all that it leads to. If remembered is set, the value
// itself is within a struct or an array that has been copied whole.
func (w walker) walk(v reflect.Value, remembered bool) {
	kind := v.Kind()
	// Our own layers are compared whole, which is quicker. Another struct may have a lock or a counter.
	if !remembered && v.CanAddr() && (kind != reflect.Struct || own(v.Type())) {
		w.remember(v.Type(), v.Addr().UnsafePointer())
		remembered = true
	}
	switch {
	case w.seen.Exhausted(v):
	case v.Type() == variableType:
		w.variables = append(w.variables, (*exec.Variable)(v.UnsafePointer()))
	case kind == reflect.Pointer:
		w.walk(v.Elem(), false)
	case kind == reflect.Interface && !v.IsNil():
		layer := v.Elem().Type()
		if layer.Kind() == reflect.Pointer {
			layer = layer.Elem()
		}
		w.foreign = w.foreign || !own(layer)
		w.walk(v.Elem(), false)
	case kind == reflect.Struct:
		for f, part := range v.Fields() {
			if f.IsExported() || f.Anonymous || tree.Holds(f.Type) {
				w.walk(part, remembered)
			}
		}
	case kind == reflect.Slice && v.Type().Elem().Kind() <= reflect.Complex128:
		// Only a foreign layer has a table of numbers, and it may be long.
	case kind == reflect.Slice || kind == reflect.Array:
		for i := range v.Len() {
			w.walk(v.Index(i), remembered && kind == reflect.Array)
		}
	case kind == reflect.Map:
		for _, value := range v.Seq2() {
			w.walk(value, false)
		}
	}
}

func (w walker) remember(t reflect.Type, at unsafe.Pointer) {
	was := reflect.New(t)
	was.Elem().Set(reflect.NewAt(t, at).Elem())
	w.fields = append(w.fields, field{unsafe.Slice((*byte)(at), t.Size()), unsafe.Slice((*byte)(was.UnsafePointer()), t.Size())})
}
