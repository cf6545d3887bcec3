package finetune

import (
	"context"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/internal/test/enginetest"
	"github.com/reprise/reprise/internal/test/vktest"
	"github.com/reprise/reprise/models"
)

func TestAStepRecomputesOnlyWhatItsMemoryDemandsAndKeepsItsBits(t *testing.T) {
	e := enginetest.Open(t, "cpu")
	for model, mixed := range map[string]bool{"gemma3_text": true, "qwen3_moe": false} {
		// run trains to the end, or for some steps. It returns its plan, and the blocks that it checkpoints.
		run := func(dir string, budget int64, steps int) (engine.PlanInfo, int) {
			s := quick
			s.Steps, s.MixedPrecision, s.MemoryBudget = 4, mixed, budget
			r, err := openOn(t.Context(), march(1), e, tiny(t, model), each(sums(9)), dir, s)
			require.NoError(t, err)
			defer r.Close()
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			err = r.Train(ctx, func(float64, int) {
				if steps--; steps == 0 {
					cancel()
				}
			})
			require.ErrorIs(t, err, ctx.Err())
			require.Len(t, r.step.Plans(), 1)
			b, _ := r.pad(r.data.at(0), 0)
			return r.step.Plans()[0], r.recompute.chosen[b.IDs.Dim(1)]
		}
		whole, resumed := t.TempDir(), t.TempDir()
		ample, none := run(whole, 0, -1)
		tight, one := run(resumed, ample.Arena-1, 2)
		least, all := run(resumed, 1, -1)
		assert.Equal(t, []int{0, 1, allBlocks}, []int{none, one, all}, model)
		assert.Less(t, tight.Arena, ample.Arena)
		assert.IsIncreasing(t, []int{ample.Kernels, tight.Kernels, least.Kernels})
		assert.True(t, assert.ObjectsAreEqual(contents(t, whole), contents(t, resumed)), model)
	}
}

func TestAStepThatRunsOutOfMemoryRecomputesMoreAndKeepsItsBits(t *testing.T) {
	vktest.SkipUnlessLong(t)
	// run returns what a run saves on a card with so many bytes free, of which it is not told.
	run := func(free int) (*Run, map[string]string) {
		vktest.Configure(t, func(c *vktest.Config) { c.MaxMemory = free })
		s, dir := Settings{Steps: 2, Batch: 16, Length: 256}, t.TempDir()
		text := []Example{{Text: strings.Repeat("Two goats and a wall. ", 500)}}
		r, err := openOn(t.Context(), march(1), enginetest.Open(t, vktest.Spec(t)), tiny(t, "llama"), each(text), dir, s)
		require.NoError(t, err)
		defer r.Close()
		require.NoError(t, r.Train(t.Context(), nil))
		return r, contents(t, dir)
	}
	ample, want := run(1 << 30)
	arena := ample.step.Plans()[0].Arena
	assert.Empty(t, ample.recompute.chosen[256])

	tight, got := run(int(arena)) // which leaves no room for the weights
	assert.Less(t, tight.recompute.budget, arena)
	assert.Positive(t, tight.recompute.chosen[256])
	assert.True(t, assert.ObjectsAreEqual(want, got))
}

func TestTheBudgetIsWhatTheWeightsLeave(t *testing.T) {
	var none []*models.LM
	card := engine.DeviceInfo{Kind: "discrete GPU", Memory: 10 << 30}
	assert.EqualValues(t, 8<<30, budgetOn(card, none, 1))
	assert.Less(t, budgetOn(card, tiny(t, "llama"), 1), budgetOn(card, none, 1))
	assert.Zero(t, budgetOn(engine.DeviceInfo{Kind: "CPU"}, none, 1), "its memory is unknown")
}
