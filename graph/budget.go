package graph

import (
	"errors"
	"math"

	"github.com/reprise/reprise/internal/plan"
)

const (
	// budgetStep is the ratio between one target for the live set and the next.
	budgetStep = 0.96
	// budgetFailures is how many targets in a row may fail before a search ends.
	budgetFailures = 4
)

// budget makes the arena fit Options.Budget, by dropping temporaries and
// running their kernels again. It tries ever lower targets for the live set,
// from the budget down, and takes the first whose arena fits. Failing that it
// tries them all. The targets do not depend on the budget, so the least arena
// that it reports can always be had by asking for it.
func budget(p *program) error {
	least := p.plan.ArenaBytes()
	if p.opts.Budget == 0 || least <= p.opts.Budget {
		return nil
	}
	for _, highest := range []int{p.opts.Budget, math.MaxInt} {
		failures := 0
		for target := float64(p.plan.Live); failures < budgetFailures && target >= 1; target *= budgetStep {
			if int(target) > highest {
				continue
			}
			trial, ok := recomputing(p, int(target))
			if failures++; !ok {
				continue
			}
			failures = 0
			if err := errors.Join(schedule(trial), place(trial)); err != nil {
				return err
			}
			if least = min(least, trial.plan.ArenaBytes()); least <= p.opts.Budget {
				p.plan = trial.plan
				return nil
			}
		}
	}
	return &plan.BudgetError{Budget: int64(p.opts.Budget), Least: int64(least)}
}
