package tokenizer

import (
	"encoding/json"
	"errors"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func loadPatched(t *testing.T, patch string) error {
	var file object
	require.NoError(t, json.Unmarshal([]byte("{"+patch+"}"), &file))
	_, err := Load(variant(t, "gpt2", file, nil))
	return err
}

func TestUnsupportedPartsAreRefusedByName(t *testing.T) {
	regex := func(expr string) string {
		return `"pre_tokenizer": {"type": "Split", "pattern": {"Regex": "` + expr + `"}}`
	}
	for _, c := range [][2]string{
		{`"version": "2.0"`, "version 2.0"},
		{`"novelty": 1`, "novelty"},
		{`"model": {"type": "WordLevel"}`, "WordLevel"},
		{`"model": {"type": "Unigram", "vocab": [["a", -1.5]], "unk_id": null}`, "Unigram without an unk_id"},
		{`"model": {"dropout": 0.1}`, "dropout"},
		{`"model": {"end_of_word_suffix": "</w>"}`, "end_of_word_suffix"},
		{`"model": {"continuing_subword_prefix": "##"}`, "continuing_subword_prefix"},
		{`"model": {"novelty": true}`, "novelty"},
		{`"added_tokens": [{"content": "a", "novelty": true}]`, "novelty"},
		{`"normalizer": {"type": "Sequence", "normalizers": [{"type": "Nmt"}]}`, "normalizer: Nmt"},
		{`"normalizer": {"type": "NFC", "novelty": true}`, "NFC: the setting novelty"},
		{`"pre_tokenizer": {"type": "UnicodeScripts"}`, "pre_tokenizer: UnicodeScripts"},
		{`"pre_tokenizer": {"type": "Punctuation", "behavior": "Doubled"}`, "Doubled"},
		{`"pre_tokenizer": {"type": "Metaspace", "replacement": "_", "prepend_scheme": "last"}`, "prepend_scheme last"},
		{regex(`[\\p{L}&&[^a]]`), "&&"},
		{regex(`[[:alpha:]]`), "[[:alpha:]]"},
		{regex(`\\p{N}{1,3}+`), "{1,3}+"},
		{regex(`\\h`), `\h`},
		{regex(`(a`), "(a"},
		{`"post_processor": {"type": "Novel"}`, "post_processor: Novel"},
		{`"post_processor": {"type": "TemplateProcessing", "single": []}`, "exactly once"},
		{`"decoder": {"type": "CTC"}`, "decoder: CTC"},
		{`"decoder": {"type": "Strip", "content": " ", "stop": 1}`, "stop"},
		{`"decoder": {"type": "Sequence", "decoders": [{"type": "Fuse"}, {"type": "ByteFallback"}]}`, "ByteFallback after"},
	} {
		err := loadPatched(t, c[0])
		assert.ErrorIs(t, err, errors.ErrUnsupported, c[0])
		assert.ErrorContains(t, err, c[1], c[0])
	}
}

func TestInconsistentFilesNameTheFault(t *testing.T) {
	for _, c := range [][2]string{
		{`"model": {"vocab": {}}`, "vocabulary is empty"},
		{`"model": {"vocab": {"a": -1}}`, "id -1"},
		{`"model": {"vocab": {"a": 2000000000}}`, "id 2000000000"},
		{`"model": {"vocab": {"a": 1, "b": 1}}`, "both have id 1"},
		{`"model": {"merges": ["a"]}`, "merge 0 is not a pair"},
		{`"model": {"merges": [["a", 1]]}`, "merge 0 is not a pair"},
		{`"model": {"merges": [["q", "Q"]]}`, "not in the vocabulary"},
		{`"model": {"unk_token": "<none>"}`, "<none>"},
		{`"model": {"type": "WordPiece"}`, "needs unk_token"},
		{`"model": {"type": "Unigram", "unk_id": 0}`, "a list of pieces"},
		{`"model": {"type": "Unigram", "unk_id": 1, "vocab": [["a", 0]]}`, "unk_id 1"},
		{`"model": {"type": "Unigram", "unk_id": 0, "vocab": []}`, "vocabulary is empty"},
		{`"model": {"type": "Unigram", "unk_id": 0, "vocab": [["a", 0], ["b"]]}`, "entry 1"},
		{`"model": {"type": "Unigram", "unk_id": 0, "vocab": [["a", "0"]]}`, "entry 0"},
		{`"model": {"type": "Unigram", "unk_id": 0, "vocab": [0]}`, "entry 0"},
		{`"normalizer": {"prepend": "a"}`, "no type"},
		{`"normalizer": {"type": "Replace", "pattern": {"String": ""}}`, "pattern is empty"},
		{`"post_processor": {"type": "BertProcessing", "cls": ["a", 9999], "sep": ["b", 1]}`, "id 9999"},
		{`"post_processor": {"type": "TemplateProcessing", "single": [{"SpecialToken": {"id": "X"}}]}`, `"X"`},
	} {
		assert.ErrorContains(t, loadPatched(t, c[0]), c[1], c[0])
	}
}

func TestUnreadableFilesNameTheCause(t *testing.T) {
	for _, name := range []string{"tokenizer.json", "tokenizer_config.json", "special_tokens_map.json"} {
		for _, c := range [][2]string{
			{"", "malformed"},
			{`{"model": {"vocab": {"a`, "malformed"},
			{"<html>", "web page"},
			{"{} {}", "after"},
			{"version https://git-lfs.github.com/spec/v1\noid sha256:00\n", "git lfs pull"},
			{"{\x00}\x00", "UTF-16"},
		} {
			dir := variant(t, "gpt2", nil, nil)
			writeFile(t, dir, name, c[0])
			_, err := Load(dir)
			assert.ErrorContains(t, err, name)
			assert.ErrorContains(t, err, c[1])
		}
	}

	dir := t.TempDir()
	_, err := Load(dir)
	assert.ErrorIs(t, err, fs.ErrNotExist)
	assert.ErrorContains(t, err, "save_pretrained")

	writeFile(t, dir, "tokenizer.json", "")
	require.NoError(t, os.Truncate(filepath.Join(dir, "tokenizer.json"), maxFileSize+1))
	_, err = Load(dir)
	assert.ErrorContains(t, err, "over the limit")
}

func TestFilesSavedOnWindowsLoadAlike(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{"tokenizer.json", "tokenizer_config.json"} {
		writeFile(t, dir, name, "\ufeff"+strings.ReplaceAll(readFile(t, "testdata", "llama2", name), "\n", "\r\n\r\n"))
	}
	requireSums(t, load(t, dir), expected(t).Tiny["llama2"].Sums[:8*50])
}

func TestOlderFoldersNameSpecialTokensInTheirOwnFile(t *testing.T) {
	dir := variant(t, "qwen", nil, object{"model_max_length": 1e30})
	writeFile(t, dir, "special_tokens_map.json", `{"eos_token": {"content": "<|im_start|>", "lstrip": false}, "bos_token": null}`)
	tok := load(t, dir)
	eos, _ := tok.Special(EOS)
	assert.EqualValues(t, 1, eos)
	assert.Zero(t, tok.MaxLength())
	assert.Equal(t, 1024, tiny(t, "gpt2").MaxLength())
}

// damage replaces one value, at any depth, with one of another kind.
func damage(rng *rand.Rand, value any) any {
	switch v := value.(type) {
	case object:
		if keys := slices.Sorted(maps.Keys(v)); len(keys) > 0 && rng.IntN(8) > 0 {
			key := keys[rng.IntN(len(keys))]
			v[key] = damage(rng, v[key])
			return v
		}
	case []any:
		if len(v) > 0 && rng.IntN(4) > 0 {
			i := rng.IntN(len(v))
			v[i] = damage(rng, v[i])
			return v
		}
	}
	others := []any{nil, "", " ", "a", -1, 1e12, true, []any{}, []any{nil}, object{}}
	return others[rng.IntN(len(others))]
}

func TestDamageNeverPanics(t *testing.T) {
	rng := rand.New(rand.NewPCG(3, 4))
	for _, family := range families {
		saved := []byte(readFile(t, "testdata", family, "tokenizer.json"))
		config, err := readConfig(filepath.Join("testdata", family))
		require.NoError(t, err)
		for range 80 {
			var file any
			require.NoError(t, json.Unmarshal(saved, &file))
			data, err := json.Marshal(damage(rng, file))
			require.NoError(t, err)
			require.NotPanics(t, func() {
				if tok, err := build(data, config); err == nil {
					observe(tok, " a<s> é中 <|im_end|>[SEP]\n12")
				}
			}, "%s", data)
		}
	}
}
