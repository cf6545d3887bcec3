package serve_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/internal/test/servetest"
	"github.com/reprise/reprise/internal/test/vktest"
	"github.com/reprise/reprise/models/serve"
)

// held starts a stream that [servetest.Hold] stops after its first event.
func (s server) held(t *testing.T) *http.Response {
	t.Helper()
	response, err := s.open(t.Context(), chats, `{"stream": true, "max_tokens": 20, `+hi+`, `+endless+`}`, "Hold", "1")
	require.NoError(t, err)
	require.Equal(t, http.StatusOK, response.StatusCode)
	return response
}

// dial sends the start of a request, and leaves the connection to the test.
func (s server) dial(t *testing.T, length int, body string) net.Conn {
	t.Helper()
	conn, err := net.Dial("tcp", s.Listener.Addr().String())
	require.NoError(t, err)
	t.Cleanup(func() { conn.Close() })
	require.NoError(t, conn.SetDeadline(time.Now().Add(time.Minute)))
	_, err = fmt.Fprintf(conn, "POST %s HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%s", chats, length, body)
	require.NoError(t, err)
	return conn
}

func statusOn(t *testing.T, conn net.Conn) int {
	t.Helper()
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	require.NoError(t, err)
	defer response.Body.Close()
	return response.StatusCode
}

func TestAFullQueueIsRefusedAndAHangUpLeavesIt(t *testing.T) {
	hold, _ := servetest.Hold()
	s := start(t, serve.Options{Parallel: 1, MaxRequests: 2}, hold)
	running := s.held(t)
	const body = `{"max_tokens": 1, ` + hi + `}`
	waiting := s.dial(t, len(body), body)
	s.Await(t, 2)
	assert.Equal(t, servetest.Health{Requests: 2, Generating: 1, Pages: 1}, s.Health(""))

	refused, err := s.open(t.Context(), chats, body)
	require.NoError(t, err)
	require.NoError(t, refused.Body.Close())
	assert.Equal(t, []any{http.StatusTooManyRequests, "1"}, []any{refused.StatusCode, refused.Header.Get("Retry-After")})

	require.NoError(t, waiting.Close())
	s.Await(t, 1)
	waiting = s.dial(t, len(body), body)
	s.Await(t, 2)
	require.NoError(t, running.Body.Close())
	assert.Equal(t, http.StatusOK, statusOn(t, waiting))
}

func TestARefusalDoesNotWaitForTheBody(t *testing.T) {
	s := start(t, serve.Options{MaxBodyBytes: 1000, ClientTimeout: time.Hour})
	assert.Equal(t, http.StatusRequestEntityTooLarge, statusOn(t, s.dial(t, 1001, "")))
}

func TestARefusalReachesAClientThatSendsAllBeforeItReads(t *testing.T) {
	const size = 16 << 20 // more than the connection's buffers hold
	for status, o := range map[int]serve.Options{http.StatusRequestEntityTooLarge: {}, http.StatusUnauthorized: {APIKey: "sesame"}} {
		assert.Equal(t, status, statusOn(t, start(t, o).dial(t, size, strings.Repeat(" ", size))))
	}
}

func TestBodiesThatStallTakeNoPlaceAndBoundedMemory(t *testing.T) {
	s := start(t, serve.Options{MaxRequests: 8, MaxBodyBytes: 1000, ClientTimeout: time.Hour})
	answered := func() bool {
		r, err := s.ask(t.Context(), chats, `"max_tokens": 1, `+hi+strings.Repeat(" ", 900))
		return err == nil && r.Status == http.StatusOK
	}
	var stalled []net.Conn
	for len(stalled) < 200 && answered() {
		stalled = append(stalled, s.dial(t, 1000, strings.Repeat(" ", 999)))
	}
	assert.True(t, len(stalled) >= 62 && len(stalled) < 200, "there is room for 64, and a request was refused after %d", len(stalled))
	for _, conn := range stalled {
		require.NoError(t, conn.Close())
	}
	require.Eventually(t, answered, time.Minute, time.Millisecond)
}

func TestAClientThatStallsIsDropped(t *testing.T) {
	s := start(t, serve.Options{ClientTimeout: 200 * time.Millisecond}, func(s *servetest.Server) {
		s.Config.ConnState = func(conn net.Conn, _ http.ConnState) { _ = conn.(*net.TCPConn).SetWriteBuffer(4096) }
	})
	assert.Equal(t, http.StatusRequestTimeout, statusOn(t, s.dial(t, 100, "{")))

	const megabytes = `{"stream": true, "n": 128, "logprobs": true, "top_logprobs": 20, ` + hi + `, ` + endless + `}`
	conn := s.dial(t, len(megabytes), megabytes)
	_, err := conn.Read(make([]byte, 1))
	require.NoError(t, err)
	s.Await(t, 0)
	assert.Zero(t, s.Health(""))
}

func TestTimeInTheQueueIsNotChargedToTheClient(t *testing.T) {
	const timeout = 200 * time.Millisecond
	hold, _ := servetest.Hold()
	s := start(t, serve.Options{Parallel: 1, ClientTimeout: timeout}, hold)
	running := s.held(t)
	const body = `{"max_tokens": 1, ` + hi + `}`
	waiting := s.dial(t, len(body), body)
	s.Await(t, 2)
	time.Sleep(timeout + timeout/2)
	require.NoError(t, running.Body.Close())
	assert.Equal(t, http.StatusOK, statusOn(t, waiting))
}

func TestAFailureInMidStreamIsItsLastEventAndNoPromptIsLogged(t *testing.T) {
	hold, release := servetest.Hold()
	s := start(t, serve.Options{}, hold)
	response := s.held(t)
	require.NoError(t, s.Engine.Close())
	release()
	events, done, err := read(response)
	require.NoError(t, err)
	assert.False(t, done)
	assert.Equal(t, "server_error", events[len(events)-1].Error.Type)

	r, err := s.ask(t.Context(), completions, `"stream": true, "prompt": "a secret"`)
	require.NoError(t, err)
	health, _ := s.call(t, "GET", "/health", nil, nil)
	assert.Equal(t, []int{503, 503}, []int{r.Status, health.Status})
	log := s.TakeLog()
	assert.Contains(t, log, "closed")
	assert.NotContains(t, log, "secret")
}

// Each of the clients that stay must get the text that transformers gives alone.
func TestManyClientsSomeOfWhichHangUpLeaveNothingBehind(t *testing.T) {
	const clients = 64
	duration := time.Second
	if vktest.Long() {
		duration = time.Minute
	}
	s := start(t, serve.Options{})
	s.ok(t, chats, hi+`, "n": 8, "max_tokens": 4`) // so that the engine has started its threads
	s.ok(t, embeddings, `"input": "a"`)
	goroutines := runtime.NumGoroutine()

	var group sync.WaitGroup
	var answered, hungUp atomic.Int64
	end := time.Now().Add(duration)
	for client := range clients {
		group.Go(func() {
			rng := rand.New(rand.NewPCG(1, uint64(client)))
			for ok := true; ok; ok = time.Now().Before(end) && !t.Failed() {
				if client%3 == 0 {
					s.hangUp(t.Context(), rng)
					hungUp.Add(1)
				} else {
					s.stay(t, rng)
					answered.Add(1)
				}
			}
		})
	}
	group.Wait()
	t.Logf("%d requests were answered, and %d were hung up on", answered.Load(), hungUp.Load())

	s.Client().CloseIdleConnections()
	for limit := time.Now().Add(time.Minute); runtime.NumGoroutine() > goroutines && time.Now().Before(limit); {
		time.Sleep(10 * time.Millisecond)
	}
	assert.LessOrEqual(t, runtime.NumGoroutine(), goroutines)
	s.Await(t, 0)
	assert.Zero(t, s.Health(""))
}

func (s server) stay(t *testing.T, rng *rand.Rand) {
	greedy := fmt.Sprintf(`"stream": %t, "temperature": 0, "max_tokens": 32, `, rng.IntN(2) == 0)
	requests := []struct{ path, members, want string }{
		{chats, greedy + hi, s.Want.Chat.Text},
		{completions, greedy + `"n": 2, "prompt": "Café au lait"`, s.Want.Text.Text + s.Want.Text.Text},
		{embeddings, `"input": "a"`, ""},
	}
	request := requests[rng.IntN(len(requests))]
	r, err := s.ask(t.Context(), request.path, request.members)
	var got string
	for _, c := range r.Choices {
		got += c.Text + c.Message.Content
	}
	assert.NoError(t, err)
	assert.Equal(t, []any{http.StatusOK, "", request.want}, []any{r.Status, r.Error.Message, got})
}

// hangUp leaves a long request at any moment, or once some of its stream has come.
func (s server) hangUp(ctx context.Context, rng *rand.Rand) {
	stream := rng.IntN(2) == 0
	if !stream {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, time.Duration(rng.IntN(100))*time.Millisecond)
		defer cancel()
	}
	body := fmt.Sprintf(`{"stream": %t, "n": %d, "max_tokens": 200, "prompt": "%0*d", %s}`, stream, 1+rng.IntN(3), 1+rng.IntN(150), rng.IntN(5), endless)
	if response, err := s.open(ctx, completions, body); err == nil {
		_, _ = io.CopyN(io.Discard, response.Body, rng.Int64N(2000))
		response.Body.Close()
	}
}
