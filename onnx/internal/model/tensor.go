package model

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"
)

// Tensor is an initializer, or the value of an attribute.
type Tensor struct {
	Name string
	Elem Elem
	Dims []int64

	// Raw is the elements, packed and little-endian, however the file lists them. It
	// may be an unaligned part of File, so read it through View.
	Raw  []byte
	File *File

	// External says where the elements are, as long as they are not in Raw. It is otherwise nil.
	External map[string]string

	Span Span // in the model's file
}

// ParseTensor reads a file that is one tensor.
func ParseTensor(file *File) (t *Tensor, err error) {
	p := &parser{file: file}
	err = file.View(func(data []byte) error {
		t = p.tensor(data)
		return p.err
	})
	return t, err
}

// View calls use with the elements, which last only for that call.
func (t *Tensor) View(use func(raw []byte) error) error {
	return t.File.View(func([]byte) error { return use(t.Raw) })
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

// Verify checks that Raw has the size that the type and shape say.
func (t *Tensor) Verify() error {
	if t.Len() < 0 {
		return fmt.Errorf("tensor %q has the impossible shape %v", t.Name, t.Dims)
	}
	want := (t.Len()*int64(t.Elem.Bits()) + 7) / 8
	if t.External == nil && t.Elem.Bits() > 0 && int64(len(t.Raw)) != want {
		return fmt.Errorf("tensor %q is %v%v, which takes %d bytes, but has %d", t.Name, t.Elem, t.Dims, want, len(t.Raw))
	}
	return nil
}

func (p *parser) tensor(message []byte) *Tensor {
	t := &Tensor{File: p.file, Span: p.span(message)}
	var integers []int64
	location, external := make(map[string]string), false
	for f := range p.fields(message) {
		switch f.number {
		case 1:
			t.Dims = f.appendInts(t.Dims)
		case 2:
			t.Elem = Elem(f.small())
		case 3:
			p.failf("a tensor is in segments")
		case 4:
			t.add(f.fixed(4))
		case 5, 7, 11:
			integers = f.appendInts(integers)
		case 8:
			t.Name = f.text()
		case 9:
			t.add(f.bytes())
		case 10:
			t.add(f.fixed(8))
		case 13:
			f.addPair(&location)
		case 14:
			external = f.int() == 1
		}
	}
	// An integer holds one element, the bits of a narrow float, or a byte of smaller elements.
	size := min((t.Elem.Bits()+7)/8, 8)
	for _, v := range integers {
		var word [8]byte
		binary.LittleEndian.PutUint64(word[:], uint64(v))
		t.Raw = append(t.Raw, word[:size]...)
	}
	if external {
		t.External = location
	}
	if err := t.Verify(); err != nil {
		p.failf("%w", err)
	}
	return t
}

// add appends to the elements. The first part is not copied.
func (t *Tensor) add(part []byte) {
	if t.Raw == nil {
		t.Raw = slices.Clip(part)
	} else {
		t.Raw = append(t.Raw, part...)
	}
}
