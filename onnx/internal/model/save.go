package model

import (
	"bufio"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/reprise/reprise/internal/atomicfile"
)

// savedData matches the names that Save gives to files of external data.
var savedData = regexp.MustCompile(`^[^/\\]+\.reprise-[a-z2-7]{8}\.data$`)

// Save replaces the file at path, with new elements for some tensors. Two files cannot be replaced at once,
// so external data gets a name of its own each time, and the old is deleted when no model beside it needs it.
func (m *Model) Save(path string, changed map[*Tensor]Elements) error {
	if err := atomicfile.Check(path); err != nil {
		return err
	}
	dir, name := filepath.Split(path)
	r, leftOver := &rewrite{Model: m, changed: changed}, dataSavedFor(path)
	if m.hasExternal() {
		r.location = plain(name) + ".reprise-" + strings.ToLower(rand.Text()[:8]) + ".data"
		if err := writeNew(dir+r.location, path, r.writeData); err != nil {
			return err
		}
	}
	err := atomicfile.Write(path, r.writeModel)
	if err != nil {
		leftOver = r.location
	}
	if leftOver != "" && !needed(dir, leftOver) {
		_ = os.Remove(dir + leftOver) // it only takes room
	}
	return err
}

// plain returns a file's name without what a location may not have.
func plain(name string) string { return strings.NewReplacer(":", "_", `\`, "_").Replace(name) }

// writeNew writes a file that must not exist, with the permissions of another if that does.
func writeNew(path, like string, write func(io.Writer) error) error {
	mode := fs.FileMode(0o666)
	if info, err := os.Lstat(like); err == nil && info.Mode().IsRegular() {
		mode = info.Mode().Perm()
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	buffer := bufio.NewWriterSize(file, 64<<10)
	if err = write(buffer); err == nil {
		err = errors.Join(buffer.Flush(), file.Sync())
	}
	if err = errors.Join(err, file.Close()); err != nil {
		_ = os.Remove(path) // the first error says more
	}
	return err
}

// dataSavedFor returns the file of external data that Save wrote for the model at path, or "".
func dataSavedFor(path string) string {
	for _, location := range locationsIn(path) {
		if savedData.MatchString(location) && strings.HasPrefix(location, plain(filepath.Base(path))+".reprise-") {
			return location
		}
	}
	return ""
}

// needed reports whether a model in a folder, such as a copy of one that was saved, may use a file of external data.
func needed(dir, location string) bool {
	entries, err := os.ReadDir(dir + ".")
	return err != nil || slices.ContainsFunc(entries, func(entry fs.DirEntry) bool {
		return strings.Contains(strings.ToLower(entry.Name()), ".onnx") && slices.Contains(locationsIn(dir+entry.Name()), location)
	})
}

// locationsIn returns where the model at path has external data. A link, or what is not a model, has none.
func locationsIn(path string) (locations []string) {
	if regular(os.Lstat(path)) != nil {
		return nil
	}
	f, err := atomicfile.Open(path)
	if err != nil {
		return nil
	}
	file, err := Map(f)
	if err != nil {
		return nil
	}
	defer file.Close()
	m, err := Parse(file)
	if err != nil {
		return nil
	}
	for _, t := range m.Tensors {
		locations = append(locations, t.External["location"])
	}
	return locations
}
