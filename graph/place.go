package graph

import (
	"slices"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/kernel"
	"github.com/reprise/reprise/graph/plan"
)

// place gives every buffer its memory, and writes the plan's steps.
func place(p *planner) error {
	homes := p.homes()
	p.plan.Generic, p.plan.Unfused = p.opts.Generic, p.opts.Unfused
	steps := make([]plan.Step, len(p.tasks))
	operands := make([][]*block, len(p.tasks))
	scratch := make([]*block, len(p.tasks))
	var temporaries []*block
	sites := make(map[*block]*ir.Site)
	for i, t := range p.tasks {
		k, blocks := p.finish(t, homes)
		steps[i], operands[i] = plan.Step{Kernel: k, Sites: t.sites}, blocks
		for _, b := range t.writes {
			if b.site != nil {
				sites[homes[b.id]] = b.site
			}
		}
		if size := p.opts.Target.Scratch; size != nil && t.pause == nil {
			if bytes := size(k, p.opts.Generic); bytes > 0 {
				scratch[i] = &block{Place: plan.Place{Space: plan.Arena, Bytes: bytes}, first: none}
				blocks = append(slices.Clip(blocks), scratch[i])
			}
		}
		for _, b := range blocks {
			if b.Space == plan.Arena && b.first == none {
				b.first = i
				temporaries = append(temporaries, b)
			}
			b.last = i
		}
	}

	p.plan.Live, p.plan.AtPeak = atPeak(temporaries, sites, len(p.tasks))
	p.plan.Arena = pack(temporaries, p.opts.Target)
	for i := range steps {
		step := &steps[i]
		for _, b := range operands[i] {
			step.Operands = append(step.Operands, b.Place)
		}
		if scratch[i] != nil {
			step.Scratch = scratch[i].Place
		}
	}
	p.separatePauses(steps)
	return nil
}

// separatePauses sets the plan's steps and pauses, given a step for every task.
func (p *planner) separatePauses(steps []plan.Step) {
	p.plan.Steps, p.plan.Pauses = steps[:0], nil
	before := make([]int, len(steps)) // the steps before each task
	for i, t := range p.tasks {
		if before[i] = len(p.plan.Steps); t.pause == nil {
			p.plan.Steps = append(p.plan.Steps, steps[i])
		} else {
			p.plan.Pauses = append(p.plan.Pauses, plan.Pause{Before: before[i], Kind: t.pause.kind, Collective: t.pause.collective, Operands: steps[i].Operands})
		}
	}
	last := max(len(p.plan.Steps)-1, 0)
	for i := range p.plan.AtPeak {
		t := &p.plan.AtPeak[i]
		t.First, t.Last = min(before[t.First], last), min(before[t.Last], last)
	}
}

// homes returns the memory of each buffer. An update shares its base's.
func (p *planner) homes() []*block {
	homes := make([]*block, len(p.buffers))
	params := make([]*block, len(p.plan.Params))
	for _, b := range p.buffers {
		if b.param != none {
			params[b.param] = &block{Place: plan.Place{Space: plan.Params, Index: b.param, Bytes: b.bytes()}}
			homes[b.id] = params[b.param]
		}
	}
	for _, t := range slices.Backward(p.tasks) {
		for _, b := range t.writes {
			switch {
			case b.write != none:
				homes[b.id] = params[b.write]
			case b.result != none:
				homes[b.id] = &block{Place: plan.Place{Space: plan.Results, Index: b.result, Bytes: b.bytes()}}
			case homes[b.id] == nil:
				homes[b.id] = &block{Place: plan.Place{Space: plan.Arena, Bytes: b.bytes()}, first: none}
			}
			if b.base != nil {
				homes[b.base.id] = homes[b.id]
			}
		}
	}
	return homes
}

// finish returns t's kernel with its operands numbered, and their memory.
func (p *planner) finish(t *task, homes []*block) (*kernel.Kernel, []*block) {
	c := task{Kernel: t.unshared()}
	var blocks []*block
	if t.pause != nil {
		for _, id := range slices.Concat(t.pause.reads, t.pause.writes) {
			if !p.buffers[id].isToken() {
				blocks = append(blocks, homes[id])
			}
		}
	}
	c.eachOperand(func(operand *int, write bool) {
		b := p.buffers[*operand]
		blocks = appendNew(blocks, homes[b.id])
		*operand = slices.Index(blocks, homes[b.id])
		if *operand == len(c.Operands) {
			c.Operands = append(c.Operands, kernel.Operand{DType: b.dtype, Len: b.len})
		}
		o := &c.Operands[*operand]
		o.Read, o.Write = o.Read || !write || b.base != nil, o.Write || write
	})
	return new(c.Kernel), blocks
}
