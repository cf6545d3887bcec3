package engine_test

import (
	"math"
	"math/rand/v2"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/checkpoint"
	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/internal/test/enginetest"
	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/nn/optim"
	"github.com/reprise/reprise/tensor"
)

// flat is the most that a loop's memory may grow: the cache of 64 MiB, and a
// history that is not yet worth cutting. Each loop here goes through 300 MiB or more.
const flat = 128 << 20

// gauge follows the bytes that are reachable, in Go memory or on the CPU device,
// whose memory may be Go's.
type gauge struct {
	e            *engine.Engine
	start, worst int64
}

func newGauge(t *testing.T) *gauge {
	g := &gauge{e: enginetest.Open(t, "cpu")}
	g.start = g.now()
	t.Cleanup(func() { assert.Less(t, g.worst, int64(flat)) })
	return g
}

func (g *gauge) now() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return max(int64(stats.HeapAlloc), g.e.Memory().Live)
}

func (g *gauge) sample(round int) {
	if round%50 == 49 {
		g.now() // a result's memory is freed some time after it is collected
		g.worst = max(g.worst, g.now()-g.start)
	}
}

func item(t *testing.T, x T) float64 {
	t.Helper()
	v, err := x.Item()
	require.NoError(t, err)
	return v
}

// squash is a round of a loop, and squashed what so many make of x, with the derivative.
func squash(x T) T { return x.Scale(1.01).Tanh() }

func squashed(x float64, rounds int) (y, dy float64) {
	y, dy = x, 1
	for range rounds {
		y = math.Tanh(1.01 * y)
		dy *= 1.01 * (1 - y*y)
	}
	return y, dy
}

func TestALoopRunsInFlatMemory(t *testing.T) {
	const rounds = 300
	want, _ := squashed(0.5, rounds)
	for name, read := range map[string]func(*testing.T, T) T{
		"reading each":          func(t *testing.T, x T) T { floats(t, x); return x },
		"reading each mean":     func(t *testing.T, x T) T { item(t, x.Mean()); return x },
		"detaching each":        func(t *testing.T, x T) T { x = x.Detach(); item(t, x.Mean()); return x },
		"reading only the last": func(_ *testing.T, x T) T { return x },
	} {
		loop := func(t *testing.T, g *gauge, x T) {
			for i := range rounds {
				x = read(t, squash(x))
				g.sample(i)
			}
			assert.InDelta(t, want, item(t, x.Max()), 1e-4)
			g.sample(49)
		}
		t.Run(name+"/free", func(t *testing.T) { loop(t, newGauge(t), tensor.Full(tensor.Float32, 0.5, mebibyte)) })
		t.Run(name+"/eager", func(t *testing.T) {
			g, v := newGauge(t), tensor.NewVariable(tensor.Full(tensor.Float32, 0.5, mebibyte))
			require.NoError(t, engine.Run(t.Context(), g.e, func(s scope) error { loop(t, g, v.Get(s)); return nil }))
		})
	}
}

func TestARunningTotalRunsInFlatMemory(t *testing.T) {
	const rounds = 300
	for _, name := range []string{"read", "unread", "of means", "beside the last total", "eager"} {
		t.Run(name, func(t *testing.T) {
			g := newGauge(t)
			f := engine.Compile(g.e, func(_ scope, x T) T { return x.BroadcastTo(mebibyte).Neg() })
			loop := func(total T) {
				for i := range rounds {
					term := call(t.Context(), t, f, scalar(-1))
					if name == "of means" {
						term = term.Mean()
					}
					next := total.Add(term)
					if name != "unread" {
						assert.InDelta(t, i+1, item(t, next.Max()), 0)
					}
					if name == "beside the last total" {
						assert.InDelta(t, 1, item(t, next.Sub(total).Min()), 0)
					}
					total = next
					g.sample(i)
				}
				assert.InDelta(t, rounds, item(t, total.Min()), 0)
			}
			if name != "eager" {
				loop(scalar(0))
				return
			}
			require.NoError(t, engine.Run(t.Context(), g.e, func(s scope) error { loop(s.Uniform().Floor()); return nil }))
		})
	}
}

func TestTrainingInsideOneRunHasFlatMemoryAndTheSameBits(t *testing.T) {
	const steps, width = 100, 256
	type trainer func(scope) T
	newTrainer := func(e *engine.Engine, block bool) (*nn.Linear, trainer) {
		rng := rand.New(rand.NewPCG(1, 2))
		layer := nn.NewLinear(rng, width, width)
		opt, forward := optim.NewAdamW(nn.Params(layer), 1e-3), engine.Compile(e, layer.Forward)
		return layer, func(s scope) T {
			x := tensor.Uniform(rng, 16, 1).BroadcastTo(16, 64*width).Detach().Slice(1, 0, width) // it holds 1 MiB
			y := checkpoint.Run(s, func(s scope) T {
				if block {
					return forward.Apply(s, x).GELU()
				}
				return layer.Forward(s, x).GELU()
			})
			loss := nn.MSE(y, x)
			opt.Minimize(s, loss)
			return loss
		}
	}
	e := enginetest.Open(t, "cpu")
	want, step := newTrainer(e, false)
	for range steps {
		require.NoError(t, engine.Run(t.Context(), e, func(s scope) error { step(s); return nil }))
	}
	for _, name := range []string{"reading each loss", "reading none", "through a block"} {
		t.Run(name, func(t *testing.T) {
			g := newGauge(t)
			layer, step := newTrainer(g.e, name == "through a block")
			require.NoError(t, engine.Run(t.Context(), g.e, func(s scope) error {
				for i := range steps {
					if loss := step(s); name != "reading none" {
						item(t, loss)
					}
					g.sample(i)
				}
				return nil
			}))
			assert.Equal(t, value(t, want.Weight), value(t, layer.Weight))
		})
	}
}

func TestAStepsGradientDoesNotComputeEarlierStepsAgain(t *testing.T) {
	e, w := enginetest.Open(t, "cpu"), tensor.NewParam(scalar(1))
	var dispatches []int64
	require.NoError(t, engine.Run(t.Context(), e, func(s scope) error {
		state := w.Get(s).BroadcastTo(4 * mebibyte)
		for range 5 {
			before := e.Work().Dispatches
			state = state.StopGrad()
			for range 12 { // more than the cache holds
				state = state.Mul(w.Get(s)).Abs()
			}
			loss := state.Mean()
			item(t, loss)
			w.Set(s, w.Get(s).Sub(s.Grad(loss, w)[0].Scale(1e-4)))
			dispatches = append(dispatches, e.Work().Dispatches-before)
		}
		return nil
	}))
	assert.Positive(t, dispatches[2])
	assert.LessOrEqual(t, dispatches[4], dispatches[2])
}

func TestAGradientReachesEveryTensorThatIsKept(t *testing.T) {
	const rounds, kept, size = 120, 60, mebibyte
	// Each round adds a new MiB of zeros, so that the history is worth cutting.
	loop := func(t *testing.T, x T) {
		var middle T
		for i := range rounds {
			if i == kept {
				middle = x
			}
			x = squash(x).Add(tensor.From(make([]float32, size)))
			item(t, x.Mean())
		}
		start, _ := squashed(0.5, kept)
		_, want := squashed(start, rounds-kept)
		assert.InEpsilon(t, want, item(t, tensor.Grad(x.Sum(), middle)[0].Max()), 1e-3)
	}
	t.Run("free", func(t *testing.T) { loop(t, tensor.Full(tensor.Float32, 0.5, size)) })
	enginetest.Devices(t, func(t *testing.T, open opens) {
		require.NoError(t, engine.Run(t.Context(), open(), func(s scope) error {
			loop(t, s.Uniform(size).Floor().AddScalar(0.5))
			return nil
		}))
	})
}

func TestAGradientByAFreeTensorIsWholeAfterItsHistoryIsCut(t *testing.T) {
	x := scalar(0)
	for range 10 {
		x = x.Add(tensor.From(make([]float32, mebibyte)).Sum())
	}
	early := x.Scale(3) // built on x before the cut
	y := x.Scale(2)
	for range 100 {
		y = y.Add(tensor.From(make([]float32, mebibyte)).Sum())
	}
	assert.InDelta(t, 5, item(t, tensor.Grad(y.Add(early), x)[0]), 0)
}

func TestAFreeLoopDoesWorkInProportionToItsRounds(t *testing.T) {
	allocations := func(rounds int) float64 {
		return testing.AllocsPerRun(1, func() {
			x := tensor.Ones(16)
			for range rounds {
				x = squash(x)
				item(t, x.Sum())
			}
		})
	}
	assert.Less(t, allocations(1000), 4.4*allocations(250))
}
