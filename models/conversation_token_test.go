package models_test

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/graph/kernel"
	"github.com/reprise/reprise/internal/test/enginetest"
	"github.com/reprise/reprise/internal/test/vktest"
	"github.com/reprise/reprise/models"
	"github.com/reprise/reprise/tensor"
	"github.com/reprise/reprise/vkshaders/shader"
)

// grown returns the tiny Llama with more layers and a larger vocabulary.
func grown(t testing.TB, layers, vocabulary int) *models.LM {
	rng := rand.New(rand.NewPCG(1, 2))
	sizes := configuring(fmt.Sprintf(`"num_hidden_layers": %d, "vocab_size": %d`, layers, vocabulary))
	return loadLM(t, edited(t, "llama", sizes, resaving(func(all tensors) {
		for _, name := range slices.Sorted(maps.Keys(all)) {
			for i := 2; i < layers && strings.Contains(name, "layers.0."); i++ {
				value, err := all[name].Load()
				require.NoError(t, err)
				all[strings.Replace(name, "layers.0.", fmt.Sprintf("layers.%d.", i), 1)] = tensor.NewVariable(value)
			}
			if shape := all[name].Shape(); shape[0] == 260 {
				values := make([]float32, vocabulary*shape[1])
				for i := range values {
					values[i] = float32(rng.NormFloat64())
				}
				all[name] = tensor.NewVariable(tensor.From(values, vocabulary, shape[1]))
			}
		}
	})))
}

// discreteCard opens an engine that takes a discrete card's paths, with submissions of any length.
func discreteCard(t testing.TB, config vktest.Config) *engine.Engine {
	vktest.Configure(t, func(c *vktest.Config) {
		c.Staging, c.NonCoherent, c.TwoQueues, c.MaxWork = true, true, true, 1<<50
		c.Driver, c.Tamper = config.Driver, config.Tamper
	})
	return enginetest.Open(t, vktest.Spec(t))
}

func TestATokenIsOneSubmissionAndOneWait(t *testing.T) {
	var submissions, waits atomic.Int64
	e := discreteCard(t, vktest.Config{Driver: &vktest.Driver{Fault: func(command string) vktest.Result {
		switch command {
		case "vkQueueSubmit":
			submissions.Add(1)
		case "vkWaitForFences", "vkQueueWaitIdle":
			waits.Add(1)
		}
		return vktest.Success
	}}})
	m := grown(t, 2, 3000)
	g, onCPU := models.NewGenerator(e, m), models.NewGenerator(enginetest.Open(t, "cpu"), grown(t, 2, 3000))
	for name, c := range map[string]struct {
		options models.GenerateOptions
		each    int64
	}{
		"greedy":                 {models.GenerateOptions{}, 1},
		"greedy, with a penalty": {models.GenerateOptions{RepetitionPenalty: 1.5}, 1},
		"top-k and top-p":        {models.GenerateOptions{Temperature: 2, TopK: 50, TopP: 0.9, RepetitionPenalty: 1.1, Seed: 1}, 1},
		"top-p":                  {models.GenerateOptions{Temperature: 0.5, TopP: 0.9, Seed: 2}, 1},
		"a temperature":          {models.GenerateOptions{Temperature: 0.4, Seed: 3}, 1},
		"beyond the shortlist":   {models.GenerateOptions{Temperature: 1, TopK: 100}, 2},
	} {
		const tokens = 8
		c.options.MaxTokens, c.options.Stop = 1+tokens, []int32{}
		var ids []int32
		var before engine.Work
		for token, err := range g.NewConversation().Generate(t.Context(), []int32{7}, c.options) {
			require.NoError(t, err)
			if ids = append(ids, token.ID); len(ids) == 1 {
				submissions.Store(0)
				waits.Store(0)
				before = e.Work()
			}
		}
		assert.Equal(t, []int64{c.each * tokens, c.each * tokens}, []int64{submissions.Load(), waits.Load()}, name)
		assert.Less(t, e.Work().Downloaded-before.Downloaded, tokens*(600+(c.each-1)*3000*4), name)
		assert.Equal(t, collect(onCPU.NewConversation().Generate(t.Context(), []int32{7}, c.options)).IDs, ids, name)
	}
	assert.EqualValues(t, 1, g.Stats().Compiles, "no option needs a plan of its own")
}

func TestSampledTokensFollowThePenalisedLogits(t *testing.T) {
	const penalty, temperature, share, draws = 3, 4, 0.8, 3000
	g, cases := tinyGenerator(t, "llama")
	conversation, prompt := g.NewConversation(), cases[0].IDs
	logits, err := conversation.Feed(t.Context(), prompt)
	require.NoError(t, err)
	weights, order, total := make([]float64, len(logits)), make([]int32, len(logits)), 0.0
	for id, logit := range penalised(logits, prompt, penalty) {
		weights[id], order[id] = math.Exp(float64(logit)/temperature), int32(id)
		total += weights[id]
	}
	slices.SortFunc(order, func(a, b int32) int { return cmp.Compare(weights[b], weights[a]) })
	var want []float64 // the weight of the first so many tokens
	for sum := 0.0; sum < share*total; want = append(want, sum) {
		sum += weights[order[len(want)]]
	}
	require.Greater(t, len(want), 100, "the nucleus must go beyond the shortlist")

	counts := make([]float64, len(want))
	for seed := range uint64(draws) {
		conversation.Truncate(len(prompt))
		got := collect(conversation.Generate(t.Context(), nil, models.GenerateOptions{
			MaxTokens: 1, RepetitionPenalty: penalty, Temperature: temperature, TopP: share, Seed: seed,
		}))
		require.NoError(t, got.Err)
		require.Contains(t, order[:len(want)], got.IDs[0])
		counts[slices.Index(order, got.IDs[0])]++
	}
	sum := 0.0
	for i, count := range counts {
		sum += count
		require.InDelta(t, want[i]/want[len(want)-1], sum/draws, 1.95/math.Sqrt(draws)) // Kolmogorov's bound at 0.1%
	}
}

// penalised applies a repetition penalty as transformers does.
func penalised(logits []float32, text []int32, penalty float32) []float32 {
	out := slices.Clone(logits)
	for _, id := range text {
		if out[id] = logits[id] * penalty; logits[id] > 0 {
			out[id] = logits[id] / penalty
		}
	}
	return out
}

func TestThePenaltyFollowsTheTextThroughEveryChange(t *testing.T) {
	g, cases := tinyGenerator(t, "llama")
	conversation, reference, rng := g.NewConversation(), g.NewConversation(), rand.New(rand.NewPCG(1, 2))
	feed := func(ids ...int32) {
		_, err := conversation.Feed(t.Context(), ids)
		require.NoError(t, err)
	}
	changes := []func(){
		func() {},
		func() { feed(rng.Int32N(260)) },
		func() { feed(rng.Int32N(260), rng.Int32N(260), rng.Int32N(260)) },
		func() { conversation.Truncate(max(len(conversation.IDs())-4, 1)) },
		conversation.Release,
	}
	feed(cases[0].IDs...)
	for _, penalty := range []float32{2, 0.5, 1, 5} {
		o := greedy(40)
		o.RepetitionPenalty = float64(penalty)
		text := conversation.IDs()
		for token, err := range conversation.Generate(t.Context(), nil, o) {
			require.NoError(t, err)
			reference.Truncate(0)
			logits, err := reference.Feed(t.Context(), text)
			require.NoError(t, err)
			logits = penalised(logits, text, penalty)
			require.InDelta(t, slices.Max(logits), logits[token.ID], 1e-3)
			changes[rng.IntN(len(changes))]()
			text = conversation.IDs()
		}
	}
}

func TestAFloat16CacheThatOverflowsGivesWayToFloat32(t *testing.T) {
	for _, layer := range []string{"k_proj", "v_proj"} {
		dir := widened(t, "llama", resaving(func(all tensors) {
			name := "model.layers.0.self_attn." + layer + ".weight"
			value, err := all[name].Load()
			require.NoError(t, err)
			all[name] = tensor.NewVariable(value.Scale(1 << 20))
		}))
		e, prompt := enginetest.Open(t, "cpu"), []int32{1, 2, 3}
		exact := models.NewGenerator(e, loadLM(t, dir, models.Quantize(8), models.Float32Activations()))
		want, err := exact.NewConversation().Feed(t.Context(), prompt)
		require.NoError(t, err)

		m := loadLM(t, dir, models.Quantize(8))
		g := models.NewGenerator(e, m)
		for _, calls := range []int64{2, 3} { // only the first conversation tries float16
			got, err := g.NewConversation().Feed(t.Context(), prompt)
			require.NoError(t, err)
			assert.InDeltaSlice(t, want, got, 0.03*float64(slices.Max(want)), layer) // activations may be rounded to 8 bits
			assert.Equal(t, calls, g.Stats().Calls, layer)
		}
		got := collect(models.NewGenerator(e, m).NewConversation().Generate(t.Context(), prompt, greedy(1)))
		assert.Equal(t, []int32{int32(slices.Index(want, slices.Max(want)))}, got.IDs, layer)
	}
}

// BenchmarkHostTimeOfAToken decodes with SmolLM2's layers and vocabulary, but narrow ones,
// as a discrete card would. A device that runs on the host's cores empties their caches
// between tokens, so it is also timed with no dispatches.
func BenchmarkHostTimeOfAToken(b *testing.B) {
	b.Run("idle", func(b *testing.B) {
		benchmarkHost(b, func(_ *kernel.Kernel, launch *shader.Launch) { launch.Dispatches = nil })
	})
	b.Run("busy", func(b *testing.B) { benchmarkHost(b, nil) })
}

// benchmarkHost leaves out the time from each submission to the end of its wait. The
// backend reads the clock once at either end.
func benchmarkHost(b *testing.B, tamper func(*kernel.Kernel, *shader.Launch)) {
	var driver time.Duration
	var submitted time.Time
	clock := &vktest.Driver{Now: func() time.Time {
		now := time.Now()
		if submitted.IsZero() {
			submitted = now
		} else {
			driver, submitted = driver+now.Sub(submitted), time.Time{}
		}
		return now
	}}
	e := discreteCard(b, vktest.Config{Driver: clock, Tamper: tamper})
	g := models.NewGenerator(e, grown(b, 30, 49_152))
	for name, o := range map[string]models.GenerateOptions{"greedy": {}, "sampled": {Temperature: 0.7, TopK: 50, TopP: 0.9, RepetitionPenalty: 1.1}} {
		b.Run(name, func(b *testing.B) {
			o.Stop = []int32{}
			conversation := g.NewConversation()
			defer conversation.Release()
			require.NoError(b, collect(conversation.Generate(b.Context(), []int32{1}, greedy(2))).Err)
			b.ReportAllocs()
			b.ResetTimer()
			var times []time.Duration
			for len(times) < b.N {
				conversation.Truncate(1)
				o.MaxTokens, driver = b.N-len(times), 0
				last := time.Now()
				for _, err := range conversation.Generate(b.Context(), nil, o) {
					if err != nil {
						b.Fatal(err)
					}
					times = append(times, time.Since(last)-driver)
					last, driver = time.Now(), 0
				}
			}
			slices.Sort(times)
			b.ReportMetric(float64(times[len(times)/2]), "ns/op") // the median
		})
	}
}
