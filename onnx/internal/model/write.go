package model

import (
	"fmt"
	"io"
	"slices"
	"strconv"

	"google.golang.org/protobuf/encoding/protowire"
)

// denseField is the number of a graph's field for initializers that are not sparse.
const denseField = 5

// Elements writes a tensor's elements, packed and little-endian.
type Elements func(w io.Writer) error

// rewrite is a model's file with new elements for some tensors. All else is copied, even what Parse skips.
type rewrite struct {
	*Model
	changed  map[*Tensor]Elements
	location string // the name of the one file that gets all the external data
}

// hasExternal reports whether any of a model's tensors were in other files.
func (m *Model) hasExternal() bool {
	return slices.ContainsFunc(m.Tensors, func(t *Tensor) bool { return t.outside })
}

// offsets returns where each external tensor goes. A large one starts where any system can map it.
func (r *rewrite) offsets() map[*Tensor]int64 {
	offsets, end := make(map[*Tensor]int64), int64(0)
	for _, t := range r.Tensors {
		alignment := int64(64)
		if t.length() >= smallFile {
			alignment = 64 << 10
		}
		if t.outside {
			offsets[t] = (end + alignment - 1) / alignment * alignment
			end = offsets[t] + t.length()
		}
	}
	return offsets
}

// writeData writes the file of external data.
func (r *rewrite) writeData(w io.Writer) error {
	offsets, end := r.offsets(), int64(0)
	for _, t := range r.Tensors {
		if !t.outside {
			continue
		}
		if _, err := w.Write(make([]byte, offsets[t]-end)); err != nil {
			return err
		}
		if err := r.writeElements(w, t); err != nil {
			return err
		}
		end = offsets[t] + t.length()
	}
	return nil
}

func (r *rewrite) writeElements(w io.Writer, t *Tensor) (err error) {
	if changed := r.changed[t]; changed != nil {
		err = changed(w)
	} else {
		err = t.View(func(raw []byte) error {
			_, err := w.Write(raw)
			return err
		})
	}
	if err != nil {
		return fmt.Errorf("tensor %q: %w", t.Name, err)
	}
	return nil
}

// chunk is a part of a new file: some bytes, and then a tensor's elements if there is one.
type chunk struct {
	data   []byte
	tensor *Tensor
}

func sizeOf(chunks []chunk) (size int64) {
	for _, c := range chunks {
		if size += int64(len(c.data)); c.tensor != nil {
			size += c.tensor.length()
		}
	}
	return size
}

// writeModel writes the model's own file.
func (r *rewrite) writeModel(w io.Writer) error {
	s := &splicer{parser: &parser{file: r.File}, location: r.location, offsets: r.offsets()}
	s.pending = slices.DeleteFunc(slices.Clone(r.Tensors), func(t *Tensor) bool {
		return t.Span.Start == t.Span.End || !t.outside && r.changed[t] == nil
	})
	return r.File.view(r.File.whole(), func(data []byte) error {
		s.data = data
		chunks := s.splice(data)
		if s.err != nil {
			return s.err
		}
		if size := sizeOf(chunks); size > MaxFile {
			return fmt.Errorf("it would have %d bytes, and the limit is %d; export the model with external data", size, MaxFile)
		}
		for _, c := range chunks {
			_, err := w.Write(c.data)
			if err == nil && c.tensor != nil {
				err = r.writeElements(w, c.tensor)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// splicer replaces tensors, and corrects the lengths of the messages around them.
type splicer struct {
	*parser
	pending  []*Tensor // in the file's order
	location string
	offsets  map[*Tensor]int64
}

func (s *splicer) splice(message []byte) (chunks []chunk) {
	whole := s.span(message)
	copied := whole.Start
	for f := range s.fields(message) {
		if f.wire != protowire.BytesType || len(s.pending) == 0 || s.span(f.data).End < s.pending[0].Span.End {
			continue
		}
		var inner []chunk
		if t := s.pending[0]; s.span(f.data) == t.Span {
			inner, s.pending = s.encode(t, f.data), s.pending[1:]
			if t.sparse {
				f.number = denseField
			}
		} else {
			inner = s.splice(f.data)
		}
		chunks = append(chunks, chunk{data: s.data[copied:f.whole.Start]}, chunk{data: appendHeader(nil, f.number, sizeOf(inner))})
		chunks, copied = append(chunks, inner...), f.whole.End
	}
	return append(chunks, chunk{data: s.data[copied:whole.End]})
}

// encode returns a tensor's message, with all that the old one had but for its elements and their place.
func (s *splicer) encode(t *Tensor, old []byte) []chunk {
	var data []byte
	if t.sparse {
		for _, size := range t.Dims {
			data = appendInt(data, 1, size)
		}
		data, old = appendText(appendInt(data, 2, int64(t.Elem)), 8, t.Name), nil
	}
	for f := range s.fields(old) {
		if !slices.Contains([]protowire.Number{4, 5, 7, 9, 10, 11, 13, 14}, f.number) {
			data = append(data, s.data[f.whole.Start:f.whole.End]...)
		}
	}
	if !t.outside {
		return []chunk{{appendHeader(data, 9, t.length()), t}}
	}
	for _, pair := range [][2]string{{"location", s.location}, {"offset", strconv.FormatInt(s.offsets[t], 10)}, {"length", strconv.FormatInt(t.length(), 10)}} {
		data = appendText(data, 13, string(appendText(appendText(nil, 1, pair[0]), 2, pair[1])))
	}
	return []chunk{{data: appendInt(data, 14, 1)}}
}

func appendHeader(data []byte, number protowire.Number, size int64) []byte {
	return protowire.AppendVarint(protowire.AppendTag(data, number, protowire.BytesType), uint64(size))
}

func appendText(data []byte, number protowire.Number, text string) []byte {
	return append(appendHeader(data, number, int64(len(text))), text...)
}

func appendInt(data []byte, number protowire.Number, v int64) []byte {
	return protowire.AppendVarint(protowire.AppendTag(data, number, protowire.VarintType), uint64(v))
}
