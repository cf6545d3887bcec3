package sampling

import (
	"cmp"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// ranked returns all the tokens, the likeliest first, and their total weight.
func ranked(logits []float32, o Options) (all []candidate, total float64) {
	top := float64(slices.Max(logits))
	for id, logit := range logits {
		all = append(all, candidate{int32(id), logit, math.Exp((float64(logit) - top) / cmp.Or(o.Temperature, 1))})
		total += all[id].weight
	}
	slices.SortStableFunc(all, func(a, b candidate) int { return cmp.Compare(b.logit, a.logit) })
	return all, total
}

// shortlistOf returns what a step would, if its shortlist had n tokens.
func shortlistOf(logits []float32, n int, o Options) shortlist {
	all, total := ranked(logits, o)
	list := shortlist{normaliser: float32(total), vocabulary: len(logits)}
	for _, c := range all[:n] {
		list.ids, list.logits = append(list.ids, c.id), append(list.logits, c.logit)
	}
	return list
}

func normalLogits(n int, deviation float64) []float32 {
	rng, logits := rand.New(rand.NewPCG(1, 2)), make([]float32, n)
	for id := range logits {
		logits[id] = float32(rng.NormFloat64() * deviation)
	}
	return logits
}

func TestDrawsHaveTheStatedProbabilities(t *testing.T) {
	var logits []float32
	for _, p := range []float64{0.1, 0.4, 0, 0.2, 0.3} {
		logits = append(logits, float32(math.Log(p)+3))
	}
	for name, c := range map[string]struct {
		options Options
		want    []float64
	}{
		"greedy":            {Options{TopK: 3}, []float64{0, 1, 0, 0, 0}},
		"plain":             {Options{Temperature: 1}, []float64{0.1, 0.4, 0, 0.2, 0.3}},
		"cool":              {Options{Temperature: 0.5}, []float64{1. / 30, 16. / 30, 0, 4. / 30, 9. / 30}},
		"nearly frozen":     {Options{Temperature: 1e-300}, []float64{0, 1, 0, 0, 0}},
		"top-k":             {Options{Temperature: 1, TopK: 2}, []float64{0, 4. / 7, 0, 0, 3. / 7}},
		"top-k of all":      {Options{Temperature: 1, TopK: math.MaxInt}, []float64{0.1, 0.4, 0, 0.2, 0.3}},
		"top-p":             {Options{Temperature: 1, TopP: 0.75}, []float64{0, 4. / 9, 0, 2. / 9, 3. / 9}},
		"top-p after k":     {Options{Temperature: 1, TopK: 3, TopP: 0.75}, []float64{0, 4. / 7, 0, 0, 3. / 7}},
		"top-p keeps some":  {Options{Temperature: 1, TopP: 1e-9}, []float64{0, 1, 0, 0, 0}},
		"min-p":             {Options{Temperature: 1, MinP: 0.6}, []float64{0, 4. / 7, 0, 0, 3. / 7}},
		"a low min-p":       {Options{Temperature: 1, MinP: 0.3}, []float64{0, 4. / 9, 0, 2. / 9, 3. / 9}},
		"min-p when cool":   {Options{Temperature: 0.5, MinP: 0.3}, []float64{0, 16. / 25, 0, 0, 9. / 25}},
		"min-p after top-p": {Options{Temperature: 1, TopP: 0.42, MinP: 0.3}, []float64{0, 4. / 7, 0, 0, 3. / 7}},
		"min-p of 1":        {Options{Temperature: 1, MinP: 1}, []float64{0, 1, 0, 0, 0}},
		"boiling":           {Options{Temperature: 1e300}, []float64{0.25, 0.25, 0, 0.25, 0.25}},
	} {
		const draws = 10_000
		s, list, got := sampler{Options: c.options}, shortlistOf(logits, 2, c.options), make([]float64, len(logits))
		for i := range draws {
			s.Seed = uint64(i / 100)
			id, err := s.next(list, i%100, func() ([]float32, error) { return logits, nil })
			require.NoError(t, err)
			require.NotZero(t, c.want[id], name)
			got[id] += 1. / draws
		}
		assert.InDeltaSlice(t, c.want, got, 0.02, name) // four standard deviations
	}
}

// only is a grammar that always allows the same tokens.
type only []int32

func (o only) Allows(id int32) bool { return slices.Contains(o, id) }
func (only) Advance(int32) error    { return nil }

func (only) Done() bool { return false }

func (o only) Mask(logits []float32) {
	for id := range logits {
		if !o.Allows(int32(id)) {
			logits[id] = float32(math.Inf(-1))
		}
	}
}

func TestAGrammarLeavesTheRestOfTheDistributionAsItIs(t *testing.T) {
	var logits []float32
	for _, p := range []float64{0.3, 0.25, 0.2, 0.1, 0.08, 0.05, 0.02} { // the first four are the shortlist
		logits = append(logits, float32(math.Log(p)))
	}
	for name, c := range map[string]struct {
		options Options
		allowed only
		want    []float64 // in proportion
		fetches bool
	}{
		"greedy":                 {Options{}, only{2, 5}, []float64{2: 1}, false},
		"greedy, beyond":         {Options{}, only{5, 6}, []float64{5: 1}, true},
		"plain":                  {Options{Temperature: 1}, only{1, 4, 6}, []float64{1: 25, 4: 8, 6: 2}, true},
		"top-k":                  {Options{Temperature: 1, TopK: 2}, only{1, 3, 4}, []float64{1: 25, 3: 10}, false},
		"top-k, beyond":          {Options{Temperature: 1, TopK: 2}, only{1, 4, 5}, []float64{1: 25, 4: 8}, true},
		"top-p":                  {Options{Temperature: 1, TopP: 0.6}, only{0, 1, 2, 6}, []float64{0: 30, 1: 25}, false},
		"top-p, up to the tail":  {Options{Temperature: 1, TopP: 0.6}, only{1, 3, 4, 5}, []float64{1: 25, 3: 10}, true},
		"min-p":                  {Options{Temperature: 1, MinP: 0.5}, only{1, 2, 3, 4}, []float64{1: 25, 2: 20}, false},
		"min-p of those allowed": {Options{Temperature: 1, MinP: 0.3}, only{2, 4, 5}, []float64{2: 20, 4: 8}, true},
	} {
		const draws = 3000
		fetched := false
		p := Prediction{shortlist: shortlistOf(logits, 4, c.options), Logits: func() ([]float32, error) { fetched = true; return logits, nil }}
		choose, got, total := Chooser{sampler: sampler{Options: c.options}, matcher: c.allowed}, make([]float64, len(c.want)), 0.0
		for _, weight := range c.want {
			total += weight
		}
		for choose.Seed = range uint64(draws) {
			id, err := choose.draw(p, nil)
			require.NoError(t, err)
			require.NotZero(t, c.want[id], name)
			got[id] += total / draws
		}
		assert.InDeltaSlice(t, c.want, got, 0.036*total, name) // four standard deviations
		assert.Equal(t, c.fetches, fetched, name)
	}
}

func TestTheShortlistsLengthChangesNoDraw(t *testing.T) {
	spread, tied, narrow := normalLogits(1000, 2), normalLogits(1000, 2), normalLogits(1000, 1e-3)
	for id, logit := range tied {
		tied[id] = float32(math.Log(math.Floor(math.Abs(float64(logit))))) // many are −Inf
	}
	zeros := make([]float32, 1000)
	zeros[0] = float32(math.Copysign(0, -1))
	for name, logits := range map[string][]float32{"spread": spread, "tied": tied, "narrow": narrow, "zeros": zeros} {
		for _, o := range []Options{{Temperature: 1}, {Temperature: 0.25, TopP: 0.99}, {Temperature: 2, TopP: 0.3}, {Temperature: 1, TopK: 300, TopP: 0.9}} {
			s, short, all := sampler{Options: o}, shortlistOf(logits, 8, o), shortlistOf(logits, len(logits), o)
			for position := range 50 {
				want, err := s.next(all, position, nil)
				require.NoError(t, err)
				fetches := 0
				got, err := s.next(short, position, func() ([]float32, error) { fetches++; return logits, nil })
				require.NoError(t, err)
				require.Equal(t, want, got, "%s with %+v", name, o)
				require.LessOrEqual(t, fetches, 1)
			}
		}
	}
}

func TestTheWholeRowIsFetchedOnlyForADrawBeyondTheShortlist(t *testing.T) {
	logits, errFetched := normalLogits(1000, 3), errors.New("fetched")
	o := Options{Temperature: 1}
	s, short, all, fetches := sampler{Options: o}, shortlistOf(logits, 8, o), shortlistOf(logits, len(logits), o), 0
	for position := range 200 {
		id, err := s.next(all, position, nil)
		require.NoError(t, err)
		_, err = s.next(short, position, func() ([]float32, error) { fetches++; return nil, errFetched })
		assert.Equal(t, !slices.Contains(short.ids, id), errors.Is(err, errFetched))
	}
	assert.Positive(t, fetches)
}

func TestAHistogramFindsEachTokenWhereASortPutsIt(t *testing.T) {
	logits, o := normalLogits(3000, 0.5), Options{Temperature: 0.5}
	all, total := ranked(logits, o)
	h, want := (*histogram).refill(nil, logits, all[0].logit, o.scale()), 0.0
	for _, c := range all[:2000] {
		id, start, found := h.locate(want + c.weight/2)
		require.True(t, found)
		require.Equal(t, c.id, id)
		require.InDelta(t, want, start, 0x1p-19*total)
		want += c.weight
	}
	_, _, found := h.locate(total * 1.001)
	assert.False(t, found)
}

// BenchmarkTopP times the host's part of a draw. With a deviation of 1 or less, nearly
// every draw is beyond the shortlist.
func BenchmarkTopP(b *testing.B) {
	o := Options{Temperature: 1, TopP: 0.9}
	for name, deviation := range map[string]float64{"peaked": 8, "broad": 3, "flat": 1, "flatter": 0.1, "nearly-uniform": 1e-3, "uniform": 0} {
		logits := normalLogits(152_000, deviation)
		s, list := sampler{Options: o}, shortlistOf(logits, shortlistLength, o)
		b.Run(name, func(b *testing.B) {
			var times []time.Duration
			for b.Loop() {
				start := time.Now()
				_, err := s.next(list, len(times), func() ([]float32, error) { return logits, nil })
				times = append(times, time.Since(start))
				require.NoError(b, err)
			}
			slices.Sort(times)
			b.ReportMetric(float64(times[len(times)/2]), "median-ns")
		})
	}
}
