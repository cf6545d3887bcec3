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

	// gather sets dst[j] to the element of src that at names for it, and scatter stores src[j] in that of dst.
	gather, scatter func(dst, src unsafe.Pointer, at lookup)
}

// A lookup names element j·step + indices[j]·stride for each j, with the index clamped to [0, limit).
type lookup struct {
	indices             []int32
	step, stride, limit int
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
	4: {mover{patchWords, pick[uint32], put[uint32], gatherWords, scatter[uint32]}, copyWords, withScalar(simd.Fill), ternary(simd.Where)},
	8: sizedFor[uint64](),
}

var adders = [ir.NumDTypes]*mover{
	ir.Float32: adder(simd.Add),
	ir.Int32:   adder(simd.IntAdd.Ints),
	ir.Int64:   adder(simd.IntAdd.Longs),
}

func at[T any](p unsafe.Pointer, i int) *T {
	return (*T)(unsafe.Add(p, i*int(unsafe.Sizeof(*new(T)))))
}

func sizedFor[T simd.Integer]() *sized {
	return &sized{
		mover: mover{patch[T], pick[T], put[T], gather[T], scatter[T]},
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
	case dst.step == 1 && (src.step == 0 || src.step == -1) && cols >= 8:
		for i := range rows {
			to, from := unsafe.Slice(at[float32](dst.data, i*dst.stride), cols), i*src.stride
			if src.step == 0 {
				simd.Fill(to, *at[float32](src.data, from))
			} else {
				simd.Reverse(to, unsafe.Slice(at[float32](src.data, from+1-cols), cols))
			}
		}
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

func gather[T any](dst, src unsafe.Pointer, l lookup) {
	row, last := Slice[T](dst, len(l.indices)), l.limit-1
	for j, index := range l.indices {
		row[j] = *at[T](src, j*l.step+min(max(int(index), 0), last)*l.stride)
	}
}

func gatherWords(dst, src unsafe.Pointer, l lookup) {
	n := len(l.indices)
	if l.step < 0 || l.stride < 0 {
		gather[uint32](dst, src, l)
		return
	}
	simd.Gather(Slice[float32](dst, n), Slice[float32](src, (n-1)*l.step+(l.limit-1)*l.stride+1), l.indices, l.step, l.stride, l.limit)
}

func scatter[T any](dst, src unsafe.Pointer, l lookup) {
	row, last := Slice[T](src, len(l.indices)), l.limit-1
	for j, index := range l.indices {
		*at[T](dst, j*l.step+min(max(int(index), 0), last)*l.stride) = row[j]
	}
}

// scatterAdd is a function of its own so that its loop has all the registers. It finds four places
// before it stores to any, since a load may have to wait until the places of earlier stores are known.
//
//go:noinline
func scatterAdd[T number](dst, src unsafe.Pointer, l lookup) {
	row, last, step, stride := Slice[T](src, len(l.indices)), l.limit-1, l.step, l.stride
	place := func(j int) *T {
		i := int(l.indices[j])
		if uint(i) > uint(last) {
			i = min(max(i, 0), last)
		}
		return (*T)(unsafe.Add(dst, (j*step+i*stride)*int(unsafe.Sizeof(row[0]))))
	}
	j := 0
	for ; j+4 <= len(row); j += 4 {
		a, b, c, d, x := place(j), place(j+1), place(j+2), place(j+3), (*[4]T)(row[j:])
		*a += x[0]
		*b += x[1]
		*c += x[2]
		*d += x[3]
	}
	for ; j < len(row); j++ {
		*place(j) += row[j]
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
		scatter: scatterAdd[T],
		put: func(dst, src unsafe.Pointer, start int, places []int) {
			for j, x := range Slice[T](src, len(places)) {
				*at[T](dst, start+places[j]) += x
			}
		},
	}
}

// fill doubles what it has written, once there is enough for copy to be quicker.
func fill[T any](dst []T, x T) {
	done := min(len(dst), 16)
	for i := range dst[:done] {
		dst[i] = x
	}
	for done < len(dst) {
		done += copy(dst[done:], dst[:done])
	}
}

// where has no branch, which a mask would often send the wrong way.
func where[T simd.Integer](dst []T, mask []byte, a, b []T) {
	mask, a, b = mask[:len(dst)], a[:len(dst)], b[:len(dst)]
	for i := range dst {
		set := T(-int(mask[i]) >> 8)
		dst[i] = b[i] ^ (a[i]^b[i])&set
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
