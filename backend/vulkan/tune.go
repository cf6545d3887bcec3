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
	// than running it, in any config.
	minTunedFLOPs = 1 << 19

	// Minor problems are begun only while less than 1/minorShare of the budget is spent.
	minorShare = 4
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

// tuning is what has been decided for a problem.
type tuning struct {
	Config shader.KernelConfig `json:"choice"`

	// Faulty says that some config gave wrong results. The others are then not
	// trusted to stand in for this one.
	Faulty bool `json:"faulty,omitempty"`

	// CutShort, if not 0, is a budget that ran out before every config was tried.
	// Only a larger one tries again, so that a program's second run starts warm.
	CutShort time.Duration `json:"cut_short,omitempty"`

	// passing says that a lack of memory decided it, so it serves only this process.
	passing bool
}

func (t tuning) encode() []byte {
	data, _ := json.Marshal(t) // such fields cannot fail
	return data
}

// problem is the kernels of a plan that share one tuning. The first is measured for all.
type problem struct {
	entry
	kernels        []*kernel.Kernel
	configs        []shader.KernelConfig // the default first
	generic, minor bool
}

func (s *problem) cost() int64 { return s.kernels[0].FLOPs() * int64(len(s.kernels)) }

// autotuner finds, for each problem, the fastest config that gives the right answer.
// It knows a kernel's template only by the names of its configs.
type autotuner struct {
	gpu     *gpu
	budget  time.Duration
	decided sync.Map // of tunings, by the problem's key

	busy     chan struct{} // held to tune; guards the times
	spent    time.Duration
	checking time.Duration // the part of that which went on defaults

	tuned, wrong atomic.Int64
}

// problems returns those of a plan that are worth tuning, the costliest first.
func (t *autotuner) problems(p *plan.Plan) (list []*problem) {
	if p.Unfused {
		return nil
	}
	byKey := map[string]*problem{}
	for _, step := range p.Steps {
		k := step.Kernel
		if k.FLOPs() < minTunedFLOPs {
			continue
		}
		found, ok := vkshaders.ProblemOf(k, t.gpu.traits, p.Generic)
		if !ok {
			continue
		}
		s := byKey[found.Key]
		if s == nil {
			s = &problem{entry: entry{diskcache.Tuning, found.Key, k.Name()}, configs: found.Configs, generic: p.Generic, minor: found.Minor}
			byKey[found.Key], list = s, append(list, s)
		}
		s.kernels = append(s.kernels, k)
	}
	slices.SortStableFunc(list, func(a, b *problem) int { return cmp.Compare(b.cost(), a.cost()) })
	return list
}

// fallbacks returns the configs to try, in order, if the driver rejects one of a
// kernel. It may, since the tuning can come from a kernel with another epilogue.
func (t *autotuner) fallbacks(k *kernel.Kernel, generic bool, rejected shader.KernelConfig) []shader.KernelConfig {
	found, _ := vkshaders.ProblemOf(k, t.gpu.traits, generic)
	if decided, _ := t.decision(found.Key); decided.Faulty {
		found.Configs = nil
	}
	return append(slices.DeleteFunc(found.Configs, func(c shader.KernelConfig) bool { return c == rejected }), shader.PlainConfig)
}

// decision returns what this process has decided for a problem, or has read.
func (t *autotuner) decision(key string) (tuning, bool) {
	found, ok := t.decided.Load(key)
	decided, _ := found.(tuning)
	return decided, ok
}

// recall is decision, and then looks in the store.
func (t *autotuner) recall(s *problem) (decided tuning, ok bool) {
	if decided, ok = t.decision(s.key); ok {
		return decided, true
	}
	store := t.gpu.pipelines.store
	data, ok := store.get(s.entry)
	if !ok || json.Unmarshal(data, &decided) != nil || decided.Config != shader.PlainConfig && !slices.Contains(s.configs, decided.Config) {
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

// choose returns the config of each of a plan's kernels that may not have its default.
func (t *autotuner) choose(ctx context.Context, p *plan.Plan) (map[*kernel.Kernel]shader.KernelConfig, error) {
	problems := t.problems(p)
	// The major problems are decided together, and then each minor one by itself.
	batches := [][]*problem{nil}
	for _, s := range problems {
		switch decided, ok := t.recall(s); {
		case t.budget == 0, ok && t.final(decided):
		case s.minor:
			batches = append(batches, []*problem{s})
		default:
			batches[0] = append(batches[0], s)
		}
	}
	for _, batch := range batches {
		if err := t.decide(ctx, batch); err != nil {
			return nil, err
		}
	}
	configs := map[*kernel.Kernel]shader.KernelConfig{}
	for _, s := range problems {
		decided, _ := t.decision(s.key)
		for _, k := range s.kernels {
			configs[k] = decided.Config
		}
	}
	return configs, nil
}

// mayBegin reports whether there is time to check a problem's default. Timing the
// other configs does not count against that, so one plan cannot leave the next one's
// defaults unchecked. Minor problems leave most of the budget to later plans.
func (t *autotuner) mayBegin(s *problem) bool {
	if s.minor {
		return t.spent < t.budget/minorShare
	}
	return t.checking < t.budget
}

// decide checks the default of every problem, and then times their other configs
// with what is left of the budget.
//
// If it is cancelled, the next plan to ask starts again on what is undecided.
func (t *autotuner) decide(ctx context.Context, problems []*problem) error {
	if len(problems) == 0 {
		return nil
	}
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
	for _, s := range problems {
		if decided, ok := t.decision(s.key); ok && t.final(decided) { // by another goroutine, meanwhile
			continue
		}
		c := &search{autotuner: t, problem: s, ctx: ctx}
		if searches = append(searches, c); t.mayBegin(s) {
			err := c.stage(c.checkDefault)
			if t.checking += c.took; err != nil {
				return err
			}
		}
	}
	for _, c := range searches {
		if c.open && t.spent < t.budget {
			if err := c.stage(c.findFastest); err != nil {
				return err
			}
		}
		t.conclude(c)
		c.close()
	}
	return nil
}

// conclude reports and stores the outcome of a search, however far it got.
func (t *autotuner) conclude(c *search) {
	store, observer := t.gpu.pipelines.store, t.gpu.config.Observer
	earlier, ok := t.decision(c.key)
	if !ok {
		store.miss()
	}
	decided := tuning{Config: cmp.Or(earlier.Config, c.configs[0]), Faulty: earlier.Faulty || c.faulty, CutShort: t.budget}
	if c.winner != nil {
		decided.Config = cmp.Or(c.winner.launch.Config, c.configs[0]) // a kernel in small pieces names none
	}
	// The stages are reported as one, which ends now.
	switch start := event.Now().Add(-c.took); {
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
