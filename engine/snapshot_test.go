package engine_test

import (
	"context"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/internal/test/enginetest"
	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/nn/weights"
	"github.com/reprise/reprise/tensor"
)

type counters []*tensor.Variable

func newCounters() (c counters) {
	for range 32 {
		c = append(c, tensor.NewVariable(tensor.Zeros(4096)))
	}
	return c
}

// spread returns the largest of the counters less the smallest.
func (c counters) spread(s scope, _ none) T {
	var all []T
	for _, v := range c {
		all = append(all, v.Get(s))
	}
	return tensor.Stack(0, all...).Max().Sub(tensor.Stack(0, all...).Min())
}

// meanwhile repeats fn in another goroutine until the test ends.
func meanwhile(t *testing.T, fn func() error) {
	var wg sync.WaitGroup
	wg.Go(func() {
		for t.Context().Err() == nil && assert.NoError(t, fn()) {
			continue
		}
	})
	t.Cleanup(wg.Wait)
}

func TestACopyHasOneStepsValuesWhileAnotherGoroutineTrains(t *testing.T) {
	for name, snapshot := range map[string]func(*engine.Engine, counters, string) (counters, error){
		"Clone": func(_ *engine.Engine, c counters, _ string) (counters, error) { return nn.Clone(c) },
		"Save": func(_ *engine.Engine, c counters, path string) (counters, error) {
			if err := weights.Save(path, c); err != nil {
				return nil, err
			}
			saved := newCounters()
			return saved, weights.Load(path, saved)
		},
		"Export": func(e *engine.Engine, c counters, path string) (saved counters, err error) {
			if err := engine.Export(context.Background(), path, c, engine.Compile(e, c.spread).Entry("spread", none{})); err != nil {
				return nil, err
			}
			a, err := engine.LoadArchive(path)
			if err != nil {
				return nil, err
			}
			for _, v := range nn.Variables(a.Variables()) {
				saved = append(saved, v)
			}
			return nn.Clone(saved)
		},
	} {
		t.Run(name, func(t *testing.T) {
			e, c := enginetest.Open(t, "cpu"), newCounters()
			step := engine.Compile(e, func(s scope, _ none) none {
				for _, v := range c {
					v.Set(s, v.Get(s).AddScalar(1))
				}
				return none{}
			})
			meanwhile(t, func() error { _, err := step.Call(context.Background(), none{}); return err })
			for range 10 {
				saved, err := snapshot(e, c, filepath.Join(t.TempDir(), "file"))
				require.NoError(t, err)
				var steps []float32
				for _, v := range saved {
					steps = append(steps, value(t, v)[0])
				}
				require.Equal(t, slices.Repeat(steps[:1], len(c)), steps)
			}
		})
	}
}

func TestACallSeesAllOfALoadOrNone(t *testing.T) {
	e, c := enginetest.Open(t, "cpu"), newCounters()
	paths := []string{filepath.Join(t.TempDir(), "zeros"), filepath.Join(t.TempDir(), "ones")}
	require.NoError(t, weights.Save(paths[0], c))
	for _, v := range c {
		require.NoError(t, v.Store(tensor.Ones(4096)))
	}
	require.NoError(t, weights.Save(paths[1], c))
	meanwhile(t, func() error { slices.Reverse(paths); return weights.Load(paths[0], c) })
	spread := engine.Compile(e, c.spread, engine.DefaultMode(engine.Captured))
	for range 200 {
		require.Equal(t, []float32{0}, floats(t, call(t.Context(), t, spread, none{})))
	}
}

func TestABadIndexFromAnUpdatedVariableUndoesTheUpdate(t *testing.T) {
	const size = 4096
	for name, update := range map[string]func(table, x T) T{
		"two slices": func(table, x T) T {
			return table.UpdateSlice(0, tensor.Scalar(0), x.BroadcastTo(2)).UpdateSlice(0, tensor.Scalar(1), x.BroadcastTo(2))
		},
		"a scatter": func(table, x T) T {
			return table.ScatterAdd(0, tensor.From([]int{0, 1, 2}), x.AddScalar(-1).BroadcastTo(3))
		},
	} {
		t.Run(name, func(t *testing.T) {
			enginetest.Modes(t, func(t *testing.T, e *engine.Engine, ctx context.Context) {
				table, calls := tensor.NewVariable(tensor.Ones(size)), tensor.NewVariable(scalar(0))
				f := engine.Compile(e, func(s scope, x T) T {
					table.Set(s, update(table.Get(s), x))
					calls.Set(s, calls.Get(s).AddScalar(1))
					return vec(10, 20, 30).Take(0, table.Get(s).Slice(0, 1, 2).Cast(tensor.Int32))
				})
				_, err := f.Call(ctx, vec(7))
				require.ErrorContains(t, err, "index 7 is out of range")
				assert.Equal(t, []float32{1, 1, 1, 1}, value(t, table)[:4])
				assert.Equal(t, []float32{0}, value(t, calls))

				assert.Equal(t, []float32{30}, floats(t, call(ctx, t, f, vec(2))))
				assert.Equal(t, []float32{2, 2, 2, 1}, value(t, table)[:4])
				if name == "two slices" && !eager(ctx, t, e) {
					assert.Less(t, f.Plans()[0].Arena, int64(4*size), "the table is not copied")
				}
			})
		})
	}
}
