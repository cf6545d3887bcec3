package graph

import (
	"slices"

	"github.com/reprise/reprise/graph/plan"
)

const (
	// briefWork is the work, in additions, that is not worth cancelling: about a
	// tenth of a second on a small CPU.
	briefWork = 1 << 29
	// workPerCopy is the work beside which one more dispatch is negligible, even on a fast GPU.
	workPerCopy = 1 << 25
	// smallVariable is the bytes of a counter or of a norm's statistics.
	smallVariable = 16 << 10
	// postponedShare is the most that larger variables may add to the live set.
	postponedShare = 1.0 / 16
)

// postpone keeps a long run cancellable, which it is only until it first writes a
// parameter. Step counters and running statistics are computed at the very start
// of a training step, so their new values go to temporaries, and the last steps
// copy them into place.
//
// Larger variables, such as an adapter's, are postponed too if all of them can be
// for little memory. Otherwise the run stops being cancellable at the first of them.
func postpone(p *planner) error {
	if p.plan.Pauses != nil { // the Commit ends cancellation
		return nil
	}
	early, work := p.earlyWrites()
	affordable := func() bool { return float64(len(early))*workPerCopy <= work }
	bytes := 0.0
	for _, b := range early {
		bytes += float64(b.bytes())
	}
	if p.opts.Budget > 0 || bytes > postponedShare*float64(p.plan.Live) || !affordable() {
		if i := slices.IndexFunc(early, func(b *buffer) bool { return b.bytes() > smallVariable }); i != none {
			early = early[:i]
		}
	}
	if len(early) == 0 || !affordable() {
		return nil
	}
	for _, b := range early {
		p.postponeWrite(b)
	}
	if err := schedule(p); err != nil {
		return err
	}
	return place(p)
}

// postponeWrite makes a parameter's new value a temporary, which one of the last steps copies into place.
func (p *planner) postponeWrite(b *buffer) {
	final := p.copyOf(b, max(len(p.tasks), b.producer.order))
	final.producer.late = true
	final.write, b.write = b.write, none
}

// earlyWrites returns the new values of the parameters that are written with more
// than brief work still to do, the earliest first, and the work of the whole plan.
func (p *planner) earlyWrites() (early []*buffer, work float64) {
	for _, t := range p.tasks {
		work += t.cost()
	}
	finals := make(map[int]*buffer)
	for _, b := range p.buffers {
		if b.write != none {
			finals[b.write] = b
		}
	}
	left := work
	for i := 0; i < len(p.tasks) && left > briefWork; i++ {
		step := &p.plan.Steps[i]
		for j, at := range step.Operands {
			if b := finals[at.Index]; b != nil && at.Space == plan.Params && step.Kernel.Operands[j].Write {
				early = append(early, b)
				delete(finals, at.Index)
			}
		}
		left -= p.tasks[i].cost()
	}
	return early, work
}
