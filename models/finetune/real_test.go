package finetune

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/internal/test/enginetest"
	"github.com/reprise/reprise/models"
	"github.com/reprise/reprise/nn/weights"
	"github.com/reprise/reprise/tensor"
)

func TestARealModelLearnsAndPEFTAgrees(t *testing.T) {
	if os.Getenv("REPRISE_TEST_MODELS") != "1" {
		t.Skip("set REPRISE_TEST_MODELS=1 to download and fine-tune a real model")
	}
	const name = "HuggingFaceTB/SmolLM2-135M-Instruct"
	var examples []Example
	for i := range 30 {
		examples = append(examples, chat(fmt.Sprintf("What follows %d?", 7*i), fmt.Sprintf("Arr, 'tis %d, matey.", 7*i+1)))
	}
	e, dir := enginetest.Open(t, "cpu"), t.TempDir()
	lm, err := models.LoadLM(t.Context(), name)
	require.NoError(t, err)
	r, err := Open(t.Context(), e, lm, examples, dir, Settings{Steps: 8, Batch: 1, Rate: 1e-3})
	require.NoError(t, err)
	defer r.Close()
	require.NoError(t, r.Train(t.Context(), nil))
	s := r.Status()
	t.Logf("held-out loss %.3f → %.3f", s.Before.HeldOut, s.After.HeldOut)
	assert.Less(t, s.After.HeldOut, s.Before.HeldOut/2)

	t.Run("PEFT", func(t *testing.T) {
		python := os.Getenv("REPRISE_TEST_PYTHON")
		if python == "" {
			const need = "set REPRISE_TEST_PYTHON to a Python with torch, transformers and peft"
			require.NotEqual(t, "true", os.Getenv("CI"), need)
			t.Skip(need)
		}
		ids, out := r.data.heldOut[0].unpack().ids, filepath.Join(t.TempDir(), "logits.safetensors")
		args := []string{"../../reference/adapters.py", "logits", name, dir, out}
		for _, id := range ids {
			args = append(args, fmt.Sprint(id))
		}
		output, err := exec.CommandContext(t.Context(), python, args...).CombinedOutput()
		require.NoError(t, err, "%s", output)
		f, err := weights.Open(out)
		require.NoError(t, err)
		defer f.Close()
		want, err := f.Tensor("logits")
		require.NoError(t, err)

		forward := engine.Compile(e, func(s *tensor.Scope, ids *tensor.Tensor) *tensor.Tensor { return lm.Forward(s, ids) })
		got, err := forward.Call(t.Context(), tensor.From(ids, 1, -1))
		require.NoError(t, err)
		worst, err := got.Sub(want).Abs().Max().Item()
		require.NoError(t, err)
		t.Logf("the logits %v differ by at most %.2g", got.Shape(), worst)
		assert.Less(t, worst, 1e-3)
	})
}
