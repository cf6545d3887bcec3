package model

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
)

var errOutside = errors.New("external data must be inside the model's folder, and no link may lead out of it")

// OnDisk returns a folder that nothing can be read from outside of.
func OnDisk(dir string) Folder {
	return func(name string) (fs.File, error) {
		root, within, err := confine(dir, name)
		if err != nil {
			return nil, err
		}
		return os.OpenInRoot(root, within) // in case a link has appeared since
	}
}

// confine follows the links to a regular file, which must then be in dir, or be a blob of the hub cache that dir is in.
// It returns which of those folders has it, and under what name.
func confine(dir, name string) (root, within string, err error) {
	if dir, err = realPath(dir); err != nil {
		return "", "", err
	}
	target, err := realPath(filepath.Join(dir, name))
	if err != nil {
		return "", "", err
	}
	for _, root := range []string{dir, blobsOf(dir)} {
		if within, err := filepath.Rel(root, target); err == nil && filepath.IsLocal(within) {
			return root, within, regular(os.Stat(target))
		}
	}
	return "", "", errOutside
}

// blobsOf returns models--NAME/blobs for a folder beneath models--NAME/snapshots, and any other folder itself.
func blobsOf(dir string) string {
	for at := dir; at != filepath.Dir(at); at = filepath.Dir(at) {
		if repo := filepath.Dir(at); filepath.Base(at) == "snapshots" && strings.HasPrefix(filepath.Base(repo), "models--") {
			return filepath.Join(repo, "blobs")
		}
	}
	return dir
}

// regular refuses, before it is opened, what could make that wait for ever.
func regular(info fs.FileInfo, err error) error {
	if err == nil && !info.Mode().IsRegular() {
		return errors.New("it is not a regular file")
	}
	return err
}

// InFS is [OnDisk], for a folder of a file system. Unless that is on disk, no link is followed.
func InFS(fsys fs.FS, dir string) Folder {
	return func(name string) (fs.File, error) {
		if err := checkInFS(fsys, dir, name); err != nil {
			return nil, err
		}
		return fsys.Open(path.Join(dir, name))
	}
}

func checkInFS(fsys fs.FS, dir, name string) error {
	if folder, err := fsys.Open(dir); err == nil {
		defer folder.Close()
		if onDisk, ok := folder.(*os.File); ok {
			_, _, err := confine(onDisk.Name(), name)
			return err
		}
	}
	for at := name; at != "."; at = path.Dir(at) {
		if info, err := fs.Lstat(fsys, path.Join(dir, at)); err == nil && info.Mode()&fs.ModeSymlink != 0 {
			return errOutside
		}
	}
	return regular(fs.Stat(fsys, path.Join(dir, name)))
}
