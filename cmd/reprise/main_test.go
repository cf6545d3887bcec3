package main

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/alecthomas/kong"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/engine"
)

// outcome is what a command line gave.
type outcome struct {
	status         int
	stdout, stderr string
}

func reprise(t *testing.T, args ...string) outcome {
	var stdout, stderr bytes.Buffer
	status := run(t.Context(), args, &stdout, &stderr)
	return outcome{status, stdout.String(), stderr.String()}
}

// jsonLines decodes a standard output, which must hold nothing else.
func jsonLines(t *testing.T, stdout string) []map[string]any {
	t.Helper()
	var lines []map[string]any
	for line := range strings.Lines(stdout) {
		var fields map[string]any
		require.NoError(t, json.Unmarshal([]byte(line), &fields), line)
		lines = append(lines, fields)
	}
	require.NotEmpty(t, lines)
	return lines
}

func fileOf(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "text.txt")
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func TestDevicesListsEachAndSaysWhyAutoUsesTheCPU(t *testing.T) {
	devices := engine.Devices()
	lines := jsonLines(t, reprise(t, "devices", "--json").stdout)
	require.Len(t, lines, len(devices))
	for i, d := range devices {
		assert.Equal(t, []any{d.Spec, d.Name}, []any{lines[i]["spec"], lines[i]["name"]})
	}
	assert.Equal(t, devices[0].Spec == "cpu", strings.Contains(reprise(t, "devices").stdout, `"auto" uses the CPU: `))
	assert.Len(t, jsonLines(t, reprise(t, "devices", "--json", "--device=CPU").stdout), 1)
}

const pangram = "Sphinx of black quartz, judge my vow. Grüße!\n"

func TestTrainLearnsATextFromOneRecording(t *testing.T) {
	o := reprise(t, "train", "--text", fileOf(t, strings.Repeat(pangram, 20)), "--steps=80", "--sample=150", "--device=cpu", "--json")
	require.Zero(t, o.status, o.stderr)
	r := jsonLines(t, o.stdout)[0]
	assert.Equal(t, []any{"cpu", 1.0, 80.0}, []any{r["device"], r["compiles"], r["replays"]})
	assert.InDelta(t, math.Log(256), r["first_loss"], 0.5)
	assert.Less(t, r["last_loss"], 0.2)
	assert.Contains(t, r["sample"], pangram)
	assert.Regexp(t, `step 80/80: loss \S+, \d+ tokens/s, 0s left\n$`, o.stderr)
	assert.NotContains(t, o.stderr, "\r")
}

func TestTrainTakesATextShorterThanItsWindow(t *testing.T) {
	o := reprise(t, "train", "--text", fileOf(t, "ab"), "--steps=1", "--sample=3", "--device=cpu")
	require.Zero(t, o.status, o.stderr)
	assert.Contains(t, o.stdout, "1 compiled, 1 captured, 1 replayed")
}

// tripwire cancels a context when the first step is reported.
type tripwire context.CancelFunc

func (cancel tripwire) Write(p []byte) (int, error) {
	if bytes.HasPrefix(p, []byte("step 1/")) {
		cancel()
	}
	return io.Discard.Write(p)
}

func TestInterruptedTrainingReportsWhatItDid(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var stdout bytes.Buffer
	status := run(ctx, []string{"train", "--text", fileOf(t, pangram), "--sample=5", "--device=cpu", "--json"}, &stdout, tripwire(cancel))
	assert.Equal(t, exitInterrupted, status)
	r := jsonLines(t, stdout.String())[0]
	assert.Equal(t, []any{true, 1.0, 1.0}, []any{r["interrupted"], r["steps"], r["replays"]})
}

func TestTrainingThatIsTerminatedWritesNoSample(t *testing.T) {
	ctx, cancel := context.WithCancelCause(t.Context())
	defer cancel(nil)
	var stdout bytes.Buffer
	args := []string{"train", "--text", fileOf(t, pangram), "--sample=1000000", "--device=cpu", "--json"}
	assert.Equal(t, exitInterrupted, run(ctx, args, &stdout, tripwire(func() { cancel(errTerminated) })))
	r := jsonLines(t, stdout.String())[0]
	assert.Equal(t, []any{true, 1.0, ""}, []any{r["interrupted"], r["steps"], r["sample"]})
}

func TestASignalEndsTrainsSample(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var stdout bytes.Buffer
	args := []string{"train", "--text", fileOf(t, pangram), "--steps=1", "--sample=1000000", "--device=cpu", "--json"}
	assert.Equal(t, exitInterrupted, run(ctx, args, &stdout, tripwire(cancel)))
	r := jsonLines(t, stdout.String())[0]
	assert.Equal(t, []any{1.0, ""}, []any{r["steps"], r["sample"]})
}

func TestEachCommandsHelpNamesAModelOfItsKind(t *testing.T) {
	wants := map[string]string{"serve": "Q4_K_M", "tag": "NER", "rerank": "cross-encoder", "transcribe": "whisper"}
	for _, command := range newParser(t.Context(), new(commands)).Model.Children {
		if i := slices.IndexFunc(command.Flags, func(f *kong.Flag) bool { return f.Name == "model" }); i >= 0 {
			help := command.Flags[i].Help
			assert.Contains(t, help, wants[command.Name])
			assert.Equal(t, slices.Contains([]string{"generate", "serve", "finetune"}, command.Name), strings.Contains(help, "GGUF"), command.Name)
		}
	}
}

func TestMistakesAreExplained(t *testing.T) {
	good, huge := fileOf(t, pangram), fileOf(t, "")
	require.NoError(t, os.Truncate(huge, maxText+1))
	for _, c := range []struct {
		args   []string
		status int
		want   string
	}{
		{nil, exitUsage, "reprise --help"},
		{nil, exitUsage, "Serve a model"},
		{[]string{"help"}, exitUsage, "Serve a model"},
		{[]string{"serve", "--port=80"}, exitUsage, "(see reprise serve --help)"},
		{[]string{"train"}, exitUsage, "--text"},
		{[]string{"train", "--text", good, "--steps=0"}, exitUsage, "at least 1"},
		{[]string{"train", "--text", good, "--steps=many"}, exitUsage, "--steps"},
		{[]string{"train", "--text", good, "--sample=-1"}, exitUsage, "--sample"},
		{[]string{"train", "--text", good, "--device=tpu"}, exitFailed, `no device "tpu"`},
		{[]string{"devices", "--device=tpu"}, exitFailed, `no device "tpu"`},
		{[]string{"train", "--text", "absent.txt"}, exitFailed, "absent.txt"},
		{[]string{"train", "--text", t.TempDir()}, exitFailed, "is a folder"},
		{[]string{"train", "--text", fileOf(t, "")}, exitFailed, "too little text"},
		{[]string{"train", "--text", fileOf(t, "\ufeff \r\n\r\n")}, exitFailed, "too little text"},
		{[]string{"train", "--text", fileOf(t, "\x7fELF\x02\x01\x01\x00")}, exitFailed, "binary"},
		{[]string{"train", "--text", huge}, exitFailed, "limit of 1 GiB"},
	} {
		o := reprise(t, c.args...)
		assert.Equal(t, c.status, o.status, c.args)
		assert.Contains(t, o.stderr, c.want, c.args)
		assert.Empty(t, o.stdout, c.args)
	}
}
