package engine_test

import (
	"errors"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/internal/test/vktest"
	"github.com/reprise/reprise/tensor"
)

// failing is a driver whose commands fail from the nth on, until it is mended.
type failing struct {
	vktest.Driver
	mu     sync.Mutex
	seen   []string
	mended bool
}

// failFrom counts only the named command, if there is one.
func failFrom(n int, only string, result vktest.Result) *failing {
	f := new(failing)
	f.Fault = func(command string) vktest.Result {
		f.mu.Lock()
		defer f.mu.Unlock()
		// Only a lost device fails to end the work that it has taken, and making an
		// object does not find that out.
		waits := command == "vkWaitForFences" || command == "vkQueueWaitIdle" || command == "vkGetQueryPoolResults"
		applies := waits == (result == vktest.DeviceLost) || command == "vkQueueSubmit" || command == "vkCreateComputePipelines"
		if f.mended || !applies || only != "" && command != only {
			return vktest.Success
		}
		if f.seen = append(f.seen, command); len(f.seen) <= n {
			return vktest.Success
		}
		return result
	}
	return f
}

// mend ends the failures, and returns the first command that failed, if any did.
func (f *failing) mend(n int) string {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.mended = true; len(f.seen) <= n {
		return ""
	}
	return f.seen[n]
}

func TestEachDriverCommandFailsInTurnWithATypedErrorAndNoLeak(t *testing.T) {
	spec := vktest.Spec(t)
	var driver *failing
	vktest.Configure(t, func(c *vktest.Config) { c.Driver, c.Staging = &driver.Driver, true })
	for result, want := range map[vktest.Result]error{vktest.OutOfMemory: engine.ErrOutOfMemory, vktest.DeviceLost: engine.ErrDeviceLost} {
		failed := map[string]bool{}
		for n := 0; ; n++ {
			driver = failFrom(n, "", result)
			v := tensor.NewVariable(vec(1, 2))
			var f *engine.Func[T, none]
			e, err := engine.Open(engine.Device(spec))
			if err == nil {
				f = engine.Compile(e, func(s scope, x T) none {
					v.Set(s, v.Get(s).Add(x))
					return none{}
				}, engine.DefaultMode(engine.Captured))
				_, err = f.Call(t.Context(), vec(10, 20))
			}
			command := driver.mend(n)
			if command == "" {
				require.NoError(t, err)
				require.Positive(t, driver.Objects.Load())
			} else {
				require.ErrorIs(t, err, want, "command %d, %s", n, command)
			}
			if f != nil && errors.Is(err, engine.ErrOutOfMemory) {
				call(t.Context(), t, f, vec(10, 20))
				require.Equal(t, []float32{11, 22}, value(t, v), "after command %d, %s", n, command)
			}
			if e != nil {
				require.NoError(t, e.Close())
			}
			require.Zero(t, driver.Objects.Load(), "after command %d, %s", n, command)
			if failed[command] = true; command == "" {
				break
			}
		}
		assert.Equal(t, result == vktest.OutOfMemory, failed["vkAllocateMemory"])
		assert.Subset(t, failed, map[string]bool{"vkCreateComputePipelines": true, "vkQueueSubmit": true})
	}
}

func TestTuningIsSkippedForLackOfMemoryButNotForALostDevice(t *testing.T) {
	t.Run("memory", func(t *testing.T) {
		driver := failFrom(0, "vkCreateQueryPool", vktest.OutOfMemory)
		flawed{}.install(t, func(c *vktest.Config) { c.Driver, c.Observer.Kernels = &driver.Driver, false })
		e := openTuned(t, engine.Tune(ample)).step(t)
		assert.Zero(t, e.Work().Tuned)
		assert.Contains(t, e.saw(engine.EventTune)[0].Detail, "skipped")
		require.NoError(t, e.Close())
		assert.Zero(t, driver.Objects.Load())
	})
	t.Run("lost", func(t *testing.T) {
		driver := failFrom(3, "vkQueueSubmit", vktest.DeviceLost)
		flawed{}.install(t, func(c *vktest.Config) { c.Driver = &driver.Driver })
		e := openTuned(t, engine.Tune(ample))
		in, _ := operands()
		_, err := e.f.Call(t.Context(), in)
		assert.ErrorIs(t, err, engine.ErrDeviceLost)
		assert.ErrorContains(t, err, "tuning matmul 64×64×64")
		require.NoError(t, e.Close())
		assert.Zero(t, driver.Objects.Load())
	})
}
