package main

import (
	"bytes"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestALineOrARecordPastTheLimitIsRefused(t *testing.T) {
	text := append([]byte(textRecord+"\n"+`{"text": "`), bytes.Repeat([]byte("a"), maxPiece)...)
	_, _, err := parseExamples("d.jsonl", string(text))
	assert.ErrorContains(t, err, "d.jsonl:2: the record is over the limit of 32 MiB")

	_, _, err = parseExamples("d.csv", "text\n\""+strings.Repeat(strings.Repeat("a", 1023)+"\n", maxPiece>>10))
	assert.ErrorContains(t, err, "d.csv:2: the record is over the limit of 32 MiB")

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
