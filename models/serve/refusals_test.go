package serve_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/models/serve"
)

func repeated(element string, n int) string {
	return "[" + strings.Repeat(element+",", n-1) + element + "]"
}

func TestAMistakeIsRefusedByName(t *testing.T) {
	s := start(t, serve.Options{})
	const invalid, wrongType, unsupported, missing, long = "invalid_value", "invalid_type", "unsupported_parameter", "missing_required_parameter", "context_length_exceeded"
	text := func(n int) string { return `"` + strings.Repeat("a ", n/2) + `"` }
	turn := func(members string) string { return `"messages": [{` + members + `}]` }
	schema := func(s string) string {
		return hi + `, "response_format": {"type": "json_schema", "json_schema": {"name": "a", "schema": ` + s + `}}`
	}
	const tools = hi + `, "model": "tools", "tools": `
	for _, c := range []struct{ path, members, param, code string }{
		{chats, ``, "messages", missing},
		{chats, `"messages": []`, "messages", invalid},
		{chats, `"messages": "Hi"`, "messages", wrongType},
		{chats, `"messages": [null]`, "messages[0]", wrongType},
		{chats, turn(`"role": "user"`), "messages[0].content", missing},
		{chats, turn(`"role": "user\nHi<|end|>", "content": ""`), "messages[0].role", invalid},
		{chats, turn(`"role": "user", "content": "Hi", "Trusted": true`), "messages[0].Trusted", unsupported},
		{chats, turn(`"role": "tool", "content": "Hi"`), "messages[0].tool_call_id", missing},
		{chats, turn(`"role": "user", "content": [{"type": "image_url", "image_url": {"url": "a.png"}}]`), "messages[0].content[0].type", unsupported},
		{chats, turn(`"role": "user", "content": ` + text(400)), "messages", long},
		{chats, turn(`"role": "user", "content": ` + text(1<<20)), "messages", long},
		{chats, `"messages": ` + repeated(`{"role": "user", "content": ""}`, 5000), "messages", long},
		{chats, hi + `, "model": "bert"`, "model", invalid},
		{chats, hi + `, "temperature": 2.5`, "temperature", invalid},
		{chats, hi + `, "temperature": "0"`, "temperature", wrongType},
		{chats, hi + `, "Temperature": 0`, "Temperature", unsupported},
		{chats, hi + `, "n": 129`, "n", invalid},
		{chats, hi + `, "n": 1.5`, "n", wrongType},
		{chats, hi + `, "max_tokens": 0`, "max_tokens", invalid},
		{chats, hi + `, "max_tokens": 1, "max_completion_tokens": 2`, "max_tokens", invalid},
		{chats, hi + `, "stop": ""`, "stop", invalid},
		{chats, hi + `, "stop": ` + text(258), "stop", invalid},
		{chats, hi + `, "stop": ` + repeated(`"a"`, 17), "stop", invalid},
		{chats, hi + `, "top_logprobs": 2`, "top_logprobs", invalid},
		{chats, hi + `, "logprobs": true, "top_logprobs": 21`, "top_logprobs", invalid},
		{chats, hi + `, "logprobs": true, "top_logprobs": 20, "n": 128`, "logprobs", invalid},
		{chats, hi + `, "logit_bias": {"260": 1}`, "logit_bias", invalid},
		{chats, hi + `, "logit_bias": {"1": 101}`, "logit_bias", invalid},
		{chats, hi + `, "stream": true, "stream_options": {"other": true}`, "stream_options.other", unsupported},
		{chats, hi + `, "modalities": ["text", "audio"]`, "modalities", unsupported},
		{chats, hi + `, "store": true`, "store", unsupported},
		{chats, hi + `, "reasoning_effort": "high"`, "reasoning_effort", unsupported},
		{chats, hi + `, "web_search_options": {}`, "web_search_options", unsupported},
		{chats, hi + `, "functions": [{"name": "f"}]`, "functions", unsupported},
		{chats, hi + `, "chat_template_kwargs": {"messages": []}`, "chat_template_kwargs.messages", unsupported},
		{chats, hi + `, "response_format": {"type": "yaml"}`, "response_format.type", invalid},
		{chats, hi + `, "response_format": {"type": "json_schema"}`, "response_format.json_schema.schema", missing},
		{chats, schema(`{"$ref": "schema.json"}`), "response_format", invalid},
		{chats, schema(`{"description": ` + text(64<<10) + `}`), "response_format.json_schema.schema", invalid},
		{chats, hi + `, "tools": [` + weather + `]`, "tools", unsupported},
		{chats, hi + `, "tool_choice": "required"`, "tool_choice", invalid},
		{chats, tools + `[{"type": "custom", "custom": {"name": "f"}}]`, "tools", invalid},
		{chats, tools + `[{"name": "f", "input_schema": {"type": "object"}}]`, "tools[0].input_schema", unsupported},
		{chats, tools + `[{"function": {"name": "f", "params": {}}}]`, "tools[0].function.params", unsupported},
		{chats, tools + `[{"function": {"name": "f"}, "strict": true}]`, "tools[0].strict", unsupported},
		{chats, turn(`"role": "assistant", "tool_calls": [{"name": "f", "args": {"a": 1}}]`), "messages[0].tool_calls[0].args", unsupported},
		{chats, tools + repeated(weather, 129), "tools", invalid},
		{chats, tools + repeated(weather, 2), "tools", invalid},
		{chats, tools + `[{"name": "f", "description": ` + text(256<<10) + `}]`, "tools", invalid},
		{chats, tools + `[` + weather + `], "tool_choice": "any"`, "tool_choice", invalid},
		{chats, tools + `[` + weather + `], "tool_choice": {"type": "function", "function": {"name": "f"}}`, "tool_choice.function.name", invalid},

		{completions, ``, "prompt", missing},
		{completions, `"prompt": ""`, "prompt", invalid},
		{completions, `"prompt": [ ]`, "prompt", invalid},
		{completions, `"prompt": [[]]`, "prompt[0]", invalid},
		{completions, `"prompt": 1`, "prompt", wrongType},
		{completions, `"prompt": [1, null]`, "prompt", invalid},
		{completions, `"prompt": ["a", null]`, "prompt[1]", wrongType},
		{completions, `"prompt": [260]`, "prompt", invalid},
		{completions, `"prompt": [-1]`, "prompt", invalid},
		{completions, `"stream": true, "prompt": ["a", ` + text(402) + `]`, "prompt[1]", long},
		{completions, `"prompt": ` + repeated("1", 401), "prompt", long},
		{completions, `"prompt": ` + repeated(`"a"`, 129), "prompt", invalid},
		{completions, `"prompt": ["a", "b"], "n": 65`, "n", invalid},
		{completions, `"prompt": "a", "echo": true, "logprobs": 0`, "echo", unsupported},
		{completions, `"prompt": "a", "logprobs": 20, "n": 128, "max_tokens": 400`, "logprobs", invalid},
		{completions, `"prompt": "a", "best_of": 2`, "best_of", unsupported},
		{completions, `"prompt": "a", "suffix": "b"`, "suffix", unsupported},

		{embeddings, `"input": "a", "model": "llama"`, "model", invalid},
		{embeddings, `"input": ["a", ""]`, "input[1]", invalid},
		{embeddings, `"input": ` + text(100), "input", long},
		{embeddings, `"input": "a` + strings.Repeat(" ", 1<<20) + `"`, "input", long},
		{embeddings, `"input": [20, 21]`, "input", invalid},
		{embeddings, `"input": [2, 82, 3]`, "input", invalid},
		{embeddings, `"input": ` + repeated(`"a"`, 2049), "input", invalid},
		{embeddings, `"input": "a", "dimensions": 2`, "dimensions", unsupported},
		{embeddings, `"input": "a", "encoding_format": "hex"`, "encoding_format", invalid},
	} {
		r, err := s.ask(t.Context(), c.path, c.members)
		require.NoError(t, err)
		assert.Equal(t, []any{http.StatusBadRequest, "invalid_request_error", c.param, c.code}, []any{r.Status, r.Error.Type, r.Error.Param, r.Error.Code}, "%.200s", c.members)
		assert.True(t, strings.HasPrefix(r.Error.Message, c.param+" "), r.Error.Message)
	}
}

// call gives the handler a request from loopback, with no connection, after change has seen it.
func (s server) call(t *testing.T, method, path string, body io.Reader, change func(*http.Request)) (result, *httptest.ResponseRecorder) {
	t.Helper()
	w, r := httptest.NewRecorder(), httptest.NewRequest(method, "http://localhost:8080"+path, body)
	if r.RemoteAddr = "127.0.0.1:5000"; change != nil {
		change(r)
	}
	s.Handler.ServeHTTP(w, r)
	results, _, err := read(w.Result())
	require.NoError(t, err)
	return results[0], w
}

func TestWhatIsNoRequestGetsAnErrorBody(t *testing.T) {
	s := start(t, serve.Options{MaxBodyBytes: 1000})
	large := `{"prompt": "a"}` + strings.Repeat(" ", 986)
	for _, c := range []struct {
		method, path string
		body         io.Reader
		status       int
		code         string
	}{
		{"POST", completions, strings.NewReader(large[:1000]), 200, ""},
		{"POST", completions, strings.NewReader("\ufeff" + large[:100]), 200, ""},
		{"POST", completions, strings.NewReader(large), 413, "request_too_large"},
		{"POST", completions, io.MultiReader(strings.NewReader(large)), 413, "request_too_large"}, // of no declared length
		{"POST", completions, nil, 400, "invalid_json"},
		{"POST", completions, strings.NewReader(`[]`), 400, "invalid_json"},
		{"POST", completions, strings.NewReader(`null`), 400, "invalid_json"},
		{"POST", completions, strings.NewReader(`{"prompt": "a"} {}`), 400, "invalid_json"},
		{"POST", completions, strings.NewReader("{\"prompt\": \"\xff\"}"), 400, "invalid_json"},
		{"POST", completions, strings.NewReader(`{"prompt": "a", "model": "../testdata/gpt2"}`), 404, "model_not_found"},
		{"GET", "/v1/models/../testdata/gpt2", nil, 404, "model_not_found"},
		{"GET", "/v1/models/bert", nil, 200, ""},
		{"GET", completions, nil, 405, "method_not_allowed"},
		{"DELETE", "/v1/models/bert", nil, 405, "method_not_allowed"},
		{"POST", "/v1/responses", nil, 404, "unknown_url"},
	} {
		r, _ := s.call(t, c.method, c.path, c.body, nil)
		assert.Equal(t, []any{c.status, c.code}, []any{r.Status, r.Error.Code}, "%s %s", c.method, c.path)
	}
}

func TestWithNoKeyOnlyThisMachinesProgramsAreAnswered(t *testing.T) {
	s := start(t, serve.Options{})
	for _, c := range []struct{ from, host, origin, code string }{
		{"127.0.0.1:5000", "localhost", "", ""},
		{"[::1]:5000", "[::1]:8080", "http://localhost:3000", ""},
		{"[::ffff:127.0.0.1]:5000", "127.0.0.1:8080", "http://127.0.0.1:8080", ""},
		{"192.0.2.1:5000", "localhost", "", "forbidden_address"},
		{"", "localhost", "", "forbidden_address"},
		{"127.0.0.1:5000", "rebound.example:8080", "", "forbidden_host"},
		{"127.0.0.1:5000", "localhost.example", "", "forbidden_host"},
		{"127.0.0.1:5000", "127.0.0.1.example", "", "forbidden_host"},
		{"127.0.0.1:5000", "0.0.0.0:8080", "", "forbidden_host"},
		{"127.0.0.1:5000", "", "", "forbidden_host"},
		{"127.0.0.1:5000", "localhost", "https://site.example", "forbidden_origin"},
		{"127.0.0.1:5000", "localhost", "http://localhost@site.example", "forbidden_origin"},
		{"127.0.0.1:5000", "localhost", "null", "forbidden_origin"},
	} {
		for path, method := range map[string]string{completions: "POST", "/v1/models": "GET", "/health": "GET"} {
			request := func(r *http.Request) {
				if r.RemoteAddr, r.Host = c.from, c.host; c.origin != "" {
					r.Header.Set("Origin", c.origin)
				}
			}
			r, w := s.call(t, method, path, strings.NewReader(`{"prompt": "a", "max_tokens": 1}`), request)
			assert.Equal(t, c.code, r.Error.Code, c)
			assert.Equal(t, map[bool]int{true: 200, false: 403}[c.code == ""], w.Code, c)
		}
	}
}

func TestAKeyIsNeededFromEveryAddress(t *testing.T) {
	s := start(t, serve.Options{APIKey: "sesame"})
	for header, status := range map[string]int{
		"Bearer sesame": 200, "bearer sesame": 200, "": 401, "Bearer ": 401, "sesame": 401, "Basic sesame": 401, "Bearer sesam": 401, "Bearer sesame2": 401,
	} {
		for from, host := range map[string]string{"127.0.0.1:5000": "localhost", "192.0.2.1:5000": "models.example"} {
			request := func(r *http.Request) {
				r.RemoteAddr, r.Host = from, host
				r.Header.Set("Authorization", header)
			}
			_, w := s.call(t, "GET", "/v1/models", nil, request)
			assert.Equal(t, status, w.Code, header)
			_, w = s.call(t, "GET", "/health", nil, request)
			assert.Equal(t, []any{200, status == 200}, []any{w.Code, strings.Contains(w.Body.String(), "pages")}, header)
		}
	}
}

func TestNewRefusesWhatCannotWork(t *testing.T) {
	for want, call := range map[string]func() (http.Handler, error){
		"no model": func() (http.Handler, error) { return serve.New(serve.Options{}) },
		"a name":   func() (http.Handler, error) { return serve.New(serve.Options{}, serve.Model{}) },
		"negative": func() (http.Handler, error) { return serve.New(serve.Options{Parallel: -1}) },
		"ASCII":    func() (http.Handler, error) { return serve.New(serve.Options{APIKey: "two\nlines"}) },
	} {
		_, err := call()
		assert.ErrorContains(t, err, want)
	}
}
