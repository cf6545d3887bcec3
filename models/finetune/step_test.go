package finetune

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/internal/test/enginetest"
)

func TestAStepRecomputesOnlyWhatItsMemoryDemandsAndKeepsItsBits(t *testing.T) {
	e := enginetest.Open(t, "cpu")
	for _, c := range []struct {
		model string
		mixed bool
	}{{"llama", true}, {"qwen3_moe", false}} {
		// run trains to the end, or for some steps. It returns its plan's kernels and arena.
		run := func(dir string, budget int64, steps int) (kernels int, arena int64, checkpointed bool) {
			s := quick
			s.Steps, s.MixedPrecision, s.MemoryBudget = 4, c.mixed, budget
			r, err := openOn(t.Context(), march(1), e, tiny(t, c.model), each(sums(9)), dir, s)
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
			return r.step.Plans()[0].Kernels, r.step.Plans()[0].Arena, r.checkpointed == nil
		}
		whole, resumed := t.TempDir(), t.TempDir()
		least, ample, checkpointed := run(whole, 0, -1)
		assert.False(t, checkpointed)

		some, arena, checkpointed := run(resumed, ample*9/10, 2)
		assert.False(t, checkpointed)
		assert.LessOrEqual(t, arena, ample*9/10)
		most, _, checkpointed := run(resumed, 1, -1)
		assert.True(t, checkpointed)
		assert.IsIncreasing(t, []int{least, some, most})
		assert.True(t, assert.ObjectsAreEqual(contents(t, whole), contents(t, resumed)), c.model)
	}
}
