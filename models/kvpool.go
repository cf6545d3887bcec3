package models

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/models/internal/paging"
	"github.com/reprise/reprise/models/internal/sampling"
	"github.com/reprise/reprise/models/internal/watch"
	"github.com/reprise/reprise/tensor"
)

// stalledAfter is how long a caller may take over a token before its pages may be taken.
const stalledAfter = time.Second

// kvPool is the memory of a generator's KV cache, and decides who has it. When pages are
// short it doubles, up to its limit. Then it takes those of idle conversations, and then
// those of the latest requests. So the earliest request can always go on.
type kvPool struct {
	engine   *engine.Engine
	model    *LM
	capacity int // the most tokens of a sequence
	limit    int // the most pages

	layers  []layerCache // nil until it is needed
	sizes   DecoderSizes
	dtype   tensor.DType
	pages   paging.Pool
	holders map[*sequence]bool
	refusal error // from the device, if it has no room for more pages

	filledBy   watch.State // the model as it was when it filled the pages
	stale      bool        // it is to be freed when the current step ends
	overflowed bool        // float16 has given NaN, so it is float32 from then on

	least      int       // the pages that it starts with, and shrinks to
	spareSince time.Time // since when it has been mostly unused; zero if it is not

	sampling sampling.Inputs
}

// free frees the memory. Sequences that go on are prefilled again.
func (p *kvPool) free() {
	releaseLayers(p.layers)
	for seq := range p.holders {
		seq.Text = paging.Text{}
	}
	p.layers, p.pages, p.holders, p.refusal, p.stale = nil, paging.Pool{}, nil, nil, false
}

// follow frees the pool if the model has changed.
func (p *kvPool) follow(state watch.State) {
	if state != p.filledBy {
		p.free()
		p.filledBy = state
	}
}

func (p *kvPool) truncate(seq *sequence, n int) {
	if p.pages.Truncate(&seq.Text, n); len(seq.Pages) == 0 {
		delete(p.holders, seq)
	}
}

func (p *kvPool) release(seq *sequence) {
	p.pages.Release(&seq.Text)
	delete(p.holders, seq)
}

// place gives jobs the pages that they need, the earliest request first, for as long as
// there are enough. It fails those that can never have enough.
func (p *kvPool) place(queue []*job, now time.Time, fail func(*job, error)) {
	jobs := slices.Clone(queue)
	slices.SortFunc(jobs, func(a, b *job) int { return cmp.Compare(a.ticket, b.ticket) })
	blocked := false
	for i, j := range jobs {
		p.pages.Adopt(&j.Text, j.ids[:len(j.ids)-1])
		need := paging.For(len(j.ids))
		follows := len(j.Pages) < need && slices.ContainsFunc(jobs[:i], j.follows)
		if j.placed = len(j.Pages) == need || !blocked && !follows && p.makeRoom(j, need, now); j.placed {
			p.pages.Reserve(&j.Text, need)
		}
		if len(j.Pages) > 0 {
			if p.holders == nil {
				p.holders = make(map[*sequence]bool)
			}
			p.holders[j.sequence] = true
		}
		if need > p.pages.Len() && p.refusal != nil {
			fail(j, fmt.Errorf("making a KV cache for %d tokens: %w", len(j.ids), p.refusal))
			p.refusal = nil // the next may find more memory
		} else if !j.placed && !follows {
			blocked = true
		}
	}
}

// follows reports whether another job is about to fill the page that a job needs next.
// Then it is better to wait and share that, than to take pages for a copy.
func (j *job) follows(other *job) bool {
	end := (j.Filled/paging.Size + 1) * paging.Size
	return end < len(j.ids) && other.placed && other.Filled < end && end <= len(other.ids) && slices.Equal(j.ids[:end], other.ids[:end])
}

// makeRoom reports whether it has made enough pages available for a job to have so many.
func (p *kvPool) makeRoom(j *job, need int, now time.Time) bool {
	for short := need - len(j.Pages); p.pages.Available() < short; {
		if p.pages.Len() < p.limit && p.refusal == nil {
			p.refusal = p.grow(p.pages.Held() + short)
			continue
		}
		victim := p.victim(j, now)
		if victim == nil || need > p.pages.Len() {
			return false
		}
		p.release(victim)
	}
	return true
}

// victim returns the sequence with the least claim to its pages, if that is less than a job's.
func (p *kvPool) victim(j *job, now time.Time) *sequence {
	var idlest, latest *sequence
	for seq := range p.holders {
		switch {
		case seq.requests == 0 || !seq.queued && now.Sub(seq.left) >= stalledAfter:
			if idlest == nil || seq.left.Before(idlest.left) {
				idlest = seq
			}
		case seq.ticket > j.ticket && (latest == nil || seq.ticket > latest.ticket):
			latest = seq
		}
	}
	return cmp.Or(idlest, latest)
}
