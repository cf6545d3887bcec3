package engine_test

import (
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/internal/test/vktest"
	"github.com/reprise/reprise/tensor"
)

// footprint is what a program holds on to.
type footprint struct {
	heap, live, objects, pipelines int64
}

// It makes 5,000 replays, or with REPRISE_TEST_LONG=1 100,000.
func TestMemoryIsFlatThroughReplaysAndEvictions(t *testing.T) {
	const goroutines, plans, signatures, large = 16, 4, 12, 1100
	replays := 5_000
	if vktest.Long() {
		replays = 100_000
	}
	for _, device := range []string{"cpu", "vulkan"} {
		t.Run(device, func(t *testing.T) {
			spec, driver := device, new(vktest.Driver)
			if device == "vulkan" {
				spec = vktest.Spec(t)
				vktest.Configure(t, func(c *vktest.Config) { c.Driver = driver })
			}
			requireNoNewGoroutines(t)
			e, err := engine.Open(engine.Device(spec), engine.TotalCompileLimit(replays))
			require.NoError(t, err)

			// Signatures differ in a constant, and the odd ones leave their results on the device.
			type input struct {
				Kind int
				X    T
			}
			size := func(kind int) int { return 1 + kind%2*large }
			count := tensor.NewVariable(scalar(0))
			f := engine.Compile(e, func(s scope, in input) T {
				count.Set(s, count.Get(s).AddScalar(1))
				return in.X.Add(tensor.From(slices.Repeat([]float32{float32(in.Kind)}, size(in.Kind))))
			}, engine.DefaultMode(engine.Captured), engine.MaxPlans(plans), engine.CompileLimit(replays))
			check := func(kind int, x float32, release bool) bool {
				y, err := f.Call(t.Context(), input{kind, scalar(x)})
				if !assert.NoError(t, err) {
					return false
				}
				got, err := tensor.Values[float32](y)
				if release {
					y.Release()
				}
				wrong := len(got) != size(kind) || slices.ContainsFunc(got, func(v float32) bool { return v != x+float32(kind) })
				return assert.NoError(t, err) && assert.False(t, wrong, "signature %d of %v", kind, x)
			}

			calls := 0
			half := func(seed uint64) footprint {
				var wg sync.WaitGroup
				each := (replays/2 + goroutines - 1) / goroutines
				for g := range uint64(goroutines) {
					wg.Go(func() {
						rng := rand.New(rand.NewPCG(seed, g))
						for range each {
							kind := rng.IntN(plans - 1)
							if rng.IntN(20) == 0 {
								kind = rng.IntN(signatures)
							}
							if !check(kind, float32(rng.IntN(1<<20)), rng.IntN(2) == 0) {
								return
							}
						}
					})
				}
				wg.Wait()
				for kind := range plans { // so that both halves end with the same plans
					check(kind, 0, true)
				}
				calls += goroutines*each + plans
				return settle(e, driver)
			}
			first, second := half(1), half(2)
			stats := f.Stats()
			t.Logf("%d replays, %d evictions; half-way %+v, at the end %+v", stats.Replays, stats.Evictions, first, second)

			assert.EqualValues(t, calls, stats.Replays)
			assert.Greater(t, stats.Evictions, int64(replays/100))
			assert.Equal(t, []float32{float32(calls)}, value(t, count))
			assert.Less(t, second.heap-first.heap, int64(128<<10))
			assert.Equal(t, first.live, second.live)
			assert.Equal(t, first.pipelines, second.pipelines)
			assert.InDelta(t, first.objects, second.objects, 4, "each of two constants may keep a block, which is two objects")
			require.NoError(t, e.Close())
			assert.Zero(t, driver.Objects.Load())
		})
	}
}

// settle returns an engine's footprint, once the results that were dropped are gone.
func settle(e *engine.Engine, driver *vktest.Driver) footprint {
	// The clean-ups run in the background.
	for live := int64(-1); live != e.Memory().Live; time.Sleep(50 * time.Millisecond) {
		live = e.Memory().Live
		runtime.GC()
		runtime.GC() // pools hold on for one collection
	}
	engine.Compile(e, triple).Reset() // which gives back the spare blocks
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	return footprint{int64(memory.HeapAlloc), e.Memory().Live, driver.Objects.Load(), e.Work().Pipelines}
}
