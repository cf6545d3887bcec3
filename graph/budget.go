package graph

import (
	"errors"
	"math"
	"sort"

	"github.com/reprise/reprise/graph/plan"
)

const (
	// budgetStep is the ratio between one target for the live set and the next.
	budgetStep = 0.96
	// budgetFailures is how many targets in a row may fail before a search ends.
	budgetFailures = 4
	// unmet is the arena of a target that fails.
	unmet = math.MaxInt
)

// budget makes the arena fit Options.Budget by rematerialisation: it drops
// temporaries and runs their kernels again. A target is a limit on the live set,
// the bytes in use at one time; the arena is somewhat larger, by fragmentation.
//
// It tries ever lower targets, from the budget down, and takes the first whose
// arena fits. Failing that it looks for the least arena, among the lowest targets
// that can be met. That search does not depend on the budget, so the size that
// the error reports will succeed as a budget.
func budget(p *planner) error {
	whole := p.plan.ArenaBytes()
	if p.opts.Budget == 0 || whole <= p.opts.Budget {
		return nil
	}
	s := &budgetSearch{planner: p, arenas: make(map[int]int)}
	for target := float64(p.plan.Live); target >= 1; target *= budgetStep {
		s.targets = append(s.targets, int(target))
	}
	if _, err := s.descend(s.within(p.opts.Budget)); err != nil || s.met {
		return err
	}
	tooLow := sort.Search(len(s.targets), func(i int) bool {
		_, ok := withRecomputation(p, s.targets[i])
		return !ok
	})
	least, err := s.descend(tooLow - 1)
	if err != nil || s.met {
		return err
	}
	// A higher target may pack better, if it is not above that arena.
	least = min(least, whole)
	other, err := s.descend(s.within(least) - 1)
	if err != nil || s.met {
		return err
	}
	return &plan.BudgetError{Budget: int64(p.opts.Budget), Least: int64(min(least, other))}
}

// budgetSearch tries targets for the live set.
type budgetSearch struct {
	*planner
	targets []int       // the highest first
	arenas  map[int]int // of each target that has been tried
	met     bool        // and the planner has its plan
}

// within returns the index of the first target that is at most bytes.
func (s *budgetSearch) within(bytes int) int {
	return sort.Search(len(s.targets), func(i int) bool { return s.targets[i] <= bytes })
}

// descend tries the targets from an index on, until the budget is met or too
// many fail, and returns the least arena.
func (s *budgetSearch) descend(from int) (least int, err error) {
	least, failures := unmet, 0
	for _, target := range s.targets[max(from, 0):] {
		arena, tried := s.arenas[target]
		if !tried {
			if arena, err = s.try(target); err != nil || s.met {
				return arena, err
			}
			s.arenas[target] = arena
		}
		if arena != unmet {
			least, failures = min(least, arena), 0
		} else if failures++; failures == budgetFailures {
			break
		}
	}
	return least, nil
}

// try returns the arena that a target gives, and takes its plan if that fits.
func (s *budgetSearch) try(target int) (arena int, err error) {
	trial, ok := withRecomputation(s.planner, target)
	if !ok {
		return unmet, nil
	}
	if err := errors.Join(schedule(trial), place(trial)); err != nil {
		return unmet, err
	}
	if arena = trial.plan.ArenaBytes(); arena <= s.opts.Budget {
		s.plan, s.met = trial.plan, true
	}
	return arena, nil
}
