package engine_test

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/checkpoint"
	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/internal/test/enginetest"
	"github.com/reprise/reprise/tensor"
)

// eventLog keeps the events of an engine that one goroutine uses.
type eventLog []engine.Event

func (l *eventLog) option() engine.Option {
	return engine.Observe(func(e engine.Event) { *l = append(*l, e) })
}

// of returns the events of a kind.
func (l *eventLog) of(kind engine.EventKind) []engine.Event {
	return slices.DeleteFunc(slices.Clone(*l), func(e engine.Event) bool { return e.Kind != kind })
}

// take empties the log, and returns the kinds of one function's events.
func (l *eventLog) take(function string) (kinds []engine.EventKind) {
	for _, e := range *l {
		if e.Name == function {
			kinds = append(kinds, e.Kind)
		}
	}
	*l = nil
	return kinds
}

func TestEventsTellAFunctionsLife(t *testing.T) {
	enginetest.Devices(t, func(t *testing.T, open opens) {
		var log, second eventLog
		e := open(log.option(), second.option(), engine.Observe(nil), logTo(new(bytes.Buffer)))
		f := engine.Compile(e, triple, engine.Name("f"), engine.MaxPlans(1), engine.CompileLimit(2))
		for i, step := range []struct {
			mode engine.Mode
			size int
			want []engine.EventKind
		}{
			{engine.Captured, 2, []engine.EventKind{engine.EventTrace, engine.EventPlan, engine.EventCapture, engine.EventReplay}},
			{engine.Captured, 2, []engine.EventKind{engine.EventRetrace, engine.EventReplay}},
			{engine.Captured, 2, []engine.EventKind{engine.EventReplay}},
			{engine.Compiled, 3, []engine.EventKind{engine.EventTrace, engine.EventPlan, engine.EventEviction, engine.EventRun}},
			{engine.Captured, 4, []engine.EventKind{engine.EventFallback, engine.EventPlan, engine.EventRun}},
			{engine.Eager, 4, []engine.EventKind{engine.EventRun}},
		} {
			call(engine.WithMode(t.Context(), step.mode), t, f, tensor.Ones(step.size))
			assert.Equal(t, step.want, log.take("f"), "call %d", i)
		}
		assert.Equal(t, "float32[2]", second.of(engine.EventEviction)[0].Detail)
		assert.Equal(t, "CompileLimit of 2 is spent, and the value was float32[3] and is now float32[4]", second.of(engine.EventFallback)[0].Detail)
		assert.Empty(t, second.of(engine.EventKernel), "nobody asked for them")
	})
}

func TestARecomputationIsAnEvent(t *testing.T) {
	var log eventLog
	e := enginetest.Open(t, "cpu", log.option())
	for _, mode := range enginetest.AllModes {
		block := engine.Compile(e, func(_ scope, x T) T { return x.Sin().Exp() }, engine.Name("block"), engine.DefaultMode(mode))
		call(t.Context(), t, engine.Compile(e, func(s scope, x T) T {
			return tensor.Grad(checkpoint.Run(s, func(s scope) T { return block.Apply(s, x) }).Sum(), x)[0]
		}, engine.DefaultMode(engine.Eager)), vec(1, 2))
		require.Len(t, log.of(engine.EventRecompute), 1, mode)
		assert.Contains(t, log.take("block"), engine.EventRecompute, mode)
	}
}

func TestKernelsAreTimedWithTheirLines(t *testing.T) {
	enginetest.Devices(t, func(t *testing.T, open opens) {
		var log eventLog
		var l line
		f := engine.Compile(open(log.option(), engine.TimeKernels()), func(_ scope, in pair) T { return l.at(in.X.MatMul(in.Y)) })
		call(t.Context(), t, f, pair{tensor.Ones(8, 16), tensor.Ones(16, 4)})
		kernels := log.of(engine.EventKernel)
		require.Len(t, kernels, 1)
		k := kernels[0]
		assert.Equal(t, engine.Event{
			Kind: engine.EventKernel, Name: "matmul 8×4×16", Detail: string(l) + ": MatMul", Start: k.Start, Duration: k.Duration,
			FLOPs: 2 * 8 * 4 * 16, Bytes: 4 * (8*16 + 16*4 + 8*4),
		}, k)
		replay := log.of(engine.EventReplay)[0]
		assert.WithinRange(t, k.Start, replay.Start, replay.Start.Add(replay.Duration))
	})
}

func TestAnObserverMayAskForStatistics(t *testing.T) {
	enginetest.Devices(t, func(t *testing.T, open opens) {
		var e *engine.Engine
		var f *engine.Func[T, T]
		var replays atomic.Int64
		w := tensor.NewVariable(scalar(2))
		e = open(engine.TimeKernels(), engine.Observe(func(event engine.Event) {
			if f != nil { // each of these takes a lock that some event arises under
				_, _, _, _ = e.Memory(), e.Work(), f.Stats(), f.Plans()
				_, _ = w.Load()
			}
			if event.Kind == engine.EventReplay {
				replays.Add(1)
			}
		}))
		f = engine.Compile(e, func(s scope, x T) T { return x.Mul(w.Get(s)) }, engine.MaxPlans(1))
		var callers sync.WaitGroup
		for i := range 8 {
			callers.Go(func() {
				_, err := f.Call(t.Context(), tensor.Ones(2+i%2))
				assert.NoError(t, err)
			})
		}
		callers.Wait()
		assert.EqualValues(t, 8, replays.Load())
	})
}

func TestARecompileNamesWhatDiffersFromTheNearestSignature(t *testing.T) {
	type input struct {
		X     T
		Extra *pair
		Steps []int
		Name  string
	}
	var log eventLog
	f := engine.Compile(enginetest.Open(t, "cpu", log.option()), func(_ scope, in input) T { return in.X }, engine.MaxPlans(2))
	two, three := tensor.Ones(2), tensor.Ones(3)
	for _, c := range []struct {
		in   input
		want string
	}{
		{input{X: two}, `the first signature is X float32[2], Extra nil, Steps nil, Name ""`},
		{input{X: three, Name: "b"}, `field X was float32[2] and is now float32[3]; field Name was "" and is now "b"`},
		{input{X: two, Extra: &pair{two, two}}, "field Extra was nil and is now not nil"},
		{input{X: three, Steps: []int{1}, Name: "b"}, "field Steps was nil and is now of length 1"},
		{input{X: three, Steps: []int{1, 7}, Name: "b"}, "field Steps was of length 1 and is now of length 2; field Steps[1] was absent and is now 7"},
		{input{X: two}, "the plan for this signature was evicted"},
	} {
		log = nil
		call(t.Context(), t, f, c.in)
		assert.Equal(t, c.want, log.of(engine.EventTrace)[0].Detail)
		assert.Equal(t, c.want, f.Plans()[0].Cause)
	}
}

func TestACauseIsOnePrintableLine(t *testing.T) {
	f := engine.Compile(enginetest.Open(t, "cpu"), func(_ scope, in map[string]T) T { return in["b"] })
	call(t.Context(), t, f, map[string]T{"a\n\x1b": vec(1), "b": vec(1)})
	assert.Equal(t, `the first signature is an input of length 2, "a\n\x1b", ["a\n\x1b"] float32[1], "b", [b] float32[1]`, f.Plans()[0].Cause)
}

// slicesIn returns the names of a trace file's slices and instants, by their category.
func slicesIn(t *testing.T, path string) map[string][]string {
	t.Helper()
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	if filepath.Ext(path) == ".partial" {
		data = append(data, ']') // which the format lets a reader supply
	}
	var trace []struct{ Cat, Name string }
	require.NoError(t, json.Unmarshal(data, &trace))
	names := make(map[string][]string)
	for _, e := range trace {
		names[e.Cat] = append(names[e.Cat], e.Name)
	}
	return names
}

func TestATraceIsWholeAfterEachCallAndRenamedAtClose(t *testing.T) {
	enginetest.Devices(t, func(t *testing.T, open opens) {
		var log eventLog
		path := filepath.Join(t.TempDir(), "trace.json")
		e := open(engine.TraceFile(path), log.option())
		f := engine.Compile(e, triple, engine.Name("a \"name\"\\\n</script>"))
		call(t.Context(), t, f, vec(1, 2))
		call(t.Context(), t, f, vec(1, 2))
		assert.NoFileExists(t, path)
		partial := slicesIn(t, path+".partial")
		require.NoError(t, e.Close())
		assert.NoFileExists(t, path+".partial")

		names := slicesIn(t, path)
		assert.Equal(t, names["kernel"], partial["kernel"])
		assert.Equal(t, names["trace"], partial["trace"])
		assert.Equal(t, []string{"trace a \"name\"\\\n</script>"}, names["trace"])
		assert.Equal(t, []string{"map 2", "map 2"}, names["kernel"])
		assert.Empty(t, log.of(engine.EventKernel), "the observer did not ask for them")
	})
}

func TestEnginesThatShareTheTraceVariableKeepTheirFiles(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("REPRISE_TRACE", filepath.Join(dir, "trace.json"))
	first, second, silent := enginetest.Open(t, "cpu"), enginetest.Open(t, "cpu"), enginetest.Open(t, "cpu", engine.TraceFile(""))
	for i, e := range []*engine.Engine{first, second, silent} {
		call(t.Context(), t, engine.Compile(e, triple, engine.Name(string(rune('a'+i)))), vec(1))
		require.NoError(t, e.Close())
	}
	assert.Equal(t, []string{"trace a"}, slicesIn(t, filepath.Join(dir, "trace.json"))["trace"])
	assert.Equal(t, []string{"trace b"}, slicesIn(t, filepath.Join(dir, "trace-2.json"))["trace"])
	entries, err := os.ReadDir(dir)
	require.NoError(t, err)
	assert.Len(t, entries, 2)
}

func TestAFailedOpenLeavesNoTrace(t *testing.T) {
	dir := t.TempDir()
	for _, c := range []struct{ device, path, want string }{
		{"cpu", filepath.Join(dir, "missing", "trace.json"), "TraceFile: create "},
		{"cpu", dir, "is not a regular file"},
		{"cpu", filepath.Join(dir, "new") + "/", "is not a regular file"},
		{"abacus", filepath.Join(dir, "trace.json"), "there is no device"},
	} {
		_, err := engine.Open(engine.Device(c.device), engine.TraceFile(c.path))
		require.ErrorContains(t, err, c.want)
	}
	entries, err := os.ReadDir(dir)
	require.NoError(t, err)
	assert.Empty(t, entries)
}
