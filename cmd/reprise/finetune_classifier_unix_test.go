//go:build unix

package main

import (
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/internal/test/mpitest"
)

func TestAClassifierOnRanksFollowsOneProcess(t *testing.T) {
	mpitest.Each(t, func(t *testing.T, l mpitest.Launcher) {
		model, data := t.TempDir(), fileOf(t, catsAndGoats())
		require.NoError(t, os.CopyFS(model, os.DirFS(tinyModels+"encoders/distilbert/base")))
		config, err := os.ReadFile(filepath.Join(model, "config.json"))
		require.NoError(t, err)
		config = regexp.MustCompile(`(dropout": )0\.\d+`).ReplaceAll(config, []byte("${1}0")) // each rank would draw its own
		require.NoError(t, os.WriteFile(filepath.Join(model, "config.json"), config, 0o600))
		args := func(out string) []string {
			return []string{"finetune", "--model", model, "--data", data, "--out", out, "--steps=12", "--batch=4", "--rate=0.03", "--device=cpu", "--json"}
		}
		alone, together := t.TempDir(), t.TempDir()
		assertFollows(t, reprise(t, args(alone)...), runJob(t, l, 3, args(together)...), 3)
		assert.Equal(t, []any{"goats", "cats"}, classifiedLabels(t, together, "zzzzzz 77\naaaaaa 77\n"))
	})
}
