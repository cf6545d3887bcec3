package hub

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"
)

// A networkError is a failure that may pass.
type networkError struct {
	host  string
	cause error
}

func (e *networkError) Error() string {
	return fmt.Sprintf("%s cannot be reached (%v): check the connection, HTTPS_PROXY and HF_ENDPOINT, then try again", e.host, e.cause)
}

func (e *networkError) Unwrap() error { return e.cause }

// A statusError is the hub's refusal of a request.
type statusError struct {
	status        int
	code, message string // the hub's own; mirrors give neither

	wait       time.Duration // before asking again
	waitStated bool
	found      bool // the hub had the file, and the refusal is from where it redirected to
}

func (c *client) refusal(resp *http.Response) error {
	err := &statusError{
		status: resp.StatusCode, code: resp.Header.Get("X-Error-Code"), message: resp.Header.Get("X-Error-Message"),
		found: header(resp.Request.Response, "X-Repo-Commit") != "",
	}
	err.wait, err.waitStated = askedWait(resp.Header)
	if err.status >= http.StatusInternalServerError || err.status == http.StatusTooManyRequests || err.status == http.StatusRequestTimeout {
		return &networkError{c.endpoint.Host, err}
	}
	return err
}

func (e *statusError) Error() string {
	text := fmt.Sprintf("HTTP %d %s", e.status, http.StatusText(e.status))
	if e.message != "" {
		text += fmt.Sprintf(", %q", e.message)
	}
	if e.wait > 0 {
		text += fmt.Sprintf(", with a wait of %v", e.wait)
	}
	return text
}

func (e *statusError) mayBeAbsentFile() bool {
	return e.status == http.StatusNotFound && (e.code == "EntryNotFound" || e.code == "" && !e.found)
}

// ErrUnknown matches the error for a name under which the hub offers nothing.
var ErrUnknown = errors.New("no such model")

// unknown is an ErrUnknown with its own message and cause.
type unknown struct{ error }

func (unknown) Is(target error) bool { return target == ErrUnknown }
func (u unknown) Unwrap() error      { return u.error }

// explain adds the remedy to a refusal.
func (r *Repo) explain(err error) error {
	page := r.client.endpoint.JoinPath(r.name).Redacted()
	switch refusal, refused := errors.AsType[*statusError](err); {
	case !refused:
	case refusal.code == "GatedRepo":
		return fmt.Errorf("%s is gated: accept its terms at %s, then set HF_TOKEN to a token of that account (%w)", r.name, page, err)
	case refusal.code == "RevisionNotFound":
		return fmt.Errorf("%s has no branch, tag or commit %q: see %s (%w)", r.name, r.wanted(), page, err)
	case refusal.message == "Invalid credentials in Authorization header":
		return fmt.Errorf("the hub rejected the token: renew or remove HF_TOKEN or the saved token (%w)", err)
	case refusal.status == http.StatusUnauthorized, refusal.status == http.StatusForbidden, refusal.status == http.StatusNotFound:
		// The hub answers 401 for a model that does not exist, to hide which are private.
		advice := "check the spelling"
		if !strings.Contains(r.name, "/") {
			advice = "give it as OWNER/NAME, check the spelling"
		}
		return unknown{fmt.Errorf("there is no folder %s, and %s offers no model of that name at revision %s: "+
			"%s, or set HF_TOKEN if it is private (%w)", r.name, r.client.endpoint.Host, r.wanted(), advice, err)}
	}
	return fmt.Errorf("%s: %w", r.name, err)
}
