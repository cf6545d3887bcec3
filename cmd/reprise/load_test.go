package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestQuantizeReachesEachCommandsModel(t *testing.T) {
	text := fileOf(t, "some text\n")
	for _, args := range [][]string{
		{"generate", "--model", tinyModels + "gpt2", "--prompt", "a"},
		{"embed", "--model", tinyModels + "bert", text},
		{"finetune", "--model", tinyModels + "gpt2", "--data", text, "--out", t.TempDir()},
	} {
		for bits, want := range map[string]string{"5": "8 or 4 bits, not 5", "8": "none can be quantised"} {
			o := reprise(t, append(args, "--device", "cpu", "--quantize", bits)...)
			assert.NotZero(t, o.status)
			assert.Contains(t, o.stderr, want)
		}
	}
}
