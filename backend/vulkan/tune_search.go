package vulkan

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/reprise/reprise/backend"
	"github.com/reprise/reprise/backend/vulkan/internal/sample"
	"github.com/reprise/reprise/internal/event"
	"github.com/reprise/reprise/vkshaders/shader"
)

const (
	// margin is the share of the default's time that another config must come under.
	margin = 0.95

	// warmRuns is of each config at first. Some drivers compile at the first run.
	warmRuns = 2

	// Configs within nearBest times the best time run retimings more times.
	nearBest  = 1.5
	retimings = 5

	// longRun is a time beyond which no other config is tried on a GPU: a bad one
	// would hold up other work, and use up the budget.
	longRun = 100 * time.Millisecond

	untimed = time.Duration(math.MaxInt64)
)

// candidate is one config of the kernel that is measured.
type candidate struct {
	launch  shader.Launch
	program *program
	err     error // why it is out of the search
	best    time.Duration
}

func (c *candidate) lacksMemory() bool { return errors.Is(c.err, backend.ErrOutOfMemory) }

// search is the tuning of one problem, in two stages. The first checks the default
// against the plain kernel. The second times the other candidates, and checks the
// fastest. Only compiled programs are kept between the two.
type search struct {
	*autotuner
	*problem
	ctx context.Context // is heeded before each compile and each timed run

	plain      candidate
	candidates []*candidate // the default first; nil before the first stage
	scratch    int          // the most that any of them needs

	// These last for a stage.
	deadline  time.Time
	testbed   *testbed
	reference *sample.Reference // nil until it is needed

	took     time.Duration
	open     bool       // the default is right, and the others are worth timing
	winner   *candidate // nil unless the others have been timed
	faulty   bool       // some candidate gave wrong results
	complete bool       // the budget kept no config from being tried
	shortage error      // of memory, that ended it
}

// lowerCandidates lowers the candidates.
func (c *search) lowerCandidates() {
	d, k := c.gpu, c.kernels[0]
	// A generic kernel is compiled once for many shapes.
	c.plain.launch = d.lower(k, true, shader.PlainConfig)
	c.scratch = c.plain.launch.Scratch
	for _, config := range c.configs {
		next := &candidate{launch: d.lower(k, c.generic, config), best: untimed}
		c.candidates, c.scratch = append(c.candidates, next), max(c.scratch, next.launch.Scratch)
	}
}

// stage runs a stage on a testbed of its own, and charges the budget. A stage passes
// the deadline only to finish what it has begun, and to check what it chooses.
func (c *search) stage(run func() error) (err error) {
	start := event.Now()
	if c.deadline = start.Add(c.budget - c.spent); c.candidates == nil {
		c.lowerCandidates()
	}
	if c.testbed, err = newTestbed(c.gpu, c.kernels[0], c.scratch); err == nil {
		err = run()
	}
	c.testbed.close()
	c.testbed, c.reference = nil, nil
	took := event.Now().Sub(start)
	c.took, c.spent = c.took+took, c.spent+took
	switch {
	case errors.Is(err, backend.ErrOutOfMemory):
		c.shortage = err
		if c.candidates[0].err != nil && c.plain.err == nil {
			c.winner = &c.plain // the default may have been found wrong
		}
	case err != nil:
		return fmt.Errorf("tuning %s: %w", c.label, err)
	}
	return nil
}

// checkDefault is the first stage. If the default is out, the second cannot wait.
func (c *search) checkDefault() error {
	first := c.candidates[0]
	if err := c.compile(&c.plain, first); err != nil {
		return err
	}
	if err := c.time(first, warmRuns); err != nil {
		return err
	}
	affords := func(runs int) bool { return first.best <= c.budget/time.Duration(plainSlowdown+runs) }
	switch {
	case first.err == nil && !affords(1):
		return nil
	case c.plain.lacksMemory():
		return c.plain.err
	case c.plain.err == nil:
		if err := c.runPlain(); err != nil {
			return err
		}
	}
	// With nothing to check against, there is no ground to leave the default.
	if c.reference == nil {
		c.complete = true
		return nil
	}
	if err := c.check(first); err != nil {
		return err
	}
	if first.err != nil {
		return c.findFastest()
	}
	c.open = affords(len(c.candidates))
	return nil
}

// findFastest is the second stage.
func (c *search) findFastest() error {
	c.complete = true
	if err := c.timeOthers(); err != nil {
		return err
	}
	ranked, err := c.retimeBest()
	if err != nil {
		return err
	}
	for _, next := range ranked {
		if next != c.candidates[0] {
			if err := c.check(next); err != nil {
				return err
			}
		}
		if next.err == nil {
			c.winner = next
			return nil
		}
	}
	c.winner = &c.plain
	return nil
}

// runPlain runs the plain kernel, once in a stage. It leaves no reference if the
// results would agree with anything.
func (c *search) runPlain() error {
	if c.reference != nil {
		return nil
	}
	want, err := c.testbed.results(c.plain.program)
	if err != nil {
		return err
	}
	if reference, ok := sample.NewReference(c.kernels[0], want); ok {
		c.reference = reference
	}
	return nil
}

// compile compiles some candidates at once. A refusal only puts one out.
func (c *search) compile(candidates ...*candidate) error {
	if err := c.ctx.Err(); err != nil {
		return err
	}
	var group sync.WaitGroup
	for _, next := range candidates {
		if next.program == nil && next.err == nil {
			group.Go(func() { next.program, next.err = c.testbed.load(c.ctx, next.launch) })
		}
	}
	group.Wait()
	for _, next := range candidates {
		if next.err != nil && !errors.Is(next.err, errRefused) {
			return next.err
		}
	}
	return nil
}

// check puts a candidate out if its results are not the plain kernel's.
func (c *search) check(next *candidate) error {
	if next.err != nil {
		return nil
	}
	if err := c.runPlain(); err != nil {
		return err
	}
	if c.reference == nil { // it had one in the first stage
		next.err = errors.New("the plain kernel's results have changed")
		return nil
	}
	got, err := c.testbed.results(next.program)
	if err != nil {
		return err
	}
	if next.err = c.reference.Check(got); next.err != nil {
		c.faulty = true
		c.wrong.Add(1)
		c.gpu.config.Observer.Mark(event.Tune, c.label, fmt.Sprintf("rejected %s: %v", next.launch.Config, next.err))
	}
	return nil
}

// timeOthers times the other candidates for the first time. The deadline stops that
// only if the default is there to fall back on.
func (c *search) timeOthers() error {
	first := c.candidates[0]
	if first.err == nil && first.best > longRun && !c.gpu.traits.Software {
		return nil
	}
	for wave := range slices.Chunk(c.candidates[1:], runtime.GOMAXPROCS(0)) {
		for _, next := range wave {
			if c.complete = first.err != nil || event.Now().Before(c.deadline); !c.complete {
				return nil
			}
			if err := c.compile(wave...); err != nil {
				return err
			}
			if err := c.time(next, warmRuns); err != nil {
				return err
			}
		}
	}
	return nil
}

// retimeBest times the best candidates again, in turns, so that a clock which speeds
// up favours none. It returns all that are still in, the best first.
func (c *search) retimeBest() ([]*candidate, error) {
	ranked := slices.DeleteFunc(slices.Clone(c.candidates), func(next *candidate) bool { return next.err != nil || next.best == untimed })
	score := func(next *candidate) float64 {
		if next == c.candidates[0] {
			return margin * float64(next.best)
		}
		return float64(next.best)
	}
	rank := func() {
		slices.SortStableFunc(ranked, func(a, b *candidate) int { return cmp.Compare(score(a), score(b)) })
	}
	for round := 0; round < retimings && len(ranked) > 1 && event.Now().Before(c.deadline); round++ {
		rank()
		for _, next := range ranked {
			if next == c.candidates[0] || score(next) <= nearBest*score(ranked[0]) {
				if err := c.time(next, 1); err != nil {
					return nil, err
				}
			}
		}
	}
	rank()
	return ranked, nil
}

// time runs a candidate that is still in, and keeps its best time.
func (c *search) time(next *candidate, runs int) error {
	for ; runs > 0 && next.err == nil; runs-- {
		if err := c.ctx.Err(); err != nil {
			return err
		}
		took, err := c.testbed.run(next.program)
		if err != nil {
			return err
		}
		next.best = min(next.best, took)
	}
	return nil
}

func (c *search) summary(chosen shader.KernelConfig) string {
	first, timed, times := c.candidates[0], 0, ""
	for _, next := range c.candidates {
		if next.best != untimed {
			if timed++; next.launch.Config == chosen {
				times += fmt.Sprintf(", %v", next.best)
			}
		}
	}
	text := fmt.Sprintf("timed %d of %d; chose %s%s", timed, len(c.candidates), chosen, times)
	if chosen != first.launch.Config && first.best != untimed {
		text += fmt.Sprintf("; the default, %s, takes %v", first.launch.Config, first.best)
	}
	return text
}

// close releases the programs. It may be called twice.
func (c *search) close() {
	for _, next := range append(c.candidates, &c.plain) {
		if next.program == nil {
			continue
		}
		pipelines := next.program.pipelines
		next.program.Release()
		next.program = nil
		// The winner is about to be used, and the plain kernel serves other shapes.
		if next != cmp.Or(c.winner, c.candidates[0]) && next != &c.plain {
			c.gpu.pipelines.discard(pipelines)
		}
	}
}
