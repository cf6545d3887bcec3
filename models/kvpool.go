package models

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"
	"weak"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/models/internal/paging"
	"github.com/reprise/reprise/tensor"
)

const (
	// firstTokens is the room that a pool starts with, unless the capacity is less. Each
	// size of pool needs plans of its own, so a smaller one would slow one user down.
	firstTokens = 4096

	// stalledAfter is how long a caller may take over a token before its pages may be taken.
	stalledAfter = time.Second

	// shrinkAfter is how long a pool that has grown is kept while no conversation has a page of it.
	shrinkAfter = time.Minute
)

// kvPool is the memory of a generator's KV cache, and decides who has it. When pages are
// short it doubles, up to its limit. Then it takes those of idle conversations, and then
// those of the latest requests. So the earliest request can always go on.
type kvPool struct {
	engine   *engine.Engine
	model    *LM
	capacity int // the most tokens of a sequence
	limit    int // the most pages

	layers  []layerCache // nil until it is needed
	pages   paging.Pool
	holders map[*sequence]bool
	refusal error // from the device, if it has no room for more pages

	filledBy   modelState // the model as it was when it filled the pages
	stale      bool       // it is to be freed when the current step ends
	overflowed bool       // float16 has given NaN, so it is float32 from then on
	shrinker   *time.Timer

	sampling samplingInputs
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
func (p *kvPool) follow(state modelState) {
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
	for _, j := range jobs {
		p.pages.Adopt(&j.Text, j.ids[:len(j.ids)-1])
		need := paging.For(len(j.ids))
		if j.placed = len(j.Pages) == need || !blocked && p.makeRoom(j, need, now); j.placed {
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
		} else if !j.placed {
			blocked = true
		}
	}
}

// makeRoom reports whether it has made enough pages available for a job to have so many.
func (p *kvPool) makeRoom(j *job, need int, now time.Time) bool {
	for short := need - len(j.Pages); p.pages.Available() < short; {
		if p.pages.Len() < p.limit && p.refusal == nil {
			p.refusal = p.grow(p.pages.Len() - p.pages.Available() + short)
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

func (p *kvPool) firstPages() int { return paging.For(min(p.capacity, firstTokens)) }

// grow doubles the pool until it has so many pages, or its limit. If it fails, the pool is as it was.
func (p *kvPool) grow(pages int) error {
	size := p.firstPages()
	for size < pages {
		size *= 2
	}
	size = min(size, p.limit)
	larger, err := tensor.Try(func() []layerCache {
		dt := p.model.cacheType()
		if p.overflowed {
			dt = tensor.Float32
		}
		return newLayerCaches(p.model.Decoder.Sizes(), size, dt)
	})
	if err == nil && p.layers != nil {
		err = copyLayers(p.engine, larger, p.layers)
	}
	if err != nil {
		releaseLayers(larger)
		return err
	}
	releaseLayers(p.layers)
	p.layers = larger
	p.pages.Grow(size)
	return nil
}

// copyLayers copies a pool to the start of a larger one.
func copyLayers(e *engine.Engine, to, from []layerCache) error {
	type pair struct{ To, From layerCache }
	move := engine.Compile(e, func(s *tensor.Scope, p pair) struct{} {
		more := p.To.Keys.Shape()[1] - p.From.Keys.Shape()[1]
		p.To.Keys.Set(s, p.From.Keys.Get(s).Pad(1, 0, more))
		p.To.Values.Set(s, p.From.Values.Get(s).Pad(1, 0, more))
		return struct{}{}
	}, engine.Name("models.Generator's growth"), engine.TraceOnce())
	defer move.Reset()
	for i := range from {
		if _, err := move.Call(context.Background(), pair{to[i], from[i]}); err != nil {
			return err
		}
	}
	return nil
}

func releaseLayers(layers []layerCache) {
	for _, layer := range layers {
		layer.Keys.Release()
		layer.Values.Release()
	}
}

// shrinkLater frees a pool that has grown, if it stays unused. That does not keep it from being collected.
func (s *scheduler) shrinkLater() {
	unused := func(s *scheduler) bool {
		return len(s.queue) == 0 && len(s.cache.holders) == 0 && s.cache.pages.Len() > s.cache.firstPages()
	}
	if !unused(s) {
		return
	}
	if s.cache.shrinker == nil {
		pointer := weak.Make(s)
		s.cache.shrinker = time.AfterFunc(shrinkAfter, func() {
			if s := pointer.Value(); s != nil {
				s.mu.Lock()
				defer s.mu.Unlock()
				if unused(s) {
					s.cache.free()
				}
			}
		})
	}
	s.cache.shrinker.Reset(shrinkAfter)
}
