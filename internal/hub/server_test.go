package hub

import (
	"context"
	"crypto/sha1"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

const model = "owner/model"

var (
	first   = strings.Repeat("a", 40)
	second  = strings.Repeat("b", 40)
	weights = strings.Repeat("0123456789", 100_000)
	commits = map[string]map[string]string{
		first:  {"config.json": "hello\n", "sub dir/a#b.json": "old", "empty": "", "model.safetensors": weights},
		second: {"config.json": "newer", "sub dir/a#b.json": "new"},
	}
	weightsETag = fmt.Sprintf("%x", sha256.Sum256([]byte(weights)))
)

// An interceptor answers a request in the server's place, or returns false.
type interceptor func(http.ResponseWriter, *http.Request) bool

// A server behaves as the hub does: it redirects to itself for small files, and
// to a store on another port for large ones.
type server struct {
	hub, store *httptest.Server
	cache      cache

	mu        sync.Mutex
	branches  map[string]string
	mirror    bool // gives a bare 404 for anything it lacks
	intercept interceptor
	requests  []request
	waits     []time.Duration // that the client would have slept
}

type request struct {
	toStore            bool
	method, auth, span string
}

// serve starts a server, and points the environment at it and at an empty cache.
func serve(t *testing.T) *server {
	s := &server{branches: map[string]string{"main": first, "refs/pr/1": second}}
	mux := http.NewServeMux()
	mux.HandleFunc("/owner/{name}/resolve/{revision}/{file...}", s.resolve)
	mux.HandleFunc("/content/{commit}/{file...}", func(w http.ResponseWriter, r *http.Request) {
		content := commits[r.PathValue("commit")][r.PathValue("file")]
		w.Header().Set("ETag", fmt.Sprintf(`W/"%x"`, sha1.Sum(fmt.Appendf(nil, "blob %d\x00%s", len(content), content))))
		http.ServeContent(w, r, "", time.Time{}, strings.NewReader(content))
	})
	s.hub, s.store = s.start(t, mux, false), s.start(t, mux, true)

	home := t.TempDir()
	clearEnvironment(t)
	t.Setenv("HF_ENDPOINT", s.hub.URL+"/")
	t.Setenv("HF_HOME", home)
	s.cache = newCache(filepath.Join(home, "hub"), model)
	serving = s
	t.Cleanup(func() { serving = nil })
	return s
}

// serving is the server that the environment points at, if any.
var serving *server

// openServed is Open, for a repo whose waits are only noted, by that server.
func openServed(model string, progress func(Progress)) (*Repo, error) {
	repo, err := Open(model, progress)
	if s := serving; err == nil && repo.client != nil && s != nil {
		repo.client.sleep = func(ctx context.Context, d time.Duration) error {
			s.change(func() { s.waits = append(s.waits, d) })
			return ctx.Err()
		}
	}
	return repo, err
}

func clearEnvironment(t *testing.T) {
	for _, entry := range os.Environ() {
		name, _, _ := strings.Cut(entry, "=")
		for _, prefix := range []string{"HF_", "HUGGING", "TRANSFORMERS_", "XDG_CACHE_HOME"} {
			if strings.HasPrefix(name, prefix) {
				t.Setenv(name, "")
			}
		}
	}
}

func (s *server) start(t *testing.T, handler http.Handler, store bool) *httptest.Server {
	started := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		s.requests = append(s.requests, request{store, r.Method, r.Header.Get("Authorization"), r.Header.Get("Range")})
		intercept := s.intercept
		s.mu.Unlock()
		if intercept == nil || !intercept(w, r) {
			handler.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(started.Close)
	return started
}

func (s *server) resolve(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	refuse := func(status int, code string) {
		w.Header().Set("X-Error-Code", code)
		if s.mirror {
			clear(w.Header())
			status = http.StatusNotFound
		}
		w.WriteHeader(status)
	}
	commit, name := r.PathValue("revision"), r.PathValue("file")
	if head, ok := s.branches[commit]; ok {
		commit = head
	}
	content, ok := commits[commit][name]
	_, escaped, _ := strings.Cut(strings.SplitN(r.URL.EscapedPath(), "/resolve/", 2)[1], "/")
	w.Header().Set("X-Repo-Commit", commit)
	switch {
	case r.PathValue("name") == "gated":
		refuse(http.StatusUnauthorized, "GatedRepo")
	case r.PathValue("name") != "model":
		refuse(http.StatusUnauthorized, "")
	case commits[commit] == nil:
		refuse(http.StatusNotFound, "RevisionNotFound")
	case !ok:
		refuse(http.StatusNotFound, "EntryNotFound")
	case content == weights:
		w.Header().Set("X-Linked-Etag", `"`+weightsETag+`"`)
		w.Header().Set("X-Linked-Size", fmt.Sprint(len(content)))
		http.Redirect(w, r, s.store.URL+"/content/"+commit+"/"+escaped, http.StatusFound)
	default:
		http.Redirect(w, r, "/content/"+commit+"/"+escaped, http.StatusTemporaryRedirect)
	}
}

// change alters the server between requests.
func (s *server) change(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f()
}

// onDownload answers the first so many requests for the weights' content.
func (s *server) onDownload(times int32, answer http.HandlerFunc) {
	var calls atomic.Int32
	s.change(func() {
		s.intercept = func(w http.ResponseWriter, r *http.Request) bool {
			if r.URL.Path != "/content/"+first+"/model.safetensors" || calls.Add(1) > times {
				return false
			}
			answer(w, r)
			return true
		}
	})
}

// drain returns the requests since its last call.
func (s *server) drain() (requests []request) {
	s.change(func() { requests, s.requests = s.requests, nil })
	return requests
}

// downloads returns the Range of each request to the store since the last drain.
func (s *server) downloads() (spans []string) {
	for _, r := range s.drain() {
		if r.toStore {
			spans = append(spans, r.span)
		}
	}
	return spans
}

func open(t *testing.T, model string) *Repo {
	t.Helper()
	repo, err := openServed(model, nil)
	require.NoError(t, err)
	return repo
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(data)
}

func content(t *testing.T, repo *Repo, name string) string {
	t.Helper()
	path, err := repo.File(t.Context(), name)
	require.NoError(t, err)
	return readFile(t, path)
}

func failure(t *testing.T, model, name string) error {
	t.Helper()
	repo, err := openServed(model, nil)
	if err == nil {
		_, err = repo.File(t.Context(), name)
	}
	require.Error(t, err)
	return err
}

func writeFile(t *testing.T, path, content string) {
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
}
