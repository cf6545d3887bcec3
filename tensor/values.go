package tensor

import (
	"math"
	"reflect"
	"slices"
	"unsafe"

	"github.com/reprise/reprise/backend/hostmem"
	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/internal/exec"
	"github.com/reprise/reprise/internal/trace"
)

// Element is a Go type that a tensor can be made from and read as. A float64 is
// stored as float32, and an int as int32.
type Element interface {
	~float32 | ~float64 | ~int | ~int32 | ~int64 | ~uint8 | ~bool
}

// goTypes has the type that each kind of Element is stored as, and the other
// types whose every value it can hold.
var goTypes = map[reflect.Kind]struct {
	stored ir.DType
	holds  []ir.DType
}{
	reflect.Float32: {ir.Float32, []ir.DType{ir.Float16, ir.BFloat16, ir.Uint8, ir.Bool}},
	reflect.Float64: {ir.Float32, []ir.DType{ir.Float16, ir.BFloat16, ir.Int32, ir.Uint8, ir.Bool}},
	reflect.Int:     {ir.Int32, []ir.DType{ir.Int64, ir.Uint8, ir.Bool}},
	reflect.Int32:   {ir.Int32, []ir.DType{ir.Uint8, ir.Bool}},
	reflect.Int64:   {ir.Int64, []ir.DType{ir.Int32, ir.Uint8, ir.Bool}},
	reflect.Uint8:   {ir.Uint8, []ir.DType{ir.Bool}},
	reflect.Bool:    {ir.Bool, nil},
}

// as returns the memory of a slice as elements of another type.
func as[To, From any](s []From) []To {
	bytes := uintptr(len(s)) * unsafe.Sizeof(s[0])
	return unsafe.Slice((*To)(unsafe.Pointer(unsafe.SliceData(s))), bytes/unsafe.Sizeof(*new(To)))
}

// From returns a tensor with a copy of data, in row-major order. Without dims
// it is a vector. One of dims may be −1, as in [Tensor.Reshape].
func From[T Element](data []T, dims ...int) *Tensor {
	if len(dims) == 0 {
		dims = []int{len(data)}
	}
	o := begin("From")
	return fromSlice(o, data, o.inferred(dims, len(data)))
}

// Scalar returns a tensor with no axes.
func Scalar[T Element](v T) *Tensor { return fromSlice(begin("Scalar"), []T{v}, nil) }

func fromSlice[T Element](o op, data []T, shape ir.Shape) *Tensor {
	kind := reflect.TypeFor[T]().Kind()
	dt := goTypes[kind].stored
	bytes, err := hostmem.Bytes(len(data) * dt.Size())
	trace.Must("From", err)
	switch kind {
	case reflect.Float64:
		out := as[float32](bytes)
		for i, v := range as[float64](data) {
			out[i] = float32(v)
		}
	case reflect.Int:
		out := as[int32](bytes)
		for i, v := range as[int](data) {
			if v < math.MinInt32 || v > math.MaxInt32 {
				o.Failf("element %d, %d, does not fit the int32 that an int is stored as; use int64", i, v)
			}
			out[i] = int32(v)
		}
	default:
		copy(bytes, as[byte](data))
	}
	return (*Tensor)(trace.FromBlob(dt, shape, exec.HostBlob(bytes)))
}

// bytes evaluates t.
func (t *Tensor) bytes(name string) ([]byte, error) {
	b, err := t.state().Value()
	if err != nil {
		return nil, trace.Blame(name, err)
	}
	defer b.Release()
	data, err := b.Bytes()
	return data, trace.Blame(name, err)
}

// Values evaluates t and returns its elements, in row-major order. T may be
// wider than t's type, but not narrower.
func Values[T Element](t *Tensor) ([]T, error) { return read[T]("Values", t) }

func read[T Element](name string, t *Tensor) ([]T, error) {
	data, err := t.bytes(name)
	if err != nil {
		return nil, err
	}
	kind, dt := reflect.TypeFor[T]().Kind(), t.node().DType
	exact := dt == goTypes[kind].stored
	if !exact && !slices.Contains(goTypes[kind].holds, dt) {
		return nil, trace.Errorf(name, "%v cannot hold every %v; ask for a wider type, or convert with Cast", kind, dt)
	}
	out, err := hostmem.Make[T](t.Len())
	if err != nil {
		return nil, trace.Blame(name, err)
	}
	switch {
	case exact && int(unsafe.Sizeof(out[0])) == dt.Size():
		copy(as[byte](out), data)
	case kind == reflect.Float32:
		widen(as[float32](out), dt, data)
	case kind == reflect.Float64:
		widen(as[float64](out), dt, data)
	case kind == reflect.Uint8:
		widen(as[uint8](out), dt, data)
	case unsafe.Sizeof(out[0]) == 8:
		widen(as[int64](out), dt, data)
	case dt == ir.Int64: // into a 32-bit int
		return nil, trace.Errorf(name, "int cannot hold every int64 on this processor; ask for int64")
	default:
		widen(as[int32](out), dt, data)
	}
	return out, nil
}

func widen[T float32 | float64 | uint8 | int32 | int64](out []T, dt ir.DType, data []byte) {
	for i := range out {
		if s := dt.At(data, i); dt.IsFloat() {
			out[i] = T(s.Float())
		} else {
			out[i] = T(s)
		}
	}
}

// Item evaluates a tensor of one element and returns it. A bool is 0 or 1.
func (t *Tensor) Item() (float64, error) {
	if t.state().Usable() == nil && t.Len() != 1 {
		return 0, trace.Errorf("Item "+t.node().Shape.String(), "the tensor has %d elements, not one; use Values", t.Len())
	}
	data, err := t.bytes("Item")
	if err != nil {
		return 0, err
	}
	dt := t.node().DType
	return dt.Float64(dt.At(data, 0)), nil
}
