package atomicfile

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/windows"
)

// A virus scanner or an indexer keeps each new file busy for a moment.
const (
	maxTries  = 40
	retryWait = 50 * time.Millisecond
	// atomicTries are made before a rename in two steps.
	atomicTries = 4
)

func open(path string) (*os.File, error) {
	handle, err := openShared(path, windows.GENERIC_READ, windows.FILE_FLAG_BACKUP_SEMANTICS) // which lets it be a folder
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	return os.NewFile(uintptr(handle), path), nil
}

// openShared leaves others free to do anything with a file. Go's runtime has lifted the limit on a path's length.
func openShared(path string, access, flags uint32) (windows.Handle, error) {
	name, err := windows.UTF16PtrFromString(path)
	if err != nil {
		return 0, err
	}
	const everything = windows.FILE_SHARE_READ | windows.FILE_SHARE_WRITE | windows.FILE_SHARE_DELETE
	return windows.CreateFile(name, access, everything, nil, windows.OPEN_EXISTING, flags, 0)
}

// Persist calls try again, for a while, as long as it fails because a file is busy.
func Persist(try func() error) error {
	for tries := 1; ; tries++ {
		if err := try(); !busy(err) || tries == maxTries {
			return err
		}
		time.Sleep(retryWait)
	}
}

// busy includes a lack of permission, since a file that is open or is being deleted gives the same error.
func busy(err error) bool {
	return errors.Is(err, windows.ERROR_SHARING_VIOLATION) || errors.Is(err, windows.ERROR_ACCESS_DENIED)
}

func rename(from, to string) error {
	tries := 0
	err := Persist(func() error {
		tries++
		err := os.Rename(from, to) // which replaces no file that is open
		if busy(err) && (renameAsPOSIX(from, to) == nil || tries > atomicTries && renameInTwoSteps(from, to) == nil) {
			return nil
		}
		return err
	})
	if busy(err) {
		return fmt.Errorf("%w (if another program has the file open, close it there, or choose another name)", errors.Unwrap(err))
	}
	return err
}

// renameAsPOSIX replaces a file that is open, in one step. NTFS can do that; FAT and most network drives cannot.
func renameAsPOSIX(from, to string) error {
	dir, err := os.OpenRoot(filepath.Dir(to))
	if err != nil {
		return err
	}
	defer dir.Close()
	within, err := filepath.Rel(dir.Name(), from)
	if err != nil {
		return err
	}
	return dir.Rename(within, filepath.Base(to))
}

// renameInTwoSteps moves the old file out of the way. Between the steps both files are whole, but have temporary names.
func renameInTwoSteps(from, to string) error {
	if info, err := os.Lstat(to); err != nil || info.IsDir() {
		return fs.ErrInvalid
	}
	// If it is the new file that is busy, the old one would lose its name for nothing.
	handle, err := openShared(from, windows.DELETE, 0)
	if err != nil {
		return err
	}
	_ = windows.CloseHandle(handle) // it was just opened
	aside := temporaryBeside(to)
	if err := os.Rename(to, aside); err != nil {
		return err
	}
	err = os.Rename(from, to)
	if _, absent := os.Lstat(to); err != nil && absent != nil { // or else another writer has put its own file there
		return errors.Join(err, Persist(func() error { return os.Rename(aside, to) }))
	}
	if os.Remove(aside) != nil { // it is mapped, so it can go only when that ends
		if handle, err := openShared(aside, windows.DELETE, windows.FILE_FLAG_DELETE_ON_CLOSE|windows.FILE_FLAG_OPEN_REPARSE_POINT); err == nil {
			_ = windows.CloseHandle(handle) // it was just opened
		}
	}
	return err
}
