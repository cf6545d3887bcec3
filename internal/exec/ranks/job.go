// Package ranks is what the processes of one job say to each other: collectives,
// and the votes that make a call one transaction among them. It knows no MPI.
// Package dist gives it a [Transport], and the engine and the optimizers find the
// job through [Current], so they link none.
//
// One goroutine serves a queue of requests, in order. Each begins with a round, in
// which all ranks swap a short header (round.go). So a rank that has failed, or that
// wants another collective, is noticed by all the others at the same point, before any data moves.
package ranks

import (
	"errors"
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

// Transport moves bytes among the ranks. All ranks make the same calls, with the same
// sizes, from one thread. A failure ends the process.
type Transport interface {
	Rank() int
	Size() int

	// Piece returns the most bytes that one call moves: a multiple of 8.
	Piece() int

	// AllGather returns every rank's part, joined. What it and Shift return is
	// aligned for any element, and lasts until the next call.
	AllGather(part []byte) []byte

	// Shift sends bytes to the next rank of the ring, and returns so many from the one before.
	Shift(send []byte, receive int) []byte

	// Broadcast fills data with the root's.
	Broadcast(data []byte, root int)

	Close()
}

// Placement is a rank's share of its machine.
type Placement struct {
	LocalRank, LocalSize int // among the ranks on this machine
	Threads              int
}

// Job is this process's part in a job of several.
type Job struct {
	Rank, Size int
	Placement

	staging staging

	mu     sync.Mutex
	filled sync.Cond
	queue  []*request
	closed bool

	// These belong to the goroutine that serves the queue.
	transport Transport
	missed    map[string]missed // see round.go
	broken    error
}

var current atomic.Pointer[Job]

// Current returns the job that the process has joined, or nil if it works alone.
func Current() *Job { return current.Load() }

// MakeCurrent makes j the job of the process, for good.
func (j *Job) MakeCurrent() { current.Store(j) }

// ErrClosed is from a collective after Close.
var ErrClosed = errors.New("this rank has left its job; call Close only at the end")

// Start opens a transport on a thread of its own, which then serves the job.
func Start(open func() (Transport, error)) (*Job, error) {
	j := &Job{missed: make(map[string]missed)}
	j.filled.L = &j.mu
	opened := make(chan error)
	go func() {
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		t, err := open()
		if err != nil {
			opened <- err
			return
		}
		j.transport, j.Rank, j.Size = t, t.Rank(), t.Size()
		opened <- nil
		j.serve()
	}()
	if err := <-opened; err != nil {
		return nil, err
	}
	return j, nil
}

// request is one entry of the queue.
type request struct {
	kind    requestKind
	what    string // which must be the same on all ranks
	where   string // which need not
	skip    bool   // it is a collective whose condition is false
	failure error  // of a failing or a missing request

	function string   // whose call it belongs to, if any
	attempt  *attempt // likewise
	move     func()   // moves the data, if the ranks agree

	done chan struct{}
	err  error
}

type requestKind uint8

const (
	working requestKind = iota // a collective or a vote
	failing                    // ends the others' part in what this rank has failed at
	missing                    // says that a call failed before its first request
	leaving
)

// attempt is a run of requests that stand or fall together. The serving goroutine owns it.
type attempt struct {
	joined bool // one of them has been served
	err    error
}

// post queues r, and returns it.
func (j *Job) post(r *request) *request {
	r.done = make(chan struct{})
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.closed {
		r.err = ErrClosed
		close(r.done)
		return r
	}
	j.queue, j.closed = append(j.queue, r), r.kind == leaving
	j.filled.Signal()
	return r
}

func (r *request) wait() error {
	<-r.done
	return r.err
}

// next waits for a request, and says whether another follows it.
func (j *Job) next() (r *request, more bool) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for len(j.queue) == 0 {
		j.filled.Wait()
	}
	r, j.queue[0], j.queue = j.queue[0], nil, j.queue[1:]
	return r, len(j.queue) > 0
}

// closeTimeout is how long Close waits for the transport to close. The ranks have
// finished by then, so a library that hangs there must not hold their machines.
const closeTimeout = 5 * time.Second

func (j *Job) serve() {
	for {
		r, more := j.next()
		a := r.attempt
		if r.kind == missing {
			j.miss(r.function, failureOf(j.Rank, r.failure))
		}
		switch {
		case j.broken != nil:
			r.err = j.broken
		case a != nil && a.err != nil:
			r.err = a.err
		case r.kind == missing && more: // the next round tells of it
		default:
			if r.err = j.agree(r); r.err == nil && r.move != nil && !r.skip {
				r.move()
			}
		}
		if a != nil {
			a.joined, a.err = true, r.err
		}
		if r.kind == leaving {
			done := sync.OnceFunc(func() { close(r.done) })
			defer time.AfterFunc(closeTimeout, done).Stop()
			j.transport.Close()
			done()
			return
		}
		close(r.done)
	}
}

// Agree returns nil if every rank gives it nil. Otherwise it returns err or, if that
// is nil, another rank's as a *Failure. All ranks must give the same what.
func (j *Job) Agree(what string, err error) error {
	if err != nil {
		_ = j.post(&request{kind: failing, failure: err}).wait() // the rank's own failure comes first
		return err
	}
	return j.post(&request{what: what}).wait()
}

// Gather returns every rank's data, which may be of any length. All ranks must give the same what.
func (j *Job) Gather(what string, data []byte) (all [][]byte, err error) {
	err = j.post(&request{what: what, move: func() { all = j.gatherUneven(data) }}).wait()
	return all, err
}

// Close waits for the other ranks to call it, and closes the transport. If they
// want more of this one instead, they get the error that it returns.
func (j *Job) Close() error {
	if err := j.post(&request{kind: leaving, what: "the end of its work"}).wait(); !errors.Is(err, ErrClosed) {
		return err
	}
	return nil
}
