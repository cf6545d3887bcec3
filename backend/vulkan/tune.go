package vulkan

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/reprise/reprise/internal/device"
	"github.com/reprise/reprise/internal/diskcache"
	"github.com/reprise/reprise/internal/event"
	"github.com/reprise/reprise/internal/kernel"
	"github.com/reprise/reprise/internal/plan"
	"github.com/reprise/reprise/internal/shader"
	"github.com/reprise/reprise/vkshaders"
)

const (
	// defaultTuneBudget is for a GPU whose tunings will be kept.
	defaultTuneBudget = 10 * time.Second

	// minTunedFLOPs is the arithmetic below which launching a kernel takes longer
	// than running it, whichever way.
	minTunedFLOPs = 1 << 19
)

// tuneBudget returns the time that a device may spend on tuning.
func tuneBudget(cfg *shader.Config, kind device.Kind) time.Duration {
	switch {
	case cfg.Tune >= 0:
		return cfg.Tune
	case kind == device.Software || cfg.CacheDir == "":
		return 0
	}
	return defaultTuneBudget
}

// tuning is what has been decided for a kernel.
type tuning struct {
	Choice shader.Choice `json:"choice"`

	// CutShort, if not 0, is a budget that ran out before every choice was tried.
	// Only a larger one tries again, so that a program's second run starts warm.
	CutShort time.Duration `json:"cut_short,omitempty"`
}

func (t tuning) encode() []byte {
	data, _ := json.Marshal(t) // a string and a number cannot fail
	return data
}

// subject is a kernel that is worth tuning.
type subject struct {
	entry
	uses    []*kernel.Kernel // in a plan, all alike
	choices []shader.Choice
}

func (s *subject) cost() int64 { return s.uses[0].FLOPs() * int64(len(s.uses)) }

// tuner finds the fastest way to run each kernel that gives the right answer.
type tuner struct {
	gpu     *gpu
	budget  time.Duration
	decided sync.Map // of tunings, by the subject's key

	busy  chan struct{} // held to tune; guards spent
	spent time.Duration

	tuned, wrong atomic.Int64
}

// subjects returns the distinct kernels of a plan that are worth tuning, the
// costliest first.
func (t *tuner) subjects(p *plan.Plan) (list []*subject) {
	if p.Generic {
		return nil
	}
	byText := map[string]*subject{}
	for _, step := range p.Steps {
		k := step.Kernel
		if k.FLOPs() < minTunedFLOPs {
			continue
		}
		choices := vkshaders.Choices(k, t.gpu.traits)
		if len(choices) == 0 {
			continue
		}
		text := k.String()
		if byText[text] == nil {
			byText[text] = &subject{entry: entry{diskcache.Tuning, text, k.Name()}, choices: choices}
			list = append(list, byText[text])
		}
		byText[text].uses = append(byText[text].uses, k)
	}
	slices.SortStableFunc(list, func(a, b *subject) int { return cmp.Compare(b.cost(), a.cost()) })
	return list
}

// decision returns what this process has decided for a kernel, or has read.
func (t *tuner) decision(s *subject) (tuning, bool) {
	found, ok := t.decided.Load(s.key)
	decided, _ := found.(tuning)
	return decided, ok
}

// recall is decision, and then looks in the store.
func (t *tuner) recall(s *subject) (decided tuning, ok bool) {
	if decided, ok = t.decision(s); ok {
		return decided, true
	}
	store := t.gpu.pipelines.store
	data, ok := store.get(s.entry)
	if !ok || json.Unmarshal(data, &decided) != nil || decided.Choice != shader.PlainChoice && !slices.Contains(s.choices, decided.Choice) {
		return tuning{}, false
	}
	store.hits.Add(1)
	t.decided.LoadOrStore(s.key, decided)
	return decided, true
}

// final reports whether a decision stands under this device's budget.
func (t *tuner) final(decided tuning) bool {
	return decided.CutShort == 0 || decided.CutShort >= t.budget
}

// choose returns the choice for each of a plan's kernels that may not have its default.
func (t *tuner) choose(ctx context.Context, p *plan.Plan) (choices map[*kernel.Kernel]shader.Choice, err error) {
	choices = map[*kernel.Kernel]shader.Choice{}
	for _, s := range t.subjects(p) {
		decided, ok := t.recall(s)
		if t.budget > 0 && (!ok || !t.final(decided)) {
			if decided, err = t.decide(ctx, s); err != nil {
				return nil, err
			}
		}
		for _, k := range s.uses {
			choices[k] = decided.Choice
		}
	}
	return choices, nil
}

// decide tunes a kernel with what is left of the budget, and stores the outcome.
// If it is cancelled it decides nothing, so the next plan to ask starts again.
func (t *tuner) decide(ctx context.Context, s *subject) (tuning, error) {
	select {
	case t.busy <- struct{}{}:
	case <-ctx.Done():
		return tuning{}, ctx.Err()
	}
	defer func() { <-t.busy }()
	decided, ok := t.decision(s)
	if ok && t.final(decided) { // by another goroutine, meanwhile
		return decided, nil
	}
	store, observer := t.gpu.pipelines.store, t.gpu.config.Observer
	if !ok {
		store.miss()
	}
	decided = tuning{Choice: cmp.Or(decided.Choice, s.choices[0]), CutShort: t.budget}
	if start := time.Now(); t.spent < t.budget {
		c := contest{ctx: ctx, tuner: t, subject: s, deadline: start.Add(t.budget - t.spent)}
		err := c.hold()
		c.close()
		t.spent += time.Since(start)
		switch {
		case errors.Is(err, device.ErrOutOfMemory):
			// Another process may have the room, so nothing is stored.
			observer.Since(start, event.Tune, s.label, "skipped: "+err.Error())
			t.decided.Store(s.key, decided)
			return decided, nil
		case err != nil:
			return decided, fmt.Errorf("tuning %s: %w", s.label, err)
		}
		if c.complete {
			decided.CutShort = 0
		}
		decided.Choice = c.winner.launch.Choice
		t.tuned.Add(1)
		observer.Since(start, event.Tune, s.label, c.summary())
	}
	t.decided.Store(s.key, decided)
	store.put(s.entry, decided.encode())
	return decided, nil
}
