// Package atomicfile replaces a file so that a reader, or a process that starts
// after a crash, finds the old content or the new one, whole.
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
	// The name is of fixed length, since path's own may already be at the limit.
	temp := filepath.Join(filepath.Dir(path), "."+rand.Text()+".tmp")
	file, err := os.OpenFile(temp, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return fmt.Errorf("write %s: %w", path, errors.Unwrap(err))
	}
	defer os.Remove(temp)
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

// Commit syncs and closes a file that the caller wrote, and renames it to path,
// which must be on the same file system.
func Commit(file *os.File, path string) error {
	err := errors.Join(file.Sync(), file.Close())
	if err == nil {
		err = os.Rename(file.Name(), path)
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
