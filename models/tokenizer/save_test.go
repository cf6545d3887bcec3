package tokenizer

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestSaveReplacesTheTokenizerInAFolder(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "new")
	from := older(t, "bert", object{"tokenizer_config.json": object{"tokenizer_class": "BertTokenizer"}})
	for _, tok := range []*Tokenizer{tiny(t, "xlmr"), load(t, from)} {
		require.NoError(t, tok.Save(dir))
		saved := load(t, dir)
		for range 2 { // onto its own files
			require.NoError(t, saved.Save(dir))
		}
		assert.Equal(t, tok.Tokenize(variedText, EncodeOptions{}), load(t, dir).Tokenize(variedText, EncodeOptions{}))
	}
}

func TestSaveRefusesFilesThatHaveChanged(t *testing.T) {
	from, dir := variant(t, "bert", nil, nil), variant(t, "gpt2", nil, nil)
	tok := load(t, from)
	writeFile(t, from, "tokenizer.json", "{}")
	assert.ErrorContains(t, tok.Save(dir), "tokenizer.json has been changed")
	assert.Equal(t, tiny(t, "gpt2").Encode(variedText), load(t, dir).Encode(variedText))
}
