package tile

import (
	"unsafe"

	"github.com/reprise/reprise/backend/cpu/internal/simd"
	"github.com/reprise/reprise/internal/ir"
)

// mover carries elements between an operand and a row of a block. Steps and
// places count elements.
type mover struct {
	line func(dst, src unsafe.Pointer, dstStep, srcStep, n int)

	// pick sets dst[j] to src[start+places[j]], or to zero if that is negative.
	pick func(dst, src unsafe.Pointer, start int, places []int)

	// put stores src[j] in dst[start+places[j]].
	put func(dst, src unsafe.Pointer, start int, places []int)
}

// sized holds the functions that need to know only the size of an element.
type sized struct {
	mover
	copy, fill, where blockFunc
}

var bySize = [9]*sized{
	1: sizedFor[uint8](),
	2: sizedFor[uint16](),
	4: {sizedFor[uint32]().mover, copyWords, withScalar(simd.Fill), ternary(simd.Where)},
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
		mover: mover{line[T], pick[T], put[T]},
		copy:  unary(func(dst, a []T) { copy(dst, a) }),
		fill:  withScalar(fill[T]),
		where: ternary(where[T]),
	}
}

func line[T any](dst, src unsafe.Pointer, dstStep, srcStep, n int) {
	if dstStep == 1 && srcStep == 1 {
		copy(Slice[T](dst, n), Slice[T](src, n))
		return
	}
	for j := range n {
		*at[T](dst, j*dstStep) = *at[T](src, j*srcStep)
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
		line: func(dst, src unsafe.Pointer, dstStep, _, n int) {
			if dstStep == 1 {
				add(Slice[T](dst, n), Slice[T](dst, n), Slice[T](src, n))
				return
			}
			for j, x := range Slice[T](src, n) {
				*at[T](dst, j*dstStep) += x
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
