package serve

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/reprise/reprise/engine"
)

type handler struct {
	Options
	models  []Model
	created int64

	bodyBytes atomic.Int64        // of the requests in hand, and of those that are arriving
	requests  atomic.Int64        // that have arrived whole, and have not ended
	parsers   *semaphore.Weighted // parsing and tokenizing take several times a body's memory
	slots     *semaphore.Weighted // one for each text that is being generated, or request being embedded
	broken    atomic.Bool         // the engine will never work again
}

// New returns a handler that serves the models. It expects the paths /v1/… and /health;
// to mount it beneath a prefix, use [http.StripPrefix].
func New(o Options, models ...Model) (http.Handler, error) {
	if err := o.fillIn(); err != nil {
		return nil, err
	}
	if len(models) == 0 {
		return nil, errors.New("serve: there is no model to serve")
	}
	for i, m := range models {
		if m.name == "" || slices.ContainsFunc(models[:i], func(other Model) bool { return other.name == m.name }) {
			return nil, fmt.Errorf("serve: each model needs a name of its own, and one has %q", m.name)
		}
	}
	return &handler{
		Options: o, models: slices.Clone(models), created: time.Now().Unix(),
		parsers: semaphore.NewWeighted(int64(max(runtime.GOMAXPROCS(0), 4))),
		slots:   semaphore.NewWeighted(int64(o.Parallel)),
	}, nil
}

// An endpoint reads a request's parameters and checks all of them, so that the client's
// mistakes are answered before it waits for a slot. It reports those through the object.
type endpoint func(*handler, *object) answer

// An answer does the work of a request.
type answer func(context.Context, *response) error

var endpoints = map[string]endpoint{
	"/v1/chat/completions": (*handler).chat,
	"/v1/completions":      (*handler).complete,
	"/v1/embeddings":       (*handler).embed,
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	out := newResponse(w, r, h.ClientTimeout)
	defer out.close(r)
	if err := recovering(func() error { return h.route(out, r) }); err != nil {
		out.fail(h.explain(r.Context(), err))
	}
}

func (h *handler) route(out *response, r *http.Request) error {
	path, denial := r.URL.Path, h.authorize(r)
	// An orchestrator's probe has no key, so it learns the status alone.
	if denial != nil && (path != "/health" || h.APIKey == "") {
		return denial
	}
	var handle func() error
	methods := []string{http.MethodGet, http.MethodHead}
	switch name, isModel := strings.CutPrefix(path, "/v1/models/"); {
	case endpoints[path] != nil:
		methods, handle = []string{http.MethodPost}, func() error { return h.post(out, r, endpoints[path]) }
	case path == "/health":
		handle = func() error { return h.health(out, denial == nil) }
	case path == "/v1/models":
		handle = func() error { return h.listModels(out) }
	case isModel:
		handle = func() error { return h.showModel(out, name) }
	default:
		return refuse(http.StatusNotFound, "unknown_url",
			"there is nothing at %.80q; this server has /v1/chat/completions, /v1/completions, /v1/embeddings, /v1/models and /health", path)
	}
	if !slices.Contains(methods, r.Method) {
		out.header().Set("Allow", strings.Join(methods, ", "))
		return refuse(http.StatusMethodNotAllowed, "method_not_allowed", "this path takes %s", methods[0])
	}
	return handle()
}

// post takes a request through its stages. It joins the queue only once its body
// has come, so that clients who send slowly keep nobody out.
func (h *handler) post(out *response, r *http.Request, prepare endpoint) error {
	full := refuse(http.StatusTooManyRequests, "rate_limit_exceeded", "the server has its limit of %d requests in hand; try again soon", h.MaxRequests)
	if h.requests.Load() >= int64(h.MaxRequests) {
		return full
	}
	body, release, err := h.readBody(out, r)
	defer release()
	if err != nil {
		return err
	}
	defer h.requests.Add(-1)
	if h.requests.Add(1) > int64(h.MaxRequests) {
		return full
	}

	var work answer
	if err := holding(r.Context(), h.parsers, func() error {
		request := parseRequest(body)
		work = prepare(h, request)
		return request.err()
	}); err != nil {
		return err
	}
	return work(r.Context(), out)
}

// holding waits for its turn to call f.
func holding(ctx context.Context, turns *semaphore.Weighted, f func() error) error {
	if err := turns.Acquire(ctx, 1); err != nil {
		return err
	}
	defer turns.Release(1)
	return f()
}

// recovering makes a panic the failure of one request. On a goroutine of ours it would end the process.
func recovering(f func() error) (err error) {
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("panic: %v\n%s", p, debug.Stack())
		}
	}()
	return f()
}

// explain returns what a client is told of an error. The details of the server's own go to the log alone.
func (h *handler) explain(ctx context.Context, err error) *apiError {
	if refusal, ok := errors.AsType[*apiError](err); ok {
		return refusal
	}
	if ctx.Err() != nil || errors.Is(err, errClientGone) { // only the server's cancelling leaves anyone to read this
		return refuse(http.StatusServiceUnavailable, "cancelled", "the server cancelled the request, as it does when it shuts down; try again")
	}
	h.Logger.ErrorContext(ctx, "a request failed", "error", err)
	switch {
	case errors.Is(err, engine.ErrDeviceLost), errors.Is(err, engine.ErrClosed):
		h.broken.Store(true)
		return errBroken
	case errors.Is(err, engine.ErrOutOfMemory):
		return refuse(http.StatusServiceUnavailable, "out_of_memory", "the server is out of memory; try again, or with a shorter text")
	}
	return refuse(http.StatusInternalServerError, "internal_error", "the server failed; its log has the cause")
}

var errBroken = refuse(http.StatusServiceUnavailable, "device_lost", "the server has lost its device, and must be restarted")

func (h *handler) health(out *response, authorized bool) error {
	if h.broken.Load() {
		return errBroken
	}
	report := map[string]any{"status": "ok"}
	if authorized {
		var texts, pages, maxPages int
		for _, m := range h.models {
			if m.language != nil {
				o := m.language.generator.Occupancy()
				texts, pages, maxPages = texts+o.Requests, pages+o.Pages, maxPages+o.MaxPages
			}
		}
		report["requests"], report["generating"], report["pages"], report["max_pages"] = h.requests.Load(), texts, pages, maxPages
	}
	return out.send(http.StatusOK, report)
}
