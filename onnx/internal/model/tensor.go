package model

import (
	"encoding/binary"
	"fmt"
	"math"
)

// Tensor is an initializer, or the value of an attribute.
type Tensor struct {
	Name string
	Elem Elem
	Dims []int64

	// The elements, packed and little-endian however the file lists them, are Raw or
	// else a part of a file, which may be unaligned. Read them through View.
	Raw    []byte
	file   *File
	stored Span // in file

	// External says where the elements are, until they have been attached. It is otherwise nil.
	External map[string]string

	Span Span // in the model's file

	outside bool // the elements are in another file
	sparse  bool // the message at Span is a sparse tensor
}

// ParseTensor reads a file that is one tensor.
func ParseTensor(file *File) (t *Tensor, err error) {
	err = file.view(file.whole(), func(data []byte) error {
		p := &parser{file: file, data: data}
		t = p.tensor(data)
		return p.err
	})
	return t, err
}

// View calls use with the elements, which last only for that call.
func (t *Tensor) View(use func(raw []byte) error) error {
	if t.External != nil {
		return fmt.Errorf("the external data of tensor %q is missing", t.Name)
	}
	if t.file == nil {
		return use(t.Raw)
	}
	return t.file.view(t.stored, use)
}

// length returns the number of bytes that View gives.
func (t *Tensor) length() int64 { return int64(len(t.Raw) + t.stored.End - t.stored.Start) }

// elements returns those of a tensor that p has just parsed.
func (p *parser) elements(t *Tensor) []byte {
	if t.file == nil {
		return t.Raw
	}
	return p.data[t.stored.Start:t.stored.End]
}

// Len returns the number of elements, or −1 if no tensor has such sizes.
func (t *Tensor) Len() int64 {
	const most = math.MaxInt64 / 128 // so that the bits can be counted
	count := int64(1)
	for _, size := range t.Dims {
		if size < 0 || size > 0 && count > most/size {
			return -1
		}
		count *= size
	}
	return count
}

// Size returns the number of bytes that the type and shape call for.
func (t *Tensor) Size() int64 { return (t.Len()*int64(t.Elem.Bits()) + 7) / 8 }

// Verify checks that the elements have the size that the type and shape say.
func (t *Tensor) Verify() error {
	if len(t.Dims) > maxAxes {
		return fmt.Errorf("tensor %q has %d axes", t.Name, len(t.Dims))
	}
	if t.Len() < 0 {
		return fmt.Errorf("tensor %q has the impossible shape %v", t.Name, t.Dims)
	}
	want := t.Size()
	if t.External == nil && t.Elem.Bits() > 0 && t.length() != want {
		return fmt.Errorf("tensor %q is %v%v, which takes %d bytes, but has %d", t.Name, t.Elem, t.Dims, want, t.length())
	}
	return nil
}

func (p *parser) tensor(message []byte) *Tensor {
	t := &Tensor{Span: p.span(message)}
	p.spend(structBytes)
	location, parts, listed := map[string]string{}, 0, false
	for f := range p.fields(message) {
		switch f.number {
		case 1:
			t.Dims = f.appendInts(t.Dims)
		case 2:
			t.Elem = Elem(f.small())
		case 3:
			p.failf("a tensor is in segments")
		case 4, 9, 10:
			t.file, t.stored, parts = p.file, p.span(f.packed()), parts+1
		case 5, 7, 11:
			listed = true
		case 8:
			t.Name = f.name()
		case 13:
			f.addPair(&location)
		case 14:
			t.outside = f.int() == 1
		}
	}
	if t.outside {
		t.External = location
	} else if listed || parts > 1 {
		t.Raw, t.file, t.stored = p.join(t, message), nil, Span{}
	}
	if err := t.Verify(); err != nil {
		p.failf("%w", err)
	}
	p.tensors = append(p.tensors, t)
	return t
}

// packed returns the bytes of one of a tensor's fields of floats or raw data.
func (f field) packed() []byte {
	switch f.number {
	case 4:
		return f.fixed(4)
	case 10:
		return f.fixed(8)
	}
	return f.bytes()
}

// join packs the elements of a tensor that lists them as integers, or in several parts.
func (p *parser) join(t *Tensor, message []byte) []byte {
	room := min(max(t.Size(), 0), 8*int64(len(message)))
	if t.Elem.Bits() == 0 || !p.spend(room) {
		return nil
	}
	raw := make([]byte, 0, room)
	add := func(part []byte) {
		if len(part) > cap(raw)-len(raw) {
			p.failf("tensor %q has more elements than its shape, %v", t.Name, t.Dims)
		} else {
			raw = append(raw, part...)
		}
	}
	// An integer holds one element, the bits of a narrow float, or a byte of smaller elements.
	size := min((t.Elem.Bits()+7)/8, 8)
	var word [8]byte
	for f := range p.fields(message) {
		switch f.number {
		case 4, 9, 10:
			add(f.packed())
		case 5, 7, 11:
			for v := range f.ints {
				binary.LittleEndian.PutUint64(word[:], uint64(v))
				add(word[:size])
			}
		}
	}
	return raw
}
