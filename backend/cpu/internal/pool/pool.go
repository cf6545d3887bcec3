// Package pool shares the tasks of short parallel jobs among a fixed number of
// threads.
//
// A step of a plan may last a few microseconds, which is less than it takes to
// wake a sleeping thread. So helpers poll for the next job for a short while
// before they sleep, and exit when they have slept for long. The caller works
// too and waits only for tasks that were started, never for a helper to
// arrive, so a job finishes promptly even when there are more threads than
// cores.
//
// A thread that sleeps is often woken on the core of its waker, above all in a virtual
// machine, and the two then take turns for milliseconds until the system parts them.
// So between the jobs of one plan threads poll for longer, and on Linux a helper that
// finds itself on the caller's core moves to another.
package pool

import (
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/reprise/reprise/internal/event"
)

const (
	pollTime = 200 * time.Microsecond // how long a thread polls before it sleeps
	busyTime = 4 * time.Millisecond   // the same, while more work is expected
	idleTime = 50 * time.Millisecond  // how long a helper sleeps before it exits
)

// Job is a number of independent tasks.
type Job interface {
	// Do runs one task. Tasks that run at once have different threads, which
	// count from 0.
	Do(thread, task int)
}

// Pool runs one job at a time. Its methods must not be called concurrently.
type Pool struct {
	job    Job
	shares []share
	_      [64]byte

	jobs    atomic.Uint32 // how many have been published
	closed  atomic.Bool
	_       [64]byte
	busy    atomic.Bool // see SetBusy
	_       [64]byte
	pending atomic.Int32 // tasks not yet finished
	waiting atomic.Bool  // the caller sleeps, or is about to, on done
	done    chan struct{}

	caller  waiter
	helpers []helper
	running sync.WaitGroup
}

// share is the run of tasks that one thread starts with. Its owner takes them
// from the front and idle threads from the back, so that from one job to the
// next a thread tends to keep the data that is in its cache.
type share struct {
	tasks atomic.Uint64 // the first in the low half, and the end in the high
	_     [56]byte
}

// The states of a helper.
const (
	absent = iota
	awake
	asleep
)

type helper struct {
	state atomic.Int32
	wake  chan struct{}
	timer *time.Timer
	waiter
	main func() // made once, so that starting the helper allocates nothing
}

// New returns a pool of so many threads, the caller's included. It starts none.
func New(threads int) *Pool {
	p := &Pool{
		shares:  make([]share, threads),
		helpers: make([]helper, threads-1),
		done:    make(chan struct{}, 1),
	}
	for i := range p.helpers {
		h := &p.helpers[i]
		h.wake = make(chan struct{}, 1)
		h.main = func() { p.help(h, i+1) }
	}
	return p
}

// Run does the job's tasks 0 to tasks-1, and returns when all are done.
func (p *Pool) Run(job Job, tasks int) {
	threads := min(tasks, len(p.shares))
	if threads <= 1 {
		for task := range tasks {
			job.Do(0, task)
		}
		return
	}
	p.job = job
	p.pending.Store(int32(tasks))
	for i := range threads {
		first := uint64(i) * uint64(tasks) / uint64(threads)
		end := uint64(i+1) * uint64(tasks) / uint64(threads)
		p.shares[i].tasks.Store(end<<32 | first)
	}
	p.jobs.Add(1)
	p.rouse(p.helpers[:threads-1])
	p.work(0)
	p.wait()
	p.job = nil
}

// SetBusy says whether jobs are following one another closely, so that it pays
// to keep the threads awake between them.
func (p *Pool) SetBusy(busy bool) { p.busy.Store(busy) }

// Close stops the helpers and waits for them.
func (p *Pool) Close() {
	p.closed.Store(true)
	p.jobs.Add(1)
	for i := range p.helpers {
		if h := &p.helpers[i]; h.state.CompareAndSwap(asleep, awake) {
			h.wake <- struct{}{}
		}
	}
	p.running.Wait()
}

func (p *Pool) rouse(helpers []helper) {
	core := int32(unknown)
	for i := range helpers {
		h := &helpers[i]
		if h.state.Load() == awake {
			continue
		}
		if core == unknown {
			core = currentCore()
		}
		h.avoid.Store(core)
		if h.state.CompareAndSwap(asleep, awake) {
			h.wake <- struct{}{}
		} else if h.state.CompareAndSwap(absent, awake) {
			p.running.Add(1)
			go h.main()
		}
	}
}

// work does tasks until none is left to start. A job cannot end while a task
// is unfinished, so whoever has taken one may read p.job.
func (p *Pool) work(thread int) {
	finished := int32(0)
	for i := range p.shares {
		s := &p.shares[(thread+i)%len(p.shares)]
		for {
			task, ok := s.take(i == 0)
			if !ok {
				break
			}
			p.job.Do(thread, task)
			finished++
		}
	}
	if finished > 0 && p.pending.Add(-finished) == 0 && p.waiting.Swap(false) {
		p.done <- struct{}{}
	}
}

func (s *share) take(front bool) (task int, ok bool) {
	for {
		old := s.tasks.Load()
		first, end := uint32(old), uint32(old>>32)
		switch {
		case first == end:
			return 0, false
		case front && s.tasks.CompareAndSwap(old, old+1):
			return int(first), true
		case !front && s.tasks.CompareAndSwap(old, old-1<<32):
			return int(end - 1), true
		}
	}
}

// wait returns when the helpers have finished the tasks that they took.
func (p *Pool) wait() {
	// A helper that finished the job before this one may signal late, so a
	// signal is only a reason to look again.
	for !p.poll(&p.caller, func() bool { return p.pending.Load() == 0 }) {
		p.waiting.Store(true)
		if p.pending.Load() != 0 || !p.waiting.Swap(false) {
			<-p.done
			core := currentCore()
			for i := range p.helpers {
				p.helpers[i].avoid.Store(core)
			}
		}
	}
}

func (p *Pool) help(h *helper, thread int) {
	defer p.running.Done()
	for {
		seen := p.jobs.Load()
		if p.closed.Load() {
			return
		}
		h.makeWay()
		p.work(thread)
		published := func() bool { return p.jobs.Load() != seen }
		if !p.poll(&h.waiter, published) && !h.sleep(published) {
			return
		}
	}
}

// sleep waits to be roused, and reports false if the helper is to exit instead.
func (h *helper) sleep(published func() bool) bool {
	if h.timer == nil {
		h.timer = time.NewTimer(idleTime)
	}
	timer := h.timer
	timer.Reset(idleTime)
	h.state.Store(asleep)
	if published() && h.state.CompareAndSwap(asleep, awake) {
		return true
	}
	select {
	case <-h.wake:
		return true
	case <-timer.C:
	}
	if h.state.CompareAndSwap(asleep, absent) {
		return false
	}
	<-h.wake
	return true
}

// poll reports whether ready became true before it was time to sleep. It yields
// now and then, in case the goroutine that it waits for has no processor.
func (p *Pool) poll(w *waiter, ready func() bool) bool {
	var start, last time.Time
	for {
		for range 8192 {
			if ready() {
				return true
			}
		}
		now := event.Now()
		if start.IsZero() {
			start = now
		} else if now.Sub(start) > pollTime && (!p.busy.Load() || !w.spend(last, now)) {
			return false
		}
		last = now
		runtime.Gosched()
		w.makeWay()
	}
}

// waiter is the state of a thread that polls.
type waiter struct {
	allowance

	// avoid is the caller's core, if it or this helper has just been woken. It is used once, since threads move.
	avoid atomic.Int32
}

// unknown stands for no core.
const unknown = 0

// makeWay moves a helper off the caller's core.
func (w *waiter) makeWay() {
	if core := w.avoid.Swap(unknown); core != unknown && core == currentCore() {
		leaveCore(core)
	}
}

// allowance limits a thread's polling beyond pollTime to busyTime at once, and to a small share of
// its time. That is all that is lost where threads outnumber cores, and the one awaited is not running.
type allowance struct{ repaid time.Time }

// spend records some polling, and reports whether there may be more.
func (a *allowance) spend(from, to time.Time) bool {
	const share = 8 // one part in so many
	if a.repaid.Before(from) {
		a.repaid = from
	}
	a.repaid = a.repaid.Add(share * min(to.Sub(from), pollTime)) // for any longer, it had lost its core
	return a.repaid.Sub(to) < (share-1)*busyTime
}
