package vulkan

import (
	"context"
	"fmt"

	"github.com/reprise/reprise/backend"
	"github.com/reprise/reprise/backend/vulkan/internal/vk"
	"github.com/reprise/reprise/graph/plan"
	"github.com/reprise/reprise/internal/event"
	"github.com/reprise/reprise/vkshaders"
	"github.com/reprise/reprise/vkshaders/shader"
)

// program is a plan lowered to dispatches. Like the plan, it holds no address
// of an operand.
type program struct {
	gpu       *gpu
	plan      *plan.Plan
	pipelines []*pipeline
	host      backend.Host // if the plan has pauses
	uniforms  span         // every dispatch's Params

	// sizes has the bytes of each region that a binding can lie in: the params,
	// the results, and then the arena's chunks. The first two are the arguments.
	sizes     []int
	arguments int

	dispatches []dispatch // by level
	firstWrite int        // the first of them that writes a parameter, or their number
	bindings   int        // of all the dispatches

	events []event.Event // if kernels are timed, one for each dispatch, less the times
}

// dispatch is a shader.Dispatch with its bindings placed.
type dispatch struct {
	pipeline *vk.Pipeline
	bindings []binding
	uniform  interval // of program.uniforms; it may be empty
	groups   [3]int
	cut      shader.Cut
	steps    []int // the steps of the plan that it computes
	barrier  bool  // a barrier comes before it
	segment  int   // the number of pauses before it

	work      int64
	mayDoLess bool
	latency   int
	pace      *pace
}

// binding is a range of one of a program's regions.
type binding struct {
	region        int
	offset, bytes int
}

// linking says which of a program's dispatches may be joined into one shader, and
// which may be cut into runs of workgroups.
type linking struct {
	join     bool
	cutAbove int64 // the Work beyond which one can be cut
}

func (d *gpu) arranger(p *plan.Plan, how linking) *arranger {
	var joiner *vkshaders.Joiner
	if how.join {
		joiner = vkshaders.NewJoiner(d.traits, d.pacer.first)
	}
	return newArranger(p, &d.traits, how.cutAbove, joiner)
}

// link makes a program of a plan and a launch for each of its steps.
func (d *gpu) link(p *plan.Plan, launches []shader.Launch, how linking) (*program, error) {
	a := d.arranger(p, how)
	prog := &program{gpu: d, plan: p, sizes: a.sizes, arguments: len(p.Params) + len(p.Results)}
	all, err := a.arrange(launches)
	if err == nil {
		err = prog.build(all)
	}
	if err = d.report(err); err != nil {
		prog.Release()
		return nil, err
	}
	return prog, nil
}

func (p *program) build(all []arranged) (err error) {
	wanted := make([]*shader.Dispatch, len(all))
	for i := range all {
		wanted[i] = &all[i].Dispatch
	}
	if p.pipelines, err = p.gpu.pipelines.acquire(wanted); err != nil {
		return err
	}

	var uniforms []byte
	p.dispatches, p.firstWrite = make([]dispatch, len(all)), len(all)
	for i := range all {
		from, next := &all[i], &p.dispatches[i]
		*next = dispatch{
			pipeline: p.pipelines[i].compiled, bindings: make([]binding, len(from.Bindings)),
			groups: from.Groups, cut: from.Cut,
			work: from.Work, mayDoLess: from.MayDoLess, latency: from.Latency, pace: &p.pipelines[i].pace,
			steps: from.steps, barrier: i > 0 && from.level != all[i-1].level, segment: segmentOf(p.plan, from.steps[0]),
		}
		if from.writesParam(p.plan) {
			p.firstWrite = min(p.firstWrite, i)
		}
		for k, b := range from.Bindings {
			next.bindings[k] = binding{b.Operand, b.Offset, b.Bytes}
		}
		if len(from.Params) > 0 {
			start := len(uniforms)
			uniforms = wordBytes(uniforms, from.Params)
			next.uniform = interval{start, roundUp(len(uniforms), 16)}
			uniforms = append(uniforms, make([]byte, roundUp(len(uniforms), p.gpu.uniformAlign)-len(uniforms))...)
		}
		p.bindings += len(from.Bindings) + min(len(from.Params), 1)
	}

	if len(uniforms) == 0 {
		return nil
	}
	if p.uniforms, err = p.gpu.host.alloc(len(uniforms), true); err != nil {
		return err
	}
	return p.uniforms.store(uniforms)
}

func (p *program) Run(ctx context.Context, params, results []backend.Arg) error {
	d := p.gpu
	d.mu.Lock()
	defer d.mu.Unlock()
	call := call{params, results}
	if err := p.check(call); err != nil {
		return d.report(err)
	}
	r := &d.oneOff
	defer func() { r.program, r.homes = nil, r.homes[:0] }()
	err := r.bind(p, func(i int) backend.Buffer { return call.arg(i).Buffer })
	if err == nil {
		err = r.run(ctx, call)
	}
	return d.report(err)
}

func (p *program) Capture(bound []backend.Buffer) (backend.Recording, error) {
	d := p.gpu
	if len(bound) != len(p.plan.Params) {
		return nil, d.report(fmt.Errorf("the plan has %d parameters, but %d were given", len(p.plan.Params), len(bound)))
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	r := &recording{tally: &d.tally}
	err := r.bind(p, func(i int) backend.Buffer {
		if i < len(bound) {
			return bound[i]
		}
		return nil
	})
	if err == nil {
		err = r.refresh()
	}
	if err = d.report(err); err != nil {
		r.free(d)
		return nil, err
	}
	d.recordings[r] = struct{}{}
	return r, nil
}

func (p *program) Release() {
	p.gpu.pipelines.release(p.pipelines)
	p.gpu.host.free(p.uniforms)
	p.pipelines, p.uniforms = nil, span{}
}
