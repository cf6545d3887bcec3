package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/internal/test/enginetest"
	"github.com/reprise/reprise/internal/test/vktest"
	"github.com/reprise/reprise/models"
)

// expectation is what PyTorch gave, as peers/expect.py wrote it.
type expectation struct {
	Workload string
	Sizes    json.RawMessage
	Samples  [][]float64 // of each call's result
}

var taskDecoders = map[string]func([]byte) (task, error){
	"gemm": decodeTask[gemmTask],
	"mlp":  decodeTask[mlpTask],
	"gpt":  decodeTask[gptTask],
	"dit":  decodeTask[ditTask],
}

func decodeTask[T task](data []byte) (task, error) {
	var t T
	err := json.Unmarshal(data, &t)
	return t, err
}

func startSession(t *testing.T, eng *engine.Engine, work task, mode engine.Mode) *session {
	t.Helper()
	j, err := work.start(t.Context(), eng)
	require.NoError(t, err)
	return &session{eng: eng, mode: mode, job: j}
}

// steady returns the counts of a call after the first, and a sample of its result.
func steady(t *testing.T, s *session, calls int) (counts, []float64) {
	t.Helper()
	_, _, err := s.run(t.Context(), 1)
	require.NoError(t, err)
	_, sample, err := s.run(t.Context(), calls)
	require.NoError(t, err)
	return s.counts, sample
}

// crawls reports whether a test outside CI should spare an engine's device, an
// old lavapipe that takes ten seconds over a step of gpt.
func crawls(eng *engine.Engine) bool {
	d := eng.Device()
	return d.Software && regexp.MustCompile(`Mesa 2[0-3]\.`).MatchString(d.Driver) && os.Getenv("CI") != "true"
}

func TestWorkloadsFollowPyTorch(t *testing.T) {
	data, err := os.ReadFile("testdata/expected.json")
	require.NoError(t, err)
	var cases []expectation
	require.NoError(t, json.Unmarshal(data, &cases))
	require.NotEmpty(t, cases)

	for _, c := range cases {
		t.Run(c.Workload, func(t *testing.T) {
			work, err := taskDecoders[c.Workload](c.Sizes)
			require.NoError(t, err)
			enginetest.Devices(t, func(t *testing.T, open func(...engine.Option) *engine.Engine) {
				s, samples := startSession(t, open(), work, engine.Captured), c.Samples
				if c.Workload == "gpt" && s.eng.Device().Software && os.Getenv("CI") != "true" {
					t.Logf("checking 2 of %d calls; CI=true checks all on a software driver too", len(samples))
					samples = samples[:2]
				}
				for call, want := range samples {
					_, got, err := s.run(t.Context(), 1)
					require.NoError(t, err)
					require.InDeltaSlice(t, want, got, 1e-4, "call %d", call+1)
				}
			})
		})
	}
}

func TestCapturedGPTIsFusedAndPacked(t *testing.T) {
	first := func(mode engine.Mode) counts {
		eng, work := enginetest.Open(t, vktest.Spec(t)), smallGPT
		if crawls(eng) {
			work.Batch = 2
		}
		s := startSession(t, eng, work, mode)
		_, _, err := s.run(t.Context(), 1)
		require.NoError(t, err)
		return s.counts
	}
	eager, captured := first(engine.Eager), first(engine.Captured)
	require.Positive(t, captured.Dispatches)
	assert.LessOrEqual(t, 3*captured.Dispatches, eager.Dispatches)
	require.Positive(t, captured.LargestLive)
	assert.InEpsilon(t, captured.LargestLive, captured.Arena, 0.15)
}

func TestReplayCostsTheSameForAnyGraph(t *testing.T) {
	for _, dispatches := range []int{10, 1000} {
		t.Run(fmt.Sprint(dispatches), func(t *testing.T) {
			s := startSession(t, enginetest.Open(t, vktest.Spec(t)), replayTask{dispatches}, engine.Captured)
			c, _ := steady(t, s, 20)
			assert.EqualValues(t, dispatches, c.Dispatches)
			assert.EqualValues(t, 1, c.Submissions)
			assert.LessOrEqual(t, c.Allocations, int64(10))
		})
	}
}

func TestDiTVariantsSaveMemoryAndChangeNoResult(t *testing.T) {
	shape := ditShape{Batch: 1, Length: 256, Width: 32, Layers: 12, Heads: 2}
	measure := func(work ditTask) (counts, []float64) {
		return steady(t, startSession(t, enginetest.Open(t, "cpu"), work, engine.Captured), 1)
	}
	plain, want := measure(ditTask{ditShape: shape})

	checkpointed, got := measure(ditTask{ditShape: shape, Checkpointed: true})
	assert.LessOrEqual(t, difference(got, want), tolerance)
	assert.LessOrEqual(t, 5*checkpointed.Arena, plain.Arena)

	budgeted, got := measure(ditTask{ditShape: shape, budget: 0.5})
	assert.LessOrEqual(t, difference(got, want), tolerance)
	assert.LessOrEqual(t, 2*budgeted.Arena, plain.Arena)
}

func TestSyntheticModelLoadsInEveryPrecision(t *testing.T) {
	config, folder := smolLMConfig, t.TempDir()
	config.Vocabulary, config.Width, config.FeedWidth, config.Layers, config.Heads = 100, 96, 64, 2, 3
	require.NoError(t, config.synthesise(folder))
	b := onCPU(t, 1)
	b.model = folder
	results := b.measure(t.Context(), comparisons([]workload{decodeWorkload})[0])
	require.Len(t, results, 4)
	for _, r := range results {
		assert.Empty(t, r.Error)
		assert.True(t, r.Synthetic)
	}
	assert.Less(t, results[1].Difference, results[2].Difference, "float32 is nearer than 8 bits")
	assert.Less(t, results[2].Difference, results[3].Difference, "8 bits are nearer than 4")
}

func TestSeededFilesLoadInTheirMixtures(t *testing.T) {
	config := llama1B
	config.Vocabulary, config.Width, config.FeedWidth, config.Layers, config.Heads, config.KeyHeads = 320, 256, 256, 2, 4, 2
	for m, want := range map[*mixture][]string{mixtureQ4KM: {"Q4_K", "Q6_K"}, mixtureQ80: {"Q8_0", "Q8_0"}} {
		path := filepath.Join(t.TempDir(), "seeded.gguf")
		require.NoError(t, config.seed(m, path))
		model, err := models.LoadLM(t.Context(), path)
		require.NoError(t, err)
		assert.Equal(t, want, []string{model.Projections()[0].Quantized.Format, model.Output.Quantized.Format})
		_, logits := steady(t, startSession(t, enginetest.Open(t, "cpu"), stepTask{Model: path, Position: 4}, engine.Captured), 1)
		assert.Less(t, slices.Min(logits), slices.Max(logits), "they are finite, and differ")
	}
}

func TestPeakArithmeticStaysOutOfMemory(t *testing.T) {
	work := peakWorkload.variants[0].task.(polynomialTask)
	work.points = 1 << 18
	enginetest.Devices(t, func(t *testing.T, open func(...engine.Option) *engine.Engine) {
		c, _ := steady(t, startSession(t, open(), work, engine.Captured), 1)
		assert.Less(t, c.Arena, int64(work.points), "a byte for each point")
	})
}
