package weights_test

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/nn/weights"
)

const lfsPointer = "version https://git-lfs.github.com/spec/v1\noid sha256:0123456789abcdef\nsize 548105171\n"

// allocated returns how many bytes of Go memory fn asks for.
func allocated(fn func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	fn()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

func TestADamagedFileIsRefusedByCauseBeforeAnyLargeAllocation(t *testing.T) {
	w := func(dtype, shape, offsets string) string {
		return fmt.Sprintf(`"w":{"dtype":%q,"shape":%s,"data_offsets":%s}`, dtype, shape, offsets)
	}
	one := func(dtype, shape, offsets string, zeros int) string {
		return raw("{"+w(dtype, shape, offsets)+"}", zeros)
	}
	good := w("F32", "[2]", "[0,8]")
	for name, c := range map[string]struct{ file, want string }{
		"size and shape disagree": {one("F32", "[1000,1000000]", "[0,8]", 8), `"w": F32[1000 1000000] takes 4000000000 bytes, but its offsets give it 8`},
		"reversed offsets":        {one("F32", "[2]", "[8,0]", 8), `"w": its offsets, [8 0], are negative or reversed`},
		"cut-off end":             {one("F32", "[1000000000]", "[0,4000000000]", 8), `cut off: tensor "w" ends 3999999992 bytes past`},
		"LFS pointer":             {lfsPointer, "git lfs pull"},
		"LFS pointer with CRLF":   {"\ufeff" + strings.ReplaceAll(lfsPointer, "\n", "\r\n"), "git lfs pull"},
		"cut-off header":          {raw("{"+good+"}", 8)[:30], "cut off: its header has"},
		"empty":                   {"", "empty or cut off"},
		"huge header":             {"\xff\xff\xff\xff\xff\xff\xff\xff{}", "the limit is 32 MiB"},
		"torch.save":              {"PK\x03\x04\x00\x00\x08\x08\x00\x00", "torch.save"},
		"web page":                {"<!DOCTYPE html><html>", "web page"},
		"text":                    {"some other kind of file", "not a safetensors file"},
		"not JSON":                {raw(`{"w":`, 0), "not JSON"},
		"not an object":           {raw(`[1]`, 0), "not a JSON object"},
		"product overflows":       {one("F32", "[65536,65536,65536,65536]", "[0,0]", 0), "limit of 2³¹−1 elements"},
		"huge but empty":          {one("F32", "[0,65536,65536]", "[0,0]", 0), "limit of 2³¹−1 elements"},
		"negative size":           {one("F32", "[-1,-2]", "[0,8]", 8), `"w": its shape, [-1 -2], has a negative size`},
		"fractional size":         {one("F32", "[2.5]", "[0,8]", 8), `tensor "w"`},
		"no shape":                {one("F32", "null", "[0,4]", 4), `"w": it has no shape`},
		"too many axes":           {one("F32", "[1"+strings.Repeat(",1", 16)+"]", "[0,4]", 4), "17 axes, and the limit is 16"},
		"three offsets":           {one("F32", "[2]", "[0,8,9]", 8), "3 offsets"},
		"unknown type":            {one("F33", "[2]", "[0,8]", 8), `"F33", is unknown`},
		"gap":                     {one("F32", "[2]", "[4,12]", 12), `"w" starts at offset 4`},
		"bytes after the end":     {one("F32", "[2]", "[0,8]", 9), "1 bytes after its last tensor"},
		"overlap":                 {raw("{"+good+","+strings.Replace(good, "w", "x", 1)+"}", 8), `"x" overlaps`},
		"repeated name":           {raw("{"+good+","+good+"}", 8), `"w" is in it twice`},
		"metadata not strings":    {raw(`{"__metadata__":{"a":1}}`, 0), "must be strings"},
		"later version":           {raw(`{"__metadata__":{"reprise.version":"2"}}`, 0), "use a newer release"},
	} {
		t.Run(name, func(t *testing.T) {
			path := filepath.Join(folderOf(t, map[string]string{"model.safetensors": c.file}), "model.safetensors")
			var err error
			assert.Less(t, allocated(func() { _, err = weights.Open(path) }), uint64(1<<20))
			assert.ErrorContains(t, err, c.want)
			assert.ErrorContains(t, err, path)
		})
	}
}

func TestAHeaderPastTheLimitIsNotRead(t *testing.T) {
	path := filepath.Join(folderOf(t, map[string]string{"f": "\x01\x00\x00\x02\x00\x00\x00\x00{"}), "f")
	require.NoError(t, os.Truncate(path, 40<<20))
	var err error
	assert.Less(t, allocated(func() { _, err = weights.Open(path) }), uint64(1<<20))
	assert.ErrorContains(t, err, "claims 33554433 bytes, and the limit is 32 MiB")
}

func TestEveryTruncationIsRefusedAndNoChangedBytePanics(t *testing.T) {
	whole, err := os.ReadFile("testdata/version1.safetensors")
	require.NoError(t, err)
	path, model := filepath.Join(t.TempDir(), "f"), everyType()
	for i := range whole {
		require.NoError(t, os.WriteFile(path, whole[:i], 0o600))
		require.Error(t, weights.Load(path, model), "cut at %d", i)

		whole[i] ^= 1 << (i % 8)
		require.NoError(t, os.WriteFile(path, whole, 0o600))
		require.NotPanics(t, func() { _ = weights.Load(path, model, weights.Convert()) }, "byte %d", i)
		whole[i] ^= 1 << (i % 8)
	}
}

func TestAnIndexPastTheLimitIsNotRead(t *testing.T) {
	path := filepath.Join(folderOf(t, map[string]string{"index.json": "{"}), "index.json")
	require.NoError(t, os.Truncate(path, 32<<20+1))
	var err error
	assert.Less(t, allocated(func() { _, err = weights.Open(path) }), uint64(1<<20))
	assert.ErrorContains(t, err, "index.json is over the limit of 32 MiB")
}
