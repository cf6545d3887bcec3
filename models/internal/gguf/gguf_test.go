package gguf_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/models/internal/gguf"
	"github.com/reprise/reprise/models/internal/gguf/gguftest"
)

const (
	testdata   = "../../testdata/gguf"
	firstPart  = "converted-00001-of-00002.gguf"
	secondPart = "converted-00002-of-00002.gguf"
)

func small() gguftest.Model {
	return gguftest.Model{
		Keys: gguftest.Keys{
			"a": uint8(1), "b": int16(-2), "c": float32(1e-5), "d": true, "e": "text", "f": []string{"x", ""},
			"g": []int32{3, 4}, "h": uint64(math.MaxUint64), "i": 0.5,
		},
		Tensors: map[string]gguftest.Tensor{
			"one": {Type: gguf.F32, Shape: []int{2, 3}, Data: make([]byte, 24)},
			"two": {Type: 8, Shape: []int{32}, Data: bytes.Repeat([]byte{7}, 34)},
		},
	}
}

func write(tb testing.TB, dir, name string, content []byte) string {
	path := filepath.Join(dir, name)
	require.NoError(tb, os.WriteFile(path, content, 0o600))
	return path
}

func read(tb testing.TB, name string) []byte {
	content, err := os.ReadFile(filepath.Join(testdata, name))
	require.NoError(tb, err)
	return content
}

func TestValuesKeepTheirTypes(t *testing.T) {
	assert.Equal(t, small(), gguftest.Read(t, small().Write(t), nil))

	m := &gguf.Metadata{Values: small().Keys}
	assert.Equal(t, []any{1, -2, 9, 1e-5, "text"}, []any{m.Int("a", 0), m.Int("b", 0), m.Int("z", 9), m.Float("c", 0), gguf.Get(m, "e", "")})
	require.NoError(t, m.Err())
	m.Int("h", 0)
	assert.ErrorContains(t, m.Err(), "h is 18446744073709551615, and must be one integer")
}

func TestAFileThatIsCutAnywhereSaysSo(t *testing.T) {
	whole, dir := small().Bytes(), t.TempDir()
	for size := range whole {
		_, err := gguf.Open(write(t, dir, "cut.gguf", whole[:size]))
		require.ErrorContains(t, err, "cut off", size)
	}
}

func TestDamageIsExplained(t *testing.T) {
	// after overwrites what follows some text, at a distance.
	after := func(text string, distance int, value any) []byte {
		content := small().Bytes()
		_, err := binary.Encode(content[bytes.Index(content, []byte(text))+len(text)+distance:], binary.LittleEndian, value)
		require.NoError(t, err)
		return content
	}
	const keyF = "\x01\x00\x00\x00\x00\x00\x00\x00f"
	misaligned := small()
	misaligned.Keys["general.alignment"] = uint32(24)
	for want, content := range map[string][]byte{
		"git lfs pull":          []byte("version https://git-lfs.github.com/spec/v1\n"),
		"web page":              []byte("<!DOCTYPE html>"),
		"from before GGUF":      []byte("tjgg\x03\x00\x00\x00"),
		"does not start with":   []byte("PK\x03\x04"),
		"big-endian":            after("GGUF", 0, []byte{0, 0, 0, 3}),
		"version 1 of GGUF":     after("GGUF", 0, uint32(1)),
		"version 4 of GGUF":     after("GGUF", 0, uint32(4)),
		"the limit is 65536":    after("GGUF", 4, uint64(1<<60)),
		"a name has 2000 bytes": after("GGUF", 20, uint64(2000)),
		`the key "a" twice`:     after(keyF, -1, byte('a')),
		"unknown type":          after(keyF, 0, uint32(13)),
		"arrays, which is not":  after(keyF, 4, uint32(9)),
		"runs past the end":     after(keyF, 8, uint64(1<<63)),
		"has 5 axes":            after("one", 0, uint32(5)),
		"2³¹−1 elements":        after("one", 4, uint64(1<<62)),
		"whole blocks of Q8_0":  after("two", 4, uint64(31)),
		"overlaps":              after("two", 16, uint64(0)),
		"is not aligned":        after("two", 16, uint64(math.MaxUint64)),
		"ends past the end":     after("two", 16, uint64(1<<63-32)),
		`tensor "one" twice`:    after("two", -3, []byte("one")),
		"not a power of two":    misaligned.Bytes(),
	} {
		path := write(t, t.TempDir(), "bad.gguf", content)
		_, err := gguf.Open(path)
		assert.ErrorContains(t, err, want)
		assert.ErrorContains(t, err, path)
	}

	huge := write(t, t.TempDir(), "huge.gguf", after(keyF, 8, uint64(1<<24)))
	require.NoError(t, os.Truncate(huge, 1<<28))
	_, err := gguf.Open(huge)
	assert.ErrorContains(t, err, "limit of 64 MiB")
}

func TestASplitFileNeedsAllItsParts(t *testing.T) {
	first, second := read(t, firstPart), read(t, secondPart)
	for want, c := range map[string]struct {
		open  string
		files map[string][]byte
	}{
		"part 2 of 2: open":        {firstPart, map[string][]byte{firstPart: first}},
		"give the first":           {secondPart, map[string][]byte{firstPart: first, secondPart: second}},
		"-00001-of-00002.gguf":     {"renamed.gguf", map[string][]byte{"renamed.gguf": first}},
		"is cut off":               {firstPart, map[string][]byte{firstPart: first, secondPart: second[:len(second)/2]}},
		"not the part that its na": {firstPart, map[string][]byte{firstPart: first, secondPart: small().Bytes()}},
	} {
		dir := t.TempDir()
		for name, content := range c.files {
			write(t, dir, name, content)
		}
		_, err := gguf.Open(filepath.Join(dir, c.open))
		assert.ErrorContains(t, err, want)
	}
}

func TestATensorOutlivesItsFileButNotAChange(t *testing.T) {
	path := small().Write(t)
	f, err := gguf.Open(path)
	require.NoError(t, err)
	data, done := f.Tensors["two"].Open()
	f.Close()
	got := make([]byte, 2)
	_, err = data.ReadAt(got, 32)
	require.NoError(t, err)
	assert.Equal(t, []byte{7, 7}, got)

	require.NoError(t, os.Truncate(path, 1<<10))
	_, err = data.ReadAt(got, 0)
	assert.ErrorContains(t, err, "was changed after it was opened")
	done()
	_, err = data.ReadAt(got, 0)
	assert.ErrorIs(t, err, os.ErrClosed)
}

func TestAFileIsKnownByItsNameOrItsStart(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.Mkdir(filepath.Join(dir, "folder.gguf"), 0o700))
	write(t, dir, "sha256-0", small().Bytes())
	write(t, dir, "other", []byte("{}"))
	for name, want := range map[string]bool{"absent.GGUF": true, "sha256-0": true, "other": false, "absent": false, "folder.gguf": false} {
		assert.Equal(t, want, gguf.Is(filepath.Join(dir, name)), name)
	}
}

// A file is refused, or else every tensor that it lists can be read.
func FuzzOpen(f *testing.F) {
	f.Add(small().Bytes())
	f.Add(read(f, "sentencepiece.gguf"))
	f.Add(read(f, secondPart))
	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, content []byte) {
		file, err := gguf.Open(write(t, dir, "fuzzed.gguf", content))
		if err != nil {
			require.False(t, errors.Is(err, io.EOF) || strings.Contains(err.Error(), "EOF"), "%v", err)
			return
		}
		defer file.Close()
		v := file.Vocabulary()
		require.False(t, slices.ContainsFunc(v.Stop, func(id int) bool { return id >= len(v.Tokens) }))
		for _, tensor := range file.Tensors {
			data, done := tensor.Open()
			n, err := io.Copy(io.Discard, io.NewSectionReader(data, 0, tensor.Bytes()))
			done()
			require.NoError(t, err)
			require.Equal(t, tensor.Bytes(), n)
		}
	})
}
