package models

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestDrawsHaveTheStatedProbabilities(t *testing.T) {
	var logits []float32
	for _, p := range []float64{0.1, 0.4, 0, 0.2, 0.3} {
		logits = append(logits, float32(math.Log(p)+3))
	}
	for name, c := range map[string]struct {
		options GenerateOptions
		want    []float64
	}{
		"greedy":           {GenerateOptions{TopK: 3}, []float64{0, 1, 0, 0, 0}},
		"plain":            {GenerateOptions{Temperature: 1}, []float64{0.1, 0.4, 0, 0.2, 0.3}},
		"cool":             {GenerateOptions{Temperature: 0.5}, []float64{1. / 30, 16. / 30, 0, 4. / 30, 9. / 30}},
		"nearly frozen":    {GenerateOptions{Temperature: 1e-300}, []float64{0, 1, 0, 0, 0}},
		"top-k":            {GenerateOptions{Temperature: 1, TopK: 2}, []float64{0, 4. / 7, 0, 0, 3. / 7}},
		"top-k of all":     {GenerateOptions{Temperature: 1, TopK: math.MaxInt}, []float64{0.1, 0.4, 0, 0.2, 0.3}},
		"top-p":            {GenerateOptions{Temperature: 1, TopP: 0.75}, []float64{0, 4. / 9, 0, 2. / 9, 3. / 9}},
		"top-p after k":    {GenerateOptions{Temperature: 1, TopK: 3, TopP: 0.75}, []float64{0, 4. / 7, 0, 0, 3. / 7}},
		"top-p keeps some": {GenerateOptions{Temperature: 1, TopP: 1e-9}, []float64{0, 1, 0, 0, 0}},
	} {
		const draws = 10_000
		s, got := sampler{GenerateOptions: c.options}, make([]float64, len(logits))
		text := make([]int32, 100)
		for i := range draws {
			s.Seed = uint64(i / len(text))
			id, err := s.next(slices.Clone(logits), text[:i%len(text)])
			require.NoError(t, err)
			require.NotZero(t, c.want[id], name)
			got[id] += 1. / draws
		}
		assert.InDeltaSlice(t, c.want, got, 0.02, name) // four standard deviations
	}
}

func TestTopKIsTheStartOfASort(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	logits := make([]float32, 1000)
	var sorted []candidate
	for id := range logits {
		logits[id] = float32(rng.IntN(300)) // with ties
		sorted = append(sorted, candidate{int32(id), float64(logits[id])})
	}
	slices.SortStableFunc(sorted, func(a, b candidate) int { return int(b.score - a.score) })
	for _, k := range []int{1, 2, 50, 500, 999} {
		s := sampler{GenerateOptions: GenerateOptions{TopK: k}}
		assert.ElementsMatch(t, sorted[:k], s.topK(logits), k)
	}
}

func TestThePenaltyAppliesOnceToEachTokenOfTheText(t *testing.T) {
	s, logits := sampler{GenerateOptions: GenerateOptions{RepetitionPenalty: 2}}, []float32{4, -1, 3, -2}
	id, err := s.next(logits, []int32{0, 1, 0})
	require.NoError(t, err)
	assert.Equal(t, []float32{2, -2, 3, -2}, logits)
	assert.EqualValues(t, 2, id)
}
