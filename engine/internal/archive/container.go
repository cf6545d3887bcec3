// Package archive is the file of exported functions: it writes one, reads and
// verifies one, and replays the graphs in it. docs/formats.md has the format.
package archive

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"

	"github.com/reprise/reprise/backend/hostmem"
)

// A file starts with the name, and then bytes that a conversion of line endings
// would change.
const (
	magicName = "\x89REPRISE"
	magic     = magicName + "\r\n\x1a\n"
	version   = 1
)

// The limits. Those on sizes also bound the memory that a file's graphs take, at
// some tens of times their bytes.
const (
	maxHeaderBytes = 64 << 20 // in each of the header's sections
	maxList        = 1 << 20  // nodes in a graph, variables, fields in a value, and so on
	maxSections    = headerSections + 3*maxList
	maxSignatures  = 4096
	maxRank        = 24 // an op may give a tensor more axes on the way to its result
	maxOperands    = 11 // of AttentionGrad with a mask, a bias and pages
)

// headerSections counts those before the elements: the tables, and the signatures.
const headerSections = 2

// section is a run of bytes in a file.
type section struct {
	size  int
	write func(io.Writer) error
}

func bytesSection(data []byte) section {
	return section{len(data), func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	}}
}

func writeSections(w io.Writer, sections []section) error {
	hash := sha256.New()
	summed := io.MultiWriter(w, hash)
	if _, err := summed.Write(binary.LittleEndian.AppendUint32([]byte(magic), version)); err != nil {
		return err
	}
	for _, s := range sections {
		if err := binary.Write(summed, binary.LittleEndian, uint64(s.size)); err != nil {
			return err
		}
		if err := s.write(summed); err != nil {
			return err
		}
	}
	_, err := w.Write(hash.Sum(nil))
	return err
}

var errCut = errors.New("the file is damaged or cut short: its parts do not add up to its size")

// readSections returns the sections of a file of some size, if its checksum is
// right. It reads the file once, so what is used is what was summed.
func readSections(file io.Reader, size int64) ([][]byte, error) {
	hash, buffered := sha256.New(), bufio.NewReader(file)
	summed := io.TeeReader(buffered, hash)
	start := make([]byte, min(size, int64(len(magic)+4)))
	if _, err := io.ReadFull(summed, start); err != nil {
		return nil, err
	}
	if err := checkStart(start); err != nil {
		return nil, err
	}

	var sections [][]byte
	left := size - int64(len(start)) - sha256.Size
	for left >= 8 && len(sections) < maxSections {
		var length uint64
		if err := binary.Read(summed, binary.LittleEndian, &length); err != nil {
			return nil, err
		}
		switch left -= 8; {
		case length > uint64(left):
			return nil, errCut
		case len(sections) < headerSections && length > maxHeaderBytes, length > math.MaxInt-8:
			return nil, fmt.Errorf("the file is damaged, or has a part of %d bytes that is over its limit", length)
		}
		data, err := hostmem.Bytes(int(length))
		if err != nil {
			return nil, err
		}
		if _, err := io.ReadFull(summed, data); err != nil {
			return nil, err
		}
		sections, left = append(sections, data), left-int64(length)
	}
	if left != 0 || len(sections) < headerSections {
		return nil, errCut
	}
	sum := make([]byte, sha256.Size)
	if _, err := io.ReadFull(buffered, sum); err != nil {
		return nil, err
	}
	if !bytes.Equal(sum, hash.Sum(nil)) {
		return nil, errors.New("the file is damaged: its checksum is wrong")
	}
	return sections, nil
}

func checkStart(start []byte) error {
	switch {
	case bytes.HasPrefix(start, []byte("version https://")):
		return errors.New("it is a Git LFS pointer; fetch the file with git lfs pull")
	case !bytes.HasPrefix(start, []byte(magicName)):
		return errors.New("it is not a file that engine.Export wrote")
	case len(start) < len(magic)+4:
		return errCut
	case !bytes.HasPrefix(start, []byte(magic)):
		return errors.New("the file is damaged, as if its line endings had been converted; copy it as binary")
	}
	if v := binary.LittleEndian.Uint32(start[len(magic):]); v != version {
		return tooNew(fmt.Sprintf("the file is of version %d, and this Reprise reads version %d", v, version))
	}
	return nil
}
