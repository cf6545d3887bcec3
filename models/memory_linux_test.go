package models_test

import (
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/internal/test/enginetest"
	"github.com/reprise/reprise/models"
	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/tensor"
)

// The peak is a whole process's, so the test runs itself again in a new one.
func TestRealModelsLoadInLittleMoreThanTheirWeights(t *testing.T) {
	const variable = "REPRISE_TEST_LOAD"
	needRealModels(t)
	loads := map[string]func() *models.LM{
		gpt2:                   func() *models.LM { return loadLM(t, gpt2) },
		smolLM:                 func() *models.LM { return loadLM(t, smolLM) },
		smolLM + " in float32": func() *models.LM { return loadLM(t, smolLM, models.Float32()) },
	}
	if name := os.Getenv(variable); name != "" {
		g := models.NewGenerator(enginetest.Open(t, "cpu"), loads[name](), models.Capacity(8))
		require.NoError(t, collect(g.Generate(t.Context(), "Hello", greedy(1))).Err)
		fmt.Printf("peak %s\n", peakKiB(t))
		return
	}
	for name, load := range loads {
		size := 0
		for _, v := range nn.Variables(load()) {
			size += tensor.Zeros(v.Shape()...).Len() * v.DType().Size()
		}
		child := exec.CommandContext(t.Context(), os.Args[0], "-test.run", "^"+t.Name()+"$")
		child.Env = append(os.Environ(), variable+"="+name)
		out, err := child.CombinedOutput()
		require.NoError(t, err, "%s", out)
		var peak float64
		_, err = fmt.Sscanf(string(out), "peak %f", &peak)
		require.NoError(t, err, "%s", out)

		ratio := 1024 * peak / float64(size)
		t.Logf("%s: the process peaks at %.2f times the weights' %d MB", name, ratio, size/1e6)
		assert.Greater(t, ratio, 1.0)
		assert.LessOrEqual(t, ratio, 1.2)
	}
}

// peakKiB returns the most memory that this process has had resident. A child's
// rusage would not do, since it starts from its parent's.
func peakKiB(t *testing.T) []byte {
	status, err := os.ReadFile("/proc/self/status")
	require.NoError(t, err)
	return regexp.MustCompile(`VmHWM:\s*(\d+) kB`).FindSubmatch(status)[1]
}
