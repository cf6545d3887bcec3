package models_test

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/internal/test/enginetest"
	"github.com/reprise/reprise/models"
	"github.com/reprise/reprise/models/tokenizer"
)

// serveTinyModels starts a hub that has each tiny model as "tiny/NAME", with an empty cache.
// It answers a request with 429 if busy is set, and clears that.
func serveTinyModels(t *testing.T, busy *atomic.Bool) *httptest.Server {
	mux := http.NewServeMux()
	serve := func(w http.ResponseWriter, r *http.Request) {
		if busy.Swap(false) {
			w.Header().Set("Retry-After", "0")
			w.WriteHeader(http.StatusTooManyRequests)
			return
		}
		w.Header().Set("X-Repo-Commit", strings.Repeat("c", 40))
		content, err := os.ReadFile(filepath.Join(tiny(r.PathValue("model")), r.PathValue("file")))
		if r.PathValue("model") == "qwen3" && r.PathValue("file") == "additional_chat_templates/tool_use.jinja" {
			content, err = []byte("with tools"), nil
		}
		if r.PathValue("model") == "gpt2" && r.PathValue("file") == "adapter_config.json" {
			content, err = []byte("{}"), nil
		}
		if r.PathValue("model") == "older" {
			content, err = olderBERT(t, r.PathValue("file"))
		}
		if err != nil {
			w.Header().Set("X-Error-Code", "EntryNotFound")
			w.WriteHeader(http.StatusNotFound)
			return
		}
		w.Header().Set("ETag", fmt.Sprintf(`"%x"`, sha256.Sum256(content)))
		w.Header().Set("Content-Length", fmt.Sprint(len(content)))
		_, _ = w.Write(content)
	}
	mux.HandleFunc("/tiny/{model}/resolve/{revision}/{file...}", serve)
	mux.HandleFunc("/sentence-transformers/{model}/resolve/{revision}/{file...}", serve)
	mux.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusUnauthorized) })
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	for name, value := range map[string]string{
		"HF_ENDPOINT": server.URL, "HF_HUB_CACHE": t.TempDir(), "HF_HUB_DISABLE_IMPLICIT_TOKEN": "1",
		"HF_HUB_OFFLINE": "", "TRANSFORMERS_OFFLINE": "",
	} {
		t.Setenv(name, value)
	}
	return server
}

// olderBERT returns a file of the tiny BERT, which has a vocab.txt in place of its tokenizer.json.
func olderBERT(t *testing.T, file string) ([]byte, error) {
	switch file {
	case "tokenizer.json":
		return nil, os.ErrNotExist
	case "vocab.txt":
		ids := readJSON[struct {
			Model struct{ Vocab map[string]int }
		}](t, tiny("bert"), "tokenizer.json").Model.Vocab
		lines := make([]string, len(ids))
		for token, id := range ids {
			lines[id] = token
		}
		return []byte(strings.Join(lines, "\n")), nil
	}
	return os.ReadFile(filepath.Join(tiny("bert"), file))
}

func TestAModelWithOnlyAVocabularyDownloadsAndThenNeedsNoNetwork(t *testing.T) {
	serveTinyModels(t, new(atomic.Bool))
	e, c := enginetest.Open(t, "cpu"), readJSON[encoderCases](t, tiny("bert"), "expected.json")
	for _, offline := range []string{"", "1"} {
		t.Setenv("HF_HUB_OFFLINE", offline)
		checkEmbeddings(t, quietEmbedder(t, e, "tiny/older"), c.Texts, c.Embeddings["saved"])
	}
}

func TestATokenizerLoadsWithoutItsModel(t *testing.T) {
	serveTinyModels(t, new(atomic.Bool))
	var fetched []string
	progress := models.Progress(func(file string, _, _ int64) { fetched = append(fetched, file) })
	for _, offline := range []string{"", "1"} {
		t.Setenv("HF_HUB_OFFLINE", offline)
		for name, source := range map[string]string{
			"tiny/llama": tiny("llama"), "tiny/older": tiny("bert"), tiny("bert"): tiny("bert"), "testdata/gguf:phi3": "testdata/gguf/phi3.gguf",
		} {
			want, err := tokenizer.Load(source)
			require.NoError(t, err)
			got, err := models.LoadTokenizer(t.Context(), name, progress)
			require.NoError(t, err)
			assert.Equal(t, want.Encode("Hello, world"), got.Encode("Hello, world"), name)
			assert.Equal(t, want.MaxLength(), got.MaxLength(), name)
		}
	}
	assert.Contains(t, fetched, "tokenizer_config.json")
	assert.NotContains(t, strings.Join(fetched, " "), "safetensors")

	for want, name := range map[string]string{"models.LoadTokenizer": "tiny/llama", "give the model's folder": filepath.Join(tiny("llama"), "tokenizer.json")} {
		_, err := tokenizer.Load(name)
		assert.ErrorContains(t, err, want)
	}
}

func TestAModelWithNoVocabularySaysHowToGetOne(t *testing.T) {
	_, err := models.LoadSeq2Seq(t.Context(), edited(t, reluT5, removing("tokenizer.json"), writing("spiece.model", "")))
	assert.ErrorContains(t, err, "save_pretrained")
}

func TestModelsDownloadByNameAndThenNeedNoNetwork(t *testing.T) {
	server := serveTinyModels(t, new(atomic.Bool))
	var finished []string
	progress := models.Progress(func(file string, done, total int64) {
		if done == total {
			finished = append(finished, file)
		}
	})
	loadLM(t, "tiny/llama", progress)
	loadEncoder(t, "tiny/bert")
	assert.Subset(t, finished, []string{"config.json", "model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors"})

	server.Close()
	finished = nil
	e, m := enginetest.Open(t, "cpu"), loadLM(t, "tiny/llama", progress)
	assert.Empty(t, finished)
	for _, c := range casesOf(t, "llama") {
		checkGreedy(t, models.NewGenerator(e, m), m, c)
	}
	c := readJSON[encoderCases](t, tiny("bert"), "expected.json")
	checkEmbeddings(t, quietEmbedder(t, e, "tiny/bert"), c.Texts, c.Embeddings["saved"])
}

func TestAnEncoderWithNoOwnerMayBeOneOfSentenceTransformers(t *testing.T) {
	serveTinyModels(t, new(atomic.Bool))
	assert.Equal(t, 40, loadEncoder(t, "bert").MaxLength())
	_, err := models.LoadClassifier(t.Context(), "bert")
	assert.ErrorContains(t, err, "give it as OWNER/NAME")

	t.Setenv("HF_HUB_OFFLINE", "1")
	assert.Equal(t, 40, loadEncoder(t, "bert").MaxLength())
	_, err = models.LoadEncoder(t.Context(), "other")
	assert.ErrorContains(t, err, "load other: ")
}

func TestAFileThatIsNotCachedGivesTheSameVectorsOrAnError(t *testing.T) {
	var busy atomic.Bool
	serveTinyModels(t, &busy)
	e, c := enginetest.Open(t, "cpu"), readJSON[encoderCases](t, tiny("bert"), "expected.json")
	snapshot := filepath.Join(os.Getenv("HF_HUB_CACHE"), "models--tiny--bert", "snapshots", strings.Repeat("c", 40))
	loadEncoder(t, "tiny/bert")
	for _, file := range []string{"modules.json", "sentence_bert_config.json", "tokenizer_config.json"} {
		require.NoError(t, os.Remove(filepath.Join(snapshot, file)))
		t.Setenv("HF_HUB_OFFLINE", "1")
		_, err := models.LoadEncoder(t.Context(), "tiny/bert")
		assert.ErrorContains(t, err, "has neither "+file)

		t.Setenv("HF_HUB_OFFLINE", "")
		busy.Store(true)
		checkEmbeddings(t, quietEmbedder(t, e, "tiny/bert"), c.Texts, c.Embeddings["saved"])
		assert.False(t, busy.Load())
	}
}

func TestAChatWithToolsGetsItsOwnTemplateOrAnError(t *testing.T) {
	serveTinyModels(t, new(atomic.Bool))
	chat := []tokenizer.Message{{Role: "user", Content: "Hi"}}
	tools := tokenizer.ChatOptions{Variables: map[string]any{"tools": []string{"a tool"}}}
	for _, c := range []struct{ model, keptIn, want string }{
		{"qwen3", "snapshots", "with tools"},
		{"llama", ".no_exist", "<|start|>user\nHi<|end|>"},
	} {
		check := func(offline string) {
			t.Setenv("HF_HUB_OFFLINE", offline)
			text, err := loadLM(t, "tiny/"+c.model).Tokenizer.RenderChat(chat, tools)
			require.NoError(t, err)
			assert.Equal(t, c.want, text)
		}
		check("")
		check("1")

		// The cache forgets the named templates.
		named := filepath.Join(os.Getenv("HF_HUB_CACHE"), "models--tiny--"+c.model, c.keptIn, strings.Repeat("c", 40), "additional_chat_templates")
		require.DirExists(t, named)
		require.NoError(t, os.RemoveAll(named))
		offline := loadLM(t, "tiny/"+c.model).Tokenizer
		_, err := offline.RenderChat(chat, tokenizer.ChatOptions{})
		require.NoError(t, err)
		_, err = offline.RenderChat(chat, tools)
		assert.ErrorContains(t, err, "has neither additional_chat_templates/tool_use.jinja")
		check("")
		check("1")
	}
}

func TestAModelWithItsOwnAdapterIsRefusedAndACacheNeedsNoNoteOfThat(t *testing.T) {
	serveTinyModels(t, new(atomic.Bool))
	_, err := models.LoadLM(t.Context(), "tiny/gpt2")
	assert.ErrorContains(t, err, "an adapter_config.json of its own")

	loadLM(t, "tiny/llama")
	require.NoError(t, os.Remove(filepath.Join(os.Getenv("HF_HUB_CACHE"), "models--tiny--llama", ".no_exist", strings.Repeat("c", 40), "adapter_config.json")))
	t.Setenv("HF_HUB_OFFLINE", "1")
	loadLM(t, "tiny/llama")
}
