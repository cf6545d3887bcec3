package tree

import (
	"encoding/binary"
	"fmt"
	"math"
	"reflect"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/internal/exec"
	"github.com/reprise/reprise/internal/trace"
	"github.com/reprise/reprise/tensor"
)

// Signature is all that a traced function can know of a value: its structure,
// its plain values, the type and shape of each tensor and variable, and which
// variables are the same. Reading one again reuses its memory.
type Signature struct {
	Key       []byte           // equal for two values of one type only if their signatures are
	Tensors   []*trace.Tensor  // in order
	Variables []*exec.Variable // in order, each once

	// Fields is the signature in words. It is filled only if Describe is set.
	Fields   []Field
	Describe bool

	leaves    int // tensors and variables met, ever
	path      []step
	positions map[int]int // by ID: where each variable is in Variables
}

// Field is one part of a signature.
type Field struct {
	Path, Text string

	// These are set for a tensor, whose Shape is then not nil.
	DType ir.DType
	Shape ir.Shape
}

// step is one level of a path: a struct's field, a map's key, or an index.
type step struct {
	in    reflect.Value
	index int
	key   reflect.Value
}

// Read sets s to v's signature.
func (s *Signature) Read(v reflect.Value) error {
	s.Reset()
	return s.walk(v, 0)
}

// Reset lets go of what s last read.
func (s *Signature) Reset() {
	clear(s.Tensors)
	clear(s.Variables)
	clear(s.path[:cap(s.path)])
	clear(s.positions)
	s.Key, s.Tensors, s.Variables, s.path, s.Fields = s.Key[:0], s.Tensors[:0], s.Variables[:0], s.path[:0], nil
}

// Position returns where a variable that was read is in Variables.
func (s *Signature) Position(v *exec.Variable) int { return s.positions[v.ID()] }

func (s *Signature) name() string {
	var b strings.Builder
	for _, p := range s.path {
		switch p.in.Kind() {
		case reflect.Struct:
			b.WriteString("." + p.in.Type().Field(p.index).Name)
		case reflect.Map:
			b.WriteString("[" + printable(fmt.Sprint(p.key)) + "]")
		default:
			fmt.Fprintf(&b, "[%d]", p.index)
		}
	}
	return strings.TrimPrefix(b.String(), ".")
}

// Subject returns a path as the subject of a sentence.
func Subject(path string) string {
	if path == "" {
		return "the value"
	}
	return "field " + path
}

// printable quotes a key that would break a message's line, or drive a terminal.
func printable(key string) string {
	if quoted := strconv.Quote(key); quoted[1:len(quoted)-1] != key {
		return quoted
	}
	return key
}

func (s *Signature) failf(format string, args ...any) error {
	return fmt.Errorf("%s %w", Subject(s.name()), fmt.Errorf(format, args...))
}

func (s *Signature) put(v uint64) { s.Key = binary.AppendUvarint(s.Key, v) }

// note adds to the description. Callers check Describe first, so that a call
// that needs none allocates nothing.
func (s *Signature) note(format string, args ...any) {
	s.Fields = append(s.Fields, Field{Path: s.name(), Text: fmt.Sprintf(format, args...)})
}

func (s *Signature) into(p step, v reflect.Value, depth int) error {
	s.path = append(s.path, p)
	err := s.walk(v, depth+1)
	s.path = s.path[:len(s.path)-1]
	return err
}

func (s *Signature) walk(v reflect.Value, depth int) error {
	if depth > MaxDepth {
		start := Signature{path: s.path[:min(len(s.path), 3)]}
		return start.failf("nests more than %d deep, or refers to itself", MaxDepth)
	}
	if isNil(v) {
		if s.put(0); s.Describe {
			s.note("nil")
		}
		return nil
	}
	s.put(1)
	switch v.Kind() {
	case reflect.Pointer:
		if v.Type() == tensorType || v.Type() == variableType {
			return s.leaf(v)
		}
		leaves := s.leaves
		if err := s.walk(v.Elem(), depth+1); err != nil || v.CanInterface() || s.leaves == leaves {
			return err
		}
		return s.failf("embeds a pointer to a type that is not exported, so the engine cannot reach its tensors; export the type, or embed it by value")
	case reflect.Interface:
		if s.put(typeID(v.Elem().Type())); s.Describe {
			s.note("a %v", v.Elem().Type())
		}
		return s.walk(v.Elem(), depth+1)
	case reflect.Struct:
		if v.Type() == tensorType.Elem() || v.Type() == variableType.Elem() {
			return s.failf("is a %v; use a pointer to it", v.Type())
		}
		for i := range v.NumField() {
			if err := s.into(step{in: v, index: i}, v.Field(i), depth); err != nil {
				return err
			}
		}
		return nil
	case reflect.Slice, reflect.Array, reflect.Map:
		return s.collection(v, depth)
	}
	return s.plain(v)
}

func (s *Signature) collection(v reflect.Value, depth int) error {
	if s.put(uint64(v.Len())); s.Describe {
		s.note("of length %d", v.Len())
	}
	if v.Kind() != reflect.Map {
		for i := range v.Len() {
			if err := s.into(step{in: v, index: i}, v.Index(i), depth); err != nil {
				return err
			}
		}
		return nil
	}
	for _, entry := range Entries(v) {
		leaves := s.leaves
		if err := s.walk(entry.Key, depth+1); err != nil {
			return err
		}
		if s.leaves != leaves {
			return s.failf("has a tensor or a variable as a key; only a map's values may be")
		}
		if err := s.into(step{in: v, key: entry.Key}, entry.Value, depth); err != nil {
			return err
		}
	}
	return nil
}

func (s *Signature) plain(v reflect.Value) error {
	switch {
	case v.CanInt():
		s.put(uint64(v.Int()))
	case v.CanUint():
		s.put(v.Uint())
	case v.CanFloat():
		s.put(math.Float64bits(v.Float()))
	case v.CanComplex():
		s.put(math.Float64bits(real(v.Complex())))
		s.put(math.Float64bits(imag(v.Complex())))
	case v.Kind() == reflect.Bool:
		s.put(uint64(ir.Flag(v.Bool())))
	case v.Kind() == reflect.String:
		s.put(uint64(v.Len()))
		s.Key = append(s.Key, v.String()...)
	default:
		return s.failf("is a %v, which cannot be part of a signature; have the function close over it instead", v.Kind())
	}
	if s.Describe {
		s.note("%#v", v)
	}
	return nil
}

func (s *Signature) leaf(v reflect.Value) error {
	s.leaves++
	if !v.CanInterface() {
		return s.failf("is a %v that is not exported, so the engine cannot reach it; export the field", v.Type())
	}
	if t, ok := v.Interface().(*tensor.Tensor); ok {
		handle := (*trace.Tensor)(t)
		if handle.Node() == nil {
			return s.failf("is a zero Tensor; make one with tensor.From")
		}
		n := handle.Node()
		s.Tensors = append(s.Tensors, handle)
		if s.array(n.DType, n.Shape); s.Describe {
			s.Fields = append(s.Fields, Field{s.name(), fmt.Sprintf("%v%v", n.DType, n.Shape), n.DType, append(ir.Shape{}, n.Shape...)})
		}
		return nil
	}
	variable := (*exec.Variable)(v.Interface().(*tensor.Variable))
	position, seen := s.positions[variable.ID()]
	if !seen {
		if s.positions == nil {
			s.positions = make(map[int]int)
		}
		position = len(s.Variables)
		s.positions[variable.ID()], s.Variables = position, append(s.Variables, variable)
	}
	sharded := variable.Spread() == exec.Sharded
	s.put(uint64(4*position + 2*ir.Flag(sharded) + ir.Flag(variable.Trainable())))
	if s.array(variable.DType(), variable.Shape()); s.Describe {
		kind := [...]string{"variable", "parameter"}[ir.Flag(variable.Trainable())]
		if sharded {
			kind = "sharded " + kind
		}
		s.note("%s %d, %v%v", kind, position, variable.DType(), variable.Shape())
	}
	return nil
}

func (s *Signature) array(dt ir.DType, shape ir.Shape) {
	s.put(uint64(len(shape))<<8 | uint64(dt))
	for _, size := range shape {
		s.put(uint64(size))
	}
}

var (
	typeIDs    sync.Map // by reflect.Type
	lastTypeID atomic.Uint64
)

// typeID tells apart the types found in interfaces, whose names may be alike.
func typeID(t reflect.Type) uint64 {
	id, ok := typeIDs.Load(t)
	if !ok {
		id, _ = typeIDs.LoadOrStore(t, lastTypeID.Add(1))
	}
	return id.(uint64)
}
