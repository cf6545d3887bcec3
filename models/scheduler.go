package models

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"
	"weak"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/models/internal/paging"
	"github.com/reprise/reprise/models/internal/sampling"
	"github.com/reprise/reprise/models/internal/watch"
	"github.com/reprise/reprise/tensor"
)

const (
	// prefillChunk is the most tokens of a prompt that one step takes. It bounds the
	// memory for temporaries, and the time until a cancellation is seen.
	prefillChunk = 256
	// sharedChunk is the most tokens of prompts between two decode steps, whose requests wait for them.
	sharedChunk = 64

	// A decode step waits a quarter of a step's time, within these bounds, for the requests of the one before.
	minPatience, maxPatience = 200 * time.Microsecond, 10 * time.Millisecond
)

// scheduler does continuous batching. A conversation queues a job whenever it needs the
// logits after its tokens. Steps run one at a time, and are by turns a decode step, with a
// token of each job that lacks only one, and a chunk of one prompt or a few short prompts.
//
// It has no goroutine. Each step is run by the caller of its first job, so one user pays for
// no handover. Tokens are chosen and consumed by the callers, between their jobs, so nothing
// runs ahead of a caller, and a slow one only misses some steps.
type scheduler struct {
	step *watch.Func[stepInput, sampling.Output]

	mu    sync.Mutex
	cache kvPool
	queue []*job // the one that has waited longest first
	busy  bool   // a step has been handed out, and has not ended

	requests int         // that have begun and not ended
	tickets  uint64      // that have been given
	expected []*sequence // had a job in a recent step, and are likely to queue another
	patience time.Duration

	decodedAt  time.Time // when the last decode step ended
	prefilled  int       // tokens since then, with their padding
	plannedFor int       // the pages of the pool that the step's plans are for

	timer, shrinker *time.Timer // call dispatch when a wait is over, and when the pool may shrink
}

// sequence is the scheduler's side of a conversation.
type sequence struct {
	paging.Text

	requests int       // above 1 if a caller feeds it between the tokens of a request
	ticket   uint64    // earlier requests have lower ones, and the better claim to pages
	queued   bool      // it has a job
	left     time.Time // when its last job ended, or it began to generate
	punctual bool      // its last job came soon after the one before
}

// A job asks for the prediction that follows some tokens.
type job struct {
	*sequence
	ids     []int32
	options sampling.Options
	wake    chan struct{}

	placed  bool   // it has all the pages that it needs
	alone   bool   // a step that it shared has failed
	running bool   // it is in the current step
	batch   *batch // the current step, if its caller is to run that

	done     bool
	computed int // the tokens that have gone through the model
	result   sampling.Prediction
	err      error
}

// A batch is the work of one step.
type batch struct {
	jobs []*job
	ends []int // how many of each job's tokens the KV cache has afterwards
	step *engine.Func[stepInput, sampling.Output]
	in   stepInput
}

// begin starts a request, which end ends. One that is generating will queue a job for each token.
func (s *scheduler) begin(seq *sequence, generating bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if seq.requests++; seq.requests == 1 {
		s.requests++
		s.tickets++
		seq.ticket = s.tickets
	}
	if generating {
		seq.left = time.Now()
	}
}

func (s *scheduler) end(seq *sequence, generating bool) {
	s.update(func() {
		if seq.requests--; seq.requests == 0 {
			s.requests--
		}
		if generating { // a caller of Feed may well be back
			s.forget(seq)
		}
	})
}

// truncate makes the KV cache forget all but the first n tokens of a sequence.
func (s *scheduler) truncate(seq *sequence, n int) { s.update(func() { s.cache.truncate(seq, n) }) }

// release gives back all of a sequence's pages.
func (s *scheduler) release(seq *sequence) {
	s.update(func() {
		s.cache.release(seq)
		s.forget(seq)
	})
}

// collect releases the sequence of a conversation that has been dropped, unless that has been done.
func (s *scheduler) collect(seq *sequence) {
	s.mu.Lock()
	held := s.cache.holders[seq]
	s.mu.Unlock()
	if held {
		s.release(seq)
	}
}

func (s *scheduler) forget(seq *sequence) {
	s.expected = slices.DeleteFunc(s.expected, func(other *sequence) bool { return other == seq })
}

// update makes a change that may let a step start.
func (s *scheduler) update(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
	s.dispatch()
}

// predict returns the prediction after a sequence's tokens, which must be released, and
// how many of them were in the KV cache already.
func (s *scheduler) predict(ctx context.Context, seq *sequence, ids []int32, o sampling.Options) (_ sampling.Prediction, reused int, _ error) {
	if err := ctx.Err(); err != nil {
		return sampling.Prediction{}, 0, err
	}
	j := &job{sequence: seq, ids: ids, options: o, wake: make(chan struct{}, 1)}
	s.mu.Lock()
	defer s.mu.Unlock()
	seq.queued, seq.punctual = true, time.Since(seq.left) < s.patience
	s.forget(seq)
	s.cache.truncate(seq, len(ids)-1) // no logits are kept, so the last token is always run
	s.queue = append(s.queue, j)
	s.dispatch()
	for !j.done {
		switch {
		case j.batch != nil:
			s.run(ctx, j.batch)
		case j.running:
			s.sleep(j, nil)
		case ctx.Err() != nil:
			s.finish(j, ctx.Err())
			s.dispatch()
		default:
			s.sleep(j, ctx.Done())
		}
	}
	return j.result, max(len(ids)-j.computed, 0), j.err
}

// sleep gives up the lock until a job is woken or cancelled.
func (s *scheduler) sleep(j *job, cancelled <-chan struct{}) {
	s.mu.Unlock()
	defer s.mu.Lock()
	select {
	case <-j.wake:
	case <-cancelled:
	}
}

func (j *job) notify() {
	select {
	case j.wake <- struct{}{}:
	default:
	}
}

// finish takes a job off the queue.
func (s *scheduler) finish(j *job, err error) {
	s.dequeue(j)
	j.done, j.err, j.queued, j.left = true, err, false, time.Now()
	if err == nil && j.punctual {
		s.expected = append(s.expected, j.sequence)
	}
	j.notify()
}

func (s *scheduler) dequeue(j *job) {
	s.queue = slices.DeleteFunc(s.queue, func(other *job) bool { return other == j })
}

// dispatch hands out the next step, if one can start.
func (s *scheduler) dispatch() {
	if s.busy {
		return
	}
	now := time.Now()
	s.cache.shrink(now)
	defer s.shrinkLater(now)
	if len(s.queue) == 0 {
		return
	}
	step, state := s.step.CurrentState()
	s.cache.follow(state)
	s.cache.place(s.queue, now, s.finish)
	if pages := s.cache.pages.Len(); pages != s.plannedFor {
		step.Reset()
		s.plannedFor = pages
	}

	var decodes, prefills []*job
	for _, j := range s.queue {
		switch {
		case j.placed && j.Filled == len(j.ids)-1:
			decodes = append(decodes, j)
		case j.placed:
			prefills = append(prefills, j)
		}
	}
	wait := s.awaited(now)
	// A request with no job is with its caller. One that is late for a step is soon back, unless it has stalled.
	decoding := len(decodes)+len(s.expected) > 0 || s.requests > len(s.queue) && now.Sub(s.decodedAt) < stalledAfter
	switch {
	case len(prefills) > 0 && decoding && s.prefilled+min(len(prefills[0].ids)-prefills[0].Filled, sharedChunk) <= sharedChunk:
		s.start(step, prefills[:1], sharedChunk)
	case wait > 0 && len(decodes) < maxBatch:
		s.dispatchAfter(wait)
	case len(decodes) > 0:
		if i := slices.IndexFunc(decodes, func(j *job) bool { return j.alone }); i >= 0 {
			decodes = decodes[i : i+1]
		}
		s.start(step, decodes[:min(len(decodes), s.cache.maxRows())], 1)
	case len(prefills) > 0 && decoding:
		s.start(step, prefills[:1], sharedChunk)
	case len(prefills) > 0:
		s.start(step, prefills[:1], prefillChunk)
	case len(s.queue) > 0: // all wait for pages
		s.dispatchAfter(stalledAfter)
	}
}

// awaited returns how much longer the expected sequences are waited for.
func (s *scheduler) awaited(now time.Time) (wait time.Duration) {
	s.expected = slices.DeleteFunc(s.expected, func(seq *sequence) bool {
		left := s.patience - now.Sub(seq.left)
		wait = max(wait, left)
		return left <= 0
	})
	return wait
}

func (s *scheduler) dispatchAfter(d time.Duration) {
	if s.timer == nil {
		s.timer = time.AfterFunc(d, func() { s.update(func() {}) })
	}
	s.timer.Reset(d)
}

// shrinkLater arranges a dispatch for when the pool may shrink. That does not keep it from being collected.
func (s *scheduler) shrinkLater(now time.Time) {
	if !s.cache.becameSpare(now) {
		return
	}
	if s.shrinker == nil {
		pointer := weak.Make(s)
		s.shrinker = time.AfterFunc(shrinkAfter, func() {
			if s := pointer.Value(); s != nil {
				s.update(func() {})
			}
		})
	}
	s.shrinker.Reset(shrinkAfter)
}

// start hands out a step that takes up to so many tokens of each job.
func (s *scheduler) start(step *engine.Func[stepInput, sampling.Output], jobs []*job, tokens int) {
	b := &batch{jobs: jobs, step: step}
	for _, j := range jobs {
		j.running, b.ends = true, append(b.ends, min(j.Filled+tokens, len(j.ids)))
	}
	b.in = s.cache.input(jobs, b.ends)
	if s.timer != nil {
		s.timer.Stop()
	}
	s.busy, jobs[0].batch = true, b
	jobs[0].notify()
}

var errPanicked = errors.New("the step panicked")

// run gives up the lock while it runs a step. If a step of several jobs fails or panics, each is
// tried again alone, by its own caller, so that only those at fault see that.
func (s *scheduler) run(ctx context.Context, b *batch) {
	var predictions []sampling.Prediction
	err, started := errPanicked, time.Now()
	s.mu.Unlock()
	defer func() {
		if len(b.jobs) > 1 {
			_ = recover()
		}
		s.mu.Lock()
		if length := b.in.IDs.Dim(1); length > 1 {
			s.prefilled += length
		} else {
			s.prefilled, s.decodedAt = 0, time.Now()
			s.patience = min(max(s.decodedAt.Sub(started)/4, minPatience), maxPatience)
		}
		s.settle(b, predictions, err)
		s.dispatch()
	}()
	if len(b.jobs) > 1 {
		ctx = context.WithoutCancel(ctx)
	}
	out, failure := b.step.Call(ctx, b.in)
	if err = failure; err == nil {
		predictions, err = out.Read(len(b.jobs))
	}
}

// settle gives each job of a step its outcome.
func (s *scheduler) settle(b *batch, predictions []sampling.Prediction, err error) {
	s.busy = false
	for i, j := range b.jobs {
		j.running, j.batch = false, nil
		switch {
		case err == nil:
			s.advance(j, b.ends[i], predictions[i])
		case len(b.jobs) == 1:
			s.finish(j, err)
		default:
			j.alone = true
		}
		j.notify()
	}
	if s.cache.stale || errors.Is(err, engine.ErrSpoiled) || errors.Is(err, engine.ErrOutOfMemory) && len(s.cache.holders) == 1 {
		s.cache.free()
	}
}

// advance notes that a job's first so many tokens have gone through the model. A NaN may have come
// from the KV cache, so such pages are never shared. If it is float16, they are filled again in float32.
func (s *scheduler) advance(j *job, end int, p sampling.Prediction) {
	nan := p.HasNaN()
	if nan && s.cache.dtype == tensor.Float16 {
		s.cache.overflowed, s.cache.stale = true, true
		p.Release()
		return
	}
	j.computed += end - j.Filled
	s.cache.pages.Fill(&j.Text, j.ids[:end], !nan)
	if end < len(j.ids) {
		p.Release()
		s.dequeue(j)
		s.queue = append(s.queue, j) // prompts take turns
		return
	}
	if nan {
		s.cache.release(j.sequence)
	}
	j.result = p
	s.finish(j, nil)
}
