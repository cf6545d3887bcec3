package main

import (
	"context"
	"encoding/json"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// startServing runs the command until the test ends.
func startServing(t *testing.T, args ...string) (s serving) {
	t.Helper()
	stdout, pipe := io.Pipe()
	status := make(chan int)
	go func() {
		code := run(t.Context(), append([]string{"serve", "--addr=127.0.0.1:0", "--device=cpu", "--json"}, args...), pipe, t.Output())
		pipe.Close()
		status <- code
	}()
	t.Cleanup(func() { assert.Zero(t, <-status) })
	require.NoError(t, json.NewDecoder(stdout).Decode(&s))
	return s
}

func postStatus(t *testing.T, url, key, body string) int {
	t.Helper()
	request, err := http.NewRequest(http.MethodPost, url, strings.NewReader(body))
	require.NoError(t, err)
	request.Header.Set("Authorization", "Bearer "+key)
	response, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	defer response.Body.Close()
	return response.StatusCode
}

func TestServeTakesEitherKindOfModelOrBoth(t *testing.T) {
	t.Setenv(keyVariable, "")
	const llama, bert = tinyModels + "llama", tinyModels + "bert"
	for _, c := range []struct {
		args, names    []string
		writes, embeds int
	}{
		{[]string{"--model", llama}, []string{llama}, 200, 400},
		{[]string{"--model", bert}, []string{bert}, 400, 200},
		{[]string{"--model", llama, "--name=small", "--embedding-model", bert, "--context=2"}, []string{"small", bert}, 400, 200},
	} {
		s := startServing(t, c.args...)
		assert.Equal(t, c.names, s.Models)
		assert.Equal(t, c.writes, postStatus(t, s.URL+"/completions", "", `{"prompt": "abc", "max_tokens": 1}`), c.args)
		assert.Equal(t, c.embeds, postStatus(t, s.URL+"/embeddings", "", `{"input": "abc"}`), c.args)
	}
}

func TestServeTakesItsKeyFromAFileOrElseTheEnvironment(t *testing.T) {
	t.Setenv(keyVariable, "barley")
	for key, flag := range map[string]string{"barley": "--api-key-file=", "sesame": "--api-key-file=" + fileOf(t, "sesame\n")} {
		s := startServing(t, "--model", tinyModels+"bert", flag)
		for _, sent := range []string{"", "barley", "sesame"} {
			assert.Equal(t, sent != key, postStatus(t, s.URL+"/embeddings", sent, `{"input": "a"}`) == http.StatusUnauthorized, sent)
		}
	}
}

func TestServeExplainsMistakesBeforeItLoadsAModel(t *testing.T) {
	t.Setenv(keyVariable, "")
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer taken.Close()
	for flag, want := range map[string]string{
		"--addr=:0":                         "needs an API key",
		"--addr=0.0.0.0:0":                  "needs an API key",
		"--addr=[::]:0":                     "needs an API key",
		"--addr=":                           "needs an API key",
		"--addr=8080":                       "HOST:PORT",
		"--api-key-file=" + fileOf(t, "\n"): "no API key",
		"--addr=" + taken.Addr().String():   "another --addr",
		"--parallel=-1":                     "negative",
	} {
		o := reprise(t, "serve", "--model", t.TempDir(), flag)
		assert.NotZero(t, o.status, flag)
		assert.Contains(t, o.stderr, want, flag)
	}
}

func TestServeNamesItsDevice(t *testing.T) {
	assert.Contains(t, reprise(t, "serve", "--model", t.TempDir(), "--addr=127.0.0.1:0", "--device=cpu").stderr, "The device is cpu (")
}

func TestDrainingLetsRequestsFinishAndCancelsThoseThatAreLate(t *testing.T) {
	for want, drain := range map[string]time.Duration{"finished": time.Minute, "cancelled": 0} {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		require.NoError(t, err)
		finish, ended := make(chan struct{}), make(chan error)
		handler := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			_ = http.NewResponseController(w).Flush()
			select {
			case <-finish:
				_, _ = io.WriteString(w, "finished")
			case <-r.Context().Done():
				_, _ = io.WriteString(w, "cancelled")
			}
		})
		ctx, terminate := context.WithCancel(t.Context())
		go func() { ended <- serveUntil(ctx, listener, handler, drain, slog.New(slog.DiscardHandler)) }()
		response, err := http.Get("http://" + listener.Addr().String())
		require.NoError(t, err)

		terminate()
		require.Eventually(t, func() bool { return listener.(*net.TCPListener).SetDeadline(time.Time{}) != nil }, time.Minute, time.Millisecond, "it is closed")
		if drain > 0 {
			require.False(t, unsaved.TryLock(), "a signal would end the process")
			close(finish)
		}
		body, err := io.ReadAll(response.Body)
		require.NoError(t, err)
		require.NoError(t, response.Body.Close())
		assert.Equal(t, []any{want, drain > 0}, []any{string(body), <-ended == nil})
	}
}
