package models_test

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/internal/test/enginetest"
	"github.com/reprise/reprise/internal/test/vktest"
	"github.com/reprise/reprise/models"
	"github.com/reprise/reprise/tensor"
)

// poison is a token that text never returns.
const poison = 1

// poisoned returns the folder of a tiny Llama in which the embedding of poison is NaN.
func poisoned(t *testing.T) string {
	return edited(t, "llama", resaving(func(all tensors) {
		table, err := all["model.embed_tokens.weight"].Load()
		require.NoError(t, err)
		if all["lm_head.weight"] == nil {
			all["lm_head.weight"] = tensor.NewVariable(table)
		}
		nan := tensor.Full(table.DType(), math.NaN(), 1, table.Dim(1))
		all["model.embed_tokens.weight"] = tensor.NewVariable(table.Put(0, tensor.From([]int32{poison}), nan))
	}))
}

func TestANaNThatIsLeftInAPageReachesNoLaterRequest(t *testing.T) {
	dir, check := poisoned(t), greedyChecker(t, "llama", 32)
	enginetest.Devices(t, func(t *testing.T, open func(...engine.Option) *engine.Engine) {
		for name, e := range map[string]*engine.Engine{"fast kernels": open(), "plain kernels": open(engine.PlainKernels())} {
			g := models.NewGenerator(e, loadLM(t, dir), models.Capacity(64))
			require.ErrorContains(t, ask(t.Context(), g, append([]int32{poison}, text(0, 6)...), greedy(1)).Err, "not finite", name)
			got := ask(t.Context(), g, text(1, 2), greedy(2))
			require.NoError(t, got.Err, name)
			check(text(1, 2), got, 1)
		}
	})
}

func TestIdleConversationsGiveWayOnADeviceThatHasNoRoomForALargerPool(t *testing.T) {
	const users, pagesEach = 60, 8
	vktest.Configure(t, func(c *vktest.Config) { c.MaxMemory = 8 << 20 })
	g := models.NewGenerator(enginetest.Open(t, vktest.Spec(t)), loadLM(t, tiny("llama")))
	var got output
	for user := range users {
		c := g.NewConversation()
		defer c.Release()
		got = collect(c.Generate(t.Context(), text(user, 32*pagesEach), greedy(1)))
		require.NoError(t, got.Err)
	}
	greedyChecker(t, "llama", 32*pagesEach)(text(users-1, 32*pagesEach), got, 1)
	assert.Less(t, g.Occupancy().AllocatedPages, users*pagesEach)
}
