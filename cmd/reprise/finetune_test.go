package main

import (
	"bytes"
	"context"
	"io"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	textRecord = `{"id": 1, "text": "Grüße\n"}`
	chatRecord = `{"messages": [{"role": "User", "content": "Hi"}, {"role": "assistant", "content": "Ahoy"}]}`
)

// interrupter cancels a command once it has written some text.
type interrupter struct {
	bytes.Buffer
	at     string
	cancel func()
}

func (w *interrupter) Write(p []byte) (int, error) {
	if bytes.Contains(p, []byte(w.at)) {
		w.cancel()
	}
	return w.Buffer.Write(p)
}

func TestFinetuneSavesOnCtrlCAndTheSameCommandResumes(t *testing.T) {
	data, whole, resumed := fileOf(t, strings.Repeat(pangram, 20)), t.TempDir(), filepath.Join(t.TempDir(), "new")
	command := func(out string, more ...string) []string {
		return append([]string{
			"finetune", "--model", tinyModels + "gpt2", "--data", data, "--out", out, "--steps=10", "--rate=0.02", "--device=cpu", "--json",
		}, more...)
	}
	o := reprise(t, command(whole)...)
	require.Zero(t, o.status, o.stderr)
	want := jsonLines(t, o.stdout)[0]
	assert.Less(t, want["last_loss"], want["first_loss"])
	assert.Less(t, want["last_held_out_loss"], want["first_held_out_loss"])

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	stderr := &interrupter{at: "step 4/10", cancel: cancel}
	assert.Equal(t, exitInterrupted, run(ctx, command(resumed), io.Discard, stderr))
	assert.Contains(t, stderr.String(), "saved after step 4 of 10")

	o = reprise(t, command(resumed, "--seed=2")...)
	assert.Equal(t, exitFailed, o.status)
	assert.Contains(t, o.stderr, "has a different run, with seed 1, not 2")

	for _, at := range []float64{4, 10} {
		o = reprise(t, command(resumed)...)
		require.Zero(t, o.status, o.stderr)
		want["out"], want["resumed_at"] = resumed, at
		assert.Equal(t, want, jsonLines(t, o.stdout)[0])
	}

	generate := []string{"generate", "--model", tinyModels + "gpt2", "--prompt=Sphinx", "--max-tokens=12", "--temperature=0", "--device=cpu"}
	adapted := reprise(t, append(generate, "--adapter", resumed)...)
	require.Zero(t, adapted.status, adapted.stderr)
	assert.Equal(t, reprise(t, append(generate, "--adapter", whole)...), adapted)
	assert.NotEqual(t, reprise(t, generate...).stdout, adapted.stdout)
}

func TestFinetuneWarnsOfWhatIsCutOrDroppedAndMakesNoFolderForBadInput(t *testing.T) {
	out := filepath.Join(t.TempDir(), "out")
	command := func(content string, more ...string) outcome {
		return reprise(t, append([]string{
			"finetune", "--model", tinyModels + "llama", "--data", fileOf(t, content), "--out", out, "--steps=1", "--device=cpu",
		}, more...)...)
	}
	for want, o := range map[string]outcome{
		"text.txt:2: the chat has no reply": command(chatRecord + "\n" + `{"messages": [{"role": "user", "content": "Hi"}]}`),
		"no text to learn from":             command("\n\n"),
		`no layer "c_attn"`:                 command(pangram, "--targets=c_attn"),
		"--steps is 0":                      command(pangram, "--steps=0"),
	} {
		assert.NotZero(t, o.status)
		assert.Contains(t, o.stderr, want)
	}
	assert.NoDirExists(t, out)

	late, unanswered := `{"prompt": "A question that fills the row", "completion": "No"}`, `{"prompt": "Why?", "completion": ""}`
	o := command(strings.Join([]string{textRecord, chatRecord, late, late, unanswered}, "\n"), "--length=21")
	require.Zero(t, o.status, o.stderr)
	assert.Contains(t, o.stderr, "on 5 records (1 rows, and 1 held out)")
	assert.Contains(t, o.stderr, `The keys ["id"] add nothing to learn`)
	assert.Regexp(t, `2 of the chats have no reply within 21 tokens and are dropped, the first at .*text.txt:3\.`, o.stderr)
	assert.Regexp(t, `1 of the prompts have an empty reply and are dropped, the first at .*text.txt:5\.`, o.stderr)
	assert.Regexp(t, `1 of the chats have more than 21 tokens and lose their end, the first at .*text.txt:2\.`, o.stderr)
}

func TestFinetuneShowsProgressBeforeItHasReadAllItsData(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	// Reading to the end would run into the byte that is not UTF-8.
	data, stderr := fileOf(t, strings.Repeat("so it goes ", 300_000)+"\xff"), &interrupter{at: "read 1 of 3 MB", cancel: cancel}
	args := []string{"finetune", "--model", tinyModels + "gpt2", "--data", data, "--out", t.TempDir(), "--device=cpu"}
	assert.Equal(t, exitInterrupted, run(ctx, args, io.Discard, stderr))
	assert.Equal(t, "Reading "+data+".\nread 1 of 3 MB\n", stderr.String())
}

func TestFinetuneLearnsChatsFromStandardInput(t *testing.T) {
	losses := func(data string) any {
		o := reprise(t, "finetune", "--model", tinyModels+"llama", "--data", data, "--out", t.TempDir(), "--steps=1", "--device=cpu", "--json")
		require.Zero(t, o.status, o.stderr)
		return jsonLines(t, o.stdout)[0]["last_loss"]
	}
	want := losses(fileOf(t, chatRecord))
	for _, content := range []string{`{"instruction": "Hi", "input": "", "output": "Ahoy"}`, "Prompt;Completion\r\nHi;Ahoy\r\n"} {
		withInput(t, content)
		assert.Equal(t, want, losses("-"), content)
	}
}

// stalled is an output that nobody reads, from some text on.
type stalled struct {
	at      string
	stalled func()
}

func (w stalled) Write(p []byte) (int, error) {
	if bytes.Contains(p, []byte(w.at)) {
		w.stalled()
	}
	return len(p), nil
}

func TestFinetuneSavesThoughItsOutputHasStalled(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	out := t.TempDir()
	stderr := stalled{"step 1/", func() {
		cancel()
		assert.EventuallyWithT(t, func(t *assert.CollectT) {
			assert.FileExists(t, filepath.Join(out, "adapter_config.json"))
		}, time.Minute, time.Millisecond)
	}}
	args := []string{"finetune", "--model", tinyModels + "gpt2", "--data", fileOf(t, pangram), "--out", out, "--device=cpu"}
	assert.Equal(t, exitInterrupted, run(ctx, args, io.Discard, stderr))
}
