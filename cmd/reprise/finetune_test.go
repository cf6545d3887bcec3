package main

import (
	"bytes"
	"context"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/models/finetune"
	"github.com/reprise/reprise/models/tokenizer"
)

const (
	textRecord = `{"id": 1, "text": "Grüße\n"}`
	chatRecord = `{"messages": [{"role": "User", "content": "Hi"}, {"role": "assistant", "content": "Ahoy"}]}`
)

// dataFile writes a file in a new working folder, so that messages have just its name.
func dataFile(t *testing.T, name, content string) string {
	t.Chdir(t.TempDir())
	require.NoError(t, os.WriteFile(name, []byte(content), 0o600))
	return name
}

func readExamples(path string) ([]finetune.Example, bool, error) {
	text, err := readText(path)
	if err != nil {
		return nil, false, err
	}
	return parseExamples(path, text)
}

func TestRecordsAreTheSameHoweverTheyWereSaved(t *testing.T) {
	for name, c := range map[string]struct {
		content       string
		first, second string // their lines
	}{
		"clean.jsonl":    {textRecord + "\n" + chatRecord + "\n", "1", "2"},
		"WINDOWS.JSONL":  {"\ufeff\r\n" + textRecord + "\r\n \r\n" + chatRecord, "2", "4"},
		"array.json":     {"[\n" + textRecord + ",\n\n" + chatRecord + "\n]\n", "2", "4"},
		"indented.jsonl": {strings.ReplaceAll(textRecord, ", ", ",\n") + "\n" + chatRecord, "1", "3"},
		"misnamed.txt":   {textRecord + "\n" + chatRecord, "1", "2"},
		"joined.jsonl":   {"\ufeff" + textRecord + "\r\n\ufeff" + chatRecord, "1", "2"},
		"array":          {" [" + textRecord + "," + chatRecord + "]", "1", "1"},
	} {
		got, isJSON, err := readExamples(dataFile(t, name, c.content))
		require.NoError(t, err)
		assert.True(t, isJSON)
		assert.Equal(t, []finetune.Example{
			{Text: "Grüße\n", Origin: name + ":" + c.first},
			{Messages: []tokenizer.Message{{Role: "user", Content: "Hi"}, {Role: "assistant", Content: "Ahoy"}}, Origin: name + ":" + c.second},
		}, got)
	}

	got, isJSON, err := readExamples(dataFile(t, "code.txt", "\ufeff{\"a\": 1}\r\nis JSON.\r\n\r\n"))
	require.NoError(t, err)
	assert.False(t, isJSON)
	assert.Equal(t, []finetune.Example{{Text: "{\"a\": 1}\nis JSON.", Origin: "code.txt"}}, got)

	long := strings.Repeat("x", 1<<20)
	got, _, err = readExamples(dataFile(t, "long.jsonl", `{"text": "`+long+`"}`))
	require.NoError(t, err)
	assert.True(t, got[0].Text == long)
}

func TestABadRecordIsReportedWithItsLine(t *testing.T) {
	for line, want := range map[string]string{
		`{"text": "open"`:                   "not valid JSON",
		`{'text': 'Python'}`:                "not valid JSON",
		`just words`:                        "not valid JSON",
		`}`:                                 "something follows",
		`"a string"`:                        "the record is a JSON string",
		`{"text": 5}`:                       `"text" cannot be a JSON number`,
		`{"prompt": "a", "answer": "b"}`:    "no text and no messages",
		`{"messages": [{"role": "human"}]}`: `message 1 has the role "human"`,
		`{"messages": [{"role": "user"}]}`:  `message 1 has no "content"`,
		"{\"text\": \"caf\xe9\"}":           "not UTF-8",

		`{"messages": [{"role": "user", "content": [{"text": "a"}]}]}`: `"messages.content" cannot be a JSON array`,
		`{"messages": [{"role": "assistant", "tool_calls": [{}]}]}`:    `"tool_calls" are not supported`,
	} {
		_, _, err := readExamples(dataFile(t, "d.jsonl", textRecord+"\r\n\r\n"+line+"\r\n"+textRecord))
		assert.ErrorContains(t, err, "d.jsonl:3: ")
		assert.ErrorContains(t, err, want)
	}
	_, _, err := readExamples(dataFile(t, "d.json", "[\n"+textRecord+"\n"))
	assert.ErrorContains(t, err, "the array of records is not closed")
}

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

func TestFinetuneWarnsOfChatsThatAreCutAndMakesNoFolderForBadInput(t *testing.T) {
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

	o := command(textRecord+"\n"+chatRecord, "--length=21")
	require.Zero(t, o.status, o.stderr)
	assert.Regexp(t, `1 of the chats have more than 21 tokens and lose their end, the first at .*text.txt:2\.`, o.stderr)
}
