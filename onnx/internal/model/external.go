package model

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// maxCopied is how many bytes of small files of external data are read. Further ones stay on disk.
const maxCopied = 64 << 20

// A Folder opens the files beside a model. A name is clean, slash-separated, and has no "..".
type Folder func(name string) (fs.File, error)

// Attach gives their elements to the tensors that have external data.
func (m *Model) Attach(folder Folder) error {
	d := dataFiles{folder: folder, files: make(map[string]*File)}
	for _, t := range m.Tensors {
		if t.External == nil {
			continue
		}
		location := t.External["location"]
		if err := d.attach(t); err != nil {
			return fmt.Errorf("the data of tensor %q, in %.4096q: %w", t.Name, location, err)
		}
	}
	return nil
}

// dataFiles opens each file of external data once.
type dataFiles struct {
	folder Folder
	files  map[string]*File
	copied int
}

func (d *dataFiles) attach(t *Tensor) error {
	file, err := d.file(t.External["location"])
	if err != nil {
		return err
	}
	offset, badOffset := strconv.ParseUint(cmp.Or(t.External["offset"], "0"), 10, 63)
	length, badLength := strconv.ParseUint(cmp.Or(t.External["length"], "0"), 10, 63)
	if length == 0 {
		length = uint64(t.Size())
	}
	switch {
	case badOffset != nil || badLength != nil:
		return errors.New("its offset or length is not a number of bytes")
	case offset+length > uint64(file.whole().End):
		return fmt.Errorf("it ends at byte %d, but the file has %d; download or export the model again", offset+length, file.whole().End)
	}
	t.file, t.stored, t.External = file, Span{int(offset), int(offset + length)}, nil
	return t.Verify()
}

func (d *dataFiles) file(location string) (*File, error) {
	name := path.Clean(location)
	switch {
	case !filepath.IsLocal(location) || strings.ContainsAny(location, "\\:\x00") || slices.Contains(strings.Split(location, "/"), ".."):
		return nil, errOutside
	case d.files[name] != nil:
		return d.files[name], nil
	case len(d.files) == MaxFiles:
		return nil, fmt.Errorf("a model may have at most %d files of external data", MaxFiles)
	}
	f, err := d.folder(name)
	if err != nil {
		return nil, err
	}
	file, err := open(f, math.MaxInt64, int64(min(smallFile, max(maxCopied-d.copied, 0))))
	if err != nil {
		return nil, err
	}
	if d.files[name] = file; file.onDisk == nil {
		d.copied += len(file.data)
	}
	return file, file.view(file.whole(), func(data []byte) error {
		if isPointer(data) {
			return errPointer
		}
		return nil
	})
}
