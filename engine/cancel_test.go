package engine_test

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/internal/shader"
	"github.com/reprise/reprise/internal/vktest"
)

// fuse is a context that is cancelled at its nth tick. Polling it is a tick.
type fuse struct {
	context.Context
	cancel func()
	left   atomic.Int64
}

func newFuse(ctx context.Context, n int) *fuse {
	f := new(fuse)
	f.Context, f.cancel = context.WithCancel(ctx)
	f.left.Store(int64(n))
	return f
}

func (f *fuse) tick() {
	if f.left.Add(-1) < 0 {
		f.cancel()
	}
}

func (f *fuse) Err() error            { f.tick(); return f.Context.Err() }
func (f *fuse) Done() <-chan struct{} { f.tick(); return f.Context.Done() }

// The context is cancelled at each poll, at each event and in each Go function.
func TestACallMayBeCancelledAnywhere(t *testing.T) {
	for _, device := range []string{"cpu", "vulkan"} {
		for _, s := range stories {
			t.Run(device+"/"+s.name, func(t *testing.T) {
				spec, driver := device, new(shader.Driver)
				if device == "vulkan" {
					spec = vktest.Spec(t)
				}
				if watch := func(c *shader.Config) { c.Driver = driver }; s.tuned {
					flawed{}.install(t, watch)
				} else {
					vktest.Configure(t, watch)
				}
				want := s.states(t)
				requireNoNewGoroutines(t)

				var ctx *fuse
				var e *engine.Engine
				var err error
				cancelled, stride := 0, 1
				if s.tuned && device == "vulkan" {
					stride = s.stride()
				}
				for n := 0; ctx == nil || ctx.Context.Err() != nil; n += stride {
					ctx = newFuse(t.Context(), n)
					if e == nil {
						e, err = s.open(spec, engine.Observe(func(engine.Event) { ctx.tick() }))
						require.NoError(t, err)
					}
					cancelled += s.interrupt(ctx, t, newTrainee(e, ctx.tick), want, fmt.Sprint("cancelled at tick ", n))
					if s.tuned { // an engine tunes a kernel only once
						require.NoError(t, e.Close())
						e = nil
					}
				}
				if e != nil {
					require.NoError(t, e.Close())
				}
				t.Log(cancelled, "cancellations")
				assert.Greater(t, cancelled, 3)
				assert.Zero(t, driver.Objects.Load())
			})
		}
	}
}

// interrupt tells the story under a context, and counts the acts that it stops.
// Each of those is done again without it.
func (s story) interrupt(ctx context.Context, t *testing.T, m *trainee, want []state, about string) (stopped int) {
	for i, do := range s.acts {
		if err := do(ctx, m); err != nil {
			stopped++
			require.ErrorIs(t, err, context.Canceled, about)
			m.requireVariables(t, want[i], nil, about)
			require.NoError(t, do(t.Context(), m), about)
		}
	}
	m.requireState(t, want[len(s.acts)], about)
	return stopped
}

func TestCancellingStopsTuningAndDecidesNothing(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	runs := 0
	flawed{}.install(t, func(c *shader.Config) {
		takes := c.Takes
		c.Takes = func(choice shader.Choice) time.Duration {
			runs++
			cancel()
			return takes(choice)
		}
	})
	e := openTuned(t, engine.Tune(ample))
	in, _ := factors()
	_, err := e.f.Call(ctx, in)
	require.ErrorIs(t, err, context.Canceled)
	assert.Equal(t, 1, runs)
	assert.Zero(t, e.Work().Tuned)
	assert.EqualValues(t, 1, e.step(t).Work().Tuned)
}
