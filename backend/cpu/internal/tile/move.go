package tile

import (
	"unsafe"

	"github.com/reprise/reprise/backend/cpu/internal/simd"
	"github.com/reprise/reprise/graph/ir"
)

// mover carries elements between an operand and a row of a block. Steps and
// places count elements.
type mover struct {
	patch func(dst, src strided, rows, cols int)

	// pick sets dst[j] to src[start+places[j]], or to zero if that is negative.
	pick func(dst, src unsafe.Pointer, start int, places []int)

	// put stores src[j] in dst[start+places[j]].
	put func(dst, src unsafe.Pointer, start int, places []int)
}

// strided is a matrix whose rows need not be contiguous.
type strided struct {
	data         unsafe.Pointer
	stride, step int // between rows, and along one
}

// sized holds the functions that need to know only the size of an element.
type sized struct {
	mover
	copy, fill, where blockFunc
}

var bySize = [9]*sized{
	1: sizedFor[uint8](),
	2: sizedFor[uint16](),
	4: {mover{patchWords, pick[uint32], put[uint32]}, copyWords, withScalar(simd.Fill), ternary(simd.Where)},
	8: sizedFor[uint64](),
}

var adders = [ir.NumDTypes]*mover{
	ir.Float32: adder(simd.Add),
	ir.Int32:   adder(add[int32]),
	ir.Int64:   adder(add[int64]),
}

func at[T any](p unsafe.Pointer, i int) *T {
	return (*T)(unsafe.Add(p, i*int(unsafe.Sizeof(*new(T)))))
}

func sizedFor[T any]() *sized {
	return &sized{
		mover: mover{patch[T], pick[T], put[T]},
		copy:  unary(func(dst, a []T) { copy(dst, a) }),
		fill:  withScalar(fill[T]),
		where: ternary(where[T]),
	}
}

func patch[T any](dst, src strided, rows, cols int) {
	for i := range rows {
		to, from := at[T](dst.data, i*dst.stride), at[T](src.data, i*src.stride)
		if dst.step == 1 && src.step == 1 {
			copy(unsafe.Slice(to, cols), unsafe.Slice(from, cols))
		} else {
			copySteps(to, from, dst.step, src.step, cols)
		}
	}
}

// copySteps is a function of its own so that its loop has all the registers.
//
//go:noinline
func copySteps[T any](dst, src *T, dstStep, srcStep, n int) {
	for to, from := 0, 0; n > 0; to, from, n = to+dstStep, from+srcStep, n-1 {
		*at[T](unsafe.Pointer(dst), to) = *at[T](unsafe.Pointer(src), from)
	}
}

func patchWords(dst, src strided, rows, cols int) {
	switch forwards := dst.step == 1 && dst.stride >= 0 && src.stride >= 0; {
	case forwards && src.step == 1 && rows > 1:
		copyWords(Block{dst.data, 4 * dst.stride}, Block{src.data, 4 * src.stride}, Block{}, Block{}, rows, cols)
	case forwards && src.step == 2 && rows*cols >= 16:
		to, _ := Block{dst.data, 4 * dst.stride}.words(rows, cols)
		from, _ := Block{src.data, 4 * src.stride}.words(rows, 2*cols-1)
		simd.CopyPlanes(simd.Planes{Data: to, Row: dst.stride}, simd.Planes{Data: from, Row: src.stride}, 2, 1, rows, cols)
	default:
		patch[uint32](dst, src, rows, cols)
	}
}

func pick[T any](dst, src unsafe.Pointer, start int, places []int) {
	row := Slice[T](dst, len(places))
	for j, place := range places {
		var x T
		if start+place >= 0 {
			x = *at[T](src, start+place)
		}
		row[j] = x
	}
}

func put[T any](dst, src unsafe.Pointer, start int, places []int) {
	for j, x := range Slice[T](src, len(places)) {
		*at[T](dst, start+places[j]) = x
	}
}

// adder returns a mover whose stores add to what is there.
func adder[T number](add func(dst, a, b []T)) *mover {
	return &mover{
		patch: func(dst, src strided, rows, cols int) {
			for i := range rows {
				to, from := at[T](dst.data, i*dst.stride), unsafe.Slice(at[T](src.data, i*src.stride), cols)
				if dst.step == 1 {
					add(unsafe.Slice(to, cols), unsafe.Slice(to, cols), from)
					continue
				}
				for j, x := range from {
					*at[T](unsafe.Pointer(to), j*dst.step) += x
				}
			}
		},
		put: func(dst, src unsafe.Pointer, start int, places []int) {
			for j, x := range Slice[T](src, len(places)) {
				*at[T](dst, start+places[j]) += x
			}
		},
	}
}

func fill[T any](dst []T, x T) {
	for i := range dst {
		dst[i] = x
	}
}

func where[T any](dst []T, mask []byte, a, b []T) {
	for i := range dst {
		x := b[i]
		if mask[i] != 0 {
			x = a[i]
		}
		dst[i] = x
	}
}

// words returns the memory of an h×w block of four-byte elements, and its stride.
func (b Block) words(h, w int) ([]float32, int) {
	stride := b.Stride / 4
	return Slice[float32](b.Data, (h-1)*stride+w), stride
}

func copyWords(dst, a, _, _ Block, h, w int) {
	to, toStride := dst.words(h, w)
	from, fromStride := a.words(h, w)
	simd.CopyRows(to, toStride, from, fromStride, h, w)
}

// transpose sets dst to the transpose of the h×w block src.
func transpose(dst, src Block, h, w int) {
	to, toStride := dst.words(w, h)
	from, fromStride := src.words(h, w)
	simd.Transpose(to, toStride, from, fromStride, h, w)
}
