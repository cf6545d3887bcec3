// Package atomicfile replaces a file so that a reader, or a process that starts
// after a crash, finds the old content or the new one, whole. It also opens and
// maps files in the way that lets them be replaced, on Windows as elsewhere.
package atomicfile

import (
	"bufio"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// WriteFile replaces the file at path with data.
func WriteFile(path string, data []byte) error {
	return Write(path, func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	})
}

// Write replaces the file at path with what write produces; the writer is
// buffered. If write fails or panics, the old file stays. The folder must exist.
// A file that is replaced keeps its permissions, and a symbolic link is itself
// replaced, so that saving over a link into a shared cache leaves the cache alone.
func Write(path string, write func(io.Writer) error) (err error) {
	file, err := createBeside(path)
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	defer file.Close()

	if old, err := os.Lstat(path); err == nil && old.Mode().IsRegular() {
		// Some file systems have no permissions to keep.
		_ = file.Chmod(old.Mode() & fs.ModePerm)
	}
	buffer := bufio.NewWriterSize(file, 64<<10)
	if err := write(buffer); err != nil {
		return err
	}
	if err := buffer.Flush(); err != nil {
		return fmt.Errorf("write %s: %w", path, err)
	}
	return Commit(file, path)
}

// Check returns the error with which Write would refuse path before it wrote
// anything. It is for callers that have long work to do first.
func Check(path string) error {
	file, err := createBeside(path)
	if err != nil {
		return err
	}
	return errors.Join(file.Close(), os.Remove(file.Name()))
}

// createBeside creates a hidden file that can be renamed to path.
func createBeside(path string) (*os.File, error) {
	info, err := os.Stat(path)
	_, name := filepath.Split(path)
	if name == "" || err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("write %s: it is not a regular file; give a file's name, not a folder's or a device's", path)
	}
	if !filepath.IsLocal(name) {
		return nil, fmt.Errorf("write %s: Windows allows no file of that name; choose one with no colon, that is not a device's such as AUX", path)
	}
	if _, err := os.Lstat(path); err != nil && !errors.Is(err, fs.ErrNotExist) { // such as a name that is too long
		return nil, fmt.Errorf("write %s: %w", path, errors.Unwrap(err))
	}
	file, err := os.OpenFile(temporaryBeside(path), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return nil, fmt.Errorf("write %s: %w", path, errors.Unwrap(err))
	}
	return file, nil
}

// temporaryBeside returns a new name. It is of fixed length, since path's own may already be at the limit.
func temporaryBeside(path string) string {
	return filepath.Join(filepath.Dir(path), "."+rand.Text()+".tmp")
}

// Rename is os.Rename, which on Windows too replaces a file that is open, unless
// another program forbids that for more than a moment.
func Rename(from, to string) error { return rename(from, to) }

// Commit syncs and closes a file that the caller wrote, and renames it to path,
// which must be on the same file system.
func Commit(file *os.File, path string) error {
	err := errors.Join(file.Sync(), file.Close())
	if err == nil {
		err = rename(file.Name(), path)
	}
	if err != nil {
		return fmt.Errorf("write %s: %w", path, err)
	}
	// Syncing the folder makes the rename durable. Not every system can, and the
	// file is whole either way.
	if dir, err := os.Open(filepath.Dir(path)); err == nil {
		_ = dir.Sync()
		_ = dir.Close()
	}
	return nil
}
