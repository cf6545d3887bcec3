package vulkan

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/reprise/reprise/backend"
	"github.com/reprise/reprise/graph/kernel"
	"github.com/reprise/reprise/graph/plan"
	"github.com/reprise/reprise/internal/diskcache"
	"github.com/reprise/reprise/internal/event"
	"github.com/reprise/reprise/vkshaders"
	"github.com/reprise/reprise/vkshaders/shader"
)

const (
	// defaultTuneBudget is for a GPU whose tunings will be kept.
	defaultTuneBudget = 10 * time.Second

	// minTunedFLOPs is the arithmetic below which launching a kernel takes longer
	// than running it, whichever way.
	minTunedFLOPs = 1 << 19
)

// tuneBudget returns the time that a device may spend on tuning.
func tuneBudget(cfg *Config, kind backend.Kind) time.Duration {
	switch {
	case cfg.Tune >= 0:
		return cfg.Tune
	case kind == backend.Software || cfg.CacheDir == "":
		return 0
	}
	return defaultTuneBudget
}

// tuning is what has been decided for a kernel.
type tuning struct {
	Config shader.KernelConfig `json:"choice"`

	// CutShort, if not 0, is a budget that ran out before every choice was tried.
	// Only a larger one tries again, so that a program's second run starts warm.
	CutShort time.Duration `json:"cut_short,omitempty"`

	// passing says that a lack of memory decided it, so it serves only this process.
	passing bool
}

func (t tuning) encode() []byte {
	data, _ := json.Marshal(t) // a string and a number cannot fail
	return data
}

// subject is a kernel that is worth tuning.
type subject struct {
	entry
	uses    []*kernel.Kernel // in a plan, all alike
	choices []shader.KernelConfig
}

func (s *subject) cost() int64 { return s.uses[0].FLOPs() * int64(len(s.uses)) }

// tuner finds the fastest way to run each kernel that gives the right answer.
type autotuner struct {
	gpu     *gpu
	budget  time.Duration
	decided sync.Map // of tunings, by the subject's key

	busy     chan struct{} // held to tune; guards the times
	spent    time.Duration
	checking time.Duration // the part of that which went on defaults

	tuned, wrong atomic.Int64
}

// subjects returns the distinct kernels of a plan that are worth tuning, the
// costliest first.
func (t *autotuner) subjects(p *plan.Plan) (list []*subject) {
	if p.Generic {
		return nil
	}
	byText := map[string]*subject{}
	for _, step := range p.Steps {
		k := step.Kernel
		if k.FLOPs() < minTunedFLOPs {
			continue
		}
		choices := vkshaders.Configs(k, t.gpu.traits)
		if len(choices) == 0 {
			continue
		}
		text := k.Pattern()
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
func (t *autotuner) decision(s *subject) (tuning, bool) {
	found, ok := t.decided.Load(s.key)
	decided, _ := found.(tuning)
	return decided, ok
}

// recall is decision, and then looks in the store.
func (t *autotuner) recall(s *subject) (decided tuning, ok bool) {
	if decided, ok = t.decision(s); ok {
		return decided, true
	}
	store := t.gpu.pipelines.store
	data, ok := store.get(s.entry)
	if !ok || json.Unmarshal(data, &decided) != nil || decided.Config != shader.PlainConfig && !slices.Contains(s.choices, decided.Config) {
		return tuning{}, false
	}
	store.hits.Add(1)
	t.decided.LoadOrStore(s.key, decided)
	return decided, true
}

// final reports whether a decision stands under this device's budget.
func (t *autotuner) final(decided tuning) bool {
	return decided.CutShort == 0 || decided.CutShort >= t.budget
}

// choose returns the choice for each of a plan's kernels that may not have its default.
func (t *autotuner) choose(ctx context.Context, p *plan.Plan) (map[*kernel.Kernel]shader.KernelConfig, error) {
	subjects := t.subjects(p)
	var pending []*subject
	for _, s := range subjects {
		if decided, ok := t.recall(s); t.budget > 0 && (!ok || !t.final(decided)) {
			pending = append(pending, s)
		}
	}
	if len(pending) > 0 {
		if err := t.decide(ctx, pending); err != nil {
			return nil, err
		}
	}
	choices := map[*kernel.Kernel]shader.KernelConfig{}
	for _, s := range subjects {
		decided, _ := t.decision(s)
		for _, k := range s.uses {
			choices[k] = decided.Config
		}
	}
	return choices, nil
}

// decide checks the default of every kernel, and then races their choices with
// what is left of the budget. Races do not count against checks, so those of one
// plan cannot leave a later plan's defaults unchecked.
//
// If it is cancelled, the next plan to ask starts again on what is undecided.
func (t *autotuner) decide(ctx context.Context, subjects []*subject) error {
	select {
	case t.busy <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	}
	defer func() { <-t.busy }()

	var searches []*search
	defer func() {
		for _, c := range searches {
			c.close()
		}
	}()
	for _, s := range subjects {
		if decided, ok := t.decision(s); ok && t.final(decided) { // by another goroutine, meanwhile
			continue
		}
		c := &search{autotuner: t, subject: s, ctx: ctx}
		if searches = append(searches, c); t.checking < t.budget {
			err := c.stage(c.qualify)
			if t.checking += c.took; err != nil {
				return err
			}
		}
	}
	for _, c := range searches {
		if c.open && t.spent < t.budget {
			if err := c.stage(c.race); err != nil {
				return err
			}
		}
		t.conclude(c)
		c.close()
	}
	return nil
}

// conclude reports and stores the outcome of a contest, however far it got.
func (t *autotuner) conclude(c *search) {
	store, observer := t.gpu.pipelines.store, t.gpu.config.Observer
	earlier, ok := t.decision(c.subject)
	if !ok {
		store.miss()
	}
	decided := tuning{Config: cmp.Or(earlier.Config, c.choices[0]), CutShort: t.budget}
	if c.winner != nil {
		decided.Config = c.winner.launch.Config
	}
	// The stages are reported as one, which ends now.
	switch start := time.Now().Add(-c.took); {
	case c.shortage != nil:
		decided.passing = true
		observer.Since(start, event.Tune, c.label, "skipped: "+c.shortage.Error())
	case c.candidates != nil:
		if c.complete {
			decided.CutShort = 0
		}
		decided.passing = c.winner == &c.plain && slices.ContainsFunc(c.candidates, (*candidate).lacksMemory)
		t.tuned.Add(1)
		observer.Since(start, event.Tune, c.label, c.summary(decided.Config))
	}
	if t.decided.Store(c.key, decided); !decided.passing {
		store.put(c.entry, decided.encode())
	}
}
