package serve

import (
	"errors"
	"io"
	"net/http"
	"os"
)

// readBody returns a request's body, which counts against the handler's memory until release is called.
func (h *handler) readBody(out *response, r *http.Request) (body []byte, release func(), err error) {
	in := &bodyReader{handler: h, body: r.Body}
	release = func() { h.bodyBytes.Add(-in.size) }
	if r.ContentLength > h.MaxBodyBytes {
		return nil, release, h.tooLarge()
	}
	body, err = io.ReadAll(in)
	_, refused := errors.AsType[*apiError](err)
	switch {
	case err == nil:
		out.bodyWasRead()
	case errors.Is(err, os.ErrDeadlineExceeded):
		err = refuse(http.StatusRequestTimeout, "request_timeout", "the body did not come within %v", h.ClientTimeout)
	case !refused:
		err = refuse(http.StatusBadRequest, "invalid_body", "the body is cut short or malformed")
	}
	return body, release, err
}

func (h *handler) tooLarge() error {
	return refuse(http.StatusRequestEntityTooLarge, "request_too_large", "the body is over the limit of %d bytes", h.MaxBodyBytes)
}

// bodyReader counts bytes as they come, so a length that is only declared takes nothing from others.
type bodyReader struct {
	handler *handler
	body    io.Reader
	size    int64
}

func (b *bodyReader) Read(p []byte) (int, error) {
	h := b.handler
	n, err := b.body.Read(p)
	b.size += int64(n)
	switch held := h.bodyBytes.Add(int64(n)); {
	case b.size > h.MaxBodyBytes:
		err = h.tooLarge()
	case held/heldBodies > h.MaxBodyBytes:
		err = refuse(http.StatusTooManyRequests, "rate_limit_exceeded", "the server has too many large requests in hand; try again soon")
	}
	return n, err
}
