package main

import (
	"context"
	"io"
	"math"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/internal/test/enginetest"
)

func TestReportGoesOnWithoutAModelAndNamesNoPath(t *testing.T) {
	folder := t.TempDir()
	t.Setenv("HF_HOME", folder)
	t.Setenv("HF_HUB_CACHE", folder)
	path, results := filepath.Join(folder, "report.md"), filepath.Join(folder, "results.jsonl")
	_, err := command(t, "report", "replay/10", "embed/uniform", "--rounds=1", "--round-time=1ms", "-o", path, "--results", results)
	require.NoError(t, err)

	text, err := os.ReadFile(path)
	require.NoError(t, err)
	for _, want := range []string{
		`No GPU was used`,
		`\| matmul, 4-bit weights \| \S+ \| 0.0001 \| right \|`,
		`\| replay/10 \| cpu \| captured \| 1 \|`,
		`\| embed/uniform \| cpu \| captured \| .*--download`,
		`\| float32 matmul \| not measured \|`,
		`\| warm \| \S+ m?s \|`,
	} {
		assert.Regexp(t, want, string(text))
	}
	assert.NotContains(t, string(text), filepath.Base(filepath.Dir(folder)))
	saved, err := readResults(results)
	require.NoError(t, err)
	assert.Len(t, saved, 2)
}

func TestReportFailsEarlyWhereItCannotWrite(t *testing.T) {
	t.Chdir(t.TempDir())
	for args, want := range map[string]string{
		"-o absent/report.md": "write absent/report.md",
		"-o .":                "not a regular file",
		"--results .":         "not a regular file",
		"-o a --results ./a":  "give them different names",
	} {
		_, err := command(t, strings.Fields("report --device=tpu "+args)...) // the paths come before the device
		assert.ErrorContains(t, err, want, args)
	}
}

// interrupter cancels when the progress has some text.
type interrupter struct {
	at     string
	cancel func()
}

func (i interrupter) Write(p []byte) (int, error) {
	if strings.Contains(string(p), i.at) {
		i.cancel()
	}
	return len(p), nil
}

func TestAnInterruptedReportKeepsWhatHadFinished(t *testing.T) {
	path := filepath.Join(t.TempDir(), "report.md")
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	err := execute(ctx, []string{"report", "replay", "--round-time=1h", "-o", path}, console{io.Discard, interrupter{"starting replay", cancel}})
	require.ErrorIs(t, err, context.Canceled)
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	assert.Contains(t, string(text), "CUT SHORT")
	assert.Regexp(t, `\| matmul, 4-bit weights \| \S+ \| 0.0001 \| right \|`, string(text))
	assert.NotContains(t, string(text), "WRONG")
}

func TestAComparisonPastItsLimitIsALine(t *testing.T) {
	r := &reportCommand{deviceFlags: deviceFlags{"cpu", engineFlags{Threads: 1}}, timingFlags: timingFlags{Rounds: 1, RoundTime: time.Hour}}
	results := r.measure(t.Context(), mlpWorkload, engine.DeviceInfo{Spec: "cpu"}, 50*time.Millisecond, io.Discard)
	require.Len(t, results, 1)
	assert.Equal(t, "stopped at the time limit of 50ms", results[0].Error)
}

func TestCheckFindsWrongResults(t *testing.T) {
	device, cpu := enginetest.Open(t, "cpu"), enginetest.Open(t, "cpu")
	for got, want := range map[float64]string{2: "", 2.01: "wrong result", math.NaN(): "wrong result: not finite"} {
		f := family{"fake", 1e-3, func(_ context.Context, eng *engine.Engine) ([][]float64, error) {
			if eng == device {
				return [][]float64{{1000}, {got}}, nil
			}
			return [][]float64{{1000}, {2}}, nil
		}}
		v := f.check(t.Context(), device, cpu)
		assert.Equal(t, want, v.Error)
		assert.Equal(t, want != "", (&findings{verdicts: []verdict{v}}).wrong())
	}
	assert.True(t, (&findings{results: []*result{{Error: "differs", Wrong: true}}}).wrong())
	assert.False(t, (&findings{results: []*result{{Error: "out of memory"}}}).wrong())
}

func TestReportSetsEachRatioBesideItsTarget(t *testing.T) {
	f := findings{
		device: engine.DeviceInfo{Spec: "vulkan:0", Name: "<b>Made|up</b>\n# *GPU* [x](http://y)"},
		results: []*result{{Workload: "gpt/float32", Rounds: []float64{1}, Versus: []versus{
			{"pytorch", "eager", 2.5, 2}, {"pytorch", "graph", 0.75, 1},
		}}},
	}
	text := f.markdown()
	assert.Contains(t, text, "| gpt/float32 | eager | 2.50× | 2× | met |\n| gpt/float32 | graph | 0.75× | 1× | missed |\n")
	assert.Contains(t, text, "| decode/stored | eager |  | 3× | not measured |\n")
	assert.Contains(t, text, `# Reprise on \<b\>Made\|up\</b\> \# \*GPU\* \[x\](http\://y)`+"\n")
}

func TestReportNamesOnlyVariantsThatExist(t *testing.T) {
	names := slices.Clone(profiled)
	for _, p := range peaks {
		names = append(names, p.variants...)
	}
	_, err := selectWorkloads(names)
	assert.NoError(t, err)
}

func TestMessagesLoseWhatIdentifiesTheMachine(t *testing.T) {
	host, err := os.Hostname()
	require.NoError(t, err)
	u, err := user.Current()
	require.NoError(t, err)
	for message, want := range map[string]string{
		"open /home/a b/.cache/x.json: denied":        "open … denied",
		`open C:\Users\A B\model: denied`:             "open … denied",
		`exec: "my venv/bin/python": not found`:       "exec: …: not found",
		`Get https://mirror.example/x failed`:         "Get … failed",
		"differs from gemm/square (cpu, captured)":    "differs from gemm/square (cpu, captured)",
		"no route from " + host + " as " + u.Username: "no route from … as …",
	} {
		assert.Equal(t, want, anonymous(message))
	}
}
