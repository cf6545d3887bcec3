package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode"
	"unicode/utf16"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/inspect"
	"github.com/reprise/reprise/models"
	"github.com/reprise/reprise/nn/weights"
	"github.com/reprise/reprise/onnx"
)

type inspectCommand struct {
	File string `arg:"" help:"An ONNX, GGUF or safetensors file, an index of safetensors shards, or a file of exported functions. An ONNX model may also be a name on the Hugging Face hub, as for run."`
}

// inspected is the result.
type inspected inspect.Report

func (r *inspected) String() string { return (*inspect.Report)(r).String() }

// MarshalJSON also escapes the controls that JSON allows in a string, since a terminal may obey them.
func (r *inspected) MarshalJSON() ([]byte, error) { return harmlessJSON((*inspect.Report)(r)) }

func harmlessJSON(v any) ([]byte, error) {
	text, err := json.Marshal(v)
	var out bytes.Buffer
	for _, r := range string(text) {
		if unicode.IsPrint(r) {
			out.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&out, `\u%04x`, unit)
		}
	}
	return out.Bytes(), err
}

// harmlessError returns an error whose text, which may quote a file, cannot drive a terminal.
func harmlessError(err error) error {
	if err == nil || errors.Is(err, context.Canceled) {
		return err
	}
	return errors.New(printable(err.Error()))
}

func (i *inspectCommand) Run(ctx context.Context, c *console) error {
	r, err := await(ctx, func() (*inspect.Report, error) { return inspectFile(ctx, i.File) })
	if errors.Is(err, fs.ErrNotExist) && mayBeHubName(i.File) {
		r, err = inspectByName(ctx, c, i.File)
	}
	if err != nil {
		return harmlessError(err)
	}
	return c.print((*inspected)(r))
}

// mayBeHubName keeps a mistyped path from being sent to the hub.
func mayBeHubName(path string) bool {
	name, _, _ := strings.Cut(path, ":")
	return strings.Count(name, "/") == 1 && !slices.Contains([]string{".onnx", ".gguf", ".safetensors", ".json", ".reprise"}, strings.ToLower(filepath.Ext(name)))
}

func inspectByName(ctx context.Context, c *console, name string) (*inspect.Report, error) {
	d := downloads{byteBar: byteBar{out: c.stderr}}
	defer d.close()
	r, err := onnx.Inspect(ctx, name, onnx.Progress(d.report))
	if err != nil {
		return nil, fmt.Errorf("there is no such file, so it is taken for the name of an ONNX model: %w", err)
	}
	return r, nil
}

// inspectFile tells the format by the first bytes, and then by the name. ONNX has no mark of its own.
func inspectFile(ctx context.Context, path string) (*inspect.Report, error) {
	start, err := firstBytes(path, 9)
	if err != nil {
		return nil, err
	}
	const lengthOfHeader = 8 // bytes, of a small number
	switch extension := strings.ToLower(filepath.Ext(path)); {
	case strings.HasPrefix(start, "GGUF"):
		return models.InspectGGUF(ctx, path)
	case strings.HasPrefix(start, "\x89REPRISE"):
		return engine.InspectArchive(path)
	case len(start) > lengthOfHeader && strings.HasSuffix(start, "\x00\x00\x00\x00{"), extension == ".safetensors", extension == ".json":
		return weights.Inspect(path)
	case extension == ".gguf":
		return models.InspectGGUF(ctx, path)
	case extension == ".onnx":
		return onnx.Inspect(ctx, path)
	}
	if r, err := onnx.Inspect(ctx, path); err == nil {
		return r, nil
	}
	return nil, fmt.Errorf("%s is not ONNX, GGUF, safetensors or a file of exported functions", path)
}

func firstBytes(path string, n int64) (string, error) {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return "", fmt.Errorf("%s is not a regular file; name the model's file itself", path)
	}
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	start, err := io.ReadAll(io.LimitReader(file, n))
	return string(start), err
}
