package main

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/internal/test/vktest"
	"github.com/reprise/reprise/tensor"
)

// TestMain lets the test's binary be the child that runSelf starts.
func TestMain(m *testing.M) {
	vktest.Optimize()
	if os.Getenv("REPRISE_BENCH_CHILD") != "" {
		main()
		return
	}
	os.Setenv("REPRISE_BENCH_CHILD", "1")
	os.Setenv("REPRISE_DEVICE", "cpu")
	m.Run()
}

// command runs a command line, on the CPU unless it says otherwise.
func command(t *testing.T, args ...string) (string, error) {
	var out bytes.Buffer
	err := execute(t.Context(), args, console{&out, io.Discard})
	return out.String(), err
}

// bench times workloads briefly.
func bench(t *testing.T, args ...string) (string, error) {
	return command(t, append([]string{"--rounds=2", "--round-time=1ms"}, args...)...)
}

func onCPU(t *testing.T, rounds int) *benchmark {
	r := &runCommand{Mode: []engine.Mode{engine.Captured}}
	r.Threads, r.Rounds = 1, rounds
	return &benchmark{runCommand: r, devices: []engine.DeviceInfo{{Spec: "cpu"}}, progress: io.Discard, scratch: t.TempDir()}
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
	device, err := engineFlags{Threads: 1}.resolve(vktest.Spec(t))
	require.NoError(t, err)
	out, err := bench(t, "replay/10", "--device", device.Spec)
	require.NoError(t, err)
	assert.Equal(t, strings.Contains(device.Kind, "software"), strings.Contains(out, "(software)"), out)
}

func TestBadCommandLinesAreExplained(t *testing.T) {
	for _, c := range []struct{ args, want string }{
		{"gem", `no workload "gem"; the choices are peak/arithmetic`},
		{"gemm/plain", "nothing that is selected runs"},
		{"mlp --mode=fast", "fast"},
		{"mlp --device=tpu", `no device "tpu"`},
		{"mlp --threads=0", "at least 1"},
		{"mlp --tune=-1s", "at least 0s"},
		{"mlp --pytorch=no-such-python", "the peer pytorch needs a Python"},
		{"mlp --as=voodoo", `no GPU "voodoo"; the choices are adreno, apple, intel, mali, nvidia, pi, rdna2, rdna3`},
		{"mlp --as=rdna3", "add --device vulkan"},
		{"mlp --peer=jax=python", `no peer "jax"; the choices are pytorch, ncnn`},
	} {
		_, err := bench(t, strings.Fields(c.args)...)
		assert.ErrorContains(t, err, c.want, c.args)
	}
}

func TestAWrongResultHasNoTimesAndStopsNoOther(t *testing.T) {
	results := onCPU(t, 1).measure(t.Context(), workload{name: "gemm", variants: []variant{
		{name: "a", task: cube(8)},
		{name: "b", task: gemmTask{Batch: 1, M: 8, K: 8, N: 8, TransposeB: true}, baseline: "a"},
		{name: "c", task: cube(8).inFloat16(), baseline: "a"},
		{name: "d", task: cube(8).inFloat16(), baseline: "a", tolerance: halfTolerance},
	}})
	require.Len(t, results, 4)
	assert.Contains(t, results[1].Error, "differs from gemm/a (cpu, captured)")
	for i, wrong := range []bool{false, true, true, false} {
		assert.Equal(t, wrong, results[i].Wrong, results[i].Workload)
		assert.Equal(t, wrong, results[i].Rounds == nil, results[i].Workload)
	}
}

// fixedTask gives 1 on the CPU backend, and its own value on any other device.
type fixedTask float32

func (fixedTask) amount() float64 { return 1 }

func (f fixedTask) start(_ context.Context, eng *engine.Engine) (job, error) {
	if !isVulkan(eng.Device()) {
		f = 1
	}
	return cycle(engine.Compile(eng, func(_ *tensor.Scope, x *tensor.Tensor) *tensor.Tensor { return x }), tensor.From([]float32{float32(f)})), nil
}

func TestADeviceThatRunsAloneIsCheckedByTheCPU(t *testing.T) {
	b := onCPU(t, 1)
	b.devices = []engine.DeviceInfo{{Spec: vktest.Spec(t)}}
	measure := func(v variant) []*result { return b.measure(t.Context(), workload{name: "w", variants: []variant{v}}) }

	right := measure(variant{task: fixedTask(1)})
	require.Len(t, right, 1, "the reference has no row")
	assert.Empty(t, right[0].Error)
	assert.False(t, right[0].Unchecked)

	wrong := measure(variant{task: fixedTask(2)})[0]
	assert.True(t, wrong.Wrong)
	assert.Contains(t, wrong.Error, "differs from w (cpu, captured)")

	var d plainText
	writeTimes(&d, measure(variant{task: fixedTask(2), tooLargeForCPU: true}))
	assert.Contains(t, d.String(), "Not compared with the CPU backend")
}

func TestDifferenceIsAShareOfTheLargestElement(t *testing.T) {
	assert.Equal(t, 0.25, difference([]float64{-8, 2}, []float64{-8, 0}))
	assert.Zero(t, difference([]float64{0}, []float64{0}))
	for _, got := range [][]float64{{math.NaN()}, {math.Inf(1)}, {1, 1}} {
		assert.Equal(t, math.Inf(1), difference(got, []float64{1}))
	}
	assert.Equal(t, math.Inf(1), difference([]float64{1}, []float64{math.Inf(1)}))
}

func TestATimeLimitLeavesOneRound(t *testing.T) {
	b := onCPU(t, 50)
	b.TimeLimit = time.Nanosecond
	assert.Len(t, b.measure(t.Context(), workload{variants: []variant{{task: cube(8)}}})[0].Rounds, 1)
}

func TestAProfileCountsOneCall(t *testing.T) {
	for _, device := range []string{"cpu", vktest.Spec(t)} {
		out, err := bench(t, "matvec/float32", "--profile", "--json", "--round-time=20ms", "--device", device)
		require.NoError(t, err)
		var r result
		require.NoError(t, json.Unmarshal([]byte(out), &r))
		require.Len(t, r.Profile, 1, device)
		assert.InEpsilon(t, 2*576*1536, r.Profile[0].FLOPs, 0.01)
		assert.InEpsilon(t, 4*(576*1536+576+1536), r.Profile[0].Bytes, 0.01)
		assert.Positive(t, r.Profile[0].Seconds)
	}
}

func TestEveryBaselineIsInItsVariantsComparison(t *testing.T) {
	for _, w := range comparisons(workloads) {
		assert.Empty(t, w.variants[0].baseline, w.name)
		for _, v := range w.variants[1:] {
			assert.Equal(t, w.variants[0].name, v.baseline, w.name)
		}
	}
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

func TestRatiosAreToEachPeerAndTheBaseline(t *testing.T) {
	w := workload{name: "w"}
	entry := func(name, baseline, peer, mode string, arena int64, rounds ...float64) *contender {
		return &contender{
			variant: variant{name: name, baseline: baseline, task: replayTask{12}, targets: map[string]float64{"eager": 2}},
			result:  &result{Workload: w.path(name), Peer: peer, GPU: true, Mode: mode, Rounds: rounds, Counts: &counts{Arena: arena}},
		}
	}
	a, b := entry("a", "", "", "captured", 100, 5, 1, 2, 90, 1.5), entry("b", "a", "", "captured", 25, 3)
	eager := entry("a", "", "pytorch", "eager", 0, 6)
	all := []*contender{a, entry("a", "", "", "eager", 400, 8), eager, entry("a", "", "pytorch", "graph", 0, 2, 4), entry("a", "", "ncnn", "gemm", 0, 1), b}
	summarise(w, all)
	assert.Equal(t, []float64{2, 1.75, 6}, []float64{a.Median, a.Spread, a.Rate})
	assert.Equal(t, versus{"pytorch", "eager", 3, 2}, a.Versus[0])
	assert.Equal(t, []versus{{"ncnn", "gemm", 0.5, 0}, {"pytorch", "graph", 1.5, 0}}, a.againstBest())
	assert.Equal(t, []float64{1.5, 0.25}, []float64{b.TimeRatio, b.ArenaRatio})
	assert.Empty(t, b.Versus)

	a.Versus, eager.GPU = nil, false
	summarise(w, all)
	assert.Zero(t, a.Versus[0].Target, "a GPU against a CPU meets no target")
}
