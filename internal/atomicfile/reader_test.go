package atomicfile

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// assertViews views parts that are read and parts that are mapped, on and off a granule's start.
func assertViews(t *testing.T, r *Reader, want string) {
	t.Helper()
	for _, part := range [][2]int{{0, 0}, {1, 9}, {0, len(want)}, {granule + 1, len(want) - 1}} {
		assert.NoError(t, r.View(int64(part[0]), part[1]-part[0], func(data []byte) error {
			assert.True(t, want[part[0]:part[1]] == string(data), part)
			assert.Len(t, data, cap(data))
			return nil
		}))
	}
}

func readerOf(t *testing.T, path, content string) *Reader {
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(t, WriteFile(path, []byte(content)))
	r, err := OpenReader(path)
	require.NoError(t, err)
	t.Cleanup(r.Release)
	return r
}

func TestAReaderOutlivesItsFolder(t *testing.T) {
	content := strings.Repeat("abc", granule)
	for _, folder := range []string{"model", "modèle 模型", strings.Repeat("longer than MAX_PATH/", 15)} {
		dir := filepath.Join(t.TempDir(), "top")
		r := readerOf(t, filepath.Join(dir, folder, "file"), content)
		assertViews(t, r, content)
		require.NoError(t, os.RemoveAll(dir))
		assertViews(t, r, content)
		assert.ErrorIs(t, r.CheckPath(), os.ErrNotExist)
	}
}

func TestAReaderFailsOnceItsFileIsWrittenInto(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	r := readerOf(t, path, strings.Repeat("abc", granule))
	require.NoError(t, os.Truncate(path, 10))
	for _, length := range []int{5, 2 * granule} {
		err := r.View(0, length, func(data []byte) error {
			t.Log(data[length-1])
			return nil
		})
		assert.EqualError(t, err, path+" was changed after it was opened; load it again")
	}
}

func TestAFileThatAReaderTakesOverMayBeReplaced(t *testing.T) {
	path, content := filepath.Join(t.TempDir(), "file"), strings.Repeat("abc", granule)
	require.NoError(t, WriteFile(path, []byte(content)))
	file, err := os.Open(path)
	require.NoError(t, err)
	r, err := NewReader(file)
	require.NoError(t, err)
	defer r.Release()
	require.NoError(t, WriteFile(path, nil))
	assertViews(t, r, content)
}

func TestTheLastUserClosesAReader(t *testing.T) {
	r := readerOf(t, filepath.Join(t.TempDir(), "file"), "abc")
	r.Retain()
	r.Release()
	_, err := r.ReadAt(make([]byte, 1), 0)
	require.NoError(t, err)
	r.Release()
	_, err = r.ReadAt(make([]byte, 1), 0)
	assert.ErrorIs(t, err, os.ErrClosed)
}

func TestOnlyARegularFileHasAReader(t *testing.T) {
	dir := t.TempDir()
	_, err := OpenReader(dir)
	assert.ErrorContains(t, err, "not a regular file")
	_, err = OpenReader(filepath.Join(dir, "absent"))
	assert.ErrorIs(t, err, os.ErrNotExist)
}
