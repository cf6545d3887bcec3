package models_test

import (
	"context"
	"errors"
	"os"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/internal/test/enginetest"
	"github.com/reprise/reprise/models"
	"github.com/reprise/reprise/models/lora"
)

// These tests run on a clock that moves only while every goroutine waits. So no
// caller is late for a step unless it sleeps, however busy the machine is.

// onFakeClock runs a test with an engine on the CPU.
func onFakeClock(t *testing.T, test func(t *testing.T, e *engine.Engine)) {
	e := enginetest.Open(t, "cpu", engine.Threads(1))
	synctest.Test(t, func(t *testing.T) { test(t, e) })
}

// inStep makes requests that all begin before any has its second token.
func inStep(ctx context.Context, g *models.Generator, prompts [][]int32, options func(user int) models.GenerateOptions) []output {
	got := make([]output, len(prompts))
	var begun sync.WaitGroup
	begun.Add(len(prompts))
	together(len(prompts), func(user int) {
		c, o := g.NewConversation(), options(user)
		defer c.Release()
		for token, err := range c.Generate(ctx, prompts[user], o) {
			if got[user].Err = err; len(got[user].IDs) == 0 {
				begun.Done()
				begun.Wait()
			}
			got[user].IDs = append(got[user].IDs, token.ID)
			time.Sleep(time.Microsecond) // so that the others have their turn
		}
	})
	return got
}

func TestEachFamilyGivesItsOwnTokensInABatch(t *testing.T) {
	const users, tokens = 3, 24 // past the window of 20, and the end of a page
	adapted := func(t *testing.T) *models.LM {
		m := loadLM(t, tiny("llama"))
		_, err := lora.Load(m, "lora/testdata/llama-peft")
		require.NoError(t, err)
		return m
	}
	for _, name := range []string{"lora", "mistral", "gemma2", "gemma3_text", "phi3", "qwen3_moe"} {
		load := func(t *testing.T) *models.LM { return loadLM(t, tiny(name)) }
		if name == "lora" {
			load = adapted
		}
		test := func(t *testing.T, e *engine.Engine) {
			g, prompts := models.NewGenerator(e, load(t)), [][]int32{text(0, 33), text(1, 1), text(0, 40)}
			check := greedyCheckerOf(t, load(t), 64)
			for user, got := range inStep(t.Context(), g, prompts, func(int) models.GenerateOptions { return greedy(tokens) }) {
				require.NoError(t, got.Err)
				check(prompts[user], got, 1)
			}
			assert.Less(t, g.Stats().Calls, int64(users*tokens), "steps must be shared")
		}
		t.Run(name, func(t *testing.T) {
			if os.Getenv("REPRISE_TEST_LONG") == "" {
				onFakeClock(t, test)
				return
			}
			enginetest.Devices(t, func(t *testing.T, open func(...engine.Option) *engine.Engine) { test(t, open()) })
		})
	}
}

func TestASeedGivesTheSameDrawsInABatch(t *testing.T) {
	onFakeClock(t, func(t *testing.T, e *engine.Engine) {
		const tokens = 20
		options := []models.GenerateOptions{
			{Temperature: 1}, {Temperature: 3, TopP: 0.9}, {Temperature: 0.7, TopK: 5, RepetitionPenalty: 1.3},
			{Temperature: 2, MinP: 0.05}, {Temperature: 1, PresencePenalty: 1, FrequencyPenalty: 0.5}, {Temperature: 2, TopK: 100, LogProbs: true},
		}
		g, prompts := models.NewGenerator(e, loadLM(t, tiny("llama"))), make([][]int32, len(options))
		for user := range options {
			options[user].Seed, options[user].MaxTokens, options[user].Stop, prompts[user] = uint64(user), tokens, []int32{}, text(user, 3+user)
		}
		got := inStep(t.Context(), g, prompts, func(user int) models.GenerateOptions { return options[user] })
		assert.Less(t, g.Stats().Calls, int64(2*tokens+len(options)), "steps must be shared")
		for user, o := range options {
			assert.Equal(t, ask(t.Context(), g, prompts[user], o).IDs, got[user].IDs, user)
		}
	})
}

// whileDecoding calls others in the midst of a request that pauses after each token, and returns how many it got.
func whileDecoding(t *testing.T, g *models.Generator, pause time.Duration, others func()) (tokens int) {
	ctx, cancel := context.WithCancel(t.Context())
	begin := sync.OnceFunc(func() { go func() { defer cancel(); others() }() })
	c := g.NewConversation()
	defer c.Release()
	for range c.Generate(ctx, text(0, 1), greedy(0)) {
		tokens++
		begin()
		time.Sleep(pause)
	}
	<-ctx.Done()
	return tokens
}

func TestALongPromptGoesInSmallChunksWhileAnotherDecodes(t *testing.T) {
	for _, pause := range []time.Duration{time.Microsecond, 100 * time.Millisecond} { // in time for each step, and late
		onFakeClock(t, func(t *testing.T, e *engine.Engine) {
			var lengths []int
			g := models.NewGenerator(e, gated(loadLM(t, tiny("llama")), func(_, length int) { lengths = append(lengths, length) }))
			tokens := whileDecoding(t, g, pause, func() { assert.NoError(t, ask(t.Context(), g, text(1, 320), greedy(1)).Err) })
			assert.Equal(t, 64, slices.Max(lengths), pause)
			if pause == time.Microsecond {
				assert.GreaterOrEqual(t, tokens, 320/64, "one before each chunk")
			}
		})
	}
}

func TestPromptsThatComeTogetherComputeAndKeepTheirPrefixOnce(t *testing.T) {
	onFakeClock(t, func(t *testing.T, e *engine.Engine) {
		const users = 8
		g := models.NewGenerator(e, loadLM(t, tiny("llama")), models.Capacity(400), models.CacheTokens(4000))
		check, reused := greedyChecker(t, "llama", 200), make([]int, users)
		got, prompt := make([]output, users), func(user int) []int32 { return append(text(1, 192), text(2+user, 4)...) }
		whileDecoding(t, g, time.Microsecond, func() {
			together(users, func(user int) {
				c := g.NewConversation()
				defer c.Release()
				got[user] = collect(c.Generate(t.Context(), prompt(user), greedy(2)))
				reused[user] = c.Usage().Reused
			})
		})
		for user := range users {
			require.NoError(t, got[user].Err)
			check(prompt(user), got[user], 1)
		}
		computed := 0 // prompts take turns, so several may each compute a part
		for _, n := range reused {
			computed += 192 - n
		}
		assert.Equal(t, 192, computed, "they reused %v", reused)
		assert.LessOrEqual(t, g.Occupancy().AllocatedPages, 26, "with a copy each they would take 56")
	})
}

func TestARequestThatEndsEarlyLeavesNoPage(t *testing.T) {
	onFakeClock(t, func(t *testing.T, e *engine.Engine) {
		g, refused := models.NewGenerator(e, loadLM(t, tiny("llama"))), errors.New("refused")
		for range g.Generate(t.Context(), "a", greedy(0)) {
			assert.Equal(t, 1, g.Occupancy().Pages)
			break
		}
		ctx, cancel := context.WithCancel(t.Context())
		o := greedy(0)
		o.EditLogits = func([]int32, []float32) error { return refused }
		assert.ErrorIs(t, collect(g.Generate(ctx, "a", o)).Err, refused)
		o.EditLogits = func([]int32, []float32) error { cancel(); return nil }
		assert.ErrorIs(t, collect(g.Generate(ctx, "a", o)).Err, context.Canceled)
		assert.Zero(t, g.Occupancy().Pages)
		assert.Zero(t, g.Occupancy().Requests)
	})
}

func TestAPoolShrinksAroundTheConversationsThatRemain(t *testing.T) {
	onFakeClock(t, func(t *testing.T, e *engine.Engine) {
		g := models.NewGenerator(e, loadLM(t, tiny("llama")), models.Capacity(64))
		all := make([]*models.Conversation, 8)
		for user := range all {
			all[user] = g.NewConversation()
			defer all[user].Release()
			require.NoError(t, collect(all[user].Generate(t.Context(), text(user, 40), greedy(2))).Err)
		}
		assert.Len(t, g.Plans(), 2, "those for the smaller pools are dropped")
		time.Sleep(time.Hour)
		for _, c := range all[:7] {
			c.Release()
		}
		time.Sleep(59 * time.Second)
		assert.Equal(t, 16, g.Occupancy().AllocatedPages)
		live := e.Memory().Live
		time.Sleep(2 * time.Second)
		assert.Equal(t, models.Occupancy{Pages: 2, CachedPages: 2, AllocatedPages: 4, MaxPages: 1024}, g.Occupancy())
		assert.Less(t, e.Memory().Live, live)

		check := greedyChecker(t, "llama", 64)
		for user, reused := range map[int]int{7: 41, 6: 32} {
			check(all[user].IDs(), collect(all[user].Generate(t.Context(), nil, greedy(8))), 1)
			assert.Equal(t, reused, all[user].Usage().Reused)
		}
	})
}
