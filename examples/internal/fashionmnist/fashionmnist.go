// Package fashionmnist reads Fashion-MNIST: 70,000 labelled pictures of clothes,
// by Han Xiao, Kashif Rasul and Roland Vollgraf of Zalando Research, under the
// MIT licence. See https://github.com/zalandoresearch/fashion-mnist.
package fashionmnist

import (
	"compress/gzip"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
)

// DefaultDir is where Debian's package dataset-fashion-mnist puts the files.
const DefaultDir = "/usr/share/datasets/fashion-mnist"

// A picture is Side×Side grey levels, row by row; 0 is the background.
const (
	Side   = 28
	Pixels = Side * Side
)

// Classes names the labels.
var Classes = [...]string{"T-shirt/top", "Trouser", "Pullover", "Dress", "Coat", "Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot"}

// Set is some pictures and their labels.
type Set struct {
	Images []uint8 // Pixels for each label
	Labels []uint8
}

// Len returns the number of pictures.
func (s Set) Len() int { return len(s.Labels) }

// Pick returns a copy of the pictures at some positions.
func (s Set) Pick(positions []int) Set {
	picked := Set{Images: make([]uint8, 0, len(positions)*Pixels), Labels: make([]uint8, 0, len(positions))}
	for _, i := range positions {
		picked.Images = append(picked.Images, s.Images[i*Pixels:(i+1)*Pixels]...)
		picked.Labels = append(picked.Labels, s.Labels[i])
	}
	return picked
}

// Load reads the training and the test set from the four gzipped IDX files in dir.
func Load(dir string) (train, test Set, err error) {
	if train, err = load(dir, "train"); err == nil {
		test, err = load(dir, "t10k")
	}
	if errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf("%w; install Debian's dataset-fashion-mnist, or name a folder with the four .gz files "+
			"from https://github.com/zalandoresearch/fashion-mnist", err)
	}
	return train, test, err
}

func load(dir, name string) (s Set, err error) {
	if s.Images, err = read(filepath.Join(dir, name+"-images-idx3-ubyte.gz"), Side, Side); err != nil {
		return Set{}, err
	}
	if s.Labels, err = read(filepath.Join(dir, name+"-labels-idx1-ubyte.gz")); err != nil {
		return Set{}, err
	}
	if len(s.Images) != s.Len()*Pixels {
		return Set{}, fmt.Errorf("%s: the %s files have %d pictures but %d labels", dir, name, len(s.Images)/Pixels, s.Len())
	}
	return s, nil
}

func read(path string, item ...uint32) ([]uint8, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	data, err := decode(f, item)
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", path, err)
	}
	return data, nil
}

// maxItems is well above the 60,000 of the training set.
const maxItems = 1_000_000

// decode returns the elements of a gzipped IDX file of bytes, whose items have a
// shape. Its header is a tag, the count of items and that shape, as big-endian words.
func decode(r io.Reader, item []uint32) ([]uint8, error) {
	z, err := gzip.NewReader(r)
	if err != nil {
		return nil, err
	}
	header := make([]uint32, 2+len(item))
	if err := binary.Read(z, binary.BigEndian, header); err != nil {
		return nil, err
	}
	const unsignedBytes = 0x0800
	if header[0] != unsignedBytes+uint32(1+len(item)) || !slices.Equal(header[2:], item) {
		return nil, fmt.Errorf("it is not an IDX file of bytes whose items have the shape %v", item)
	}
	if header[1] < 1 || header[1] > maxItems {
		return nil, fmt.Errorf("it has %d items, and must have from 1 to %d", header[1], maxItems)
	}
	size := int64(header[1])
	for _, n := range item {
		size *= int64(n)
	}
	data, err := io.ReadAll(io.LimitReader(z, size+1)) // reaching the end verifies the checksum
	if err == nil && int64(len(data)) != size {
		err = fmt.Errorf("its length does not match the %d items in its header", header[1])
	}
	return data, err
}
