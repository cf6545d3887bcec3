package model

import (
	"encoding/binary"
	"fmt"
	"iter"
	"math"

	"google.golang.org/protobuf/encoding/protowire"
)

// parser reads messages. After its first error, every message seems empty.
type parser struct {
	file    *File
	data    []byte // all of it, while it is in view
	depth   int
	spent   int64 // bytes of memory, reckoned generously
	tensors []*Tensor
	err     error
}

// spend counts memory that is about to be allocated, and reports whether to go on.
func (p *parser) spend(bytes int64) bool {
	if p.spent += bytes; p.spent > MaxMemory+int64(len(p.data)) {
		p.failf("reading it takes %d MiB more memory than its own size, which is the limit", MaxMemory>>20)
	}
	return p.err == nil
}

func (p *parser) failf(format string, args ...any) {
	if p.err == nil {
		p.err = fmt.Errorf(format, args...)
	}
}

// span returns where a part of the file is. Every part has the capacity to reach the file's end.
func (p *parser) span(part []byte) Span {
	start := len(p.data) - cap(part)
	return Span{start, start + len(part)}
}

// field is one field of a message.
type field struct {
	p      *parser
	number protowire.Number
	wire   protowire.Type
	scalar uint64
	data   []byte
	whole  Span // with its tag and length
}

// fields yields a message's fields in order.
func (p *parser) fields(message []byte) iter.Seq[field] {
	return func(yield func(field) bool) {
		if p.depth++; p.depth > MaxNesting {
			p.failf("its messages nest more than %d deep", MaxNesting)
		}
		defer func() { p.depth-- }()
		p.spend(structBytes)
		for rest := message; len(rest) > 0 && p.err == nil; {
			f, size := p.next(rest)
			if size < 0 {
				p.failf("at byte %d: %w", p.span(rest).Start, protowire.ParseError(size))
				return
			}
			if f.whole, rest = p.span(rest[:size]), rest[size:]; !yield(f) {
				return
			}
		}
	}
}

// next returns the first field of data, and its size or protowire's error code.
func (p *parser) next(data []byte) (f field, size int) {
	var tag int
	f.p = p
	if f.number, f.wire, tag = protowire.ConsumeTag(data); tag < 0 {
		return f, tag
	}
	switch data = data[tag:]; f.wire {
	case protowire.VarintType:
		f.scalar, size = protowire.ConsumeVarint(data)
	case protowire.BytesType:
		f.data, size = protowire.ConsumeBytes(data)
	default:
		if size = protowire.ConsumeFieldValue(f.number, f.wire, data); size > 0 {
			f.data = data[:size]
		}
	}
	if size < 0 {
		return f, size
	}
	return f, tag + size
}

func (f field) is(wire protowire.Type) bool {
	if f.wire != wire {
		f.p.failf("field %d of a message has wire type %d, not %d", f.number, f.wire, wire)
	}
	return f.wire == wire
}

func (f field) int() int64 {
	f.is(protowire.VarintType)
	return int64(f.scalar)
}

// small returns a number that fits an int on every processor, or the nearest that does.
func (f field) small() int { return int(min(max(f.int(), math.MinInt32), math.MaxInt32)) }

func (f field) bytes() []byte {
	if !f.is(protowire.BytesType) {
		return nil
	}
	return f.data
}

func (f field) text() string {
	if !f.p.spend(2*stringBytes + int64(len(f.data))) {
		return ""
	}
	return string(f.bytes())
}

// name is text that is looked up and repeated, and so must be short.
func (f field) name() string {
	if len(f.data) > MaxName {
		f.p.failf("a name has %d bytes, and the limit is %d", len(f.data), MaxName)
	}
	return f.text()
}

func (f field) fields() iter.Seq[field] { return f.p.fields(f.bytes()) }

// ints yields the integers of a repeated field, packed or not.
func (f field) ints(yield func(int64) bool) {
	if f.wire != protowire.BytesType {
		yield(f.int())
		return
	}
	for rest := f.data; len(rest) > 0 && f.p.err == nil; {
		v, size := protowire.ConsumeVarint(rest)
		if size < 0 {
			f.p.failf("at byte %d: %w", f.p.span(rest).Start, protowire.ParseError(size))
		}
		if size < 0 || !yield(int64(v)) {
			return
		}
		rest = rest[size:]
	}
}

func (f field) appendInts(list []int64) []int64 {
	for v := range f.ints {
		if f.p.spend(2 * 8) {
			list = append(list, v)
		}
	}
	return list
}

// fixed returns the bytes of a repeated field of floats of 4 or 8 bytes, packed or not.
func (f field) fixed(size int) []byte {
	if f.wire == protowire.VarintType || f.wire == protowire.StartGroupType || len(f.data)%size != 0 {
		f.p.failf("field %d of a message is not floats of %d bytes", f.number, size)
		return nil
	}
	return f.data
}

func (f field) appendFloats(list []float32) []float32 {
	for rest := f.fixed(4); len(rest) > 0 && f.p.spend(2*4); rest = rest[4:] {
		list = append(list, math.Float32frombits(binary.LittleEndian.Uint32(rest)))
	}
	return list
}

// addPair adds a message of a key and a value to a map, which it makes if need be.
func (f field) addPair(to *map[string]string) {
	var key, value string
	for f := range f.fields() {
		switch f.number {
		case 1:
			key = f.text()
		case 2:
			value = f.text()
		}
	}
	if *to == nil {
		*to = make(map[string]string)
	}
	(*to)[key] = value
}
