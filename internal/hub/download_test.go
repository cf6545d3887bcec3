package hub

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func assertWeights(t *testing.T, repo *Repo) {
	t.Helper()
	assert.True(t, weights == content(t, repo, "model.safetensors"), "the weights differ")
}

func sendStart(w http.ResponseWriter) {
	w.Header().Set("Content-Length", fmt.Sprint(len(weights)))
	_, _ = io.WriteString(w, weights[:1000])
	w.(http.Flusher).Flush()
}

func TestBrokenConnectionResumes(t *testing.T) {
	for name, c := range map[string]struct {
		answer http.HandlerFunc
		resume string
	}{
		"dropped": {func(w http.ResponseWriter, _ *http.Request) { sendStart(w) }, "bytes=1000-"},
		"stalled": {func(w http.ResponseWriter, r *http.Request) { sendStart(w); <-r.Context().Done() }, "bytes=1000-"},
		"busy":    {func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusTooManyRequests) }, ""},
	} {
		t.Run(name, func(t *testing.T) {
			s := serve(t)
			if name == "stalled" {
				t.Setenv("HF_HUB_DOWNLOAD_TIMEOUT", "1")
			}
			s.onDownload(1, c.answer)
			assertWeights(t, open(t, model))
			assert.Equal(t, []string{"", c.resume}, s.downloads())
		})
	}
}

func TestCancelledDownloadResumesInTheNextRun(t *testing.T) {
	s := serve(t)
	s.onDownload(1, func(w http.ResponseWriter, r *http.Request) { sendStart(w); <-r.Context().Done() })
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	repo, err := openServed(model, func(p Progress) {
		if p.Done == 1000 {
			cancel()
		}
	})
	require.NoError(t, err)
	_, err = repo.File(ctx, "model.safetensors")
	require.ErrorIs(t, err, context.Canceled)
	assert.NoFileExists(t, s.cache.blob(weightsETag))
	assert.NoFileExists(t, s.cache.snapshot(first, "model.safetensors"))

	var reports []Progress
	repo, err = openServed(model, func(p Progress) { reports = append(reports, p) })
	require.NoError(t, err)
	assertWeights(t, repo)
	assert.Equal(t, []string{"", "bytes=1000-"}, s.downloads())
	assert.Greater(t, reports[0].Done, int64(1000))
	assert.Equal(t, Progress{"model.safetensors", 1e6, 1e6}, reports[len(reports)-1])
}

func TestWhateverAnEarlierRunLeftGivesTheRightFile(t *testing.T) {
	for name, c := range map[string]struct {
		left        string
		ignoreRange int32
		want        []string
	}{
		"all of it":     {left: weights},
		"a wrong start": {left: "xyz", want: []string{"bytes=3-", ""}},
		"too much":      {left: weights + "x", want: []string{""}},
		"no ranges":     {left: "012", ignoreRange: 1, want: []string{"bytes=3-"}},
	} {
		t.Run(name, func(t *testing.T) {
			s := serve(t)
			s.onDownload(c.ignoreRange, func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, weights) })
			writeFile(t, s.cache.blob(weightsETag)+".incomplete", c.left)
			assertWeights(t, open(t, model))
			assert.Equal(t, c.want, s.downloads())
		})
	}
}

func TestWrongContentNeverLands(t *testing.T) {
	for want, body := range map[string]string{
		"its hash is":                 strings.Replace(weights, "5", "6", 1),
		"it has 999999 bytes":         weights[1:],
		"more than the 1000000 bytes": weights + "x",
	} {
		s := serve(t)
		s.onDownload(1, func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, body) })
		assert.ErrorContains(t, failure(t, model, "model.safetensors"), want)
		assert.NoFileExists(t, s.cache.blob(weightsETag))
		assertWeights(t, open(t, model))
	}

	s := serve(t)
	s.change(func() {
		s.intercept = func(w http.ResponseWriter, r *http.Request) bool {
			if r.Method == http.MethodGet {
				_, _ = io.WriteString(w, "jello\n")
			}
			return r.Method == http.MethodGet
		}
	})
	assert.ErrorContains(t, failure(t, model, "config.json"), "its hash is")
}

func TestDownloadThatGetsNoFurtherGivesUp(t *testing.T) {
	s := serve(t)
	s.onDownload(100, func(w http.ResponseWriter, _ *http.Request) { sendStart(w) })
	err := failure(t, model, "model.safetensors")
	assert.ErrorContains(t, err, "try again")
	assert.NotErrorIs(t, err, ErrAbsent)
	assert.Len(t, s.downloads(), 1+maxTries)
}

func TestProcessesShareOneDownload(t *testing.T) {
	const child = "REPRISE_TEST_HUB_CHILD"
	if os.Getenv(child) != "" {
		assertWeights(t, open(t, model))
		return
	}
	s := serve(t)
	s.onDownload(1, func(w http.ResponseWriter, _ *http.Request) {
		sendStart(w)
		time.Sleep(300 * time.Millisecond) // lets the others reach the lock
		_, _ = io.WriteString(w, weights[1000:])
	})
	t.Setenv(child, "1")
	var children []*exec.Cmd
	for range 4 {
		cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
		cmd.Stdout = t.Output()
		require.NoError(t, cmd.Start())
		children = append(children, cmd)
	}
	for _, cmd := range children {
		assert.NoError(t, cmd.Wait())
	}
	assert.Len(t, s.downloads(), 1)
}

func TestWaitingForALockCanBeCancelled(t *testing.T) {
	s := serve(t)
	lock, err := s.cache.lock(t.Context(), weightsETag)
	require.NoError(t, err)
	defer lock.Close()
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	_, err = open(t, model).File(ctx, "model.safetensors")
	assert.ErrorIs(t, err, context.DeadlineExceeded)
	assert.Empty(t, s.downloads())
}
