package serve

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"time"
)

const (
	// leastRate is the bytes a second that a client must read, give or take its timeout.
	leastRate = 64 << 10
	// lingerTime is how long a client may go on sending a body that has been refused.
	lingerTime = 5 * time.Second
)

var errClientGone = errors.New("the client has stopped reading")

// A response is one JSON value, or a stream of server-sent events. It sets the connection's
// deadlines itself, since a server's WriteTimeout would either cut long streams or be of no use.
// A wrapper of the ResponseWriter may hide those, which is why their errors are dropped.
type response struct {
	w       http.ResponseWriter
	control *http.ResponseController
	timeout time.Duration
	unread  bool // the request has a body that has not been read to its end

	mu        sync.Mutex    // the choices of a request write their own events
	credit    time.Duration // how much longer the client may keep us waiting
	streaming bool
	gone      bool
}

func newResponse(w http.ResponseWriter, r *http.Request, timeout time.Duration) *response {
	out := &response{w: w, control: http.NewResponseController(w), timeout: timeout, credit: timeout, unread: r.ContentLength != 0}
	_ = out.control.SetWriteDeadline(time.Time{})
	if out.unread {
		_ = out.control.SetReadDeadline(time.Now().Add(timeout))
	}
	return out
}

// bodyWasRead lifts the deadline, whose passing would cancel the request.
func (r *response) bodyWasRead() {
	r.unread = false
	_ = r.control.SetReadDeadline(time.Time{})
}

// close discards the rest of a body that was refused. Many clients send all of it before they read, and
// would get a reset connection in place of the answer. It then bounds what the server writes after the handler.
func (r *response) close(request *http.Request) {
	if r.gone {
		return
	}
	if r.unread && request.ProtoMajor == 1 && r.control.SetReadDeadline(time.Now().Add(min(lingerTime, r.timeout))) == nil {
		_, _ = io.Copy(io.Discard, request.Body)
	}
	_ = r.control.SetWriteDeadline(time.Now().Add(r.timeout))
}

func (r *response) header() http.Header { return r.w.Header() }

func (r *response) begin(status int, contentType string) {
	r.header().Set("Content-Type", contentType)
	r.header().Set("X-Content-Type-Options", "nosniff")
	r.header().Set("Cache-Control", "no-store")
	if r.unread {
		r.header().Set("Connection", "close") // or else the server would wait for the rest before it answers
		_ = r.control.EnableFullDuplex()
	}
	r.w.WriteHeader(status)
}

// send writes the whole response.
func (r *response) send(status int, value any) error {
	body, err := encode("", value)
	if err != nil {
		return err
	}
	r.header().Set("Content-Length", strconv.Itoa(len(body)))
	r.begin(status, "application/json")
	return r.write(body)
}

// event writes an event. The status goes with the first, so a failure before it still has its own.
func (r *response) event(value any) error {
	line, err := encode("data: ", value)
	if err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.streaming {
		r.streaming = true
		r.header().Set("X-Accel-Buffering", "no") // for nginx
		r.begin(http.StatusOK, "text/event-stream")
	}
	return r.write(append(line, '\n'))
}

// done ends a stream that has succeeded.
func (r *response) done() error { return r.write([]byte("data: [DONE]\n\n")) }

// fail writes an error, as the last event if the stream has begun. There is nobody to tell if that fails.
func (r *response) fail(e *apiError) {
	switch {
	case r.gone:
		return
	case r.streaming:
		_ = r.event(e)
		return
	case e.status == http.StatusTooManyRequests:
		r.header().Set("Retry-After", "1")
	case e.status == http.StatusUnauthorized:
		r.header().Set("WWW-Authenticate", "Bearer")
	}
	_ = r.send(e.status, e)
}

// write gives the client credit for each byte, and charges it for the time that it takes.
// One that reads a trickle therefore runs out as one that reads nothing does.
func (r *response) write(data []byte) error {
	for piece := range slices.Chunk(data, leastRate) {
		if r.gone {
			break
		}
		deadline := time.Now().Add(r.credit + time.Duration(len(piece))*time.Second/leastRate)
		_ = r.control.SetWriteDeadline(deadline)
		_, err := r.w.Write(piece)
		if err == nil {
			err = r.control.Flush()
		}
		r.gone = err != nil && !errors.Is(err, http.ErrNotSupported)
		r.credit = min(time.Until(deadline), r.timeout)
	}
	if r.gone {
		return errClientGone
	}
	_ = r.control.SetWriteDeadline(time.Time{}) // HTTP/2 would reset an idle stream at it
	return nil
}

// encode returns a line of JSON after a prefix.
func encode(prefix string, value any) ([]byte, error) {
	line := bytes.NewBufferString(prefix)
	encoder := json.NewEncoder(line)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return line.Bytes(), err
}
