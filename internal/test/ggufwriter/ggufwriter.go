// Package ggufwriter writes GGUF files, for tests and benchmarks.
package ggufwriter

import (
	"bufio"
	"encoding/binary"
	"io"
	"maps"
	"reflect"
	"slices"
)

// Tensor describes a tensor. Data is called when its Size bytes are due, so a large model is never all in memory.
type Tensor struct {
	Name  string
	Type  uint32
	Shape []int // the outermost axis first
	Size  int
	Data  func() []byte
}

// Write writes a file of version 3. A key whose value is nil is left out.
func Write(w io.Writer, values map[string]any, tensors []Tensor) error {
	const alignment = 32
	keys := slices.DeleteFunc(slices.Sorted(maps.Keys(values)), func(key string) bool { return values[key] == nil })
	header := put([]byte("GGUF"), uint32(3), uint64(len(tensors)), uint64(len(keys)))
	for _, key := range keys {
		v := reflect.ValueOf(values[key])
		if header = put(header, key, typeOf(v.Type())); v.Kind() == reflect.Slice {
			header = put(header, typeOf(v.Type().Elem()), uint64(v.Len()))
		}
		header = put(header, values[key])
	}
	offset := 0
	for _, t := range tensors {
		header = put(header, t.Name, uint32(len(t.Shape)))
		for _, size := range slices.Backward(t.Shape) {
			header = put(header, uint64(size))
		}
		header = put(header, t.Type, uint64(offset))
		offset += (t.Size + alignment - 1) / alignment * alignment
	}

	out := bufio.NewWriter(w) // whose Flush reports any failure
	last, _ := out.Write(header)
	for _, t := range tensors {
		_, _ = out.Write(make([]byte, -last&(alignment-1)))
		last, _ = out.Write(t.Data())
	}
	return out.Flush()
}

// typeOf returns GGUF's number for a type of value.
func typeOf(t reflect.Type) uint32 {
	return uint32(slices.Index([]reflect.Kind{
		reflect.Uint8, reflect.Int8, reflect.Uint16, reflect.Int16, reflect.Uint32, reflect.Int32, reflect.Float32,
		reflect.Bool, reflect.String, reflect.Slice, reflect.Uint64, reflect.Int64, reflect.Float64,
	}, t.Kind()))
}

// put appends values. It panics for one that has no fixed size and is not text.
func put(data []byte, values ...any) []byte {
	for _, value := range values {
		switch value := value.(type) {
		case string:
			data = append(binary.LittleEndian.AppendUint64(data, uint64(len(value))), value...)
		case []string:
			for _, text := range value {
				data = put(data, text)
			}
		default:
			var err error
			if data, err = binary.Append(data, binary.LittleEndian, value); err != nil {
				panic(err)
			}
		}
	}
	return data
}
