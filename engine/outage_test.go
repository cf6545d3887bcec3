package engine_test

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/internal/test/vktest"
	"github.com/reprise/reprise/tensor"
)

// mishap is a way for a driver to fail.
type mishap struct {
	name   string
	result vktest.Result
	lasts  bool  // until the act is over, rather than for one command
	want   error // if the act fails, and has spoiled no variable
}

var mishaps = []mishap{
	{"no memory", vktest.OutOfMemory, true, engine.ErrOutOfMemory},
	{"no memory once", vktest.OutOfMemory, false, nil},
	{"lost", vktest.DeviceLost, true, engine.ErrDeviceLost},
	{"unknown", vktest.Unknown, false, engine.ErrDeviceLost},
}

// outage is a driver that has a mishap at its nth command.
type outage struct {
	vktest.Driver
	mishap
	n    int
	only []string // the commands that count, if not all

	mu       sync.Mutex
	commands int    // of any kind
	first    string // that failed
	over     bool
}

func (o *outage) fault(command string) vktest.Result {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.commands++
	waits := command == "vkWaitForFences" || command == "vkQueueWaitIdle"
	switch {
	case o.over:
	case o.first != "":
		if o.lasts && (!waits || o.result == vktest.DeviceLost) {
			return o.result
		}
	case o.only == nil || slices.Contains(o.only, command):
		if o.n--; o.n < 0 {
			o.first = command
			return o.result
		}
	}
	return vktest.Success
}

// asOnACard takes every path that only a discrete card needs, with a submission
// for each dispatch of a trainee.
func asOnACard(c *vktest.Config) {
	c.Staging, c.NonCoherent, c.TwoQueues, c.MaxWork = true, true, true, 1<<12
}

// open opens an engine for the story.
func (s story) open(spec string, opts ...engine.Option) (*engine.Engine, error) {
	if s.tuned {
		opts = append(opts, engine.Tune(ample))
	}
	return engine.Open(append(opts, engine.Device(spec))...)
}

// Allocations, pipelines and submissions fail, and the mishaps take turns. With
// REPRISE_TEST_LONG=1 each of them has each mishap, and in one story every command does.
func TestADriverMayFailAnywhere(t *testing.T) {
	chief := []string{"vkAllocateMemory", "vkCreateComputePipelines", "vkQueueSubmit"}
	for _, s := range stories {
		t.Run(s.name+"/on a card", func(t *testing.T) { s.failEach(t, chief, asOnACard) })
		if !vktest.Long() {
			continue
		}
		t.Run(s.name+"/as it is", func(t *testing.T) { s.failEach(t, chief, func(*vktest.Config) {}) })
		if s.name == "captured" {
			t.Run(s.name+"/every command", func(t *testing.T) { s.failEach(t, nil, asOnACard) })
		}
	}
}

// failEach has an outage begin at each of some commands in turn.
func (s story) failEach(t *testing.T, commands []string, configure func(*vktest.Config)) {
	var o *outage
	watch := func(c *vktest.Config) { c.Driver = &o.Driver }
	if s.tuned {
		flawed{}.install(t, watch, configure, func(c *vktest.Config) { c.MaxWork = 0 })
	} else {
		vktest.Configure(t, func(c *vktest.Config) { watch(c); configure(c) })
	}
	spec, want, outcomes := vktest.Spec(t), s.states(t), map[string]int{}
	requireNoNewGoroutines(t)
	for i := 0; o == nil || o.first != ""; i++ {
		o = &outage{mishap: mishaps[i%len(mishaps)], n: i * s.stride(), only: commands}
		if vktest.Long() {
			o.n = i / len(mishaps)
		}
		o.Fault = o.fault
		outcomes[s.endure(t, spec, o, want)]++
		require.Zero(t, o.Objects.Load(), "objects left after %s at %s", o.name, o.first)
	}
	t.Log(outcomes)
	assert.Positive(t, outcomes["lost"])
}

// endure tells the story through an outage, and says what came of that.
func (s story) endure(t *testing.T, spec string, o *outage, want []state) (outcome string) {
	e, err := s.open(spec)
	if err != nil {
		if o.result == vktest.OutOfMemory {
			require.ErrorIs(t, err, engine.ErrOutOfMemory)
		} else {
			require.ErrorIs(t, err, engine.ErrDeviceLost)
		}
		return "not opened"
	}
	defer func() { require.NoError(t, e.Close()) }()
	m, outcome := newTrainee(e, func() {}), "unnoticed"
	for i, do := range s.acts {
		err := do(t.Context(), m)
		o.over = o.first != ""
		about := fmt.Sprintf("after %s at %s in act %d: %v", o.name, o.first, i, err)
		switch {
		case err == nil:
			continue
		case s.tuned && o.result == vktest.Unknown && errors.Is(err, errors.ErrUnsupported):
			// The flawed driver has one shader for every form of the matmul.
			m.requireVariables(t, want[i], nil, about)
			return "refused"
		case errors.Is(o.want, engine.ErrDeviceLost):
			require.ErrorIs(t, err, engine.ErrDeviceLost, about)
			commands := o.commands
			requireLost(t, e, m)
			m.requireVariables(t, want[i], engine.ErrDeviceLost, about) // those that never reached the device are intact
			require.Equal(t, commands, o.commands, "the driver is left alone %s", about)
			return "lost"
		case errors.Is(err, engine.ErrSpoiled):
			require.NotErrorIs(t, err, engine.ErrOutOfMemory, about)
			spoiled := m.requireVariables(t, want[i], engine.ErrSpoiled, about)
			require.NotEmpty(t, spoiled, about)
			_, err = m.step.Call(t.Context(), ramp(4))
			require.ErrorIs(t, err, engine.ErrSpoiled, about)
			for _, j := range spoiled {
				require.NoError(t, m.variables[j].Store(want[i].variables[j]), about)
			}
			outcome = "spoiled"
		default:
			require.True(t, o.lasts, "one failure is worth a second try, %s", about)
			require.ErrorIs(t, err, o.want, about)
			m.requireVariables(t, want[i], nil, about)
			outcome = "unchanged"
		}
		require.NoError(t, do(t.Context(), m), about)
	}
	o.over = true
	m.requireState(t, want[len(s.acts)], fmt.Sprintf("at the end, after %s at %s", o.name, o.first))
	return outcome
}

func requireLost(t *testing.T, e *engine.Engine, m *trainee) {
	for _, do := range []act{train(engine.Eager), train(engine.Captured), trainInBlocks, prepare, start} {
		require.ErrorIs(t, do(t.Context(), m), engine.ErrDeviceLost)
	}
	require.ErrorIs(t, engine.Run(t.Context(), e, func(scope) error { return nil }), engine.ErrDeviceLost)
}

// hooked opens a Vulkan engine whose driver asks fault before each command.
func hooked(t *testing.T, fault func(command string) vktest.Result) *engine.Engine {
	driver := &vktest.Driver{Fault: fault}
	vktest.Configure(t, func(c *vktest.Config) { c.Driver = driver; asOnACard(c) })
	e, err := engine.Open(engine.Device(vktest.Spec(t)))
	require.NoError(t, err)
	t.Cleanup(func() {
		assert.NoError(t, e.Close())
		assert.Zero(t, driver.Objects.Load())
	})
	return e
}

func TestWhatComesOfAFailureInAReplay(t *testing.T) {
	const none, memory, lost = vktest.Success, vktest.OutOfMemory, vktest.DeviceLost
	type results = map[string][]vktest.Result
	for _, c := range []struct {
		name    string
		results results // of each command, in turn
		want    error   // nil if the step is made, and made once
	}{
		{"the first submission is tried again", results{"vkQueueSubmit": {memory, memory}}, nil},
		{"but not for ever", results{"vkQueueSubmit": {memory, memory, memory}}, engine.ErrOutOfMemory},
		{"a later one spoils", results{"vkQueueSubmit": {none, memory}}, engine.ErrSpoiled},
		{"a fence is reset again", results{"vkResetFences": {memory}}, nil},
		{"a wait has a second way", results{"vkWaitForFences": {memory}}, nil},
		{"work that is not seen to end", results{"vkWaitForFences": {memory}, "vkQueueWaitIdle": {memory}}, engine.ErrDeviceLost},
		{"loss in a wait", results{"vkWaitForFences": {lost}}, engine.ErrDeviceLost},
		{"the result cannot be fetched", results{"vkInvalidateMappedMemoryRanges": {memory}}, engine.ErrSpoiled},
	} {
		t.Run(c.name, func(t *testing.T) {
			var script results
			e := hooked(t, func(command string) (result vktest.Result) {
				if rest := script[command]; len(rest) > 0 {
					result, script[command] = rest[0], rest[1:]
				}
				return result
			})
			v := tensor.NewVariable(tensor.Zeros(traineeSize))
			f := engine.Compile(e, func(s scope, x T) T {
				v.Set(s, v.Get(s).Add(x))
				return v.Get(s).CumSum(0).Max()
			}, engine.DefaultMode(engine.Captured))
			call(t.Context(), t, f, scalar(1))

			script = c.results
			_, err := f.Call(t.Context(), scalar(1))
			require.ErrorIs(t, err, c.want)
			switch _, loading := v.Load(); {
			case err == nil:
				assert.Equal(t, slices.Repeat([]float32{2}, traineeSize), value(t, v))
			case errors.Is(err, engine.ErrOutOfMemory):
				assert.Equal(t, slices.Repeat([]float32{1}, traineeSize), value(t, v))
			default:
				assert.ErrorIs(t, loading, c.want)
			}
			for command, rest := range script {
				assert.Empty(t, rest, command)
			}
		})
	}
}

func TestAKernelThatNeverCompilesIsUnsupportedAndHarmsNoOther(t *testing.T) {
	refusing := false
	e := hooked(t, func(command string) vktest.Result {
		if refusing && command == "vkCreateComputePipelines" {
			return vktest.Unknown
		}
		return vktest.Success
	})
	f := engine.Compile(e, triple)
	call(t.Context(), t, f, vec(1))
	refusing = true
	_, err := engine.Compile(e, func(_ scope, x T) T { return x.Exp() }).Call(t.Context(), vec(1))
	require.ErrorIs(t, err, errors.ErrUnsupported)
	assert.ErrorContains(t, err, "update the driver, or use another device")
	assert.Equal(t, []float32{6}, floats(t, call(t.Context(), t, f, vec(2))))
}

// The step is held between two of its submissions, with its queue locked.
func TestCopiesOvertakeAStepOnAQueueOfTheirOwn(t *testing.T) {
	var hold func()
	e := hooked(t, func(command string) vktest.Result {
		if command == "vkQueueSubmit" && hold != nil {
			hold()
		}
		return vktest.Success
	})
	s := story{acts: []act{train(engine.Captured), train(engine.Captured), start}}
	want, m, ctx := s.states(t), newTrainee(e, func() {}), engine.WithMode(t.Context(), engine.Captured)
	require.NoError(t, s.acts[0](ctx, m))

	var pending *engine.Pending[T]
	var read []float32
	hold = func() {
		hold = func() {
			hold = nil
			read = floats(t, m.result)
			pending = m.step.Start(ctx, ramp(5))
		}
	}
	second := call(ctx, t, m.step, ramp(4))
	require.NotNil(t, pending)
	var err error
	m.result, err = pending.Wait()
	require.NoError(t, err)
	assert.Equal(t, want[1].result, read)
	assert.Equal(t, want[2].result, floats(t, second))
	m.requireState(t, want[3], "after the started call")
}
