package promises

import (
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

const (
	module = "github.com/reprise/reprise/"
	root   = "../../.."
)

// machinery has the folders whose packages are not for programs, so that
// nothing of them is promised.
var machinery = []string{"backend", "graph", "vkshaders"}

// sources returns the paths of the module's Go files, apart from its tests.
func sources(t *testing.T) (paths []string) {
	t.Helper()
	require.NoError(t, filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case path != root && entry.IsDir() && strings.HasPrefix(entry.Name(), "."):
			return fs.SkipDir
		case strings.HasSuffix(path, ".go") && !strings.HasSuffix(path, "_test.go"):
			paths = append(paths, path)
		}
		return nil
	}))
	return paths
}

// listing builds the module, and has a line for each package that it needs.
var listing = sync.OnceValues(func() ([]byte, error) {
	list := exec.Command("go", "list", "-export", "-deps", "-f", "{{.ImportPath}} {{.Name}} {{.Export}}", "./...")
	list.Dir, list.Stderr = root, os.Stderr
	return list.Output()
})

// load returns the packages that are for programs, and an importer of those and
// of all that the module depends on.
func load(t *testing.T) ([]*types.Package, types.Importer) {
	t.Helper()
	sources(t) // go test reuses a result unless a folder that the test read has changed
	output, err := listing()
	require.NoError(t, err)

	files := make(map[string]string)
	imports := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) { return os.Open(files[path]) })
	var public []*types.Package
	for line := range strings.Lines(string(output)) {
		fields := strings.SplitN(strings.TrimRight(line, "\r\n"), " ", 3)
		path, name := fields[0], fields[1]
		files[path] = fields[2]
		inModule, ours := strings.CutPrefix(path, module)
		folders := strings.Split(inModule, "/")
		if ours && name != "main" && !slices.Contains(folders, "internal") && !slices.Contains(machinery, folders[0]) {
			pkg, err := imports.Import(path)
			require.NoError(t, err)
			public = append(public, pkg)
		}
	}
	return public, imports
}
