package hub

import (
	"context"
	"maps"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

// refuse answers the first so many requests of one method.
func (s *server) refuse(method string, times int32, status int, h http.Header) {
	var calls atomic.Int32
	s.change(func() {
		s.intercept = func(w http.ResponseWriter, r *http.Request) bool {
			if r.Method != method || calls.Add(1) > times {
				return false
			}
			maps.Copy(w.Header(), h)
			w.WriteHeader(status)
			return true
		}
	})
}

func TestABusyHubIsAskedAgainWhenItSays(t *testing.T) {
	for name, c := range map[string]struct {
		status int
		header http.Header
		waits  []time.Duration // in seconds
	}{
		"429":        {429, nil, []time.Duration{1}},
		"503":        {503, nil, []time.Duration{1}},
		"for long":   {502, nil, []time.Duration{1, 2, 4, 8, 8}},
		"seconds":    {429, http.Header{"Retry-After": {"9"}}, []time.Duration{9, 9}},
		"a date":     {503, http.Header{"Date": {"Wed, 21 Oct 2015 07:28:00 GMT"}, "Retry-After": {"Wed, 21 Oct 2015 07:28:09 GMT"}}, []time.Duration{9}},
		"a past one": {503, http.Header{"Retry-After": {"Wed, 21 Oct 2015 07:28:09 GMT"}}, []time.Duration{0}},
		"RateLimit":  {429, http.Header{"Ratelimit": {`"resolvers";r=0;t=7`}}, []time.Duration{7}},
		"nonsense":   {429, http.Header{"Retry-After": {"-3"}}, []time.Duration{1}},
	} {
		for i := range c.waits {
			c.waits[i] *= time.Second
		}
		for _, method := range []string{http.MethodHead, http.MethodGet} {
			t.Run(name+"/"+method, func(t *testing.T) {
				s := serve(t)
				s.refuse(method, int32(len(c.waits)), c.status, c.header)
				assert.Equal(t, "hello\n", content(t, open(t, model), "config.json"))
				assert.Equal(t, c.waits, s.waits)
			})
		}
	}
}

func TestAHubThatStaysBusyIsAnError(t *testing.T) {
	for wait, c := range map[string]struct {
		want  string
		tries int
	}{"1": {"HTTP 429", maxTries}, "3600": {"with a wait of 1h0m0s", 1}, "99999999999999999999": {"with a wait of", 1}} {
		s := serve(t)
		s.refuse(http.MethodHead, 100, http.StatusTooManyRequests, http.Header{"Retry-After": {wait}})
		assert.ErrorContains(t, failure(t, model, "config.json"), c.want)
		assert.Len(t, s.drain(), c.tries)
	}
}

func TestWaitingForABusyHubCanBeCancelled(t *testing.T) {
	s := serve(t)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	repo := open(t, model)
	repo.client.sleep = func(ctx context.Context, _ time.Duration) error {
		cancel()
		return sleep(ctx, time.Hour)
	}
	s.refuse(http.MethodHead, 1, http.StatusTooManyRequests, nil)
	_, err := repo.File(ctx, "config.json")
	assert.ErrorIs(t, err, context.Canceled)
}
