package tensor

import (
	"math"
	"reflect"
	"unsafe"

	"github.com/reprise/reprise/backend/hostmem"
	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/internal/exec"
	"github.com/reprise/reprise/internal/trace"
)

// Element is a Go type that a tensor can be made from and read as. A float64 is
// stored as float32, and an int as int32.
type Element interface {
	~float32 | ~float64 | ~int | ~int8 | ~int16 | ~int32 | ~int64 | ~uint8 | ~uint16 | ~uint32 | ~uint64 | ~bool
}

// storedAs has the type that each kind of Element is stored as.
var storedAs = map[reflect.Kind]ir.DType{
	reflect.Float32: ir.Float32, reflect.Float64: ir.Float32, reflect.Int: ir.Int32, reflect.Bool: ir.Bool,
	reflect.Int8: ir.Int8, reflect.Int16: ir.Int16, reflect.Int32: ir.Int32, reflect.Int64: ir.Int64,
	reflect.Uint8: ir.Uint8, reflect.Uint16: ir.Uint16, reflect.Uint32: ir.Uint32, reflect.Uint64: ir.Uint64,
}

// holds reports whether a kind of Element, other than the one that dt stores,
// has every value of dt. An int is taken to have 64 bits.
func holds(kind reflect.Kind, dt ir.DType) bool {
	switch {
	case dt == ir.Bool:
		return true
	case kind == reflect.Float32:
		return dt.IsFloat() || dt.Size() <= 2
	case kind == reflect.Float64:
		return dt.Size() <= 4
	case kind == reflect.Int:
		return dt.IsInt() && dt != ir.Uint64
	}
	to := storedAs[kind]
	return dt.IsInt() && dt.Size() < to.Size() && (dt.IsUnsigned() || !to.IsUnsigned())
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
	dt := storedAs[kind]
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
	exact := dt == storedAs[kind]
	if !exact && !holds(kind, dt) {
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
	case unsafe.Sizeof(out[0]) == 1: // a value that fits has the same bits, signed or not
		widen(as[int8](out), dt, data)
	case unsafe.Sizeof(out[0]) == 2:
		widen(as[int16](out), dt, data)
	case unsafe.Sizeof(out[0]) == 8:
		widen(as[int64](out), dt, data)
	case dt == ir.Int64 || dt == ir.Uint32: // into a 32-bit int
		return nil, trace.Errorf(name, "int cannot hold every %v on this processor; ask for int64", dt)
	default:
		widen(as[int32](out), dt, data)
	}
	return out, nil
}

func widen[T float32 | float64 | int8 | int16 | int32 | int64](out []T, dt ir.DType, data []byte) {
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
