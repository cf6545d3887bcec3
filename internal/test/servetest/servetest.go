// Package servetest serves the tiny models on loopback, for the tests of models/serve
// and for those that use OpenAI's client, which are a module of their own.
package servetest

import (
	"encoding/json"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/internal/test/enginetest"
	"github.com/reprise/reprise/models"
	"github.com/reprise/reprise/models/serve"
)

// The tiny language model has random weights, and a token for each byte. These are its others.
const (
	End  = 257 // the stop token
	Call = 258 // in the model "tools", a whole call of weather with the city Oslo, which a logit bias can bring on
)

const (
	callText     = `<tool_call>{"name": "weather", "arguments": {"city": "Oslo"}}</tool_call>`
	toolTemplate = `{% if tools %}<|start|>{% for t in tools %}{{ t.function.name }} {% endfor %}<|end|>{% endif %}` +
		"{% for m in messages %}<|start|>{{ m.role }}\n{{ m.content }}{% for c in m.tool_calls or [] %}" +
		`<tool_call>{"name": "{{ c.function.name }}", "arguments": {{ c.function.arguments | tojson }}}</tool_call>` +
		"{% endfor %}<|end|>{% endfor %}{% if add_generation_prompt %}<|start|>assistant\n{% endif %}"
)

// Server serves the models "llama" and "bert", and "tools", which is llama with a template for tools.
// "bare-tools" is that with Llama 3's format of calls.
type Server struct {
	*httptest.Server
	Handler http.Handler
	Engine  *engine.Engine

	// Want has what transformers makes of a text and of a chat.
	Want struct{ Text, Chat Case }
	// Texts has what sentence-transformers makes into Vectors. The second is empty, and the third too long.
	Texts   []string
	Vectors [][]float64

	mu  sync.Mutex
	log strings.Builder
}

// Case is a prompt with its tokens, and the 32 greedy tokens that follow.
type Case struct {
	Prompt, Text string
	IDs, Greedy  []int64
	Tokens       []int       // some of the vocabulary
	Logits       [][]float64 // of those, the last row after the whole prompt
}

// Start starts a server on the CPU, with the models in a folder, after change has seen it.
// The test fails if the server has logged what nobody took, or holds anything at the end.
func Start(t *testing.T, testdata string, o serve.Options, change ...func(*Server)) *Server {
	t.Helper()
	s := &Server{Engine: enginetest.Open(t, "cpu")}
	var cases []Case
	var embedded struct {
		Texts      []string
		Embeddings struct{ Saved [][]float64 }
	}
	readJSON(t, filepath.Join(testdata, "llama", "expected.json"), &cases)
	readJSON(t, filepath.Join(testdata, "bert", "expected.json"), &embedded)
	s.Want.Text, s.Want.Chat, s.Texts, s.Vectors = cases[0], cases[2], embedded.Texts, embedded.Embeddings.Saved

	llama, err := models.LoadLM(t.Context(), filepath.Join(testdata, "llama"))
	require.NoError(t, err)
	tools, err := models.LoadLM(t.Context(), withTools(t, filepath.Join(testdata, "llama"), toolTemplate, callText))
	require.NoError(t, err)
	untag := strings.NewReplacer("<tool_call>", "", "</tool_call>", "", `"arguments"`, `"parameters"`, "m.role }}", "m.role }}<|end_header_id|>").Replace
	bare, err := models.LoadLM(t.Context(), withTools(t, filepath.Join(testdata, "llama"), untag(toolTemplate), untag(callText)))
	require.NoError(t, err)
	bert, err := models.LoadEncoder(t.Context(), filepath.Join(testdata, "bert"))
	require.NoError(t, err)
	o.Logger = slog.New(slog.NewTextHandler(logWriter{s}, &slog.HandlerOptions{Level: slog.LevelDebug}))
	s.Handler, err = serve.New(o, serve.LM("llama", s.Engine, llama), serve.LM("tools", s.Engine, tools),
		serve.LM("bare-tools", s.Engine, bare), serve.Encoder("bert", s.Engine, bert))
	require.NoError(t, err)

	s.Server = httptest.NewUnstartedServer(s.Handler)
	s.Config.ErrorLog = slog.NewLogLogger(o.Logger.Handler(), slog.LevelError)
	for _, f := range change {
		f(s)
	}
	s.Start()
	t.Cleanup(func() {
		s.CloseClientConnections()
		s.Close()
		assert.Empty(t, s.TakeLog())
		assert.Zero(t, s.Health(o.APIKey))
	})
	return s
}

func readJSON(t *testing.T, path string, into any) {
	t.Helper()
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(text, into))
}

func withTools(t *testing.T, model, template, call string) string {
	t.Helper()
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS(model)))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "chat_template.jinja"), []byte(template), 0o600))
	var file map[string]any
	readJSON(t, filepath.Join(dir, "tokenizer.json"), &file)
	file["added_tokens"] = append(file["added_tokens"].([]any), map[string]any{"id": Call, "content": call, "special": false})
	text, err := json.Marshal(file)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "tokenizer.json"), text, 0o600))
	return dir
}

type logWriter struct{ *Server }

func (w logWriter) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.log.Write(p)
}

// TakeLog returns what has been logged since it was last called.
func (s *Server) TakeLog() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	defer s.log.Reset()
	return s.log.String()
}

// Health is what the handler has in hand.
type Health struct{ Requests, Generating, Pages int }

// Health asks the handler, with no connection.
func (s *Server) Health(key string) (h Health) {
	w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "http://localhost/health", nil)
	r.RemoteAddr = "127.0.0.1:1"
	r.Header.Set("Authorization", "Bearer "+key)
	s.Handler.ServeHTTP(w, r)
	_ = json.Unmarshal(w.Body.Bytes(), &h) // an error has no counts
	return h
}

// Await waits until a server with no key has so many requests in hand.
func (s *Server) Await(t *testing.T, requests int) {
	t.Helper()
	require.Eventually(t, func() bool { return s.Health("").Requests == requests }, time.Minute, time.Millisecond)
}

// Bias returns a logit_bias for one token.
func Bias(token int, bias int64) map[string]int64 { return map[string]int64{strconv.Itoa(token): bias} }

// Hold makes the requests that have the header Hold wait in their second write, until
// release is called or they are cancelled. A stream then has its slot and its pages.
func Hold() (change func(*Server), release func()) {
	released := make(chan struct{})
	return func(s *Server) {
		s.Config.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.Header.Get("Hold") != "" {
				w = &heldWriter{ResponseWriter: w, released: released, cancelled: r.Context().Done()}
			}
			s.Handler.ServeHTTP(w, r)
		})
	}, sync.OnceFunc(func() { close(released) })
}

type heldWriter struct {
	http.ResponseWriter
	released, cancelled <-chan struct{}
	writes              int
}

func (w *heldWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w *heldWriter) Write(p []byte) (int, error) {
	if w.writes++; w.writes == 2 {
		select {
		case <-w.released:
		case <-w.cancelled:
		}
	}
	return w.ResponseWriter.Write(p)
}
