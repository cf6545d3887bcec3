// Package gguf reads llama.cpp's file format: keys with values, and then tensors. A model
// may be split into parts, of which the first has the keys. It knows nothing of architectures.
//
// The header is checked in full as it is read, in time and memory that are linear in its
// size. A tensor's bytes are read only when they are asked for.
package gguf

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"

	"github.com/reprise/reprise/internal/atomicfile"
)

const magic = "GGUF"

// Unsupported is the error for what a sound file may have, but is not implemented.
// It matches [errors.ErrUnsupported].
type Unsupported string

func (u Unsupported) Error() string { return string(u) }
func (Unsupported) Unwrap() error   { return errors.ErrUnsupported }

// Is reports whether a path is meant for a GGUF file: its name says so, or, as with
// Ollama's files, only its first bytes do.
func Is(path string) bool {
	info, err := os.Stat(path)
	if named := strings.HasSuffix(strings.ToLower(path), ".gguf"); err != nil || !info.Mode().IsRegular() || named {
		return named && (err != nil || info.Mode().IsRegular())
	}
	file, err := atomicfile.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	var first [len(magic)]byte
	_, _ = file.ReadAt(first[:], 0) // a shorter file does not match
	return string(first[:]) == magic
}

// File is an open model, with all its parts.
type File struct {
	Metadata
	Tensors map[string]*Tensor

	parts []*atomicfile.Reader
	first *atomicfile.Reader // also once it is closed
}

// Open reads the headers of a file, or of a split one's parts, given the first.
func Open(path string) (*File, error) {
	f := &File{Tensors: make(map[string]*Tensor)}
	if err := f.open(path); err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}

func (f *File) open(path string) error {
	h, err := f.add(path, maxHeader)
	if err != nil {
		return err
	}
	f.Values, f.first = h.values, f.parts[0]
	count, number, tensors := f.Int("split.count", 1), f.Int("split.no", 0), f.Int("split.tensors.count", 0)
	if count <= 1 || f.Err() != nil {
		return f.Err()
	}
	_, paths := Parts(path)
	switch {
	case count > maxParts:
		return fmt.Errorf("%s: it is one of %d parts, and the limit is %d", path, count, maxParts)
	case len(paths) != count:
		return fmt.Errorf("%s: it is part %d of %d, so its name must end in -%05[2]d-of-%05[3]d.gguf", path, number+1, count)
	case number != 0 || path != paths[0]:
		return fmt.Errorf("%s: it is part %d of %d; give the first, %s", path, number+1, count, paths[0])
	}
	left := maxHeader - h.bytes
	for i := 1; i < count; i++ {
		if h, err = f.add(paths[i], left); err != nil {
			return fmt.Errorf("part %d of %d: %w", i+1, count, err)
		}
		if m := (&Metadata{Values: h.values}); m.Int("split.no", 0) != i || m.Int("split.count", 0) != count {
			return fmt.Errorf("%s: it is not the part that its name says; copy or download it again", paths[i])
		}
		left -= h.bytes
	}
	if len(f.Tensors) != tensors {
		return fmt.Errorf("%s: its parts have %d tensors, not %d, so they are not all of one model", path, len(f.Tensors), tensors)
	}
	return nil
}

// add reads one part.
func (f *File) add(path string, limit int64) (*header, error) {
	p, err := atomicfile.OpenReader(path)
	if err != nil {
		return nil, err
	}
	f.parts = append(f.parts, p)
	h, err := readHeader(p, p.Size(), limit)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	for _, t := range h.tensors {
		if f.Tensors[t.Name] != nil {
			return nil, fmt.Errorf("%s: it is damaged: the model has tensor %q twice", path, t.Name)
		}
		t.part, f.Tensors[t.Name] = p, t
	}
	return h, nil
}

// CheckPath fails unless opening the path again would give the same keys.
func (f *File) CheckPath() error { return f.first.CheckPath() }

// Close gives up the file. Tensors that are open stay so.
func (f *File) Close() {
	for _, p := range f.parts {
		p.Release()
	}
	f.parts = nil
}

var partName = regexp.MustCompile(`(?s)^(.*)-\d{5}-of-(\d{5})(\.(?i:gguf))$`)

// Parts returns the names of all the parts that a file's name says it is one of, and what
// they start with. Any other file is its only part, and loses just its extension.
func Parts(name string) (stem string, parts []string) {
	m := partName.FindStringSubmatch(name)
	if m == nil {
		return name[:max(strings.LastIndexByte(name, '.'), 0)], []string{name}
	}
	count, _ := strconv.Atoi(m[2])
	for i := range min(max(count, 1), maxParts) {
		parts = append(parts, fmt.Sprintf("%s-%05d-of-%s%s", m[1], i+1, m[2], m[3]))
	}
	return m[1], parts
}
