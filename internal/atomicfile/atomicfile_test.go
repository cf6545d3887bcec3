package atomicfile

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func assertHolds(t *testing.T, path, want string) {
	t.Helper()
	got, err := ReadFile(path)
	require.NoError(t, err)
	assert.Equal(t, want, string(got))
}

func filesIn(t *testing.T, dir string) (paths []string) {
	entries, err := os.ReadDir(dir)
	require.NoError(t, err)
	for _, entry := range entries {
		paths = append(paths, filepath.Join(dir, entry.Name()))
	}
	return paths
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
			assert.Equal(t, []string{path}, filesIn(t, dir), "no temporary file is left")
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

func TestAFileThatIsOpenAndMappedIsReplaced(t *testing.T) {
	dir, old := t.TempDir(), strings.Repeat("old", granule)
	path := filepath.Join(dir, "file")
	require.NoError(t, WriteFile(path, []byte(old)))
	r, err := OpenReader(path)
	require.NoError(t, err)
	require.NoError(t, r.CheckPath())
	require.NoError(t, r.View(0, len(old), func(data []byte) error {
		assert.NoError(t, WriteFile(path, []byte("new")))
		assert.True(t, old == string(data))
		return nil
	}))
	assertHolds(t, path, "new")
	assertViews(t, r, old)
	r.Release()
	assert.ErrorContains(t, r.CheckPath(), "was changed after it was opened")
	assert.Equal(t, []string{path}, filesIn(t, dir))
}

func TestAReadOnlyFileIsReplaced(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "file")
	require.NoError(t, os.WriteFile(path, []byte("old"), 0o400))
	require.NoError(t, WriteFile(path, []byte("new")))
	assertHolds(t, path, "new")
	assert.Equal(t, []string{path}, filesIn(t, dir))
}

func TestAProgramThatHoldsAFileForAMomentIsWaitedFor(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	require.NoError(t, WriteFile(path, []byte("old")))
	held, err := os.Open(path) // which on Windows forbids replacing it
	require.NoError(t, err)
	time.AfterFunc(50*time.Millisecond, func() { held.Close() })
	require.NoError(t, WriteFile(path, []byte("new")))
	assertHolds(t, path, "new")
}

func TestWritersAtOnceAllSucceed(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "file")
	var group sync.WaitGroup
	for range 4 {
		group.Go(func() {
			for range 10 {
				assert.NoError(t, WriteFile(path, []byte("whole")))
			}
		})
	}
	group.Wait()
	assertHolds(t, path, "whole")
	assert.Equal(t, []string{path}, filesIn(t, dir))
}

func TestWhatCannotBeAFileIsRefusedBeforeAnyWork(t *testing.T) {
	dir := t.TempDir()
	paths := []string{"", dir, filepath.Join(dir, "new") + "/"}
	if runtime.GOOS != "windows" { // Wine says only that there is no such file
		paths = append(paths, filepath.Join(dir, strings.Repeat("x", 300)))
	}
	for _, path := range paths {
		assert.Error(t, Check(path), path)
		assert.Error(t, Write(path, func(io.Writer) error {
			t.Errorf("%q was written", path)
			return nil
		}))
	}
	assert.ErrorContains(t, Check(dir), "not a folder's")
	assert.NoError(t, Check(filepath.Join(dir, "file")))
	assert.Empty(t, filesIn(t, dir))
}
