package archive_test

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/engine/internal/archive"
)

// These helpers follow docs/formats.md, and share no code with the package.

const start = "\x89REPRISE\r\n\x1a\n\x01\x00\x00\x00"

func sealed(body []byte) []byte {
	sum := sha256.Sum256(body)
	return slices.Concat(body, sum[:])
}

func joined(sections ...[]byte) []byte {
	body := []byte(start)
	for _, s := range sections {
		body = append(binary.LittleEndian.AppendUint64(body, uint64(len(s))), s...)
	}
	return sealed(body)
}

// split returns the sections of a file, as far as they are whole.
func split(file []byte) (sections [][]byte) {
	for rest := file[min(len(start), len(file)):]; len(rest) >= 8+sha256.Size; {
		size := binary.LittleEndian.Uint64(rest)
		if size > uint64(len(rest)-8-sha256.Size) {
			break
		}
		sections, rest = append(sections, rest[8:8+size]), rest[8+size:]
	}
	return sections
}

// list is encoded with its count, and record without.
type (
	list   []any
	record []any
)

func encoded(values ...any) (data []byte) {
	for _, v := range values {
		switch v := v.(type) {
		case int:
			data = binary.AppendVarint(data, int64(v))
		case int64:
			data = binary.AppendVarint(data, v)
		case string:
			data = append(binary.AppendVarint(data, int64(len(v))), v...)
		case list:
			data = append(binary.AppendVarint(data, int64(len(v))), encoded(v...)...)
		case record:
			data = append(data, encoded(v...)...)
		}
	}
	return data
}

func read(file []byte) (*archive.File, error) {
	return archive.Read(bytes.NewReader(file), int64(len(file)))
}

func node(op, dtype string, shape, operands, settings list, more ...any) record {
	return append(record{op, dtype, shape, operands, settings, 0}, more...)
}

// handmade is a file whose function adds its input to a variable, and returns
// node 3: the sum of the variable and a constant.
type handmade struct {
	variables, constants list
	elements             [][]byte
	nodes                list
	in, out              record
	state, writes        list
	stream               record
}

func newHandmade() *handmade {
	return &handmade{
		variables: list{record{"v", "f32", list{2}, 1}},
		constants: list{record{"f32", list{2}}},
		elements:  [][]byte{make([]byte, 8), make([]byte, 8)},
		nodes: list{
			node("param", "f32", list{2}, nil, nil), node("param", "f32", list{2}, nil, nil), node("data", "f32", list{2}, nil, nil, 0),
			node("add", "f32", list{2}, list{1, 2}, nil), node("add", "f32", list{2}, list{0, 1}, nil),
		},
		in: record{"tensor", 0}, out: record{"tensor", 3},
		state: list{record{1, 0}}, writes: list{record{1, 4}}, stream: record{0},
	}
}

func (h *handmade) signature() []byte {
	return encoded("f", 0, list{record{"", "", "", 0}}, h.nodes, h.in, h.out, h.state, h.writes, h.stream)
}

func (h *handmade) file() []byte {
	return joined(append([][]byte{encoded(h.variables, h.constants, "", list{}), h.signature()}, h.elements...)...)
}

func TestEveryTruncationAndChangedByteIsAnError(t *testing.T) {
	file := newHandmade().file()
	_, err := read(file)
	require.NoError(t, err)
	for i := range file {
		_, err := read(file[:i])
		require.Error(t, err, "cut at %d", i)
		for _, change := range []byte{1, 2, 4, 8, 16, 32, 64, 128, 255} {
			damaged := slices.Clone(file)
			damaged[i] ^= change
			if _, err := read(damaged); err == nil {
				t.Fatalf("byte %d was changed by %#x", i, change)
			}
		}
	}
	_, err = read(append(file, 0))
	assert.Error(t, err)
}

func TestAnUnreadableFileSaysWhy(t *testing.T) {
	h := newHandmade()
	file, tables := h.file(), split(h.file())[0]
	for want, bad := range map[string][]byte{
		"not a file that engine.Export wrote":      []byte("<html>"),
		"git lfs pull":                             []byte("version https://git-lfs.github.com/spec/v1\n"),
		"line endings":                             bytes.ReplaceAll(file, []byte("\r\n"), []byte("\n")),
		"of version 2, and this Reprise reads ver": bytes.Replace(file, []byte("\n\x01"), []byte("\n\x02"), 1),
		"cut short":                                file[:len(file)-40],
		"checksum is wrong":                        bytes.Replace(file, []byte("add"), []byte("mul"), 1),
		"over 4096 signatures":                     joined(tables, bytes.Repeat(h.signature(), 4097), h.elements[0], h.elements[1]),
		"must be from 0 to 1048576":                joined(encoded(1<<30), nil),
		"ends early":                               joined(encoded(1<<20), nil),
	} {
		_, err := read(bad)
		assert.ErrorContains(t, err, want)
	}

	// A header over its limit is refused before it is read.
	_, err := archive.Read(bytes.NewReader(binary.LittleEndian.AppendUint64([]byte(start), 1<<30)), 1<<31)
	assert.ErrorContains(t, err, "over its limit")
}

func TestNonsenseWithARightChecksumIsAnError(t *testing.T) {
	// as makes node 3 an op of the variable, and keeps the constant in use.
	as := func(op, dtype string, shape, operands, settings list, more ...any) func(*handmade) {
		return func(h *handmade) {
			h.nodes[3], h.nodes[4] = node(op, dtype, shape, operands, settings, more...), node("add", "f32", list{2}, list{0, 2}, nil)
		}
	}
	deep := record{"tensor", 0}
	for range 200 {
		deep = record{"list", list{deep}}
	}
	one, two := list{1}, list{2}
	for _, c := range []struct {
		want   string
		change func(*handmade)
	}{
		{`the op "fft"; upgrade Reprise`, as("fft", "f32", two, one, nil)},
		{`the op "(dropped)"`, as("(dropped)", "f32", two, one, nil)},
		{`the element type "f8"; upgrade Reprise`, as("cast", "f8", two, one, nil)},
		{`the kind of value "set"; upgrade Reprise`, func(h *handmade) { h.in = record{"set"} }},
		{"the index of an operand is 3", as("neg", "f32", two, list{3}, nil)},
		{"no tensor has the shape", as("broadcast", "f32", list{1 << 30, 1 << 30, 1 << 4, 0}, one, nil)},
		{"no tensor has the shape", as("reshape", "f32", list{-1, -2}, one, nil)},
		{"the number of axes is 25", as("reshape", "f32", slices.Repeat(one, 25), one, nil)},
		{"at most 16 axes", as("reshape", "f32", append(slices.Repeat(one, 16), 2), one, nil)},
		{"cannot be planned", as("param", "f32", two, nil, nil)},
		{"wrong number of operands", as("add", "f32", two, one, nil)},
		{"wrong kind of operand", as("result", "f32", two, one, list{0})},
		{"wrong settings", as("slice", "f32", two, one, nil)},
		{"wrong settings", as("slice", "f32", two, one, list{1, 0, 1})},
		{"wrong settings", as("slice", "f32", two, one, list{0, 0, math.MinInt})},
		{"wrong settings", as("pad", "f32", two, one, list{0, math.MaxInt})},
		{"wrong settings", as("window", "f32", list{2, 2}, one, list{0, 1, -1})},
		{"wrong settings", as("reduce_sum", "f32", one, one, list{0, 0})},
		{"wrong settings", as("attention", "f32", nil, one, list{0, 0}, 0)},
		{"wrong settings", as("const", "bool", two, nil, nil, 2)},
		{"wrong settings", as("const", "f16", two, nil, nil, int(math.Float32bits(0.1)))},
		{"wrong type", as("check", "f32", two, one, two)},
		{"wrong shape", as("iota", "i32", list{2, 2}, nil, nil)},
		{"wrong shape", as("slice", "f32", two, one, list{0, 1, 1})},
		{"wrong shape", as("window", "f32", list{2, 2}, one, list{0, 1, 1})},
		{"wrong shape", as("cumsum", "f32", list{1, 2}, one, one)},
		{"wrong shape", as("attention", "f32", nil, list{1, 1, 1, 1, 1}, list{0, 0}, 0)},
		{"but is used as", as("data", "f32", list{3}, nil, nil, 0)},
		{"but has 7 bytes", func(h *handmade) { h.elements[0] = make([]byte, 7) }},
		{"lists more than the file holds", func(h *handmade) { h.elements = h.elements[:1] }},
		{"holds more than its header lists", func(h *handmade) { h.elements = append(h.elements, nil) }},
		{"neither 0 nor 1", func(h *handmade) { h.constants[0], h.elements[1] = record{"bool", two}, []byte{0, 2} }},
		{"trainable but not a float", func(h *handmade) { h.variables[0] = record{"v", "i32", two, 1} }},
		{"another type or shape", func(h *handmade) { h.variables[0] = record{"v", "f32", list{1, 2}, 1} }},
		{"nodes that nothing uses", func(h *handmade) { h.writes = nil }},
		{"not a variable", func(h *handmade) { h.writes[0] = record{0, 4} }},
		{"written twice", func(h *handmade) { h.writes = append(h.writes, record{1, 3}) }},
		{"not a bare param", func(h *handmade) { h.in = record{"tensor", 3} }},
		{"two parameters", func(h *handmade) { h.in = record{"list", list{h.in, h.in}} }},
		{"not a tensor", func(h *handmade) { h.out = record{"variable", 3} }},
		{"not two Int64 scalars", func(h *handmade) { h.stream = record{1, 0, 1} }},
		{"out of order", func(h *handmade) { h.in = record{"struct", list{record{"X", h.in}, record{"X", "nil"}}} }},
		{"nests more than 100 deep", func(h *handmade) { h.in = deep }},
	} {
		h := newHandmade()
		c.change(h)
		_, err := read(h.file())
		assert.ErrorContains(t, err, c.want)
	}
}
