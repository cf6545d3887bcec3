package serve_test

import (
	"cmp"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/internal/test/servetest"
	"github.com/reprise/reprise/models/serve"
)

const (
	chats       = "/v1/chat/completions"
	completions = "/v1/completions"
	embeddings  = "/v1/embeddings"

	hi      = `"messages": [{"role": "user", "content": "Hi"}]`
	endless = `"logit_bias": {"257": -100}`
	weather = `{"type": "function", "function": {"name": "weather", "parameters":
		{"type": "object", "properties": {"city": {"enum": ["Oslo", "Rome"]}}, "required": ["city"], "additionalProperties": false}}}`
)

type server struct{ *servetest.Server }

func start(t *testing.T, o serve.Options, change ...func(*servetest.Server)) server {
	t.Helper()
	return server{servetest.Start(t, "../testdata", o, change...)}
}

// result is any response or event.
type result struct {
	Status  int `json:"-"`
	Choices []choice
	Usage   *usage
	Data    []struct{ Embedding json.RawMessage }
	Error   struct{ Message, Type, Param, Code string }
}

type choice struct {
	Index          int
	Text           string
	Message, Delta message
	LogProbs       json.RawMessage
	Finish         string `json:"finish_reason"`
}

type message struct {
	Role, Content string
	Calls         []struct {
		ID       string
		Function struct{ Name, Arguments string }
	} `json:"tool_calls"`
}

type usage struct {
	Prompt     int `json:"prompt_tokens"`
	Completion int `json:"completion_tokens"`
	Total      int `json:"total_tokens"`
	Details    struct {
		Cached int `json:"cached_tokens"`
	} `json:"prompt_tokens_details"`
}

// open sends a body, with headers that are names and values by turns.
func (s server) open(ctx context.Context, path, body string, headers ...string) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, s.URL+path, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	return s.Client().Do(request)
}

// read returns a response's value, or its events and whether [DONE] came after them.
func read(response *http.Response) (results []result, done bool, err error) {
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	text, done := strings.CutSuffix(string(body), "data: [DONE]\n\n")
	for event := range strings.SplitSeq(strings.TrimSpace(text), "\n\n") {
		r := result{Status: response.StatusCode}
		err = cmp.Or(err, json.Unmarshal([]byte(strings.TrimPrefix(event, "data: ")), &r))
		results = append(results, r)
	}
	return results, done, err
}

// ask sends an object's members. If the answer is a stream, it returns all its events added up.
func (s server) ask(ctx context.Context, path, members string) (whole result, err error) {
	response, err := s.open(ctx, path, "{"+members+"}")
	if err != nil {
		return whole, err
	}
	events, done, err := read(response)
	if !done {
		return events[len(events)-1], err
	}
	for _, event := range events {
		whole.Status, whole.Usage = event.Status, event.Usage
		for _, c := range event.Choices {
			for len(whole.Choices) <= c.Index {
				whole.Choices = append(whole.Choices, choice{Index: len(whole.Choices)})
			}
			sum := &whole.Choices[c.Index]
			sum.Text, sum.Finish, sum.LogProbs = sum.Text+c.Text, sum.Finish+c.Finish, c.LogProbs
			m := &sum.Message
			m.Role, m.Content, m.Calls = m.Role+c.Delta.Role, m.Content+c.Delta.Content, append(m.Calls, c.Delta.Calls...)
		}
	}
	return whole, err
}

// ok is ask for a request that must succeed.
func (s server) ok(t *testing.T, path, members string) result {
	t.Helper()
	r, err := s.ask(t.Context(), path, members)
	require.NoError(t, err)
	require.Zero(t, r.Error)
	require.Equal(t, http.StatusOK, r.Status)
	return r
}

// bothWays runs a test with the members that ask for a whole response, and with those that ask for a stream.
func bothWays(t *testing.T, test func(t *testing.T, way string)) {
	t.Run("whole", func(t *testing.T) { test(t, `"stream": false, `) })
	t.Run("streamed", func(t *testing.T) { test(t, `"stream": true, "stream_options": {"include_usage": true}, `) })
}

func marshal(t *testing.T, value any) string {
	t.Helper()
	text, err := json.Marshal(value)
	require.NoError(t, err)
	return string(text)
}
