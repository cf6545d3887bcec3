package vkshaders

import (
	"crypto/sha256"
	"embed"
	"fmt"
	"io/fs"
	"strings"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/kernel"
	"github.com/reprise/reprise/graph/quant"
	"github.com/reprise/reprise/vkshaders/shader"
)

//go:embed *.go internal/*/*.go
var ownSource embed.FS

// Digest is a hash of the code that turns a kernel into a shader. Two programs
// with the same digest can use each other's shaders, however each was built.
func Digest() string {
	hash := sha256.New()
	for _, files := range []embed.FS{ownSource, ir.Source, kernel.Source, quant.Source, shader.Source} {
		// Embedded files are always there to be read, and come in order.
		_ = fs.WalkDir(files, ".", func(path string, entry fs.DirEntry, _ error) error {
			if !entry.IsDir() && !strings.HasSuffix(path, "_test.go") {
				code, _ := files.ReadFile(path)
				fmt.Fprintf(hash, "%s %d\n%s", path, len(code), code)
			}
			return nil
		})
	}
	return fmt.Sprintf("%x", hash.Sum(nil))
}
