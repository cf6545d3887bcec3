package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAGGUFFileIsFinetunedAndGenerates(t *testing.T) {
	model, out := []string{"--model", tinyModels + "gguf/qwen3.gguf", "--device=cpu"}, t.TempDir()
	command := func(name string, more ...string) outcome {
		return reprise(t, append(append([]string{name}, model...), more...)...)
	}
	o := command("finetune", "--data", fileOf(t, strings.Repeat(pangram, 20)), "--out", out, "--steps=5", "--rate=0.02", "--json")
	require.Zero(t, o.status, o.stderr)
	result := jsonLines(t, o.stdout)[0]
	assert.Less(t, result["last_loss"], result["first_loss"])

	plain, adapted := command("generate", "--prompt=Sphinx", "--max-tokens=12"), command("generate", "--prompt=Sphinx", "--max-tokens=12", "--adapter", out)
	require.Zero(t, plain.status, plain.stderr)
	require.Zero(t, adapted.status, adapted.stderr)
	assert.NotEqual(t, plain.stdout, adapted.stdout)

	o = command("generate", "--prompt=Sphinx", "--quantize=4")
	assert.Equal(t, exitFailed, o.status)
	assert.Contains(t, o.stderr, "it is already quantised")
}
