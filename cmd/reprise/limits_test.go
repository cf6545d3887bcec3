package main

import (
	"bytes"
	"encoding/json"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestALineOrARecordPastTheLimitIsRefused(t *testing.T) {
	text := append([]byte(textRecord+"\n"+`{"text": "`), bytes.Repeat([]byte("a"), maxPiece)...)
	_, _, err := parseExamples("d.jsonl", text)
	assert.ErrorContains(t, err, "d.jsonl:2: the record is over the limit of 32 MiB")

	path := fileOf(t, string(text))
	assert.Contains(t, embed(t, path).stderr, "line 2 is over the limit of 32 MiB")
	withInput(t, string(text[len(textRecord)+1:]))
	assert.Contains(t, generate(t, "--chat").stderr, "standard input: line 1 is over the limit of 32 MiB")
}

func TestACountPastItsLimitIsRefused(t *testing.T) {
	text := fileOf(t, pangram)
	finetune := []string{"finetune", "--model", tinyModels + "gpt2", "--data", text, "--out", t.TempDir(), "--device=cpu"}
	for _, c := range []struct {
		command    []string
		flag, want string
	}{
		{[]string{"train", "--text", text}, "--steps=1073741825", "at most 1073741824"},
		{[]string{"train", "--text", text}, "--sample=1048577", "from 0 to 1048576"},
		{finetune, "--steps=1073741825", "from 1 to 1073741824"},
		{finetune, "--batch=4097", "from 1 to 4096"},
		{finetune, "--rank=1025", "from 1 to 1024"},
	} {
		o := reprise(t, append(c.command, c.flag)...)
		assert.NotZero(t, o.status, c.flag)
		assert.Contains(t, o.stderr, c.want, c.flag)
	}
}

func TestStandardInputServesAsAnyText(t *testing.T) {
	withInput(t, "\ufeffab\r\n")
	o := reprise(t, "train", "--text", "-", "--steps=1", "--sample=0", "--device=cpu")
	assert.Zero(t, o.status)
	assert.Contains(t, o.stderr, "Training on 2 bytes")

	withInput(t, "caf\xe9\n")
	assert.Contains(t, generate(t, "--chat").stderr, "not UTF-8")
}

var lineOfData = regexp.MustCompile(`^d\.jsonl:(\d+)`)

// FuzzTrainingData checks that a line is named for each record and each error,
// that saving on Windows changes nothing, and that records read as JSON has them.
func FuzzTrainingData(f *testing.F) {
	for _, seed := range []string{
		textRecord + "\n\n" + chatRecord + "\n", "[" + textRecord + ",\n" + chatRecord + "]", "\xff\xfe{\x00}\x00", pangram,
		`{"tools": [1], "messages": [{"role": "tool", "content": "\ud800", "tool_calls": []}]}`,
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, content string) {
		var plain, windows textBuffer
		if _, err := plain.Write([]byte(content)); err != nil {
			require.Contains(t, content, "\x00")
			return
		}
		_, err := windows.Write(bytes.ReplaceAll(plain.text, []byte("\n"), []byte("\r\n")))
		require.NoError(t, err)
		require.Equal(t, plain.text, windows.text)

		last := 1
		requireLine := func(message string) {
			found := lineOfData.FindStringSubmatch(message)
			require.NotNil(t, found, message)
			line, _ := strconv.Atoi(found[1])
			require.True(t, last <= line && line <= 1+bytes.Count(plain.text, []byte("\n")), message)
			last = line
		}
		examples, _, err := parseExamples("d.jsonl", plain.text)
		if err != nil {
			requireLine(err.Error())
			return
		}
		var again strings.Builder
		for _, e := range examples {
			requireLine(e.Origin)
			require.NoError(t, json.NewEncoder(&again).Encode(e))
		}
		reread, _, err := parseExamples("d.jsonl", []byte(again.String()))
		require.NoError(t, err)
		require.Len(t, reread, len(examples))
		for i, e := range reread {
			e.Origin = examples[i].Origin
			require.Equal(t, examples[i], e)
		}
	})
}
