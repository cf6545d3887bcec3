package promises

import (
	"archive/zip"
	"bytes"
	"encoding/json"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// firstRelease is the commit whose examples and manual must go on compiling.
const firstRelease = "866ed527054053884ecf6d640be3104eb389ecb4"

// released returns some files of the first release, from Git's history. A shallow
// clone or a downloaded module has none, and there api.txt alone holds the promise.
func released(t *testing.T, paths ...string) fs.FS {
	t.Helper()
	if exec.Command("git", "-C", root, "cat-file", "-e", firstRelease).Run() != nil {
		t.Skipf("this needs git, and a clone that has commit %.7s: run git fetch --unshallow", firstRelease)
	}
	archive, err := exec.Command("git", append([]string{"-C", root, "-c", "core.autocrlf=false", "archive", "--format=zip", firstRelease}, paths...)...).Output()
	require.NoError(t, err)
	files, err := zip.NewReader(bytes.NewReader(archive), int64(len(archive)))
	require.NoError(t, err)
	return files
}

func TestTheFirstReleasesExamplesCompile(t *testing.T) {
	old, dir := released(t, "examples"), t.TempDir()
	require.NoError(t, os.CopyFS(dir, old))

	// An overlay hides today's examples, and puts those in their place.
	replace, packages := make(map[string]string), []string(nil)
	for _, path := range sources(t) {
		if name, ok := strings.CutPrefix(filepath.ToSlash(path), root+"/examples/"); ok {
			replace["examples/"+name] = ""
		}
	}
	require.NoError(t, fs.WalkDir(old, ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			replace[name] = filepath.Join(dir, name)
			if entry.Name() == "main.go" {
				packages = append(packages, "./"+filepath.Dir(name))
			}
		}
		return err
	}))
	require.Len(t, packages, 4)
	overlay, err := json.Marshal(map[string]any{"Replace": replace})
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "overlay.json"), overlay, 0o600))

	compile := exec.Command("go", append([]string{"list", "-export", "-overlay", filepath.Join(dir, "overlay.json")}, packages...)...)
	compile.Dir = root
	output, err := compile.CombinedOutput()
	assert.NoError(t, err, string(output))
}

func TestTheFirstReleasesManualCompiles(t *testing.T) {
	old, c, blocks := released(t, "README.md", "docs"), newCompiler(t), 0
	paths, err := fs.Glob(old, "docs/*.md")
	require.NoError(t, err)
	for _, path := range append(paths, "README.md") {
		text, err := fs.ReadFile(old, path)
		require.NoError(t, err)
		blocks += len(goBlock.FindAll(text, -1))
		assert.NoError(t, c.page(path, string(text)))
	}
	assert.NotZero(t, blocks)
}
