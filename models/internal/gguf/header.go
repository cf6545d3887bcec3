package gguf

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"math/bits"
	"slices"
)

// The limits are several times what the largest models need.
const (
	maxHeader  = 64 << 20 // bytes, in all the parts together
	maxEntries = 1 << 16  // keys, and tensors, in a part
	maxName    = 1 << 10  // bytes of a key, or of a tensor's name
	maxAxes    = 4
	maxParts   = 1 << 10
)

// A header is what a file has before its tensors' bytes: "GGUF", a version, the numbers
// of tensors and of keys, each key with its value, and each tensor's description.
type header struct {
	values  map[string]any
	tensors []*Tensor
	bytes   int64
}

// impostors are what is often found in place of a GGUF file.
var impostors = []struct{ prefix, message string }{
	{"version https://git-lfs", "it is a Git LFS pointer, not the model; fetch that with `git lfs pull`"},
	{"<!doctype", "it is a web page, not GGUF; download the file itself"},
	{"<html", "it is a web page, not GGUF; download the file itself"},
	{"lmgg", "it is in GGML's format from before GGUF; get a newer file"},
	{"tjgg", "it is in GGML's format from before GGUF; get a newer file"},
}

var errCut = errors.New("it is cut off or damaged: its header runs past the end of the file; copy or download it again")

// readHeader reads at most limit bytes of a file of some size, and checks all that they claim.
func readHeader(file io.ReaderAt, size, limit int64) (*header, error) {
	d := &decoder{in: bufio.NewReaderSize(io.NewSectionReader(file, 0, size), 64<<10), size: size, limit: limit}
	if first, _ := d.in.Peek(32); !bytes.HasPrefix(first, []byte(magic)) && size >= int64(len(magic)) {
		for _, other := range impostors {
			if bytes.HasPrefix(bytes.ToLower(bytes.TrimSpace(first)), []byte(other.prefix)) {
				return nil, errors.New(other.message)
			}
		}
		return nil, errors.New(`it is not a GGUF file: it does not start with "GGUF"`)
	}
	d.uint32()
	switch version := d.uint32(); {
	case d.err != nil:
		return nil, d.err
	case version != 0 && version&0xffff == 0:
		return nil, Unsupported("it is big-endian, which is not supported; convert it with gguf-convert-endian")
	case version != 2 && version != 3:
		return nil, Unsupported(fmt.Sprintf("it has version %d of GGUF, and only 2 and 3 are supported; convert the model again", version))
	}
	tensors, keys := d.uint64(), d.uint64()
	if max(tensors, keys) > maxEntries {
		return nil, fmt.Errorf("it is damaged: it claims %d tensors and %d keys, and the limit is %d of each", tensors, keys, maxEntries)
	}
	h := &header{values: make(map[string]any)}
	for ; keys > 0 && d.err == nil; keys-- {
		key := d.name()
		if h.values[key] != nil {
			return nil, fmt.Errorf("it is damaged: it has the key %q twice", key)
		}
		h.values[key] = d.value(key)
	}
	for ; tensors > 0 && d.err == nil; tensors-- {
		h.tensors = append(h.tensors, d.tensor())
	}
	if h.bytes = d.at; d.err != nil {
		return nil, d.err
	}
	return h, h.place(size)
}

// place makes the tensors' offsets those in the file, in which they must lie apart.
func (h *header) place(size int64) error {
	m := &Metadata{Values: h.values}
	alignment := int64(m.Int("general.alignment", 32))
	if m.Err() != nil || alignment < 1 || bits.OnesCount64(uint64(alignment)) != 1 {
		return errors.New("it is damaged: general.alignment is not a power of two")
	}
	start := (h.bytes + alignment - 1) / alignment * alignment
	slices.SortStableFunc(h.tensors, func(a, b *Tensor) int { return cmp.Compare(a.offset, b.offset) })
	end := int64(0)
	for _, t := range h.tensors {
		switch {
		case t.offset < end || t.offset%alignment != 0:
			return fmt.Errorf("it is damaged: tensor %q is not aligned, or overlaps the one before it", t.Name)
		case t.offset > size || t.Bytes() > size-start-t.offset:
			return fmt.Errorf("it is cut off: tensor %q ends past the end of the file; copy or download it again", t.Name)
		}
		end = t.offset + t.Bytes()
		t.offset += start
	}
	return nil
}

// A decoder reads little-endian values. After a failure it returns zeros.
type decoder struct {
	in              *bufio.Reader
	at, size, limit int64
	scratch         []byte
	err             error
}

func (d *decoder) failf(format string, args ...any) {
	if d.err == nil {
		d.err = fmt.Errorf("it is damaged: "+format, args...)
	}
}

// has reports whether some elements can follow. Nothing is allocated for them before that is known.
func (d *decoder) has(count, each uint64) bool {
	switch {
	case d.err != nil:
	case count > uint64(d.size-d.at)/each:
		d.err = errCut
	case count > uint64(d.limit-d.at)/each:
		d.err = fmt.Errorf("its header is damaged, or over the limit of %d MiB", maxHeader>>20)
	}
	return d.err == nil
}

// next returns some bytes, which last until the next call, or nil.
func (d *decoder) next(n uint64) []byte {
	if !d.has(n, 1) {
		return nil
	}
	d.at += int64(n)
	d.scratch = slices.Grow(d.scratch[:0], int(n))[:n]
	if _, d.err = io.ReadFull(d.in, d.scratch); d.err != nil {
		return nil
	}
	return d.scratch
}

func (d *decoder) uint32() uint32 {
	if b := d.next(4); b != nil {
		return binary.LittleEndian.Uint32(b)
	}
	return 0
}

func (d *decoder) uint64() uint64 { return uint64(d.uint32()) | uint64(d.uint32())<<32 }

func (d *decoder) string() string { return string(d.next(d.uint64())) }

func (d *decoder) name() string {
	n := d.uint64()
	if n > maxName {
		d.failf("a name has %d bytes, and the limit is %d", n, maxName)
	}
	return string(d.next(n))
}

// readers has the types of values, by their numbers. Each reads one value, or an array of some.
var readers = [...]func(d *decoder, count uint64, array bool) any{
	numbers[uint8], numbers[int8], numbers[uint16], numbers[int16], numbers[uint32], numbers[int32], numbers[float32], numbers[bool],
	texts, arrayType: nil, numbers[uint64], numbers[int64], numbers[float64],
}

const arrayType = 9

func (d *decoder) value(key string) any {
	kind, count := d.uint32(), uint64(1)
	array := kind == arrayType
	if array {
		kind, count = d.uint32(), d.uint64()
	}
	switch {
	case kind >= uint32(len(readers)):
		d.failf("%q is of an unknown type", key)
	case kind == arrayType: // the format allows it, but llama.cpp does not read it either
		d.err = cmp.Or(d.err, error(Unsupported(fmt.Sprintf("%q is an array of arrays, which is not supported", key))))
	default:
		return readers[kind](d, count, array)
	}
	return nil
}

func numbers[T any](d *decoder, count uint64, array bool) any {
	var zero T
	each := uint64(binary.Size(zero))
	if !d.has(count, each) {
		return nil
	}
	values := make([]T, count)
	_, _ = binary.Decode(d.next(count*each), binary.LittleEndian, values) // it fails only if d has
	return oneOrAll(values, array)
}

func texts(d *decoder, count uint64, array bool) any {
	if !d.has(count, 8) {
		return nil
	}
	values := make([]string, count)
	for i := range values {
		values[i] = d.string()
	}
	return oneOrAll(values, array)
}

func oneOrAll[T any](values []T, array bool) any {
	if array {
		return values
	}
	return values[0]
}

func (d *decoder) tensor() *Tensor {
	t := &Tensor{Name: d.name()}
	axes, elements := d.uint32(), uint64(1)
	if axes < 1 || axes > maxAxes {
		d.failf("tensor %q has %d axes, and must have 1 to %d", t.Name, axes, maxAxes)
	}
	for ; axes > 0 && d.err == nil; axes-- {
		size := d.uint64()
		if size < 1 || size > math.MaxInt32/elements {
			d.failf("tensor %q is empty, or past the limit of 2³¹−1 elements", t.Name)
			return t
		}
		elements *= size
		t.Shape = slices.Insert(t.Shape, 0, int(size)) // the file has the innermost axis first
	}
	t.Type, t.offset = Type(d.uint32()), int64(d.uint64())
	if block := types[t.Type].weights; d.err == nil && block > 0 && t.Shape[len(t.Shape)-1]%block != 0 {
		d.failf("the rows of tensor %q are not whole blocks of %v", t.Name, t.Type)
	}
	return t
}
