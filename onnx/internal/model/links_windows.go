package model

import (
	"cmp"
	"io/fs"

	"golang.org/x/sys/windows"

	"github.com/reprise/reprise/internal/atomicfile"
)

// realPath returns an absolute path with no links. It asks the system, since filepath.EvalSymlinks
// fails beneath a junction, which is how people move a cache to another drive.
func realPath(path string) (string, error) {
	file, err := atomicfile.Open(cmp.Or(path, "."))
	if err != nil {
		return "", err
	}
	defer file.Close()
	name := make([]uint16, windows.MAX_LONG_PATH)
	if _, err := windows.GetFinalPathNameByHandle(windows.Handle(file.Fd()), &name[0], uint32(len(name)), 0); err != nil {
		return "", &fs.PathError{Op: "follow the links to", Path: path, Err: err}
	}
	return windows.UTF16ToString(name), nil
}
