package promises

import (
	"go/parser"
	"go/token"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// layers says what the code of each folder may import, from the bottom up. A row
// covers the folders beneath it that have none of their own. Besides what is
// listed, a folder may import the others of its row, and the leaves.
// Tests may import anything. docs/architecture.md draws this.
var layers = []struct{ folder, imports string }{
	{"graph/quant", ""},
	{"graph/ir", "graph/quant"},
	{"graph/oracle", "graph/ir graph/quant"},
	{"graph/kernel", "graph/ir graph/quant"},
	{"graph/plan", "graph/ir graph/kernel"},
	{"graph", "graph/ir graph/quant graph/kernel graph/plan"},

	{"vkshaders", "graph/ir graph/quant graph/kernel graph/plan"},
	{"backend", "graph/plan"},
	{"backend/cpu", "backend graph/ir graph/quant graph/kernel graph/plan"},
	{"backend/vulkan", "backend vkshaders graph graph/ir graph/quant graph/oracle graph/kernel graph/plan"},

	{"internal/autodiff", "graph/ir"},
	{"internal/exec", "backend backend/cpu graph graph/ir graph/plan"},
	{"internal/trace", "internal/autodiff internal/exec graph/ir graph/plan"},

	{"tensor", "internal/trace internal/autodiff internal/exec backend graph/ir"},
	{"internal/tree", "tensor internal/trace internal/exec graph/ir"},
	{"checkpoint", "tensor internal/trace graph/ir"},
	{"dist", "tensor internal/trace internal/exec graph/ir"},
	{"internal/resample", "tensor internal/trace graph/ir"},
	{"nn", "tensor internal/resample internal/tree internal/trace internal/exec graph/ir graph/quant"},
	{"engine", "tensor internal/tree internal/trace internal/exec backend backend/cpu backend/vulkan vkshaders graph/ir graph/plan"},

	// ONNX's ops are written in the public API. Beneath it they compute shapes on the host, and map weights.
	{"onnx/internal/model", ""},
	{"onnx/internal/ops", "onnx/internal/model tensor nn internal/resample internal/trace internal/exec graph/quant graph/ir graph/oracle"},
	{"onnx", "onnx/internal/model onnx/internal/ops tensor nn engine internal/trace internal/exec graph/ir"},

	// Models compute through the public API. Beneath it they only find, watch and hash variables.
	{"models", "tensor checkpoint nn engine internal/tree internal/trace internal/exec graph/quant"},
	{"models/serve", "engine models"},
	{"internal/gpt", "tensor nn engine"},
	{"examples", "dist tensor checkpoint nn engine onnx models"},
	{"cmd", "dist tensor nn engine onnx models models/serve internal/gpt internal/exec"}, // of internal/exec, only ranks
	{"bench", "dist tensor checkpoint nn engine onnx models internal/gpt backend/vulkan vkshaders graph/quant"},
}

// leaves import nothing of the module but each other.
var leaves = []string{"inspect", "internal/atomicfile", "internal/diskcache", "internal/event", "internal/hub", "internal/test/ggufwriter", "internal/textfile"}

// layerOf returns the index of a folder's row, or -1.
func layerOf(folder string) int {
	for ; folder != "."; folder = path.Dir(folder) {
		if i := slices.IndexFunc(layers, func(l struct{ folder, imports string }) bool { return l.folder == folder }); i >= 0 {
			return i
		}
	}
	return -1
}

func TestTheLayersHaveNoCycle(t *testing.T) {
	for i, l := range layers {
		for folder := range strings.FieldsSeq(l.imports) {
			below := layerOf(folder)
			assert.True(t, below >= 0 && below < i && layers[below].folder == folder, "%s imports %s, which is not a row before it", l.folder, folder)
		}
	}
}

func TestImportsKeepToTheLayers(t *testing.T) {
	for _, file := range sources(t) {
		folder := strings.TrimPrefix(path.Dir(filepath.ToSlash(file)), root+"/")
		if strings.HasPrefix(folder, "internal/test/") {
			continue
		}
		parsed, err := parser.ParseFile(token.NewFileSet(), file, nil, parser.ImportsOnly)
		require.NoError(t, err)
		for _, spec := range parsed.Imports {
			full, err := strconv.Unquote(spec.Path.Value)
			require.NoError(t, err)
			imported, ours := strings.CutPrefix(full, module)
			if !ours || slices.Contains(leaves, imported) {
				continue
			}
			from, to := layerOf(folder), layerOf(imported)
			allowed := from >= 0 && to >= 0 && (from == to || slices.Contains(strings.Fields(layers[from].imports), layers[to].folder))
			assert.True(t, allowed, "%s imports %s, which the table of layers does not allow", file, imported)
		}
	}
}

func TestTheEngineAndTheLayersLinkNoHTTP(t *testing.T) {
	linked, err := exec.Command("go", "list", "-deps", module+"engine", module+"nn").Output()
	require.NoError(t, err)
	assert.Contains(t, strings.Fields(string(linked)), module+"tensor")
	assert.NotContains(t, strings.Fields(string(linked)), "net/http")
	assert.NotContains(t, string(linked), "protobuf")
	assert.NotContains(t, string(linked), module+"dist")
}

var (
	rawSettings = regexp.MustCompile(`\.Ints\b[^(]`)
	simdMethods = regexp.MustCompile(`\bsimd\.\w+\.Ints\b`) // which have the same name
)

func TestOnlyTheIRAndTheArchiveReadANodesRawSettings(t *testing.T) {
	for _, file := range sources(t) {
		if folder := path.Dir(filepath.ToSlash(file)); folder != root+"/graph/ir" && folder != root+"/engine/internal/archive" {
			assert.False(t, rawSettings.MatchString(simdMethods.ReplaceAllString(read(t, file), "")), "%s: use an accessor of ir.Node", file)
		}
	}
}
