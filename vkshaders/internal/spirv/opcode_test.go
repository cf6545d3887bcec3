package spirv_test

import (
	"encoding/json"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/internal/test/vktest"
)

// numbers reads a grammar that is installed beside spirv-val, and adds the
// number of each instruction and enumerant under its name in lower case.
func numbers(t *testing.T, into map[string]string, file, prefix string) {
	tool, _ := exec.LookPath("spirv-val")
	data, err := os.ReadFile(filepath.Join(filepath.Dir(tool), "..", "include", "spirv", "unified1", file))
	if err != nil {
		vktest.Missing(t, "no SPIR-V grammar: install spirv-tools and spirv-headers")
	}
	var grammar struct {
		Instructions []struct {
			Opname string
			Opcode int
		}
		Kinds []struct {
			Kind       string
			Enumerants []struct {
				Enumerant string
				Value     any
			}
		} `json:"operand_kinds"`
	}
	require.NoError(t, json.Unmarshal(data, &grammar))
	for _, in := range grammar.Instructions {
		into[strings.ToLower(prefix+in.Opname)] = strconv.Itoa(in.Opcode)
	}
	for _, kind := range grammar.Kinds {
		for _, e := range kind.Enumerants {
			into[strings.ToLower(kind.Kind+e.Enumerant)] = fmt.Sprint(e.Value)
		}
	}
}

func TestConstantsAgreeWithTheGrammar(t *testing.T) {
	want := map[string]string{}
	numbers(t, want, "spirv.core.grammar.json", "")
	numbers(t, want, "extinst.glsl.std.450.grammar.json", "glsl")
	parse := func(s string) int64 {
		n, err := strconv.ParseInt(s, 0, 64)
		require.NoError(t, err)
		return n
	}

	file, err := parser.ParseFile(token.NewFileSet(), "opcode.go", nil, 0)
	require.NoError(t, err)
	for node := range ast.Preorder(file) {
		if spec, ok := node.(*ast.ValueSpec); ok {
			name := strings.ToLower(spec.Names[0].Name)
			require.Contains(t, want, name)
			assert.Equal(t, parse(want[name]), parse(spec.Values[0].(*ast.BasicLit).Value), name)
		}
	}
}
