package main

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const tinyT5 = tinyModels + "t5/gated"

func TestGenerateWithT5WritesWhatTransformersDoes(t *testing.T) {
	var cases []struct {
		Prompt, Text string
		IDs, Greedy  []int32
	}
	readExpected(t, "t5/gated", &cases)
	c := cases[0]
	require.NotContains(t, c.Greedy, int32(1), "the stop token")
	t5 := func(more ...string) outcome {
		return reprise(t, slices.Concat([]string{"generate", "--device", "cpu", "--model", tinyT5, "--prompt", c.Prompt, "--max-tokens", "40"}, more)...)
	}
	want := generated{PromptIDs: c.IDs, IDs: c.Greedy, Text: c.Text, End: "max_tokens", Seed: 7}
	assert.Equal(t, []generated{want}, printed[generated](t, t5("--seed", "7", "--json")))
	assert.Equal(t, outcome{stdout: c.Text + "\n"}, t5())

	stop := c.Text[len(c.Text)/2:]
	before, _, _ := strings.Cut(c.Text, stop)
	assert.Equal(t, outcome{stdout: before + "\n"}, t5("--stop", stop))

	sampled := t5("--temperature", "3", "--seed", "1")
	assert.Equal(t, sampled, t5("--temperature", "3", "--seed", "1"))
	assert.NotEqual(t, sampled, t5("--temperature", "3", "--seed", "2"))
}

func TestWhatDoesNotApplyToT5IsRefused(t *testing.T) {
	for want, args := range map[string][]string{
		"--chat does not apply":    {"generate", "--chat"},
		"--adapter does not apply": {"generate", "--prompt", "a", "--adapter", "somewhere"},
		"--context does not apply": {"generate", "--prompt", "a", "--context", "64"},
		"cannot be constrained":    {"generate", "--prompt", "a", "--schema", fileOf(t, `{"type": "object"}`)},
		"only reprise generate":    {"serve", "--addr", "127.0.0.1:0"},
		"sequence-to-sequence":     {"finetune", "--data", fileOf(t, "some text"), "--out", t.TempDir()},
	} {
		o := reprise(t, append(args, "--device", "cpu", "--model", tinyT5)...)
		assert.NotZero(t, o.status, want)
		assert.Contains(t, o.stderr, want)
	}
}
