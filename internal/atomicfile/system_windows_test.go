package atomicfile

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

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

func TestTheOldFileKeepsItsNameWhileTheNewOneIsBusy(t *testing.T) {
	dir := t.TempDir()
	from, to := filepath.Join(dir, "new"), filepath.Join(dir, "old")
	require.NoError(t, errors.Join(WriteFile(from, nil), WriteFile(to, nil)))
	held, err := os.Open(from)
	require.NoError(t, err)
	defer held.Close()
	past := time.Unix(1e9, 0)
	require.NoError(t, os.Chtimes(dir, past, past))
	assert.Error(t, renameInTwoSteps(from, to))
	info, err := os.Stat(dir)
	require.NoError(t, err)
	assert.WithinDuration(t, past, info.ModTime(), 0, "any rename would change the folder's time")
}

func TestANameThatWindowsForbidsIsRefusedBeforeAnyWork(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{"at 12:30.safetensors", "NUL", "aux", "what?"} {
		assert.ErrorContains(t, Check(dir+`\`+name), name)
	}
	assert.Empty(t, filesIn(t, dir))
}
