package weights

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"strconv"
	"unicode/utf8"

	"github.com/reprise/reprise/internal/trace"
	"github.com/reprise/reprise/tensor"
)

// A safetensors file is the length of its header, the header in JSON, and then
// the tensors' little-endian elements, with no gap and no overlap.
const (
	lengthBytes = 8
	maxHeader   = 32 << 20
	metadataKey = "__metadata__"

	// versionKey is in the metadata of each file that this package writes.
	versionKey = "reprise.version"
	version    = 1
)

// dtypes has the format's types that a tensor can have.
var dtypes = map[string]tensor.DType{
	"F32": tensor.Float32, "F16": tensor.Float16, "BF16": tensor.BFloat16,
	"I32": tensor.Int32, "I64": tensor.Int64, "U8": tensor.Uint8, "BOOL": tensor.Bool,
	"I8": tensor.Int8, "I16": tensor.Int16, "U16": tensor.Uint16, "U32": tensor.Uint32, "U64": tensor.Uint64,
}

// otherBits has the sizes of the rest. They do no harm in a file until they are asked for.
var otherBits = map[string]int{
	"F64": 64, "C64": 64,
	"F8_E4M3": 8, "F8_E5M2": 8, "F8_E8M0": 8, "F8_E4M3FNUZ": 8, "F8_E5M2FNUZ": 8,
	"F6_E2M3": 6, "F6_E3M2": 6, "F4": 4,
}

// entry is what a header says of one tensor.
type entry struct {
	DType   string  `json:"dtype"`
	Shape   []int   `json:"shape"`
	Offsets []int64 `json:"data_offsets"` // its first byte and its end, counted from the header's end
}

// bits returns the size of an element, or 0 if the type is unknown.
func (e entry) bits() int {
	if dt, ok := dtypes[e.DType]; ok {
		return 8 * dt.Size()
	}
	return otherBits[e.DType]
}

type header struct {
	entries  map[string]entry
	metadata map[string]string
	start    int64 // of the elements in the file
}

// impostors are what is often found in place of a safetensors file.
var impostors = []struct{ prefix, message string }{
	{"version https://git-lfs", "it is a Git LFS pointer, not the weights; fetch them with `git lfs pull`"},
	{"PK\x03\x04", "it is a zip archive, as torch.save writes, not safetensors; convert it with Python's safetensors.torch.save_file"},
	{"GGUF", "it is GGUF, not safetensors; use the model's safetensors files"},
	{"<!doctype", "it is a web page, not safetensors; download the file itself"},
	{"<html", "it is a web page, not safetensors; download the file itself"},
}

// readHeader reads the header of a file of a given size, and checks all that it claims.
func readHeader(file io.ReaderAt, size int64) (header, error) {
	first := make([]byte, min(size, 64))
	if _, err := file.ReadAt(first, 0); err != nil {
		return header{}, err
	}
	if size <= lengthBytes {
		return header{}, fmt.Errorf("it has only %d bytes, so it is empty or cut off; copy or download it again", size)
	}
	length := binary.LittleEndian.Uint64(first)
	if length > uint64(size-lengthBytes) || length > maxHeader {
		return header{}, badLength(first, length, size)
	}
	text := make([]byte, length)
	if _, err := file.ReadAt(text, lengthBytes); err != nil {
		return header{}, err
	}
	h := header{entries: make(map[string]entry), start: lengthBytes + int64(length)}
	if err := h.parse(text); err != nil {
		return header{}, err
	}
	if v, ours := h.metadata[versionKey]; ours && v != strconv.Itoa(version) {
		return header{}, fmt.Errorf("it has version %.20q of Reprise's format, and this release reads version %d; use a newer release", v, version)
	}
	return h, h.checkLayout(size - h.start)
}

// impostor says what a file is, if its first bytes show that.
func impostor(first []byte) error {
	text := bytes.ToLower(bytes.TrimLeft(first, "\ufeff \r\n"))
	for _, other := range impostors {
		if bytes.HasPrefix(text, bytes.ToLower([]byte(other.prefix))) {
			return errors.New(other.message)
		}
	}
	return nil
}

// badLength says why a file's first bytes are not the length of its header.
func badLength(first []byte, length uint64, size int64) error {
	switch other := impostor(first); {
	case other != nil:
		return other
	case first[lengthBytes] != '{':
		return errors.New("it is not a safetensors file: it does not start with a header")
	case length > maxHeader:
		return fmt.Errorf("its header claims %d bytes, and the limit is %d MiB", length, maxHeader>>20)
	}
	return fmt.Errorf("it is cut off: its header has %d bytes, and the whole file %d; copy or download it again", length, size)
}

// parse goes name by name, since decoding into a map would hide one that is repeated.
func (h *header) parse(text []byte) error {
	if err := json.Unmarshal(text, new(json.RawMessage)); err != nil {
		return fmt.Errorf("its header is not JSON: %w", err)
	}
	d := json.NewDecoder(bytes.NewReader(text))
	if open, _ := d.Token(); open != json.Delim('{') {
		return errors.New("its header is not a JSON object")
	}
	for d.More() {
		key, _ := d.Token() // valid JSON has a string here
		name := key.(string)
		if name == metadataKey {
			if err := d.Decode(&h.metadata); err != nil {
				return fmt.Errorf("its metadata must be strings: %w", err)
			}
			continue
		}
		if _, repeated := h.entries[name]; repeated {
			return fmt.Errorf("tensor %.200q is in it twice", name)
		}
		var e entry
		err := d.Decode(&e)
		if err == nil {
			err = e.check()
		}
		if err != nil {
			return fmt.Errorf("tensor %.200q: %w", name, err)
		}
		h.entries[name] = e
	}
	return nil
}

func (e entry) check() error {
	switch {
	case e.bits() == 0:
		return fmt.Errorf("its type, %.20q, is unknown", e.DType)
	case e.Shape == nil:
		return errors.New("it has no shape")
	case len(e.Shape) > trace.MaxRank:
		return fmt.Errorf("it has %d axes, and the limit is %d", len(e.Shape), trace.MaxRank)
	case len(e.Offsets) != 2:
		return fmt.Errorf("it has %d offsets, not 2", len(e.Offsets))
	case e.Offsets[0] < 0 || e.Offsets[1] < e.Offsets[0]:
		return fmt.Errorf("its offsets, %v, are negative or reversed", e.Offsets)
	}
	// Axes of size 0 are left out at first, so that they hide no absurd size.
	elements := int64(1)
	for _, size := range e.Shape {
		if size < 0 {
			return fmt.Errorf("its shape, %v, has a negative size", e.Shape)
		}
		if int64(size) > math.MaxInt32/elements {
			return fmt.Errorf("its shape, %v, is past the limit of 2³¹−1 elements", e.Shape)
		}
		elements *= int64(max(size, 1))
	}
	if slices.Contains(e.Shape, 0) {
		elements = 0
	}
	if need, has := (elements*int64(e.bits())+7)/8, e.Offsets[1]-e.Offsets[0]; need != has {
		return fmt.Errorf("%s%v takes %d bytes, but its offsets give it %d", e.DType, e.Shape, need, has)
	}
	return nil
}

// checkLayout checks that the tensors fill the size bytes after the header exactly.
func (h *header) checkLayout(size int64) error {
	names := slices.SortedFunc(maps.Keys(h.entries), func(a, b string) int {
		return cmp.Or(slices.Compare(h.entries[a].Offsets, h.entries[b].Offsets), cmp.Compare(a, b))
	})
	end := int64(0)
	for _, name := range names {
		offsets := h.entries[name].Offsets
		switch {
		case offsets[0] < end:
			return fmt.Errorf("tensor %.200q overlaps the one before it", name)
		case offsets[0] > end:
			return fmt.Errorf("tensor %.200q starts at offset %d, but the data before it ends at %d", name, offsets[0], end)
		case offsets[1] > size:
			return fmt.Errorf("it is cut off: tensor %.200q ends %d bytes past the end of the file; copy or download it again",
				name, offsets[1]-size)
		}
		end = offsets[1]
	}
	if end < size {
		return fmt.Errorf("it has %d bytes after its last tensor; copy or download it again", size-end)
	}
	return nil
}

// encode returns all that goes before the elements, which then start aligned.
func (h *header) encode() ([]byte, error) {
	for key, value := range h.metadata {
		if !utf8.ValidString(key) || !utf8.ValidString(value) {
			return nil, fmt.Errorf("the metadata %.200q: %.200q is not UTF-8; encode other bytes in base64", key, value)
		}
	}
	object := map[string]any{metadataKey: h.metadata}
	for name, e := range h.entries {
		object[name] = e
	}
	text, err := json.Marshal(object)
	if err != nil {
		return nil, err
	}
	text = append(text, bytes.Repeat([]byte{' '}, -len(text)&7)...)
	if len(text) > maxHeader {
		return nil, fmt.Errorf("the header would have %d bytes, and the limit is %d MiB", len(text), maxHeader>>20)
	}
	return append(binary.LittleEndian.AppendUint64(nil, uint64(len(text))), text...), nil
}
