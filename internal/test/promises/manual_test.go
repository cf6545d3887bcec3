package promises

import (
	"errors"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func pages(t *testing.T) map[string]string {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(root, "docs", "*.md"))
	require.NoError(t, err)
	texts := make(map[string]string)
	for _, path := range append(paths, filepath.Join(root, "README.md")) {
		texts[path] = read(t, path)
	}
	return texts
}

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return strings.ReplaceAll(string(data), "\r\n", "\n")
}

var (
	goBlock = regexp.MustCompile("(?ms)^ *```go\n(.*?)^ *```")
	// A page declares what its excerpts take for granted in comments: <!-- go var x int -->.
	givens = regexp.MustCompile(`(?s)<!-- go\s(.*?)-->`)
)

// standard has the packages, besides ours, that an excerpt need not import.
var standard = []string{"context", "embed", "errors", "fmt", "image", "io", "io/fs", "log", "math", "math/rand/v2", "net/http", "os", "strings", "time"}

// everywhere is declared for every excerpt.
const everywhere = `var ( ctx context.Context; eng *engine.Engine; rng *rand.Rand; s *tensor.Scope; err error )`

func TestTheManualsCodeCompiles(t *testing.T) {
	c, blocks := newCompiler(t), 0
	for path, text := range pages(t) {
		blocks += len(goBlock.FindAllString(text, -1))
		assert.NoError(t, c.page(path, text))
	}
	assert.NotZero(t, blocks)
}

func TestAFaultInABlockIsFoundAtItsLine(t *testing.T) {
	c := newCompiler(t)
	for name, test := range map[string]struct{ code, want string }{
		"a missing function":    {"x := tensor.Ones(2)\ny := tensor.Twos(2)", "page.md:5: undefined: tensor.Twos"},
		"a missing method":      {"func f(x *tensor.Tensor) {\nx.Frob()\n}", "page.md:5: x.Frob undefined"},
		"a wrong argument":      {`x := tensor.Ones("2")`, `page.md:4: cannot use "2"`},
		"an ignored error":      {"e := engine.Open()", "page.md:4: assignment mismatch"},
		"nothing given":         {"y := known.Add(unknown)", "page.md:4: undefined: unknown"},
		"bad syntax":            {"x := := 1", "page.md:4: expected operand"},
		"a file lacks imports":  {"package main\nvar x = tensor.Ones(2)", "page.md:5: undefined: tensor"},
		"a file has too many":   {"package main\nimport \"fmt\"", `page.md:5: "fmt" imported and not used`},
		"a file takes no given": {"package main\nvar x = known", "page.md:5: undefined: known"},
	} {
		t.Run(name, func(t *testing.T) {
			page := "<!-- go var known *tensor.Tensor -->\n\n```go\n" + test.code + "\n```\n"
			assert.ErrorContains(t, c.page("page.md", page), test.want)
		})
	}
}

// compiler type-checks the Go in pages.
type compiler struct {
	header  string // of an excerpt's file
	imports types.Importer
}

func newCompiler(t *testing.T) compiler {
	t.Helper()
	public, imports := load(t)
	header := "package page\n"
	for _, path := range standard {
		header += fmt.Sprintf("import %q\n", path)
	}
	for _, pkg := range public {
		header += fmt.Sprintf("import %q\n", pkg.Path())
	}
	return compiler{header, imports}
}

// page returns the faults in a page's blocks. A block that is a whole file stands
// alone. The others are one package, in which each run of statements is a function.
func (c compiler) page(path, text string) (faults error) {
	positions := token.NewFileSet()
	parse := func(source string) (*ast.File, error) { return parser.ParseFile(positions, "", source, 0) }
	located := func(match []int) string {
		return fmt.Sprintf("\n//line %s:%d\n%s", path, 1+strings.Count(text[:match[2]], "\n"), text[match[2]:match[3]])
	}

	declared := c.header + everywhere
	for _, match := range givens.FindAllStringSubmatchIndex(text, -1) {
		declared += located(match)
	}
	file, err := parse(declared)
	if err != nil {
		return err
	}
	excerpts := []*ast.File{file}
	for _, match := range goBlock.FindAllStringSubmatchIndex(text, -1) {
		code := located(match)
		if file, err = parse(code); err == nil {
			faults = errors.Join(faults, check(positions, c.imports, true, file))
			continue
		}
		if file, err = parse(c.header + code); err != nil {
			file, err = parse(c.header + "func _() (_ error) {" + code + "\nreturn nil\n}")
		}
		if err != nil {
			return errors.Join(faults, err)
		}
		excerpts = append(excerpts, file)
	}
	return errors.Join(faults, check(positions, c.imports, false, excerpts...))
}

// check type-checks a package. Unless it is whole, it may leave imports and variables unused.
func check(positions *token.FileSet, imports types.Importer, whole bool, files ...*ast.File) (all error) {
	config := types.Config{Importer: imports, Error: func(err error) {
		if whole || !strings.Contains(err.Error(), "and not used") {
			all = errors.Join(all, err)
		}
	}}
	_, _ = config.Check("page", positions, files, nil) // it reports to Error
	return all
}

var (
	fenced      = regexp.MustCompile("(?ms)^ *```.*?^ *```")
	quoted      = regexp.MustCompile("`[^`\n]*`")
	link        = regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`)
	heading     = regexp.MustCompile(`(?m)^#+ (.*)`)
	punctuation = regexp.MustCompile(`[^\pL\pN _-]`)
)

func TestTheManualsLinksLeadToFiles(t *testing.T) {
	for path, text := range pages(t) {
		prose := quoted.ReplaceAllString(fenced.ReplaceAllString(text, ""), "")
		for _, match := range link.FindAllStringSubmatch(prose, -1) {
			target, anchor := path, match[2]
			if match[1] != "" {
				target = filepath.Join(filepath.Dir(path), match[1])
			}
			if _, err := os.Stat(target); assert.NoError(t, err, path) && anchor != "" {
				assert.Contains(t, anchors(t, target), anchor, "%s links to %s", path, target)
			}
		}
	}
}

// anchors returns the names that GitHub gives to a page's headings.
func anchors(t *testing.T, path string) (names []string) {
	t.Helper()
	for _, match := range heading.FindAllStringSubmatch(fenced.ReplaceAllString(read(t, path), ""), -1) {
		names = append(names, strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-"))
	}
	return names
}

func TestTheManualListsEveryEnvironmentVariable(t *testing.T) {
	tables := read(t, filepath.Join(root, "docs", "environment.md")) + read(t, filepath.Join(root, "docs", "testing.md"))
	variable, found := regexp.MustCompile(`"((?:REPRISE|HF)_[A-Z_]+)"`), 0
	for _, path := range sources(t) {
		for _, match := range variable.FindAllStringSubmatch(read(t, path), -1) {
			found++
			assert.True(t, strings.Contains(tables, "| `"+match[1]), "%s has %s, which needs a row in docs/environment.md", path, match[1])
		}
	}
	assert.NotZero(t, found)
}
