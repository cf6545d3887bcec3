package model

import (
	"bytes"
	"errors"
	"fmt"
)

var errPointer = errors.New(`it is a Git LFS pointer; fetch the file itself with "git lfs pull"`)

func isPointer(data []byte) bool { return bytes.HasPrefix(data, []byte("version https://git-lfs")) }

// otherFormats are what people take for ONNX files, by the text at an offset.
var otherFormats = []struct {
	offset      int
	magic, name string
}{
	{0, "GGUF", "a GGUF file"},
	{0, "\x89REPRISE", "a file of exported functions"},
	{0, "PK\x03\x04", "a ZIP archive, such as a PyTorch or Keras checkpoint"},
	{0, "\x1f\x8b", "compressed with gzip"},
	{0, "\x89HDF", "an HDF5 file"},
	{0, "<!", "a web page"},
	{0, "<html", "a web page"},
	{4, "ORTM", "in onnxruntime's own format"},
	{4, "TFL3", "a TensorFlow Lite file"},
	{4, "\x00\x00\x00\x00{", "a safetensors file"},
	{0, "{", "JSON"},
}

// otherFormat says what a file is, if it is plainly not a model.
func otherFormat(data []byte) error {
	switch {
	case len(data) == 0:
		return errors.New("it is empty")
	case isPointer(data):
		return errPointer
	}
	for _, f := range otherFormats {
		if bytes.HasPrefix(data[min(f.offset, len(data)):], []byte(f.magic)) {
			return fmt.Errorf("it is %s; give a model that was exported as ONNX", f.name)
		}
	}
	return nil
}
