package models_test

import (
	"context"
	"iter"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/internal/test/enginetest"
	"github.com/reprise/reprise/models"
	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/tensor"
)

// text returns n tokens, none of them 0, 1 or special.
func text(seed, n int) []int32 {
	rng, ids := rand.New(rand.NewPCG(uint64(seed), 0)), make([]int32, n)
	for i := range ids {
		ids[i] = 2 + rng.Int32N(250)
	}
	return ids
}

// ask is a request in a conversation of its own.
func ask(ctx context.Context, g *models.Generator, prompt []int32, o models.GenerateOptions) output {
	c := g.NewConversation()
	defer c.Release()
	return collect(c.Generate(ctx, prompt, o))
}

func together(users int, do func(user int)) {
	var group sync.WaitGroup
	for user := range users {
		group.Go(func() { do(user) })
	}
	group.Wait()
}

// greedyChecker returns a check that each token is, but for a near tie, the likeliest by a pass with no KV cache.
func greedyChecker(t *testing.T, name string, length int) func(prompt []int32, got output, penalty float32) {
	return greedyCheckerOf(t, loadLM(t, tiny(name)), length)
}

func greedyCheckerOf(t *testing.T, m *models.LM, length int) func(prompt []int32, got output, penalty float32) {
	forward := engine.Compile(enginetest.Open(t, "cpu"), func(s *tensor.Scope, ids *tensor.Tensor) *tensor.Tensor { return m.Forward(s, ids) })
	return func(prompt []int32, got output, penalty float32) {
		t.Helper()
		ids := make([]int32, length)
		copy(ids, slices.Concat(prompt, got.IDs))
		logits, err := forward.Call(t.Context(), tensor.From(ids, 1, length))
		require.NoError(t, err)
		rows := slices.Collect(slices.Chunk(enginetest.Floats(t, logits), logits.Dim(2)))
		for i, id := range got.IDs {
			row := penalised(rows[len(prompt)+i-1], ids[:len(prompt)+i], penalty)
			require.InDelta(t, slices.Max(row), row[id], 1e-3, "token %d after a prompt of %d", i, len(prompt))
		}
	}
}

// gate is an adapter that adds nothing, and calls a function when a step of some shape is traced.
type gate struct {
	out    int
	traced func(rows, length int)
}

func (g *gate) Forward(_ *tensor.Scope, x *tensor.Tensor) *tensor.Tensor {
	g.traced(x.Dim(0), x.Dim(1))
	return tensor.Zeros(g.out)
}

func gated(m *models.LM, traced func(rows, length int)) *models.LM {
	first := m.Projections()[0]
	_, out := first.Features()
	first.Adapter = &gate{out, traced}
	return m
}

func TestRequestsTogetherGetTheTokensThatTheyWouldAlone(t *testing.T) {
	check := greedyChecker(t, "llama", 128)
	enginetest.Devices(t, func(t *testing.T, open func(...engine.Option) *engine.Engine) {
		e, users, tokens := open(), 20, 40
		if e.Device().Spec != "cpu" {
			users = 2 // each size of batch has shaders of its own
		}
		g := models.NewGenerator(e, loadLM(t, tiny("llama")), models.Capacity(128*users))
		prompts, got := make([][]int32, users), make([]output, users)
		together(users, func(user int) {
			o := greedy(tokens)
			o.RepetitionPenalty, prompts[user] = 1+float64(user%2), slices.Concat(text(0, user/2*7), text(1+user, 2+user%7))
			got[user] = ask(t.Context(), g, prompts[user], o)
		})
		for user := range users {
			require.NoError(t, got[user].Err)
			require.Len(t, got[user].IDs, tokens)
			check(prompts[user], got[user], float32(1+user%2))
		}
		if users > 2 { // on a busy machine two may never meet
			assert.Less(t, g.Stats().Calls, int64(users*tokens), "steps must be shared")
		}
		assert.Zero(t, g.Occupancy().Pages)
		assert.Zero(t, g.Occupancy().Requests)
	})
}

// nearsighted has every option of attention that depends on where a token is.
type nearsighted struct{ Layers *oneHead }

func (m nearsighted) Sizes() models.DecoderSizes { return m.Layers.Sizes() }

func (m nearsighted) Forward(s *tensor.Scope, ids *tensor.Tensor, p *models.Pass) *tensor.Tensor {
	x := m.Layers.Tokens.Forward(s, ids)
	qkv := m.Layers.QKV.Forward(s, x).Unsqueeze(1).Chunk(3, 3)
	distance := p.Positions().Reshape(-1, 1, ids.Dim(1), 1).Sub(p.KeyPositions()).Cast(tensor.Float32)
	return p.Attend(s, qkv[0], qkv[1], qkv[2], nn.SlidingWindow(20), nn.SoftCap(2), nn.ScoreBias(distance.Sin())).Squeeze(1)
}

func TestABatchKeepsEachRequestsWindowAndBias(t *testing.T) {
	load := func() *models.LM {
		m := loadLM(t, tiny("one_head"))
		m.Decoder = nearsighted{m.Decoder.(*oneHead)}
		return m
	}
	m := load()
	_, vocabulary := m.Output.Features()
	g, prompts, got := models.NewGenerator(enginetest.Open(t, "cpu"), m, models.Capacity(60)), make([][]int32, 5), make([]output, 5)
	together(len(got), func(user int) {
		for _, id := range text(user, 1+9*user) {
			prompts[user] = append(prompts[user], id%int32(vocabulary))
		}
		got[user] = ask(t.Context(), g, prompts[user], greedy(20))
	})
	check := greedyCheckerOf(t, load(), 60)
	for user := range got {
		require.NoError(t, got[user].Err)
		check(prompts[user], got[user], 1)
	}
}

func TestRequestsThatDoNotAllFitWaitOrAreComputedAgain(t *testing.T) {
	const users, tokens = 12, 60
	for _, name := range []string{"gpt2", "qwen3"} {
		g, _ := tinyGenerator(t, name, models.Capacity(128), models.CacheTokens(200))
		check, prompts, got := greedyChecker(t, name, 128), make([][]int32, users), make([]output, users)
		together(users, func(user int) {
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			o := greedy(tokens)
			o.EditLogits = func(generated []int32, _ []float32) error {
				if user%3 == 0 && len(generated) == 4*user {
					go cancel()
				}
				return nil
			}
			prompts[user] = slices.Concat(text(0, user%2*40), text(1+user, 1+2*user))
			got[user] = ask(ctx, g, prompts[user], o)
		})
		for user := range users {
			if check(prompts[user], got[user], 1); len(got[user].IDs) < tokens {
				assert.ErrorIs(t, got[user].Err, context.Canceled)
				assert.Zero(t, user%3)
			}
		}
		load := g.Occupancy()
		assert.Equal(t, models.Occupancy{CachedPages: load.CachedPages, AllocatedPages: 6, MaxPages: 6}, load)
	}
}

func TestAPrefixIsComputedAndKeptOnce(t *testing.T) {
	g, _ := tinyGenerator(t, "llama", models.Capacity(330))
	check := greedyChecker(t, "llama", 128)
	reused := func(c *models.Conversation, prompt []int32) int {
		before := c.IDs()
		got := collect(c.Generate(t.Context(), prompt, greedy(4)))
		require.NoError(t, got.Err)
		check(append(before, prompt...), got, 1)
		return c.Usage().Reused
	}
	first, second := g.NewConversation(), g.NewConversation()
	assert.Zero(t, reused(first, text(0, 110)))
	assert.Equal(t, 96, reused(second, append(text(0, 100), 1)))
	assert.Equal(t, 3+2, g.Occupancy().Pages)

	second.Truncate(70)
	assert.Equal(t, 64, reused(second, text(1, 40)), "it may not write in a page that is shared")
	assert.Equal(t, 113, reused(first, nil))

	first.Release()
	second.Release()
	assert.Equal(t, models.Occupancy{CachedPages: 4, AllocatedPages: 11, MaxPages: 1024}, g.Occupancy())
	assert.Equal(t, 64, reused(g.NewConversation(), text(0, 96)), "the last token is always run")
}

func TestMemoryFollowsTheTokensInUse(t *testing.T) {
	enginetest.Devices(t, func(t *testing.T, open func(...engine.Option) *engine.Engine) {
		e, check := open(), greedyChecker(t, "llama", 32)
		g := models.NewGenerator(e, loadLM(t, tiny("llama")), models.Capacity(32), models.CacheTokens(64))
		var all []*models.Conversation
		for user, pages := range []int{1, 2, 2} {
			all = append(all, g.NewConversation())
			require.NoError(t, collect(all[user].Generate(t.Context(), text(user, 1), greedy(5))).Err)
			assert.Equal(t, models.Occupancy{Pages: pages, AllocatedPages: pages, MaxPages: 2}, g.Occupancy())
			if user == 1 {
				check(all[0].IDs(), collect(all[0].Generate(t.Context(), nil, greedy(5))), 1)
				assert.Equal(t, 5, all[0].Usage().Reused, "growing keeps what is there")
			}
		}
		for user, reused := range []int{10, 0} { // the one that was idle longest gave way
			check(all[user].IDs(), collect(all[user].Generate(t.Context(), nil, greedy(5))), 1)
			assert.Equal(t, reused, all[user].Usage().Reused)
		}

		assert.Eventually(t, func() bool { runtime.GC(); return g.Occupancy().Pages == 0 }, time.Minute, time.Millisecond, "they were dropped")
		live := e.Memory().Live
		g.Release()
		assert.Less(t, e.Memory().Live, live)
	})
}

func TestAConsumerThatStopsReadingHoldsUpNobody(t *testing.T) {
	g, _ := tinyGenerator(t, "llama", models.Capacity(64), models.CacheTokens(64))
	check := greedyChecker(t, "llama", 64)
	next, stop := iter.Pull2(g.NewConversation().Generate(t.Context(), text(0, 8), greedy(2)))
	defer stop()
	var stalled output
	read := func() {
		token, err, _ := next()
		require.NoError(t, err)
		stalled.IDs = append(stalled.IDs, token.ID)
	}
	read()
	for _, length := range []int{8, 40} { // the second needs its page
		got := ask(t.Context(), g, text(1, length), greedy(8))
		require.NoError(t, got.Err)
		check(text(1, length), got, 1)
	}
	read()
	check(text(0, 8), stalled, 1)
}

func TestOneRequestsFailureHarmsNoOther(t *testing.T) {
	const tokens = 30
	dir, check := poisoned(t), greedyChecker(t, "llama", 128)
	for name, m := range map[string]*models.LM{
		"batched": loadLM(t, dir),
		"when every batch panics": gated(loadLM(t, dir), func(rows, _ int) {
			if rows > 1 {
				panic("no batches")
			}
		}),
	} {
		g, got := models.NewGenerator(enginetest.Open(t, "cpu"), m), make([]output, 6)
		together(len(got), func(user int) {
			prompt, o := append(text(0, 40), text(user, 3)...), greedy(tokens)
			o.EditLogits = func(generated []int32, logits []float32) error {
				switch {
				case user == 1 && len(generated) == 9:
					logits[poison] = 1e9
				case user == 2 && len(generated) == 9:
					panic("the hook's own")
				default:
					logits[poison] = float32(math.Inf(-1))
				}
				return nil
			}
			switch user {
			case 0:
				assert.ErrorContains(t, ask(t.Context(), g, append(prompt, poison), o).Err, "not finite", name)
			case 1:
				assert.ErrorContains(t, ask(t.Context(), g, prompt, o).Err, "not finite", name)
			case 2:
				assert.PanicsWithValue(t, "the hook's own", func() { ask(t.Context(), g, prompt, o) }, name)
			default:
				got[user] = ask(t.Context(), g, prompt, o)
			}
		})
		for user := 3; user < len(got); user++ {
			require.NoError(t, got[user].Err, name)
			check(append(text(0, 40), text(user, 3)...), got[user], 1)
		}
		assert.Zero(t, g.Occupancy().Pages, name)
	}
}

func TestAPanicInAStepReachesItsOwnCallerAlone(t *testing.T) {
	g := models.NewGenerator(enginetest.Open(t, "cpu"), gated(loadLM(t, tiny("llama")), func(_, length int) {
		if length > 1 {
			panic("no prompts")
		}
	}))
	together(4, func(user int) {
		if user == 0 {
			assert.PanicsWithValue(t, "no prompts", func() { ask(t.Context(), g, text(0, 5), greedy(1)) })
		} else {
			assert.Len(t, ask(t.Context(), g, text(user, 1), greedy(20)).IDs, 20)
		}
	})
}
