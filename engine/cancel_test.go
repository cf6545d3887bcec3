package engine_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/backend"
	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/graph/plan"
	"github.com/reprise/reprise/internal/test/enginetest"
	"github.com/reprise/reprise/internal/test/vktest"
	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/nn/optim"
	"github.com/reprise/reprise/tensor"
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
				spec, driver := device, new(vktest.Driver)
				if device == "vulkan" {
					spec = vktest.Spec(t)
				}
				if watch := func(c *vktest.Config) { c.Driver = driver }; s.tuned {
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
	flawed{}.install(t, func(c *vktest.Config) {
		takes := c.Takes
		c.Takes = func(d vktest.Dispatched) time.Duration {
			runs++
			cancel()
			return takes(d)
		}
	})
	e := openTuned(t, engine.Tune(ample))
	in, _ := operands()
	_, err := e.f.Call(ctx, in)
	require.ErrorIs(t, err, context.Canceled)
	assert.Equal(t, 1, runs)
	assert.Zero(t, e.Work().Tuned)
	assert.EqualValues(t, 1, e.step(t).Work().Tuned)
}

// The matmul would take a minute or more. One of constants is folded while it is planned.
func TestALongCallOnTheCPUEndsAtItsDeadlineAndChangesNothing(t *testing.T) {
	const rows, k = 1 << 11, 1 << 19
	for _, mode := range enginetest.AllModes {
		for _, folded := range []bool{false, true} {
			t.Run(fmt.Sprint(mode, "/folded=", folded), func(t *testing.T) {
				e := enginetest.Open(t, "cpu")
				calls, column := tensor.NewVariable(scalar(0)), tensor.From(make([]float32, rows), rows, 1)
				f := engine.Compile(e, func(s scope, x T) T {
					calls.Set(s, calls.Get(s).AddScalar(1))
					if folded {
						x = column
					}
					x = x.BroadcastTo(rows, k)
					return nn.Dropout(s.WithTraining(true), x.MatMul(x.Transpose(0, 1)).Sum(0), 0.5)
				})
				before, start := e.RandomState(), time.Now()
				ctx, cancel := context.WithTimeout(engine.WithMode(t.Context(), mode), 100*time.Millisecond)
				defer cancel()
				_, err := f.Call(ctx, column)
				require.ErrorIs(t, err, context.DeadlineExceeded)
				assert.Less(t, time.Since(start), 5*time.Second)
				assert.Equal(t, []float32{0}, value(t, calls))
				assert.Equal(t, before, e.RandomState())
			})
		}
	}
}

// planKeeper is a device that remembers the last plan that it loaded.
type planKeeper struct {
	backend.Device
	last *plan.Plan
}

func (k *planKeeper) Load(p *plan.Plan) (backend.Program, error) {
	k.last = p
	return k.Device.Load(p)
}

// The step counts itself, keeps a batch norm's statistics, and learns a small
// adapter on the far side of its large matmuls.
func TestALongTrainingStepWritesOnlyAtItsEnd(t *testing.T) {
	const rows, width, rank = 2048, 1024, 8
	rng := rand.New(rand.NewPCG(1, 0))
	x, frozen := tensor.Normal(rng, rows, width), tensor.NewVariable(tensor.Normal(rng, width, width).Scale(0.03))
	start := tensor.Normal(rng, width, rank)
	mean, first := floats(t, x.Mean(0).Scale(0.1)), floats(t, start)
	for _, mode := range []engine.Mode{engine.Eager, engine.Captured} {
		t.Run(mode.String(), func(t *testing.T) {
			e, keeper := enginetest.Open(t, "cpu"), new(planKeeper)
			engine.WrapDevice(e, func(d backend.Device) backend.Device {
				keeper.Device = d
				return keeper
			})
			base, err := frozen.Load()
			require.NoError(t, err)
			norm, w, adapter := nn.NewBatchNorm(width), tensor.NewVariable(base), tensor.NewParam(start)
			opt := optim.NewAdamW([]*tensor.Variable{norm.Bias, adapter}, 0.01, optim.WeightDecay(0))
			call(engine.WithMode(t.Context(), mode), t, engine.Compile(e, func(s scope, x T) none {
				h := norm.Forward(s.WithTraining(true), x)
				for range 2 {
					h = h.MatMul(w.Get(s)).Tanh()
				}
				opt.Minimize(s, h.MatMul(adapter.Get(s)).Square().Mean())
				return none{}
			}), x)

			var all, committed float64
			for i, step := range keeper.last.Steps {
				if all += float64(step.Kernel.FLOPs()); i >= keeper.last.FirstWrite() {
					committed += float64(step.Kernel.FLOPs())
				}
			}
			assert.Less(t, committed, all/100)

			assert.InDeltaSlice(t, mean, value(t, norm.RunningMean), 1e-6)
			for i, v := range value(t, adapter) { // Adam's first step is the rate, up or down
				require.InDelta(t, 0.01, max(v-first[i], first[i]-v), 1e-3)
			}
			steps, err := opt.Steps.Load()
			require.NoError(t, err)
			assert.Equal(t, []float32{1}, numbers(t, steps))
		})
	}
}
