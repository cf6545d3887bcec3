package engine_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/graph/kernel"
	"github.com/reprise/reprise/internal/test/enginetest"
	"github.com/reprise/reprise/internal/test/vktest"
	"github.com/reprise/reprise/tensor"
	"github.com/reprise/reprise/vkshaders/shader"
)

func TestAStepThatTheDriverDropsPartOfNeverSucceeds(t *testing.T) {
	for drop, dropped := 0, true; dropped; drop++ {
		left := -1
		driver := &vktest.Driver{Executes: func([]vktest.Dispatched) bool {
			left--
			return left != -1
		}}
		vktest.Configure(t, func(c *vktest.Config) { c.Driver, c.Staging, c.MaxWork = driver, true, 1 })
		v := tensor.NewVariable(vec(1, 2))
		f := engine.Compile(enginetest.Open(t, vktest.Spec(t)), func(s scope, x T) T {
			v.Set(s, v.Get(s).Add(x.CumSum(0)))
			return v.Get(s).Sum()
		}, engine.DefaultMode(engine.Captured))
		call(t.Context(), t, f, vec(1, 1))

		left = drop
		_, err := f.Call(t.Context(), vec(1, 1))
		if dropped = left < 0; dropped {
			require.ErrorIs(t, err, engine.ErrDeviceLost)
			_, err = v.Load()
			require.ErrorIs(t, err, engine.ErrDeviceLost)
		} else {
			require.NoError(t, err)
			left = -1
			assert.Equal(t, []float32{3, 6}, value(t, v))
			assert.Greater(t, drop, 3)
		}
	}
}

func TestAWrongFamilyOfShadersIsReplacedInEveryMode(t *testing.T) {
	vktest.Configure(t, func(c *vktest.Config) {
		c.Driver = &vktest.Driver{GPU: true}
		c.Tamper = func(_ *kernel.Kernel, l *shader.Launch) {
			if d := &l.Dispatches[0]; d.Family == shader.PlainGEMM && l.Config != shader.PlainConfig {
				d.Groups[0], d.Body = 0, nil
			}
		}
	})
	for name, option := range map[string]engine.FuncOption{
		"eager": engine.DefaultMode(engine.Eager), "captured": engine.DefaultMode(engine.Captured), "dynamic": engine.DynamicAxis("", 0),
	} {
		e := enginetest.Open(t, vktest.Spec(t))
		f := engine.Compile(e, func(_ scope, x T) T { return x.MatMul(x) }, option)
		assert.Equal(t, []float32{7, 10, 15, 22}, floats(t, call(t.Context(), t, f, tensor.From([]float32{1, 2, 3, 4}, 2, 2))), name)
		assert.EqualValues(t, 1, e.Work().Rejected, name)
	}
}
