package archive

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/inspect"
	"github.com/reprise/reprise/internal/exec"
	"github.com/reprise/reprise/internal/tree"
)

// Inspect describes a file of some size from its header. It reads no elements, and so does not verify the checksum.
func Inspect(file io.ReaderAt, size int64) (*inspect.Report, error) {
	r := inspect.NewReport("reprise")
	err := describe(r, file, size)
	if _, ok := errors.AsType[tooNew](err); ok { // what follows it cannot be decoded
		r.Unsupported = append(r.Unsupported, err.Error())
	} else if err != nil {
		return nil, err
	}
	return r, nil
}

func describe(r *inspect.Report, file io.ReaderAt, size int64) error {
	header, err := readHeader(file, size)
	if err != nil {
		return err
	}
	f, d := new(File), &decoder{data: header[0]}
	for i := range d.list("the number of variables", maxList) {
		name := d.string()
		dt, shape := d.array(maxRank)
		if trainable := d.bool(); d.err == nil {
			f.variables = append(f.variables, exec.NewVariable(dt, shape, trainable, exec.Repeated(dt, shape, 0)))
			if name == "" {
				name = variableName(name, i)
			}
			r.Tensors = append(r.Tensors, inspect.NewTensor(name, dt.String(), shape))
		}
	}
	for i := range d.list("the number of constants", maxList) {
		if dt, shape := d.array(maxRank); d.err == nil {
			f.constants = append(f.constants, ir.NewData(dt, shape, exec.HostBlob(nil)))
			r.Tensors = append(r.Tensors, inspect.NewTensor(fmt.Sprint("constant ", i), dt.String(), shape))
		}
	}
	d.string() // the generator
	r.Metadata["kernels"] = fmt.Sprint(d.within("the number of kernels", 0, maxList))
	if d.err != nil {
		return d.err
	}
	counts := make(map[string]int)
	return f.decodeSignatures(header[1], func(s *Signature) {
		counts[s.Function]++
		add := func(to *[]inspect.Tensor, v *tree.Value) {
			v.EachLeaf(func(path string, leaf *tree.Value) {
				t := inspect.NewTensor(path, leaf.Node.DType.String(), leaf.Node.Shape)
				t.Function, t.Signature = s.Function, counts[s.Function]
				*to = append(*to, t)
			})
		}
		add(&r.Inputs, &s.In)
		add(&r.Outputs, &s.Out)
		for _, n := range s.Nodes {
			r.Ops[opNames[n.Op]]++
		}
	})
}

// readHeader returns the sections before the elements, if the lengths of all add up to the file's size.
func readHeader(file io.ReaderAt, size int64) (header [][]byte, err error) {
	start := make([]byte, min(size, int64(len(magic)+4)))
	if _, err := file.ReadAt(start, 0); err != nil {
		return nil, err
	}
	if err := checkStart(start); err != nil {
		return nil, err
	}
	at, end := int64(len(start)), size-sha256.Size
	for i := 0; end-at >= 8 && i < maxSections; i++ {
		var prefix [8]byte
		if _, err := file.ReadAt(prefix[:], at); err != nil {
			return nil, err
		}
		length := binary.LittleEndian.Uint64(prefix[:])
		if at += 8; length > uint64(end-at) || i < headerSections && length > maxHeaderBytes {
			return nil, errCut
		}
		if i < headerSections {
			header = append(header, make([]byte, length))
			if _, err := file.ReadAt(header[i], at); err != nil {
				return nil, err
			}
		}
		at += int64(length)
	}
	if at != end || len(header) < headerSections {
		return nil, errCut
	}
	return header, nil
}
