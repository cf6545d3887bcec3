package model

import (
	"encoding/binary"
	"slices"
)

// parseSparse reads a sparse tensor, and makes it dense if its parts are in the file and its elements are whole bytes.
func parseSparse(message field) (t *Tensor, expanded bool) {
	p, values, indices := message.p, new(Tensor), new(Tensor)
	t = &Tensor{Span: p.span(message.data), sparse: true}
	before := len(p.tensors)
	for f := range message.fields() {
		switch f.number {
		case 1:
			values = p.tensor(f.bytes())
		case 2:
			indices = p.tensor(f.bytes())
		case 3:
			t.Dims = f.appendInts(t.Dims)
		}
	}
	t.Name, t.Elem, p.tensors = values.Name, values.Elem, p.tensors[:before]
	size := int64(t.Elem.Bits() / 8)
	if p.err != nil || size == 0 || values.outside || indices.outside {
		return t, false
	}
	// An index is a position among all the elements, or one along each axis.
	count, sizes := values.Len(), t.Dims
	if len(indices.Dims) == 1 {
		sizes = []int64{t.Len()}
	}
	if t.Len() < 0 || len(t.Dims) > maxAxes || count > 0 && (indices.Elem != Int64 || indices.Len() != count*int64(len(sizes))) {
		p.failf("the shape, values and indices of sparse tensor %q do not agree", t.Name)
	}
	if p.err != nil || !p.spend(t.Size()) {
		return t, false
	}
	t.Raw = make([]byte, t.Size())
	rest := p.elements(indices)
	for value := range slices.Chunk(p.elements(values), int(size)) {
		position := int64(0)
		for _, length := range sizes {
			index := int64(binary.LittleEndian.Uint64(rest))
			if index < 0 || index >= length {
				p.failf("sparse tensor %q has the index %d, outside its shape", t.Name, index)
				return t, false
			}
			position, rest = position*length+index, rest[8:]
		}
		copy(t.Raw[position*size:], value)
	}
	p.tensors = append(p.tensors, t)
	return t, true
}
