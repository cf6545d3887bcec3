package tensor_test

import (
	"runtime"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/internal/test/enginetest"
	"github.com/reprise/reprise/tensor"
)

const large = 1 << 18 // elements, in a result that stays on the device

// onDevice returns a large result whose elements are all 2.
func onDevice(t *testing.T, e *engine.Engine) *tensor.Tensor {
	y, err := engine.Compile(e, func(_ *tensor.Scope, x *tensor.Tensor) *tensor.Tensor {
		return x.AddScalar(1).BroadcastTo(large)
	}).Call(t.Context(), vector(1))
	require.NoError(t, err)
	return y
}

func TestReleaseFreesAResultAtOnce(t *testing.T) {
	enginetest.Devices(t, func(t *testing.T, open func(...engine.Option) *engine.Engine) {
		e := open()
		y := onDevice(t, e)
		held := e.Memory().Live
		y.Release()
		y.Release()
		assert.GreaterOrEqual(t, held-e.Memory().Live, int64(4*large))
		_, err := tensor.Values[float32](y)
		assert.ErrorContains(t, err, "the tensor was released")
	})
}

func TestWhatWasMadeFromAReleasedTensorStillWorks(t *testing.T) {
	enginetest.Devices(t, func(t *testing.T, open func(...engine.Option) *engine.Engine) {
		e := open()
		for name, derive := range map[string]func(*tensor.Tensor) *tensor.Tensor{
			"an op":                    (*tensor.Tensor).Abs,
			"a view":                   func(y *tensor.Tensor) *tensor.Tensor { return y.Reshape(large) },
			"Detach":                   (*tensor.Tensor).Detach,
			"an op on a released twin": func(y *tensor.Tensor) *tensor.Tensor { twin := y.Detach(); defer twin.Release(); return twin.Abs() },
		} {
			y := onDevice(t, e)
			derived := derive(y)
			y.Release()
			assert.Equal(t, slices.Repeat([]float32{2}, large), values[float32](t, derived), name)
		}
	})
}

func TestDetachLetsGoOfHistory(t *testing.T) {
	heap := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	const steps = 64
	x, before := tensor.Zeros(large), heap()
	for range steps {
		x = x.AddScalar(1).Detach()
	}
	assert.Less(t, heap()-before, int64(steps/4*4*large))
	assert.Equal(t, []float32{steps}, values[float32](t, x.Min()))
}

func TestAVariableWorksBeforeAnyEngineHasIt(t *testing.T) {
	v := tensor.NewVariable(vector(1, 2))
	assert.False(t, v.Trainable())
	assert.True(t, tensor.NewParam(vector(1)).Trainable())

	snapshot, err := v.Load()
	require.NoError(t, err)
	require.NoError(t, v.Store(snapshot.Neg()))
	current, err := v.Load()
	require.NoError(t, err)
	v.Release()
	assert.Equal(t, []float32{1, 2}, values[float32](t, snapshot))
	assert.Equal(t, []float32{-1, -2}, values[float32](t, current))

	_, err = v.Load()
	assert.ErrorContains(t, err, "Load: the variable was released")
}
