package main

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"math"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/internal/vktest"
)

// bench runs a command line briefly, on the CPU unless it says otherwise.
func bench(t *testing.T, args ...string) (string, error) {
	t.Setenv("REPRISE_DEVICE", "cpu")
	var s settings
	if _, err := parser(&s).Parse(append([]string{"--rounds=2", "--round-time=1ms"}, args...)); err != nil {
		return "", err
	}
	var out bytes.Buffer
	err := s.run(t.Context(), &out, io.Discard)
	return out.String(), err
}

func TestJSONHasALineForEachMode(t *testing.T) {
	profile := filepath.Join(t.TempDir(), "cpu.prof")
	out, err := bench(t, "replay/10", "--mode=eager,captured", "--threads=1", "--json", "--cpu-profile", profile)
	require.NoError(t, err)
	var lines []string
	for line := range strings.Lines(out) {
		var r result
		require.NoError(t, json.Unmarshal([]byte(line), &r))
		assert.Len(t, r.Rounds, 2)
		assert.GreaterOrEqual(t, r.Counts.Dispatches, int64(10))
		lines = append(lines, r.String())
	}
	assert.Equal(t, []string{"replay/10 (cpu, eager)", "replay/10 (cpu, captured)"}, lines)
	assert.FileExists(t, profile)
}

func TestTableLabelsASoftwareDriver(t *testing.T) {
	devices, err := resolve([]string{vktest.Spec(t)}, 1)
	require.NoError(t, err)
	out, err := bench(t, "replay/10", "--device", devices[0].Spec)
	require.NoError(t, err)
	assert.Equal(t, strings.Contains(devices[0].Kind, "software"), strings.Contains(out, "(software)"), out)
}

func TestBadCommandLinesAreExplained(t *testing.T) {
	for _, c := range []struct{ args, want string }{
		{"gem", `no workload "gem"; the choices are gemm/square`},
		{"gemm/plain", "nothing that is selected runs"},
		{"mlp --mode=fast", "fast"},
		{"mlp --device=tpu", `no device "tpu"`},
		{"mlp --threads=0", "at least 1"},
		{"mlp --pytorch=python", "--pytorch-script"},
		{"mlp --pytorch=no-such-python --pytorch-script=../reference/workloads.py", "--pytorch must name a Python"},
	} {
		_, err := bench(t, strings.Fields(c.args)...)
		assert.ErrorContains(t, err, c.want, c.args)
	}
}

func TestDifferentResultsStopTheComparison(t *testing.T) {
	s := settings{Mode: []engine.Mode{engine.Captured}, Threads: 1, Rounds: 1}
	w := workload{name: "gemm", variants: []variant{
		{name: "a", task: cube(8)},
		{name: "b", task: gemmTask{Batch: 1, M: 8, K: 8, N: 8, TransposeB: true}, baseline: "a"},
	}}
	_, err := s.measure(t.Context(), w, []engine.DeviceInfo{{Spec: "cpu"}}, io.Discard)
	assert.ErrorContains(t, err, "gemm/b (cpu, captured) differs from gemm/a (cpu, captured)")

	assert.NoError(t, agree([]float64{-10.0005, 0.0005}, []float64{-10, 0}))
	assert.Error(t, agree([]float64{-10, 0.002}, []float64{-10, 0}))
	assert.Error(t, agree([]float64{math.NaN()}, []float64{1}))
	assert.Error(t, agree([]float64{1, 1}, []float64{1}))
}

// clockwork is a runner whose every call takes the same time.
type clockwork time.Duration

func (c clockwork) run(_ context.Context, calls int) (time.Duration, []float64, error) {
	return time.Duration(c) * time.Duration(calls), nil, nil
}

func TestARoundLastsAboutItsTime(t *testing.T) {
	for call, want := range map[time.Duration]int{time.Microsecond: 100_000, 10 * time.Millisecond: 10, time.Second: 1} {
		c := contender{runner: clockwork(call), result: new(result)}
		require.NoError(t, c.warmUp(t.Context(), 100*time.Millisecond))
		assert.Equal(t, want, c.calls)
	}
}

func TestRatiosAreToTheBetterModeAndTheBaseline(t *testing.T) {
	w := workload{name: "w"}
	entry := func(name, baseline, device, mode string, arena int64, rounds ...float64) *contender {
		return &contender{
			variant: variant{name: name, baseline: baseline, task: replayTask{12}},
			result:  &result{Workload: w.path(name), Device: device, Mode: mode, Rounds: rounds, Counts: &counts{Arena: arena}},
		}
	}
	results := summarise(w, []*contender{
		entry("a", "", "cpu", "captured", 100, 5, 1, 2, 90, 1.5),
		entry("a", "", "cpu", "eager", 400, 8),
		entry("a", "", pytorchDevice, "eager", 0, 6),
		entry("a", "", pytorchDevice, "compile", 0, 2, 4),
		entry("b", "a", "cpu", "captured", 25, 3),
	})
	a, b := results[0], results[4]
	assert.Equal(t, []float64{2, 1.75, 6, 1.5}, []float64{a.Median, a.Spread, a.Rate, a.Speedup})
	assert.Equal(t, []float64{0, 1.5, 0.25}, []float64{b.Speedup, b.TimeRatio, b.ArenaRatio})
}
