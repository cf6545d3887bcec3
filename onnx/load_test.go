package onnx_test

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/internal/test/enginetest"
	"github.com/reprise/reprise/internal/test/filetest"
	"github.com/reprise/reprise/onnx"
	"github.com/reprise/reprise/tensor"
)

func packed(values any) []byte {
	data, _ := binary.Append(nil, binary.LittleEndian, values)
	return data
}

// ofGraph returns the file of a graph from x to y, which are float32, with some more fields.
func ofGraph(fields ...any) []byte {
	floats := message(1, message(1, 1))
	return message(1, 8, 8, message(2, 17), 7, message(append(fields, 11, message(1, "x", 2, floats), 12, message(1, "y", 2, floats))...))
}

// adding returns the file of y = x + w, where w is given by a graph's field.
func adding(field int, w []byte) []byte {
	return ofGraph(1, message(1, "x", 1, "w", 2, "y", 4, "Add"), field, w)
}

// external returns the file of y = x + w, where w is two float32s with pairs of keys and values for their place.
func external(pairs ...string) []byte {
	w := message(1, 2, 2, 1, 8, "w", 14, 1)
	for pair := range slices.Chunk(pairs, 2) {
		w = append(w, message(13, message(1, pair[0], 2, pair[1]))...)
	}
	return adding(5, w)
}

// sparse returns the file of y = x + w, where w is [2 2], and has 5 and 7 at some indices.
func sparse(indices ...int64) []byte {
	shape := message(1, 2)
	if len(indices) == 4 {
		shape = message(1, 2, 1, 2)
	}
	return adding(15, message(1, message(1, 2, 2, 1, 8, "w", 9, packed([]float32{5, 7})), 2, append(shape, message(2, 7, 9, packed(indices))...), 3, 2, 3, 2))
}

func put(t *testing.T, dir, name string, data []byte) string {
	path := filepath.Join(dir, name)
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(t, os.WriteFile(path, data, 0o600))
	return path
}

func link(t *testing.T, target, path string) {
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
	filetest.NeedLinks(t)
	require.NoError(t, os.Symlink(target, path))
}

func mustLoad(t *testing.T, name string, opts ...onnx.LoadOption) *onnx.Model {
	t.Helper()
	m, err := onnx.Load(t.Context(), name, opts...)
	require.NoError(t, err)
	return m
}

// atZero returns a model's y for an x of zeros.
func atZero(t *testing.T, m *onnx.Model) []float32 {
	t.Helper()
	outputs, err := onnx.NewSession(enginetest.Open(t, "cpu"), m).Run(t.Context(), onnx.Tensors{"x": tensor.Zeros(1, 2)})
	require.NoError(t, err)
	return enginetest.Floats(t, outputs["y"])
}

var oneTwo = packed([]float32{1, 2})

func TestExternalDataStaysInTheModelsFolder(t *testing.T) {
	top := t.TempDir()
	dir, secret := filepath.Join(top, "model"), put(t, top, "secret", oneTwo)
	put(t, dir, "sub/w.bin", oneTwo)
	link(t, "sub/w.bin", filepath.Join(dir, "near"))
	link(t, "../secret", filepath.Join(dir, "relative"))
	link(t, secret, filepath.Join(dir, "absolute"))
	link(t, "..", filepath.Join(dir, "up"))
	for location, allowed := range map[string]bool{
		"sub/w.bin": true, "./sub//w.bin": true, "near": true,
		"../secret": false, secret: false, "sub/../../secret": false, `..\secret`: false, "": false,
		"relative": false, "absolute": false, "up/secret": false,
	} {
		path := put(t, dir, "model.onnx", external("location", location))
		for _, load := range []func() (*onnx.Model, error){
			func() (*onnx.Model, error) { return onnx.Load(t.Context(), path) },
			func() (*onnx.Model, error) { return onnx.Load(t.Context(), dir) },
			func() (*onnx.Model, error) { return onnx.LoadFS(t.Context(), os.DirFS(top), "model/model.onnx") },
		} {
			if m, err := load(); !allowed {
				assert.ErrorContains(t, err, "inside the model's folder", location)
			} else if assert.NoError(t, err, location) {
				assert.Equal(t, []float32{1, 2}, atZero(t, m))
			}
		}
	}
	_, err := onnx.LoadFS(t.Context(), fstest.MapFS{
		"secret": {Data: oneTwo}, "a/m.onnx": {Data: external("location", "w")}, "a/w": {Data: []byte("../secret"), Mode: fs.ModeSymlink},
	}, "a/m.onnx")
	assert.ErrorContains(t, err, "inside the model's folder")
}

func TestOnlyACachesOwnBlobsMayBeLinkedTo(t *testing.T) {
	top := t.TempDir()
	put(t, top, "elsewhere/w", oneTwo)
	link(t, "../elsewhere", filepath.Join(top, "models--a--b/blobs"))
	link(t, "../../blobs/w", filepath.Join(top, "models--a--b/snapshots/c/w"))
	_, err := onnx.Load(t.Context(), put(t, top, "models--a--b/snapshots/c/m.onnx", external("location", "w")))
	assert.ErrorContains(t, err, "inside the model's folder")
}

const pointer = "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 8\n"

func TestExternalDataMustBeWhereItIsSaidToBe(t *testing.T) {
	load := func(pairs ...string) (*onnx.Model, error) {
		return onnx.LoadFS(t.Context(), fstest.MapFS{
			"m.onnx": {Data: external(pairs...)}, "w": {Data: append([]byte{0}, oneTwo...)}, "lfs": {Data: []byte(pointer)}, "dir/x": {},
		}, "m.onnx")
	}
	m, err := load("location", "w", "offset", "1", "length", "8")
	require.NoError(t, err)
	assert.Equal(t, []float32{1, 2}, atZero(t, m))
	for want, pairs := range map[string][]string{
		"ends at byte 10, but the file has 9": {"location", "w", "offset", "2"},
		"takes 8 bytes, but has 4":            {"location", "w", "length", "4"},
		"not a number of bytes":               {"location", "w", "offset", "-1"},
		"but the file has 9":                  {"location", "w", "offset", "9223372036854775807", "length", "9223372036854775807"},
		"git lfs pull":                        {"location", "lfs"},
		"not a regular file":                  {"location", "dir"},
		"does not exist":                      {"location", "missing"},
	} {
		_, err := load(pairs...)
		assert.ErrorContains(t, err, want)
	}
}

func TestAMappedFileThatChangesGivesAnError(t *testing.T) {
	data := append(make([]byte, 2<<20), oneTwo...)
	for _, size := range []int{0, len(data) - 1, len(data)} {
		dir := t.TempDir()
		require.NoError(t, os.Chtimes(put(t, dir, "w", data), time.Time{}, time.Now().Add(-time.Hour)))
		m := mustLoad(t, put(t, dir, "m.onnx", external("location", "w", "offset", fmt.Sprint(2<<20))))
		put(t, dir, "w", make([]byte, size))
		_, err := onnx.NewSession(enginetest.Open(t, "cpu"), m).Run(t.Context(), onnx.Tensors{"x": tensor.Zeros(2)})
		assert.ErrorContains(t, err, "was changed after it was opened")
		assert.ErrorContains(t, m.Save(filepath.Join(dir, "new.onnx")), "was changed after it was opened")
		assert.Equal(t, []string{"m.onnx", "w"}, namesIn(t, dir))
	}
}

// serveHub points the environment at an empty cache, and at a hub that has owner/repo.
func serveHub(t *testing.T, files map[string][]byte) (cache, commit string) {
	cache, commit = t.TempDir(), strings.Repeat("a", 40)
	mux := http.NewServeMux()
	mux.HandleFunc("/owner/repo/resolve/{revision}/{file...}", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Repo-Commit", commit)
		data, ok := files[r.PathValue("file")]
		if !ok {
			w.Header().Set("X-Error-Code", "EntryNotFound")
			w.WriteHeader(http.StatusNotFound)
			return
		}
		w.Header().Set("ETag", fmt.Sprintf(`"e%x"`, r.PathValue("file")))
		http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(data))
	})
	mux.HandleFunc("/api/models/owner/repo/revision/{revision}", func(w http.ResponseWriter, _ *http.Request) {
		var siblings []map[string]string
		for name := range files {
			siblings = append(siblings, map[string]string{"rfilename": name})
		}
		assert.NoError(t, json.NewEncoder(w).Encode(map[string]any{"sha": commit, "siblings": siblings}))
	})
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	for name, value := range map[string]string{
		"HF_ENDPOINT": server.URL, "HF_HUB_CACHE": cache, "HF_HUB_OFFLINE": "0", "HF_HUB_DISABLE_IMPLICIT_TOKEN": "1",
	} {
		t.Setenv(name, value)
	}
	return cache, commit
}

func TestAHubNamePicksAFileAndFetchesItsData(t *testing.T) {
	cache, commit := serveHub(t, map[string][]byte{
		"onnx/model.onnx": external("location", "w"), "onnx/w": oneTwo, "onnx/small.onnx": withBias("Add"),
		"pt/low/tugão.onnx": withBias("Add"), "a/twice.onnx": nil, "b/twice.onnx": nil, "onnx/greedy.onnx": external("location", "../w"),
	})
	var fetched []string
	mustLoad(t, "owner/repo", onnx.Progress(func(file string, _, _ int64) { fetched = append(fetched, file) }))
	assert.Equal(t, []string{"onnx/model.onnx", "onnx/w"}, slices.Compact(fetched))

	snapshot := filepath.Join(cache, "models--owner--repo", "snapshots", commit)
	for _, offline := range []string{"0", "1"} {
		t.Setenv("HF_HUB_OFFLINE", offline)
		for name, want := range map[string][]float32{
			"owner/repo": {1, 2}, snapshot: {1, 2}, filepath.Join(snapshot, "onnx", "model.onnx"): {1, 2},
			"owner/repo@main:onnx/small.onnx": {10, 20}, "owner/repo:small": {10, 20}, "owner/repo:tugão": {10, 20},
		} {
			assert.Equal(t, want, atZero(t, mustLoad(t, name)), name)
		}
	}
	_, err := onnx.LoadFS(t.Context(), os.DirFS(snapshot), "onnx/model.onnx")
	require.NoError(t, err)

	t.Setenv("HF_HUB_OFFLINE", "0")
	for name, want := range map[string]string{
		"owner/repo:twice": `["a/twice.onnx" "b/twice.onnx"]`, "owner/repo:none": `"onnx/small.onnx"`,
		"owner/repo:greedy": "inside the model's folder", "owner/typo": "check the spelling",
	} {
		_, err := onnx.Load(t.Context(), name)
		assert.ErrorContains(t, err, want)
	}
	_, err = onnx.Load(t.Context(), "folder/missing.onnx")
	assert.ErrorIs(t, err, fs.ErrNotExist)
}

func TestAnotherFormatIsNamed(t *testing.T) {
	for want, data := range map[string]string{
		"git lfs pull": pointer, "empty": "", "GGUF": "GGUF\x03\x00", "PyTorch": "PK\x03\x04", "web page": "<!DOCTYPE html>",
		"exported functions": "\x89REPRISE\r\n",
		"safetensors":        "\x02\x00\x00\x00\x00\x00\x00\x00{}", "cut short": string(withBias("Add")[:40]),
	} {
		_, err := loadBytes(t, []byte(data))
		assert.ErrorContains(t, err, want)
	}
}

func TestElementsMayBeSparseOrListed(t *testing.T) {
	for _, file := range [][]byte{
		sparse(1, 2), sparse(0, 1, 1, 0),
		adding(5, message(4, packed([]float32{0, 5}), 4, packed([]float32{7, 0}), 1, 4, 1, 1, 2, 1, 8, "w")),
	} {
		m, err := loadBytes(t, file)
		require.NoError(t, err)
		w, err := m.Weights["w"].Load()
		require.NoError(t, err)
		assert.Equal(t, []float32{0, 5, 7, 0}, enginetest.Floats(t, w))
	}
	for _, file := range [][]byte{sparse(1, 4), sparse(-1, 2), sparse(0, 2, 1, 0)} {
		_, err := loadBytes(t, file)
		assert.ErrorContains(t, err, "outside its shape")
	}
}

// doubling returns a file of some functions, each of which calls the next twice. The last is one node.
func doubling(levels int, name string, last []byte) []byte {
	call := func(level int, output string) []byte {
		return message(1, "x", 2, output, 3, name, 4, fmt.Sprint("f", level))
	}
	file := ofGraph(1, call(0, "y"))
	for level := range levels {
		body := message(7, call(level+1, "z"), 7, call(level+1, "y"))
		if level == levels-1 {
			body = message(7, last)
		}
		file = append(file, message(25, append(message(1, fmt.Sprint("f", level), 4, "x", 5, "y", 9, message(2, 17)), body...))...)
	}
	return file
}

func TestASmallFileCannotTakeMuchMemory(t *testing.T) {
	relu := message(1, "x", 2, "y", 4, "Relu")
	constant := message(2, "y", 4, "Constant", 5, message(1, "value", 20, 4, 5, message(1, 1024, 2, 7, 9, make([]byte, 8192))))
	for name, test := range map[string]struct {
		file []byte
		want string
	}{
		"empty attributes":  {ofGraph(1, bytes.Repeat(message(5, ""), 2<<20)), "more memory than its own size"},
		"a sparse tensor":   {adding(15, message(1, message(1, 0, 2, 1, 8, "w"), 3, 1<<30)), "more memory than its own size"},
		"a long name":       {ofGraph(1, message(3, strings.Repeat("n", 4097))), "the limit is 4096"},
		"calls":             {doubling(40, "n", relu), "with its functions inlined"},
		"calls' long names": {doubling(40, strings.Repeat("n", 4096), relu), "with its functions inlined"},
		"calls' constants":  {doubling(17, "n", constant), "with its functions inlined"},
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := loadBytes(t, test.file)
		runtime.ReadMemStats(&after)
		assert.ErrorContains(t, err, test.want, name)
		assert.Less(t, (after.TotalAlloc-before.TotalAlloc)>>20, uint64(512), name)
	}
}
