package tokenizer

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// older writes a tiny tokenizer's vocabulary as vocab.txt, or as vocab.json and merges.txt, beside some JSON files.
func older(t *testing.T, family string, files object) string {
	f, err := parse([]byte(readFile(t, "testdata", family, "tokenizer.json")))
	require.NoError(t, err)
	dir := t.TempDir()
	writeJSON := func(name string, content any) {
		data, err := json.Marshal(content)
		require.NoError(t, err)
		writeFile(t, dir, name, string(data))
	}
	if family == "bert" {
		writeFile(t, dir, "vocab.txt", strings.Join(tiny(t, family).tokens, "\n")+"\n")
	} else {
		lines := []string{"#version: 0.2"}
		for _, merge := range f.Model.Merges {
			lines = append(lines, merge.(string))
		}
		writeFile(t, dir, "merges.txt", strings.Join(lines, "\n"))
		writeJSON("vocab.json", f.Model.Vocab.ids)
	}
	for name, content := range files {
		writeJSON(name, content)
	}
	return dir
}

func TestVocabularyFilesAgreeWithTransformersHoweverTheyWereSaved(t *testing.T) {
	for name, c := range expectedOffsets(t).Older {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := older(t, c.Family, c.Files)
			requireOffsets(t, load(t, dir), c.Sums, allTexts)
			for name := range survey(dir).files {
				writeFile(t, dir, name, "\ufeff"+strings.ReplaceAll(readFile(t, dir, name)+"\n\n", "\n", "\r\n"))
			}
			requireOffsets(t, load(t, dir), c.Sums, 100)
		})
	}
}

func TestRealVocabularyFilesGiveWhatTokenizerJSONDoes(t *testing.T) {
	for _, model := range []string{"cross-encoder/ms-marco-MiniLM-L6-v2", "FacebookAI/roberta-base", "openai/whisper-tiny"} {
		t.Run(model, func(t *testing.T) {
			from, dir := download(t, model), t.TempDir()
			require.NoError(t, load(t, from).Save(dir))
			require.NoError(t, os.Remove(filepath.Join(dir, "tokenizer.json")))
			writeFile(t, dir, "config.json", readFile(t, from, "config.json"))
			requireOffsets(t, load(t, dir), expectedOffsets(t).Real[model], 1000)
		})
	}
}

func TestAClassImpliesSpecialTokens(t *testing.T) {
	for dir, want := range map[string]int32{
		"testdata/xlmr": 3,
		older(t, "bert", object{"config.json": object{"model_type": "distilbert"}}): 0,
	} {
		id, ok := load(t, dir).Special(Pad)
		assert.True(t, ok)
		assert.Equal(t, want, id)
	}
	assert.Equal(t, 512, load(t, older(t, "bert", object{"tokenizer_config.json": object{"tokenizer_class": "BertTokenizerFast", "max_len": 512}})).MaxLength())
}

func TestBadVocabularyFilesNameTheFault(t *testing.T) {
	for _, c := range []struct {
		family, file, content, want string
		unsupported                 bool
	}{
		{"bert", "config.json", `{}`, "tokenizer_class", false},
		{"bert", "config.json", `{"model_type": "bert", "tokenizer_class": "BertJapaneseTokenizer"}`, "BertJapaneseTokenizer", true},
		{"bert", "tokenizer_config.json", `{"do_basic_tokenize": false}`, "do_basic_tokenize", true},
		{"bert", "tokenizer_config.json", `{"never_split": ["a.b"]}`, "never_split", true},
		{"bert", "tokenizer_config.json", `{"cls_token": null}`, "needs the special token", false},
		{"bert", "vocab.txt", "", "line 1 is blank", false},
		{"bert", "vocab.txt", "[UNK]\n\na\n", "line 2 is blank", false},
		{"bert", "vocab.txt", "a\nb\n", `"[UNK]" is not in the vocabulary`, false},
		{"bert", "vocab.txt", "[UNK]\ncaf\xe9\n", "not UTF-8", false},
		{"bert", "vocab.txt", "version https://git-lfs.github.com/spec/v1\n", "git lfs pull", false},
		{"bert", "added_tokens.json", `{"new": 900}`, "saved with id 900", false},
		{"bert", "added_tokens.json", `{"new": `, "added_tokens.json", false},
		{"gpt2", "vocab.json", "<html>", "web page", false},
		{"gpt2", "merges.txt", "#version: 0.2\n", "no merges", false},
		{"gpt2", "merges.txt", "#version: 0.2\na b c\n", "line 2 is not two tokens", false},
		{"gpt2", "merges.txt", "q Q\n", "not in the vocabulary", false},
	} {
		dir := older(t, c.family, object{"config.json": object{"model_type": c.family}})
		writeFile(t, dir, c.file, c.content)
		_, err := Load(dir)
		assert.ErrorContains(t, err, c.want, c.content)
		assert.Equal(t, c.unsupported, errors.Is(err, errors.ErrUnsupported), c.content)
	}
}
