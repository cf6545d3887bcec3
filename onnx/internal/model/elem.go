package model

import "fmt"

// Elem is the type of a tensor's elements.
type Elem int

// The element types that code refers to, numbered as in the file.
const (
	Undefined Elem = 0
	Float32   Elem = 1
	Uint8     Elem = 2
	Int8      Elem = 3
	Uint16    Elem = 4
	Int16     Elem = 5
	Int32     Elem = 6
	Int64     Elem = 7
	Bool      Elem = 9
	Float16   Elem = 10
	Float64   Elem = 11
	Uint32    Elem = 12
	Uint64    Elem = 13
	BFloat16  Elem = 16
	Uint4     Elem = 21
	Int4      Elem = 22
	Uint2     Elem = 25
	Int2      Elem = 26
)

var elems = []struct {
	name string
	bits int
}{
	{"undefined", 0}, {"float32", 32}, {"uint8", 8}, {"int8", 8}, {"uint16", 16}, {"int16", 16}, {"int32", 32},
	{"int64", 64}, {"string", 0}, {"bool", 8}, {"float16", 16}, {"float64", 64}, {"uint32", 32}, {"uint64", 64},
	{"complex64", 64}, {"complex128", 128}, {"bfloat16", 16}, {"float8e4m3fn", 8}, {"float8e4m3fnuz", 8},
	{"float8e5m2", 8}, {"float8e5m2fnuz", 8}, {"uint4", 4}, {"int4", 4}, {"float4e2m1", 4}, {"float8e8m0", 8},
	{"uint2", 2}, {"int2", 2},
}

func (e Elem) known() bool { return e >= 0 && int(e) < len(elems) }

// String returns the type's name, which is that of the tensor.DType if there is one.
func (e Elem) String() string {
	if !e.known() {
		return fmt.Sprintf("number %d", int(e))
	}
	return elems[e].name
}

// Bits returns the size of one element, or 0 if that is not fixed or not known.
func (e Elem) Bits() int {
	if !e.known() {
		return 0
	}
	return elems[e].bits
}
