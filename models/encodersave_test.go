package models_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/internal/test/enginetest"
	"github.com/reprise/reprise/models"
	"github.com/reprise/reprise/tensor"
)

// Package lora tests what is saved of each family, against transformers.

func filesIn(t *testing.T, dir string) map[string]string {
	t.Helper()
	found := make(map[string]string)
	require.NoError(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			text, err := os.ReadFile(filepath.Join(dir, name))
			found[name] = string(text)
			return err
		}
		return err
	}))
	return found
}

func TestASavedSentenceModelKeepsItsFilesAndItsEmbeddings(t *testing.T) {
	e, dir := enginetest.Open(t, "cpu"), filepath.Join(t.TempDir(), "new", "folder")
	m := loadEncoder(t, tiny("bert"))
	require.NoError(t, m.Save(dir))
	saved := filesIn(t, dir)
	for name, text := range filesIn(t, tiny("bert")) {
		if name != "config.json" && name != "model.safetensors" && name != "expected.json" {
			assert.Equal(t, text, saved[name], name)
		}
	}
	want, err := models.NewEmbedder(e, m).Embed(t.Context(), []string{"The cat sat."})
	require.NoError(t, err)
	got, err := models.NewEmbedder(e, loadEncoder(t, dir)).Embed(t.Context(), []string{"The cat sat."})
	require.NoError(t, err)
	assert.Equal(t, want, got)
}

func TestASavedClassifierKeepsItsTaskAndMayBeSavedAgainInPlace(t *testing.T) {
	for _, task := range []models.Task{models.SingleLabel, models.MultiLabel, models.Regression, models.TokenLabels} {
		base, dir := edited(t, "encoders/bert/texts", configuring(`"num_labels": 3, "problem_type": "regression"`)), t.TempDir()
		m, err := models.NewClassifier(t.Context(), base, models.Head{Task: task, Labels: []string{"z", "a"}})
		require.NoError(t, err)
		require.NoError(t, m.Save(dir))

		m = loadClassifier(t, dir, models.Trainable())
		require.NoError(t, m.Output.Bias.Store(tensor.From([]float32{1, 2})))
		require.NoError(t, m.Save(dir))
		require.NoError(t, m.Save(dir))

		m = loadClassifier(t, dir)
		bias, err := m.Output.Bias.Load()
		require.NoError(t, err)
		assert.Equal(t, []any{task, []string{"z", "a"}, []float32{1, 2}}, []any{m.Task, m.Labels, enginetest.Floats(t, bias)})
	}
}

func TestSavingLeavesAFolderWithAnotherModelsFilesAsItIs(t *testing.T) {
	m := loadClassifier(t, tinyEncoder("bert", "texts"))
	with := func(e edit) string {
		dir := t.TempDir()
		e(t, dir)
		return dir
	}
	for clash, dir := range map[string]string{
		"model.safetensors": edited(t, "encoders/bert/texts"),
		"config.json": with(func(t testing.TB, dir string) {
			require.NoError(t, loadClassifier(t, tinyEncoder("bert", "tokens")).Save(dir))
		}),
		"tokenizer.json":      with(writing("tokenizer.json", "{}")),
		"vocab.txt":           with(writing("vocab.txt", "my words")),
		"adapter_config.json": with(writing("adapter_config.json", "{}")),
	} {
		before := filesIn(t, dir)
		require.ErrorContains(t, m.CheckSave(dir), "("+clash+")")
		require.ErrorContains(t, m.Save(dir), "("+clash+")")
		assert.Equal(t, before, filesIn(t, dir))
	}
	dir := with(writing("notes.txt", "mine"))
	require.NoError(t, m.Save(dir))
	assert.Equal(t, "mine", filesIn(t, dir)["notes.txt"])
}
