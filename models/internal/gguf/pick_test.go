package gguf

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestATagPicksOneModel(t *testing.T) {
	names := strings.Fields(`README.md m-Q4_K_M.gguf m-Q4_K.gguf m.f16.gguf m-BF16.gguf mmproj-m-f16.gguf m-Q2_K.gguf m-UD-Q2_K.gguf
		Q8_0/m-Q8_0-00002-of-00002.gguf Q8_0/m-Q8_0-00001-of-00002.gguf m-q5_0-00001-of-00002.gguf m-q5_0.gguf m-q5_0-00002-of-00002.gguf`)
	for tag, want := range map[string]string{
		"q4_k_m": "m-Q4_K_M.gguf", "Q4_K": "m-Q4_K.gguf", "F16": "m.f16.gguf", "Q5_0": "m-q5_0.gguf",
		"UD-Q2_K": "m-UD-Q2_K.gguf", "m-Q2_K.gguf": "m-Q2_K.gguf", "m-Q2_K": "m-Q2_K.gguf",
		"Q4_K_M.gguf": "m-Q4_K_M.gguf", "M-q4_k.GGUF": "m-Q4_K.gguf",
		"Q8_0": "Q8_0/m-Q8_0-00001-of-00002.gguf Q8_0/m-Q8_0-00002-of-00002.gguf",
	} {
		parts, err := Pick(names, tag)
		require.NoError(t, err)
		assert.Equal(t, want, strings.Join(parts, " "))
	}
	for tag, want := range map[string]string{"Q2_K": `several GGUF files; give more of the name of one: ["m-Q2_K" "m-UD-Q2_K"]`, "Q9": `"m-BF16"`} {
		_, err := Pick(names, tag)
		assert.ErrorContains(t, err, want)
	}
	_, err := Pick(names[:1], "Q8_0")
	assert.ErrorContains(t, err, "no GGUF files")
}
