package hub

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"regexp"
	"strconv"
	"time"
)

const (
	// maxTries is the most attempts in a row that make no progress.
	maxTries = 6
	// maxUnanswered is the most attempts to get a file's metadata when no server answers.
	// It is lower so that a machine with no network is soon told.
	maxUnanswered = 2

	// maxWait is the longest that the hub may ask for. Its rate limits count over five minutes.
	maxWait = 5 * time.Minute
	// maxQuiet is the longest wait that is not logged.
	maxQuiet = 10 * time.Second
)

// backOff waits before another try, if that might help after so many have failed.
// If it would not, it returns the error to give up with.
func (c *client) backOff(ctx context.Context, tries int, failure error) (again bool, err error) {
	var down *networkError
	if !errors.As(failure, &down) || tries >= maxTries {
		return false, failure
	}
	wait := min(time.Second<<tries/2, 8*time.Second)
	if answer, ok := errors.AsType[*statusError](failure); ok && answer.waitStated {
		wait = answer.wait
	}
	if wait > maxWait {
		return false, failure
	} else if wait > maxQuiet {
		slog.WarnContext(ctx, "reprise: the hub is busy, and has asked for a wait", "host", down.host, "wait", wait)
	}
	err = c.sleep(ctx, wait)
	return err == nil, err
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err()
}

// spentLimit matches the hub's RateLimit header when no requests remain. It has
// the seconds until there are more.
var spentLimit = regexp.MustCompile(`;\s*r=0\s*;\s*t=(\d+)`)

// askedWait returns how long a response says to wait, if it says.
func askedWait(h http.Header) (wait time.Duration, stated bool) {
	text := h.Get("Retry-After")
	if limit := spentLimit.FindStringSubmatch(h.Get("RateLimit")); limit != nil && text == "" {
		text = limit[1]
	}
	if seconds, err := strconv.ParseUint(text, 10, 32); err == nil || errors.Is(err, strconv.ErrRange) {
		return time.Duration(seconds) * time.Second, true
	}
	until, err := http.ParseTime(text)
	if err != nil {
		return 0, false
	}
	now, err := http.ParseTime(h.Get("Date")) // the two clocks may disagree
	if err != nil {
		now = time.Now()
	}
	return max(until.Sub(now), 0), true
}
