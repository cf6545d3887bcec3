package vulkan_test

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/backend"
	"github.com/reprise/reprise/backend/vulkan"
	"github.com/reprise/reprise/graph"
	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/kernel"
	"github.com/reprise/reprise/graph/plan"
	"github.com/reprise/reprise/internal/test/vktest"
	"github.com/reprise/reprise/vkshaders/shader"
)

const watchdog = 500 * time.Millisecond

// simulated is a GPU whose time passes only when the host waits for it. It is
// lost if a submission outlasts the watchdog.
type simulated struct {
	vktest.Driver
	takes func(vktest.Dispatched) time.Duration

	now     time.Time
	next    time.Duration   // of the submission that is being made
	pending []time.Duration // of those that are queued
	past    []time.Duration
	deepest int // that the queue has been
}

func simulate(takes func(vktest.Dispatched) time.Duration) *simulated {
	s := &simulated{takes: takes}
	s.GPU, s.Now = true, func() time.Time { return s.now }
	s.Executes = func(dispatches []vktest.Dispatched) bool {
		for _, d := range dispatches {
			s.next += s.takes(d)
		}
		return true
	}
	s.Fault = func(command string) vktest.Result {
		const overhead = 100 * time.Microsecond
		switch command {
		case "vkQueueSubmit":
			s.pending, s.next = append(s.pending, s.next+overhead), 0
			s.deepest = max(s.deepest, len(s.pending))
		case "vkWaitForFences":
			took := s.pending[0]
			s.now, s.pending, s.past = s.now.Add(took), s.pending[1:], append(s.past, took)
			if took > watchdog {
				return vktest.DeviceLost
			}
		}
		return vktest.Success
	}
	return s
}

// count returns the submissions that f makes.
func (s *simulated) count(f func()) int {
	before := len(s.past)
	f()
	return len(s.past) - before
}

// timeOf returns how long some work takes at so many operations a second.
func timeOf(work int64, rate float64) time.Duration {
	return time.Duration(float64(work) / rate * float64(time.Second))
}

// heavy is a chain whose steps each claim some work. Their keys take turns.
func heavy(steps int, work int64, keys ...string) *script {
	s := chain(steps, 0)
	for i := range s.launches {
		d := &s.launches[i].Dispatches[0]
		d.Work, d.Key = work, keys[i%len(keys)]
	}
	return s
}

func TestSubmissionsAreSizedToTheGPUsSpeed(t *testing.T) {
	const steps, work = 200, 1 << 29 // 107 GFLOP
	for name, c := range map[string]struct {
		rate        float64
		least, most int // submissions of a steady replay
	}{
		"a Raspberry Pi": {5e9, steps, steps},
		"a phone":        {100e9, 11, 43},
		"a laptop":       {1e12, 2, 5},
		"a fast one":     {10e12, 1, 1},
	} {
		t.Run(name, func(t *testing.T) {
			gpu := simulate(func(vktest.Dispatched) time.Duration { return timeOf(work, c.rate) })
			r := capture(t, heavy(steps, work, "a", "b", "c").load(t, vktest.Open(t, vktest.Config{Driver: &gpu.Driver})), nil)
			var counts []int
			for range 6 {
				counts = append(counts, gpu.count(func() { assert.Equal(t, words(steps+1, 2*steps+2), apply(t, r.Replay)) }))
			}
			assert.Less(t, slices.Max(gpu.past), watchdog/2)
			assert.Equal(t, 2, gpu.deepest)
			assert.Equal(t, slices.Repeat(counts[5:], 4), counts[2:], "it settles")
			assert.GreaterOrEqual(t, counts[5], c.least)
			assert.LessOrEqual(t, counts[5], c.most)
		})
	}
}

func TestASlowShaderIsNotTrustedWithAFastOnesWork(t *testing.T) {
	const steps, work = 100, 1 << 29
	rate := 2e12
	gpu := simulate(func(vktest.Dispatched) time.Duration { return timeOf(work, rate) })
	d := vktest.Open(t, vktest.Config{Driver: &gpu.Driver})
	for range 3 {
		apply(t, heavy(steps, work, "fast").load(t, d).Run)
	}
	assert.Equal(t, 1, gpu.count(func() { apply(t, heavy(steps, work, "fast").load(t, d).Run) }), "a new plan gains from the old ones")
	rate /= 100
	apply(t, heavy(steps, work, "spills").load(t, d).Run)
}

func TestAnEmptyKVCacheDoesNotMakeAFullOneLookQuick(t *testing.T) {
	const steps, work, rate = 40, 1 << 29, 20e9
	filled := 0.001
	gpu := simulate(func(vktest.Dispatched) time.Duration { return timeOf(int64(filled*work), rate) })
	s := heavy(steps, work, "attention")
	for i := range s.launches {
		s.launches[i].Dispatches[0].MayDoLess = true
	}
	r := capture(t, s.load(t, vktest.Open(t, vktest.Config{Driver: &gpu.Driver})), nil)
	for _, filled = range []float64{0.001, 0.001, 0.001, 1} {
		assert.Equal(t, words(steps+1, 2*steps+2), apply(t, r.Replay))
	}
}

func TestSubmissionsShrinkWhenTheGPUSlowsAndGrowBack(t *testing.T) {
	const steps, work = 100, 1 << 28
	rate := 1e12
	gpu := simulate(func(vktest.Dispatched) time.Duration { return timeOf(work, rate) })
	r := capture(t, heavy(steps, work, "a").load(t, vktest.Open(t, vktest.Config{Driver: &gpu.Driver})), nil)
	settled := func() (n int) {
		for range 4 {
			n = gpu.count(func() { apply(t, r.Replay) })
		}
		return n
	}
	assert.Equal(t, 1, settled())
	for range 3 { // without a change, the second would be fatal
		rate /= 8
		assert.Greater(t, settled(), 1)
	}
	rate = 1e12
	assert.Equal(t, 1, settled())
}

func TestASubmissionHasABoundedNumberOfDispatchesAndOfTripsToMemory(t *testing.T) {
	for _, c := range []struct{ steps, latency, want int }{{2048, 0, 1}, {2049, 0, 2}, {130, 4096, 3}} {
		gpu := simulate(func(vktest.Dispatched) time.Duration { return 0 })
		s := heavy(c.steps, 1, "a")
		for i := range s.launches {
			s.launches[i].Dispatches[0].Latency = c.latency
		}
		p := s.load(t, vktest.Open(t, vktest.Config{Driver: &gpu.Driver}))
		assert.Equal(t, c.want, gpu.count(func() { apply(t, p.Run) }))
	}
}

// The update is in place, so a workgroup that ran twice or never would show.
func TestOneLongDispatchIsCutOnlyOnASlowGPU(t *testing.T) {
	const n, work = 1 << 17, 2 << 36 // as much as a 4096³ matmul
	x := ir.NewParam(ir.Int32, ir.Shape{n})
	g := &ir.Graph{Params: []*ir.Node{x}, Writes: []ir.Write{{Param: 0, Value: ir.Apply(ir.Add, x, x.Like(1))}}}
	for rate, whole := range map[float64]bool{20e9: false, 10e12: true} {
		groups := 0
		gpu := simulate(func(d vktest.Dispatched) time.Duration { return timeOf(work*int64(d.Groups)/int64(groups), rate) })
		d := vktest.Open(t, vktest.Config{
			Driver: &gpu.Driver, Unchecked: true, OnCode: vktest.SPIRVChecker(t),
			Tamper: func(_ *kernel.Kernel, l *shader.Launch) {
				l.Dispatches[0].Work, groups = work, l.Dispatches[0].Groups[0]
			},
		})
		p, err := graph.Build(g, plan.Options{Target: d.Target()})
		require.NoError(t, err)
		loaded, err := d.Load(p)
		require.NoError(t, err)
		variable := upload(t, d, make([]byte, 4*n))
		r, last := capture(t, loaded, variable), 0
		for range 3 {
			last = gpu.count(func() { require.NoError(t, r.Replay(t.Context(), host(nil), nil)) })
		}
		assert.Equal(t, whole, last == 1, "%d submissions", last)
		assert.True(t, slices.Equal(slices.Repeat(words(3), n), download(t, variable, 4*n)))
		assert.EqualValues(t, 1, d.Stats().Shaders, "however it is cut")
	}
}

func TestASteadyReplayOnAGPURecordsAndAllocatesNothing(t *testing.T) {
	const work = 1 << 29
	for rate, one := range map[float64]bool{10e12: true, 100e9: false} {
		gpu := simulate(func(vktest.Dispatched) time.Duration { return timeOf(work, rate) })
		fault, recorded := gpu.Fault, 0
		var queue [2]time.Duration
		gpu.Fault = func(command string) vktest.Result {
			if command == "vkBeginCommandBuffer" {
				recorded++
			}
			gpu.past, gpu.pending = gpu.past[:0], append(queue[:0], gpu.pending...)
			return fault(command)
		}
		d := vktest.Open(t, vktest.Config{Driver: &gpu.Driver})
		r, x, y := capture(t, heavy(20, work, "a", "b").load(t, d), nil), host(words(1, 2)), host(words(0, 0))
		var err error
		replay := func() { err = r.Replay(t.Context(), x, y) }
		for range 4 {
			replay()
		}
		before, copies := d.Stats().Submissions, recorded
		replay()
		assert.Equal(t, one, d.Stats().Submissions == before+1)
		assert.LessOrEqual(t, recorded-copies, 2, "at most the copies of the input and the result")
		if allocations := testing.AllocsPerRun(3, replay); !race {
			assert.Zero(t, allocations)
		}
		require.NoError(t, err)
	}
}

// dropping opens a card whose driver drops the nth command buffer after arm is
// called, and signals its fence.
func dropping(t *testing.T, cfg vktest.Config) (d backend.Device, arm func(n int), dropped func() bool) {
	left := -1
	cfg.Staging, cfg.TwoQueues = true, true
	cfg.Driver = &vktest.Driver{Executes: func([]vktest.Dispatched) bool {
		left--
		return left != -1
	}}
	return vktest.Open(t, cfg), func(n int) { left = n }, func() bool { return left < 0 }
}

func TestADroppedSubmissionIsAnError(t *testing.T) {
	const steps = 5
	for name, c := range map[string]struct {
		config  vktest.Config
		buffers int // of commands
	}{
		"in one submission": {vktest.Config{MaxWork: 2 * steps}, 3},
		"in five":           {vktest.Config{MaxWork: 2}, 2 + steps},
	} {
		for n := range c.buffers + 1 {
			t.Run(fmt.Sprint(name, "/", n), func(t *testing.T) {
				d, arm, dropped := dropping(t, c.config)
				r := capture(t, chain(steps, 0).load(t, d), nil)
				apply(t, r.Replay) // so that the results and the receipts of a good run are there
				arm(n)
				err := r.Replay(t.Context(), host(words(1, 2)), host(words(0, 0)))
				if require.Equal(t, n < c.buffers, dropped()); !dropped() {
					require.NoError(t, err)
					return
				}
				require.ErrorContains(t, err, "dropped a submission")
				assert.ErrorIs(t, err, backend.ErrInterrupted)
				assert.ErrorIs(t, d.(backend.Driven).Lost(), backend.ErrLost)
			})
		}
	}
}

func TestADroppedCopyIsAnError(t *testing.T) {
	for name, move := range map[string]func(a, b backend.Buffer) error{
		"write": func(a, _ backend.Buffer) error { return a.Write(words(3)) },
		"read":  func(a, _ backend.Buffer) error { return a.Read(words(0)) },
		"copy":  func(a, b backend.Buffer) error { return a.CopyFrom(b) },
	} {
		d, arm, _ := dropping(t, vktest.Config{})
		a, b := upload(t, d, words(1)), upload(t, d, words(2))
		arm(0)
		assert.ErrorIs(t, move(a, b), backend.ErrLost, name)
	}
}

func TestALargeCopyIsSeveralSubmissions(t *testing.T) {
	const size = vulkan.MaxCopied + 5
	d := vktest.Open(t, vktest.Config{Staging: true})
	data := noise(1, size)
	from, to := upload(t, d, data), upload(t, d, make([]byte, size))
	before := d.Stats().Submissions
	require.NoError(t, to.CopyFrom(from))
	assert.Equal(t, before+2, d.Stats().Submissions)
	assert.True(t, slices.Equal(data, download(t, to, size)))
}

func TestLargeInputsAndResultsAreCopiedInSubmissionsOfTheirOwn(t *testing.T) {
	var s script
	x, y := s.param(8, false), s.param(8, false)
	s.axpy(s.result(8), 10, x, y)
	s.axpy(s.result(8), 100, x, y)
	for room, submissions := range map[int]int64{16: 1, 8: 3, 7: 5} {
		d := vktest.Open(t, vktest.Config{Staging: true})
		vulkan.SetMaxAttached(d, room)
		results := host(words(0, 0), words(0, 0))
		require.NoError(t, s.load(t, d).Run(t.Context(), host(words(1, 2), words(3, 4)), results))
		assert.Equal(t, host(words(13, 24), words(103, 204)), results)
		assert.Equal(t, submissions, d.Stats().Submissions)
	}
}

func TestARunStopsBetweenSubmissionsUntilItWritesAVariable(t *testing.T) {
	// The first write depends on no earlier step, and so could run before them all.
	const steps = 6
	s := chain(steps, 0)
	x, variable := plan.Place{Space: plan.Params, Bytes: 8}, s.param(8, true)
	s.axpy(variable, 1, x, variable)
	s.axpy(variable, 1, x, variable)
	for cancelAt := range steps + 3 {
		ctx, cancel := context.WithCancel(t.Context())
		submitted := 0
		d := vktest.Open(t, vktest.Config{MaxWork: 2, Driver: &vktest.Driver{Executes: func(dispatches []vktest.Dispatched) bool {
			if submitted += len(dispatches); len(dispatches) > 0 && submitted == cancelAt {
				cancel()
			}
			return true
		}}})
		b := upload(t, d, words(10, 20))
		r := capture(t, s.load(t, d), nil, b)
		if cancelAt == 0 {
			cancel()
		}
		err := r.Replay(ctx, host(words(1, 2), nil), host(words(0, 0)))
		if cancel(); cancelAt <= steps {
			require.ErrorIs(t, err, context.Canceled)
			assert.NotErrorIs(t, err, backend.ErrInterrupted)
			assert.Equal(t, cancelAt, submitted)
			assert.Equal(t, words(10, 20), download(t, b, 8))
			err = r.Replay(t.Context(), host(words(1, 2), nil), host(words(0, 0)))
		}
		require.NoError(t, err)
		assert.Equal(t, words(12, 24), download(t, b, 8))
	}
}
