package engine_test

import (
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
	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/tensor"
	"github.com/reprise/reprise/vkshaders/shader"
)

// refusals are how drivers say that they cannot compile a shader.
var refusals = map[string]vktest.Result{"unknown": vktest.Unknown, "incomplete": 5, "out of memory": vktest.OutOfMemory}

func TestEachWayOfRefusingAShaderHasTheFallback(t *testing.T) {
	names := ways(t)
	for name, result := range refusals {
		for _, budget := range []time.Duration{0, ample} {
			var mended atomic.Bool
			flawed{refused, sound, refused, sound}.install(t, func(c *vktest.Config) {
				c.Refusal, c.Refuse = result, func(key string) bool { return !mended.Load() && strings.HasPrefix(key, "refused") }
			})
			e := openTuned(t, engine.Tune(budget)).step(t)
			assert.Equal(t, names["second"], e.ran(), name)
			assert.EqualValues(t, min(budget, 1), e.Work().Tuned, name)
			assert.EqualValues(t, 1+min(budget, 1), e.Work().Rejected, name)

			mended.Store(true)
			e.f.Reset()
			askedAgain := result == vktest.OutOfMemory && budget == 0
			assert.Equal(t, askedAgain, e.step(t).ran() == names["first"], name)
		}
	}
}

func TestRefusedAttentionRunsAsItsDefinition(t *testing.T) {
	gradient := func(e *engine.Engine) []float32 {
		f := engine.Compile(e, func(_ scope, x T) T {
			return tensor.Grad(nn.Attention(x, x, x, nn.Causal()).Sum(), x)[0]
		}, engine.DefaultMode(engine.Captured))
		return floats(t, call(t.Context(), t, f, tensor.From([]float32{1, 0.5, -1, 2}, 1, 1, 2, 2)))
	}
	want := gradient(enginetest.Open(t, "cpu"))
	for _, result := range []vktest.Result{vktest.Unknown, vktest.OutOfMemory} {
		var asked atomic.Int64
		vktest.Configure(t, func(c *vktest.Config) {
			c.Tamper = func(k *kernel.Kernel, l *shader.Launch) {
				for i := 0; k.Attention != nil && i < len(l.Dispatches); i++ {
					asked.Add(1)
					l.Dispatches[i].Key += "disliked"
				}
			}
			c.Refusal, c.Refuse = result, func(key string) bool { return strings.Contains(key, "disliked") }
		})
		e := enginetest.Open(t, vktest.Spec(t))
		assert.InDeltaSlice(t, want, gradient(e), 1e-5)
		require.Positive(t, asked.Swap(0))
		assert.InDeltaSlice(t, want, gradient(e), 1e-5)
		assert.Zero(t, asked.Load(), "the next plan does without it from the start")
	}
}

func TestEveryDefaultIsCheckedBeforeOtherConfigsAreTimed(t *testing.T) {
	var defaults []bool // of each run
	flawed{sound, slow, refused, sound}.install(t, func(c *vktest.Config) {
		c.Driver = &vktest.Driver{Executes: func(dispatches []vktest.Dispatched) bool {
			if len(dispatches) > 0 {
				defaults = append(defaults, len(dispatches) == 1) // the slow one has two
			}
			return true
		}}
	})
	e := enginetest.Open(t, vktest.Spec(t), engine.Tune(ample))
	in, _ := operands()
	call(t.Context(), t, engine.Compile(e, func(_ scope, in pair) pair {
		return pair{in.X.MatMul(in.Y), in.Y.MatMul(in.X.Transpose(0, 1))}
	}, engine.DefaultMode(engine.Captured)), in)
	assert.EqualValues(t, 2, e.Work().Tuned)
	assert.Equal(t, 2*(2+2), slices.Index(defaults, false), "each default is timed twice, and then it and the plain kernel run for the check")
}

func TestAnUntunedExportLeavesItsDefaultsToBeChecked(t *testing.T) {
	flawed{wrong, sound, refused, sound}.install(t)
	open := func(budget time.Duration) *engine.Engine {
		return enginetest.Open(t, vktest.Spec(t), engine.Tune(budget), engine.CacheDir(""))
	}
	in, want := operands()
	f := engine.Compile(open(0), func(_ scope, in pair) T { return in.X.MatMul(in.Y) })
	a := loaded(t, exported(t, nil, f.Entry("f", in).WithKernels()))
	run := func(e *engine.Engine) []float32 {
		a.TrustKernels(e)
		return floats(t, call(t.Context(), t, imported[pair, T](t, e, a, "f"), in))
	}
	assert.Equal(t, want, run(open(5*time.Second)))
	untuned := open(0)
	run(untuned)
	assert.Zero(t, untuned.Work().ShadersGenerated)
}
