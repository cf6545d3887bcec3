package atomicfile

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func assertHolds(t *testing.T, path, want string) {
	t.Helper()
	got, err := os.ReadFile(path)
	require.NoError(t, err)
	assert.Equal(t, want, string(got))
}

func TestOldContentStaysUntilTheNewIsWhole(t *testing.T) {
	failure := errors.New("disk full")
	for name, c := range map[string]struct {
		err  error
		want string
	}{"success": {nil, "new"}, "failure": {failure, "old"}} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			path := filepath.Join(dir, "file")
			require.NoError(t, WriteFile(path, []byte("old")))
			err := Write(path, func(w io.Writer) error {
				_, err := io.WriteString(w, "new")
				assertHolds(t, path, "old")
				return errors.Join(err, c.err)
			})
			assert.ErrorIs(t, err, c.err)
			assertHolds(t, path, c.want)
			entries, err := os.ReadDir(dir)
			require.NoError(t, err)
			assert.Len(t, entries, 1, "no temporary file is left")
		})
	}
}

func TestMissingFolderIsReportedByTheFilesName(t *testing.T) {
	path := filepath.Join(t.TempDir(), "absent", "file")
	err := WriteFile(path, nil)
	assert.ErrorIs(t, err, fs.ErrNotExist)
	assert.ErrorContains(t, err, path)
}

func TestPermissionsAndLinkTargetsAreKept(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("needs Unix permissions and links")
	}
	dir := t.TempDir()
	path, link := filepath.Join(dir, "file"), filepath.Join(dir, "link")
	require.NoError(t, os.WriteFile(path, []byte("old"), 0o600))
	require.NoError(t, WriteFile(path, []byte("private")))
	info, err := os.Stat(path)
	require.NoError(t, err)
	assert.Equal(t, fs.FileMode(0o600), info.Mode())

	require.NoError(t, os.Symlink(path, link))
	require.NoError(t, WriteFile(link, []byte("other")))
	assertHolds(t, path, "private")
	assertHolds(t, link, "other")
}

func TestWhatCannotBeAFileIsRefusedBeforeAnyWork(t *testing.T) {
	dir := t.TempDir()
	for _, path := range []string{"", dir, filepath.Join(dir, "new") + "/", filepath.Join(dir, strings.Repeat("x", 300))} {
		assert.Error(t, Check(path), path)
		assert.Error(t, Write(path, func(io.Writer) error {
			t.Errorf("%q was written", path)
			return nil
		}))
	}
	assert.ErrorContains(t, Check(dir), "not a folder's")
	assert.NoError(t, Check(filepath.Join(dir, "file")))
	entries, err := os.ReadDir(dir)
	require.NoError(t, err)
	assert.Empty(t, entries)
}
