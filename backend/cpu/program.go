package cpu

import (
	"context"
	"fmt"
	"slices"
	"unsafe"

	"github.com/reprise/reprise/backend"
	"github.com/reprise/reprise/backend/cpu/internal/kernels"
	"github.com/reprise/reprise/graph/kernel"
	"github.com/reprise/reprise/graph/plan"
	"github.com/reprise/reprise/internal/event"
)

// loadedPlan is a backend.Program: a plan with each of its kernels compiled.
type loadedPlan struct {
	dev   *cpuDevice
	plan  *plan.Plan
	steps []kernels.Kernel
	host  backend.Host  // if the plan has pauses
	timed []event.Event // each step's but for its times, if kernels are timed

	firstWrite int   // the step from which a run can no longer be cancelled
	working    int64 // the most working memory that a step needs

	// The addresses for the run in progress, under dev.running.
	params, results, operands []unsafe.Pointer
}

func (d *cpuDevice) Load(p *plan.Plan) (backend.Program, error) {
	prog := &loadedPlan{
		dev:     d,
		plan:    p,
		steps:   make([]kernels.Kernel, len(p.Steps)),
		params:  make([]unsafe.Pointer, len(p.Params)),
		results: make([]unsafe.Pointer, len(p.Results)),

		firstWrite: p.FirstWrite(),
	}
	compiled := map[*kernel.Kernel]kernels.Kernel{}
	operands := 0
	for i, step := range p.Steps {
		if compiled[step.Kernel] == nil {
			compiled[step.Kernel] = d.team.Compile(step.Kernel)
		}
		prog.steps[i] = compiled[step.Kernel]
		prog.working = max(prog.working, d.team.WorkingBytes(prog.steps[i]))
		operands = max(operands, len(step.Operands))
		if d.observer.TimesKernels() {
			prog.timed = append(prog.timed, step.Event())
		}
	}
	prog.operands = make([]unsafe.Pointer, operands)
	return prog, nil
}

func (p *loadedPlan) Run(ctx context.Context, params, results []backend.Arg) error {
	return p.run(ctx, nil, params, results)
}

func (p *loadedPlan) Capture(bound []backend.Buffer) (backend.Recording, error) {
	return &recording{p, slices.Clone(bound)}, nil
}

func (p *loadedPlan) Release() {}

// recording is a backend.Recording. On the CPU a loaded plan has nothing more to
// prepare, so this only remembers its buffers.
type recording struct {
	loaded *loadedPlan
	bound  []backend.Buffer
}

func (r *recording) Replay(ctx context.Context, params, results []backend.Arg) error {
	return r.loaded.run(ctx, r.bound, params, results)
}

func (r *recording) Release() { r.bound = nil }

func (p *loadedPlan) run(ctx context.Context, bound []backend.Buffer, params, results []backend.Arg) error {
	d := p.dev
	d.running.Lock()
	defer d.running.Unlock()
	defer p.unbind()
	if err := p.bind(bound, params, results); err != nil {
		return err
	}
	if err := d.reserve(p.plan.Arena); err != nil {
		return err
	}
	if err := d.team.Admit(p.working); err != nil {
		return fmt.Errorf("cpu: %w", err)
	}
	d.runs.Add(1)
	if p.plan.Pauses != nil {
		return p.runPausing(ctx)
	}
	p.runSteps(ctx.Done(), 0, p.firstWrite)
	if err := ctx.Err(); err != nil {
		return err
	}
	p.runSteps(nil, p.firstWrite, len(p.steps))
	return nil
}

// runSteps runs the steps from first to end, and gives up if stop is closed.
func (p *loadedPlan) runSteps(stop <-chan struct{}, first, end int) {
	d, i := p.dev, first
	d.team.SetBusy(true)
	defer d.team.SetBusy(false)
	for ; i < end && !kernels.Stopped(stop); i++ {
		step := &p.plan.Steps[i]
		for j, place := range step.Operands {
			p.operands[j] = p.address(place)
		}
		if p.timed == nil {
			d.team.Run(stop, p.steps[i], p.operands, p.address(step.Scratch))
			continue
		}
		e := p.timed[i]
		e.Start = event.Now()
		d.team.Run(stop, p.steps[i], p.operands, p.address(step.Scratch))
		e.Duration = event.Now().Sub(e.Start)
		d.observer.Receive(e)
	}
	d.dispatches.Add(int64(i - first))
}

// bind checks the size of every argument, since kernels do not check addresses.
func (p *loadedPlan) bind(bound []backend.Buffer, params, results []backend.Arg) error {
	for i, param := range p.plan.Params {
		var arg backend.Arg
		if i < len(bound) && bound[i] != nil {
			arg.Buffer = bound[i]
		} else if i < len(params) {
			arg = params[i]
		}
		data := memoryOf(arg)
		if len(data) < param.Bytes {
			return fmt.Errorf("cpu: parameter %d has %d bytes, and the plan needs %d", i, len(data), param.Bytes)
		}
		p.params[i] = unsafe.Pointer(unsafe.SliceData(data))
	}
	for i, bytes := range p.plan.Results {
		var data []byte
		if i < len(results) {
			data = memoryOf(results[i])
		}
		if len(data) < bytes {
			return fmt.Errorf("cpu: result %d has %d bytes, and the plan needs %d", i, len(data), bytes)
		}
		p.results[i] = unsafe.Pointer(unsafe.SliceData(data))
	}
	return nil
}

// unbind drops every pointer to the run's memory, so that it can be collected.
func (p *loadedPlan) unbind() {
	clear(p.params)
	clear(p.results)
	clear(p.operands)
	p.dev.team.Forget()
}

func memoryOf(arg backend.Arg) []byte {
	if b, ok := arg.Buffer.(*buffer); ok {
		return b.data
	}
	return arg.Host
}

func (p *loadedPlan) address(place plan.Place) unsafe.Pointer {
	switch {
	case place.Bytes == 0:
		return nil
	case place.Space == plan.Params:
		return p.params[place.Index]
	case place.Space == plan.Results:
		return p.results[place.Index]
	}
	return unsafe.Pointer(&p.dev.arena[place.Index][place.Offset])
}
