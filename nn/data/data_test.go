package data_test

import (
	"context"
	"encoding/json"
	"errors"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/nn/data"
	"github.com/reprise/reprise/tensor"
)

type batch struct {
	Indices []int
	Drawn   uint64
}

type options = []data.Option

func pick(_ context.Context, indices []int, rng *rand.Rand) (batch, error) {
	return batch{indices, rng.Uint64()}, nil
}

func newLoader(t *testing.T, examples, size int, load data.LoadFunc[batch], opts ...data.Option) *data.Loader[batch] {
	l, err := data.NewLoader(examples, size, load, opts...)
	require.NoError(t, err)
	return l
}

// follow returns the batches from at until an epoch, and the position after each.
func follow(t *testing.T, l *data.Loader[batch], at data.Position, epochs int) (batches []batch, after []data.Position) {
	for at.Epoch < epochs {
		for b, err := range l.Epoch(t.Context(), &at) {
			require.NoError(t, err)
			batches, after = append(batches, b), append(after, at)
		}
	}
	return batches, after
}

func indicesOf(batches []batch) (indices [][]int) {
	for _, b := range batches {
		indices = append(indices, b.Indices)
	}
	return indices
}

func TestAnEpochIsCutIntoBatches(t *testing.T) {
	for name, c := range map[string]struct {
		examples, size int
		opts           options
		want           [][]int
	}{
		"evenly":                 {4, 2, nil, [][]int{{0, 1}, {2, 3}}},
		"a short last one":       {5, 2, nil, [][]int{{0, 1}, {2, 3}, {4}}},
		"which is dropped":       {5, 2, options{data.DropLast()}, [][]int{{0, 1}, {2, 3}}},
		"only a short one":       {2, 1 << 30, nil, [][]int{{0, 1}}},
		"the first of two ranks": {7, 4, options{data.Share(0, 2)}, [][]int{{0, 1}, {4, 5}}},
		"the second":             {7, 4, options{data.Share(1, 2)}, [][]int{{2, 3}, {6}}},
		"too few to go round":    {5, 4, options{data.Share(0, 2)}, [][]int{{0, 1, 2}}},
	} {
		l := newLoader(t, c.examples, c.size, pick, c.opts...)
		got, _ := follow(t, l, data.Position{}, 1)
		assert.Equal(t, c.want, indicesOf(got), name)
		assert.Equal(t, len(c.want), l.Len(), name)
	}
}

func TestEachSeedAndEpochHasItsOwnOrderAndNumbers(t *testing.T) {
	inOrder, _ := follow(t, newLoader(t, 20, 20, pick), data.Position{}, 1)
	one, _ := follow(t, newLoader(t, 20, 20, pick, data.Shuffle(0)), data.Position{}, 2)
	other, _ := follow(t, newLoader(t, 20, 20, pick, data.Shuffle(1)), data.Position{}, 2)
	all := slices.Concat(one, other)
	for i, b := range all {
		assert.ElementsMatch(t, inOrder[0].Indices, b.Indices)
		for _, earlier := range all[:i] {
			assert.NotEqual(t, earlier.Indices, b.Indices)
			assert.NotEqual(t, earlier.Drawn, b.Drawn)
		}
	}
}

func TestARunResumesFromAnySavedPosition(t *testing.T) {
	for _, opts := range []options{nil, {data.DropLast()}, {data.Share(1, 2)}} {
		opts = append(opts, data.Shuffle(7))
		want, positions := follow(t, newLoader(t, 13, 4, pick, opts...), data.Position{}, 2)
		for i, at := range positions {
			text, err := json.Marshal(at)
			require.NoError(t, err)
			var saved data.Position
			require.NoError(t, json.Unmarshal(text, &saved))
			rest, _ := follow(t, newLoader(t, 13, 4, pick, append(opts, data.Prefetch(3))...), saved, 2)
			assert.Equal(t, want, slices.Concat(want[:i+1], rest))
		}
	}
}

func TestARunResumesWithAnotherBatchSize(t *testing.T) {
	_, positions := follow(t, newLoader(t, 5, 2, pick), data.Position{}, 1)
	got, _ := follow(t, newLoader(t, 5, 3, pick), positions[0], 1)
	assert.Equal(t, [][]int{{2, 3, 4}}, indicesOf(got))
	got, _ = follow(t, newLoader(t, 5, 4, pick, data.DropLast()), positions[0], 2)
	assert.Equal(t, [][]int{{0, 1, 2, 3}}, indicesOf(got))
}

func TestTheRanksShareEachBatch(t *testing.T) {
	for examples := 3; examples < 16; examples++ {
		whole, _ := follow(t, newLoader(t, examples, 6, pick, data.Shuffle(3)), data.Position{}, 1)
		var ranks [3][]batch
		var positions [3][]data.Position
		for rank := range ranks {
			ranks[rank], positions[rank] = follow(t, newLoader(t, examples, 6, pick, data.Shuffle(3), data.Share(rank, 3)), data.Position{}, 1)
			require.Equal(t, positions[0], positions[rank])
		}
		var joined []int
		for i, first := range ranks[0] {
			assert.NotEqual(t, first.Drawn, ranks[1][i].Drawn)
			for _, batches := range ranks {
				assert.NotEmpty(t, batches[i].Indices)
				joined = append(joined, batches[i].Indices...)
			}
		}
		assert.Equal(t, slices.Concat(indicesOf(whole)...), joined)
	}
}

// The clock is synctest's, so these times are exact.
func TestBatchesLoadWhileTheLoopWorks(t *testing.T) {
	for prefetch, want := range map[int]time.Duration{1: 6*3 + 1, 3: 3 + 6*1} {
		synctest.Test(t, func(t *testing.T) {
			l := newLoader(t, 6, 1, func(context.Context, []int, *rand.Rand) (batch, error) {
				time.Sleep(3 * time.Second)
				return batch{}, nil
			}, data.Prefetch(prefetch))
			start := time.Now()
			for _, err := range l.Epoch(t.Context(), nil) {
				require.NoError(t, err)
				time.Sleep(time.Second)
			}
			assert.Equal(t, want*time.Second, time.Since(start))
		})
	}
}

func TestHoweverALoopEndsNoLoadIsLeftRunning(t *testing.T) {
	broken, stopped := errors.New("a broken file"), errors.New("stopped")
	for name, c := range map[string]struct {
		second func(cancel context.CancelCauseFunc) error // runs in the second batch's load
		body   func(cancel context.CancelCauseFunc) (more bool)
		want   string
	}{
		"break":                    {body: func(context.CancelCauseFunc) bool { return false }},
		"a panic in the loop":      {body: func(context.CancelCauseFunc) bool { tensor.Ones(2).Reshape(3); return true }, want: "Reshape"},
		"cancelled in the loop":    {body: func(cancel context.CancelCauseFunc) bool { cancel(stopped); return true }, want: "stopped"},
		"cancelled while it waits": {second: func(cancel context.CancelCauseFunc) error { cancel(stopped); return nil }, want: "stopped"},
		"an error":                 {second: func(context.CancelCauseFunc) error { return broken }, want: "after 1 examples of epoch 0: a broken file"},
		"a misused tensor":         {second: func(context.CancelCauseFunc) error { tensor.Ones(2).Reshape(3); return nil }, want: "Reshape"},
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithCancelCause(t.Context())
			defer cancel(nil)
			var running atomic.Int32
			l := newLoader(t, 9, 1, func(ctx context.Context, indices []int, _ *rand.Rand) (batch, error) {
				running.Add(1)
				defer running.Add(-1)
				switch {
				case indices[0] == 0:
					return batch{}, nil
				case indices[0] == 1 && c.second != nil:
					time.Sleep(time.Second)
					return batch{}, c.second(cancel)
				}
				<-ctx.Done()
				time.Sleep(time.Second)
				return batch{}, ctx.Err()
			}, data.Prefetch(3))

			var at data.Position
			yielded, panicked := tensor.Try(func() (last error) {
				for _, last = range l.Epoch(ctx, &at) {
					if last == nil && c.body != nil && !c.body(cancel) {
						break
					}
				}
				return last
			})
			if err := errors.Join(yielded, panicked); c.want == "" {
				assert.NoError(t, err, name)
			} else {
				assert.ErrorContains(t, err, c.want, name)
			}
			assert.Zero(t, running.Load(), name)
			assert.Equal(t, 1, at.Examples, name)
		})
	}
}

func TestMistakesAreNamed(t *testing.T) {
	for want, opt := range map[string]data.Option{
		"to prefetch are 0": data.Prefetch(0), "no rank 2 of 2": data.Share(2, 2), "does not divide among 3": data.Share(0, 3),
		"too few for 4 ranks": data.Share(0, 4), "would leave nothing": data.DropLast(),
	} {
		_, err := data.NewLoader(3, 4, pick, opt)
		assert.ErrorContains(t, err, want)
	}
	_, err := data.NewLoader(0, 4, pick)
	assert.ErrorContains(t, err, "there are 0 examples")

	_, others := follow(t, newLoader(t, 5, 2, pick, data.Shuffle(1)), data.Position{}, 1)
	for want, at := range map[string]data.Position{"saved with another seed": others[0], "is not in a data set of 5": {Examples: 5}} {
		var last error
		for _, last = range newLoader(t, 5, 2, pick, data.Shuffle(2)).Epoch(t.Context(), &at) {
			require.Error(t, last)
		}
		assert.ErrorContains(t, last, want)
	}
}
