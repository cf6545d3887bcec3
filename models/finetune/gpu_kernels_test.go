package finetune

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/internal/test/enginetest"
	"github.com/reprise/reprise/internal/test/vktest"
	"github.com/reprise/reprise/models"
)

func TestARealModelOnGPUKernelsFollowsTheCPU(t *testing.T) {
	if os.Getenv("REPRISE_TEST_MODELS") != "1" {
		t.Skip("set REPRISE_TEST_MODELS=1 to download and fine-tune a real model")
	}
	// One row is the whole of each batch, so a loss differs from the last by the update alone.
	examples := []Example{{Text: "The Light of the Sun consists of Rays."}}
	losses := func(t *testing.T, device string) (all []float64) {
		lm, err := models.LoadLM(t.Context(), "HuggingFaceTB/SmolLM2-135M-Instruct")
		require.NoError(t, err)
		r, err := Open(t.Context(), enginetest.Open(t, device), lm, examples, t.TempDir(), Settings{Steps: 2, Batch: 1, Length: 16, Rate: 1e-3})
		require.NoError(t, err)
		defer r.Close()
		require.NoError(t, r.Train(t.Context(), func(loss float64, _ int) { all = append(all, loss) }))
		all = append(all, r.Status().After.Training)
		t.Logf("%s: the losses are %v", device, all)
		return all
	}
	want := losses(t, "cpu")
	require.Len(t, want, 3)
	require.IsDecreasing(t, want)
	for _, gpu := range []string{"rdna3", "apple"} {
		t.Run(gpu, func(t *testing.T) {
			vktest.As(t, gpu)
			assert.InEpsilonSlice(t, want, losses(t, vktest.Spec(t)), 1e-4)
		})
	}
}
