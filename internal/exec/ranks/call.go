package ranks

import (
	"context"
	"errors"
)

// Call is one call of a function, by a process that is in a job. Once it has sent
// anything, it succeeds on all ranks or on none. Its methods do nothing if it is nil.
type Call struct {
	job      *Job
	function string

	attempt *attempt // since the first collective, or the first after a Commit
	failure error    // of that attempt, on this rank
	quiet   bool     // the other ranks need not hear of a failure outside an attempt
}

type callKey struct{}

// Begin starts a call of the function that all ranks know by a name. It must be ended.
func (j *Job) Begin(ctx context.Context, function string) (context.Context, *Call) {
	c := &Call{job: j, function: function}
	return context.WithValue(ctx, callKey{}, c), c
}

// CallOf returns the call that ctx belongs to, or nil.
func CallOf(ctx context.Context) *Call {
	if Current() == nil {
		return nil
	}
	c, _ := ctx.Value(callKey{}).(*Call)
	return c
}

// Alone notes that the call is known to have no collective.
func (c *Call) Alone() {
	if c != nil {
		c.quiet = true
	}
}

// Uncommitted reports whether the call has sent something, and so needs a Commit.
func (c *Call) Uncommitted() bool { return c != nil && c.attempt != nil }

func (c *Call) post(r *request) *request {
	if c.attempt == nil {
		c.attempt = new(attempt)
	}
	r.attempt, r.function = c.attempt, c.function
	return c.job.post(r)
}

// Commit waits for the ranks' votes, and returns nil if the call has failed on none.
// A vote cannot be taken back, so the wait cannot be cancelled.
func (c *Call) Commit() error {
	if !c.Uncommitted() {
		return nil
	}
	if c.failure == nil {
		c.failure = c.post(&request{what: "the end of a call", where: c.function}).wait()
	}
	if c.failure == nil {
		c.attempt, c.quiet = nil, true
	}
	return c.failure
}

// Fail makes the call fail on all ranks, if it has sent anything. It does not wait for them.
func (c *Call) Fail(err error) {
	if c.Uncommitted() && c.failure == nil {
		c.failure = err
		c.post(&request{kind: failing, failure: err})
	}
}

// End ends a call that is about to return err, and returns what it must return instead.
func (c *Call) End(err error) error {
	switch {
	case err == nil:
		return c.Commit()
	case c.Uncommitted():
		c.Fail(err)
	case c != nil && !c.quiet:
		c.job.post(&request{kind: missing, function: c.function, failure: err})
	}
	return err
}

// ErrPanicked is what to end a call with that does not return.
var ErrPanicked = errors.New("the function panicked")
