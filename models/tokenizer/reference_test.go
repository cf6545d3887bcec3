package tokenizer

import (
	"compress/gzip"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/internal/hub"
)

type object = map[string]any

var families = []string{"gpt2", "smollm", "llama3", "qwen", "llama2", "bert", "xlmr"}

// reference is what reference/tokens.py recorded from transformers.
type reference struct {
	Texts []string
	Tiny  map[string]struct {
		Family, Sums string
		File, Config object
	}
	Real       map[string]string
	Characters []struct {
		Normalizer   component
		PreTokenizer component `json:"pre_tokenizer"`
		Sums         map[rune]string
	}
}

var readReference = sync.OnceValues(func() (reference, error) { return readZipped[reference]("testdata/expected.json.gz") })

func readZipped[T any](path string) (r T, err error) {
	file, err := os.Open(path)
	if err != nil {
		return r, err
	}
	defer file.Close()
	unzipped, err := gzip.NewReader(file)
	if err != nil {
		return r, err
	}
	err = json.NewDecoder(unzipped).Decode(&r)
	return r, err
}

func expected(t testing.TB) reference {
	r, err := readReference()
	require.NoError(t, err)
	return r
}

func load(t testing.TB, dir string) *Tokenizer {
	t.Helper()
	tok, err := Load(dir)
	require.NoError(t, err)
	return tok
}

func tiny(t testing.TB, family string) *Tokenizer { return load(t, filepath.Join("testdata", family)) }

func readFile(t testing.TB, path ...string) string {
	data, err := os.ReadFile(filepath.Join(path...))
	require.NoError(t, err)
	return string(data)
}

func writeFile(t testing.TB, dir, name, content string) {
	require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
}

// variant copies a tiny tokenizer with other values for some keys of its two
// files, and of the model in the first.
func variant(t testing.TB, family string, file, config object) string {
	dir := t.TempDir()
	for name, patch := range map[string]object{"tokenizer.json": file, "tokenizer_config.json": config} {
		var content object
		require.NoError(t, json.Unmarshal([]byte(readFile(t, "testdata", family, name)), &content))
		for key, value := range patch {
			if key == "model" {
				maps.Copy(content[key].(object), value.(object))
			} else {
				content[key] = value
			}
		}
		data, err := json.Marshal(content)
		require.NoError(t, err)
		writeFile(t, dir, name, string(data))
	}
	return dir
}

func checksum(parts ...string) string {
	return fmt.Sprintf("%08x", crc32.ChecksumIEEE([]byte(strings.Join(parts, "|"))))
}

// observe is the twin of the function in reference/tokens.py.
func observe(tok *Tokenizer, text string) []string {
	ids := tok.Encode(text)
	plain, _ := tok.EncodeWith(text, EncodeOptions{OmitSpecial: true, PlainText: true})
	short, _ := tok.EncodeWith(text, EncodeOptions{MaxTokens: 8})
	backwards := slices.Clone(ids)
	slices.Reverse(backwards)
	return []string{
		fmt.Sprint(ids), fmt.Sprint(plain), fmt.Sprint(short),
		tok.Decode(ids), tok.DecodeWith(ids, DecodeOptions{SkipSpecial: true}), tok.Decode(backwards),
	}
}

func requireSums(t *testing.T, tok *Tokenizer, sums string) {
	require.NotEmpty(t, sums)
	for i, text := range expected(t).Texts[:len(sums)/8] {
		got := observe(tok, text)
		require.Equal(t, sums[8*i:8*i+8], checksum(got...), "text %d, %+q, gave %+q", i, text, got)
	}
}

func TestTinyTokenizersAgreeWithTransformers(t *testing.T) {
	for name, c := range expected(t).Tiny {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			requireSums(t, load(t, variant(t, c.Family, c.File, c.Config)), c.Sums)
		})
	}
}

// download returns the folder of a real model's tokenizer.
func download(t testing.TB, model string) string {
	if os.Getenv("REPRISE_TEST_MODELS") != "1" {
		t.Skip("set REPRISE_TEST_MODELS=1 to download real tokenizers")
	}
	repo, err := hub.Open(model, nil)
	require.NoError(t, err)
	require.NoError(t, repo.Optional(t.Context(), append(tokenizerFiles, "config.json")...))
	return repo.Dir()
}

func TestRealTokenizersAgreeWithTransformers(t *testing.T) {
	for model, sums := range expected(t).Real {
		t.Run(model, func(t *testing.T) {
			tok := load(t, download(t, model))
			requireSums(t, tok, sums)
			if chats, ok := expectedChats(t).Real[model]; ok {
				assertChats(t, tok, chats)
			}
		})
	}
}

func TestEveryCharacterIsTreatedAsByTheLibrary(t *testing.T) {
	for _, c := range expected(t).Characters {
		t.Run(c.Normalizer.kind+c.PreTokenizer.kind, func(t *testing.T) {
			t.Parallel()
			normalize, err := newNormalizer(c.Normalizer)
			require.NoError(t, err)
			split, err := newSplitter(c.PreTokenizer)
			require.NoError(t, err)
			for block, want := range c.Sums {
				var text []rune
				for r := block; r < block+0x1000; r++ {
					if utf8.ValidRune(r) {
						text = append(text, 'a', r, '\u0323')
					}
				}
				var words []string
				split(normalize(piece{text: string(text)}), func(p piece) { words = append(words, p.text) })
				assert.Equal(t, want, checksum(words...), "the block from %U", block)
			}
		})
	}
}
