package atomicfile

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAFileThatAnotherProgramKeepsStaysAsItWas(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "file")
	require.NoError(t, WriteFile(path, []byte("old")))
	held, err := os.Open(path)
	require.NoError(t, err)
	defer held.Close()
	assert.ErrorContains(t, WriteFile(path, []byte("new")), "another program has the file open")
	assertHolds(t, path, "old")
	assert.Equal(t, []string{path}, filesIn(t, dir))
}

func TestANameThatWindowsForbidsIsRefusedBeforeAnyWork(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{"at 12:30.safetensors", "NUL", "aux", "what?"} {
		assert.ErrorContains(t, Check(dir+`\`+name), name)
	}
	assert.Empty(t, filesIn(t, dir))
}
