package vision_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/internal/test/enginetest"
	"github.com/reprise/reprise/models"
	"github.com/reprise/reprise/models/vision"
)

func TestRealModelsLabelPhotographsAsTransformersDoes(t *testing.T) {
	if os.Getenv("REPRISE_TEST_MODELS") != "1" {
		t.Skip("set REPRISE_TEST_MODELS=1 to download 450 MB of real models")
	}
	ask := func(args ...string) string {
		out, err := exec.Command("go", args...).Output()
		require.NoError(t, err)
		return strings.TrimSpace(string(out))
	}
	folders := map[string]string{
		"go": filepath.Join(ask("env", "GOROOT"), "src", "image"),
		"x":  ask("list", "-m", "-f", "{{.Dir}}", "golang.org/x/image"),
	}
	text, err := os.ReadFile("testdata/real.json")
	require.NoError(t, err)
	var cases []struct {
		Model, Folder, File string
		Best                []models.Prediction
	}
	require.NoError(t, json.Unmarshal(text, &cases))
	require.NotEmpty(t, cases)

	e, classifiers := enginetest.Open(t, "cpu"), map[string]*vision.Classifier{}
	for _, c := range cases {
		if classifiers[c.Model] == nil {
			m, err := vision.Load(t.Context(), c.Model)
			require.NoError(t, err)
			classifiers[c.Model] = vision.NewClassifier(e, m)
		}
		t.Run(c.Model+"/"+c.File, func(t *testing.T) {
			picture, err := vision.Open(filepath.Join(folders[c.Folder], "testdata", c.File))
			require.NoError(t, err)
			all, err := classifiers[c.Model].Classify(t.Context(), picture)
			require.NoError(t, err)
			got, largest := all[0], float32(0)
			assert.Equal(t, c.Best[0].Label, got[0].Label)
			for _, want := range c.Best {
				i := slices.IndexFunc(got, func(p models.Prediction) bool { return p.Label == want.Label })
				require.GreaterOrEqual(t, i, 0, want.Label)
				largest = max(largest, got[i].Score-want.Score, want.Score-got[i].Score)
			}
			t.Logf("the best is %.3f, and the probabilities differ by at most %.1e", got[0].Score, largest)
			limit := float32(0.02) // decoders of lossy formats differ by a level or two
			if strings.HasSuffix(c.File, ".png") || strings.Contains(c.File, "lossless") {
				limit = 1e-3
			}
			assert.Less(t, largest, limit)
		})
	}
}
