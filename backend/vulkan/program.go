package vulkan

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/reprise/reprise/backend/vulkan/internal/vk"
	"github.com/reprise/reprise/internal/device"
	"github.com/reprise/reprise/internal/plan"
	"github.com/reprise/reprise/internal/shader"
)

// program is a plan lowered to dispatches. Like the plan, it holds no address
// of an operand.
type program struct {
	gpu       *gpu
	plan      *plan.Plan
	pipelines []*pipeline
	uniforms  span // every dispatch's Params

	// sizes has the bytes of each region that a binding can lie in: the params,
	// the results, and then the arena's chunks. The first two are the arguments.
	sizes     []int
	arguments int

	dispatches []dispatch   // by level
	parts      [][]dispatch // the same, cut into submissions
	bindings   int          // of all the dispatches
	barriers   int
}

// dispatch is a shader.Dispatch with its bindings placed.
type dispatch struct {
	pipeline *vk.Pipeline
	bindings []binding
	uniform  interval // of program.uniforms; it may be empty
	groups   [3]int
	work     int64
	steps    []int // of the plan, that it does work for
	level    int
	barrier  bool // comes before it
}

// binding is a range of one of a program's regions.
type binding struct {
	region        int
	offset, bytes int
}

// link makes a program of a plan and a launch for each of its steps.
func (d *gpu) link(p *plan.Plan, launches []shader.Launch) (device.Program, error) {
	prog := &program{gpu: d, plan: p, arguments: len(p.Params) + len(p.Results)}
	prog.sizes = make([]int, 0, prog.arguments+len(p.Arena))
	for _, param := range p.Params {
		prog.sizes = append(prog.sizes, param.Bytes)
	}
	prog.sizes = append(append(prog.sizes, p.Results...), p.Arena...)

	if err := d.report(prog.build(launches)); err != nil {
		prog.Release()
		return nil, err
	}
	return prog, nil
}

func (p *program) build(launches []shader.Launch) (err error) {
	bases := make([]int, len(p.sizes)+1) // of the regions, laid end to end
	for i, size := range p.sizes {
		bases[i+1] = bases[i] + roundUp(size, granule)
	}
	var (
		sources  = make([]*shader.Dispatch, 0, len(launches))
		accesses = make([][]access, 0, len(launches))
		uniforms []byte
	)
	p.dispatches = make([]dispatch, 0, len(launches))
	for i, launch := range launches {
		for j := range launch.Dispatches {
			source := &launch.Dispatches[j]
			if err := fits(source, &p.gpu.traits); err != nil {
				return fmt.Errorf("step %d: %w", i, err)
			}
			next := dispatch{groups: source.Groups, work: source.Work, steps: []int{i}, bindings: make([]binding, len(source.Bindings))}
			uses := make([]access, len(source.Bindings))
			for k, b := range source.Bindings {
				if next.bindings[k], err = p.place(&p.plan.Steps[i], b); err != nil {
					return fmt.Errorf("step %d: %w", i, err)
				}
				start := bases[next.bindings[k].region] + next.bindings[k].offset
				uses[k] = access{interval{start, start + b.Bytes}, b.Write}
			}
			if len(source.Params) > 0 {
				start := len(uniforms)
				uniforms = wordBytes(uniforms, source.Params)
				next.uniform = interval{start, roundUp(len(uniforms), 16)}
				uniforms = append(uniforms, make([]byte, roundUp(len(uniforms), p.gpu.uniformAlign)-len(uniforms))...)
			}
			p.bindings += len(source.Bindings) + min(len(source.Params), 1)
			p.dispatches, sources, accesses = append(p.dispatches, next), append(sources, source), append(accesses, uses)
		}
	}

	if p.pipelines, err = p.gpu.pipelines.acquire(sources); err != nil {
		return err
	}
	for i, level := range levels(accesses) {
		p.dispatches[i].pipeline, p.dispatches[i].level = p.pipelines[i].compiled, level
	}
	p.schedule()

	if len(uniforms) == 0 {
		return nil
	}
	if p.uniforms, err = p.gpu.host.alloc(len(uniforms), true); err != nil {
		return err
	}
	return p.uniforms.store(uniforms)
}

// fits checks limits that some drivers enforce and others quietly exceed.
func fits(d *shader.Dispatch, t *shader.Traits) error {
	if len(d.Bindings) > t.MaxStorageBuffers {
		return fmt.Errorf("a kernel has %d bindings, and the device allows %d", len(d.Bindings), t.MaxStorageBuffers)
	}
	for axis, n := range d.Groups {
		if n > t.MaxGroups[axis] {
			return fmt.Errorf("a kernel has %v workgroups, and the device allows %v", d.Groups, t.MaxGroups)
		}
	}
	return nil
}

// place finds a step's binding among the regions. It checks what a driver would
// not: a binding that strays would corrupt another tensor.
func (p *program) place(step *plan.Step, b shader.Binding) (binding, error) {
	at := step.Scratch
	if b.Operand != shader.Scratch {
		at = step.Operands[b.Operand]
	}
	first := [...]int{plan.Params: 0, plan.Results: len(p.plan.Params), plan.Arena: p.arguments}
	placed := binding{first[at.Space] + at.Index, at.Offset + b.Offset, b.Bytes}

	t := &p.gpu.traits
	switch {
	case b.Bytes <= 0 || b.Offset+b.Bytes > roundUp(at.Bytes, 4) || placed.offset+b.Bytes > roundUp(p.sizes[placed.region], 4):
		return placed, fmt.Errorf("a binding of %d bytes at %d lies outside %v", b.Bytes, b.Offset, at)
	case b.Bytes > t.MaxStorageRange || placed.offset%t.StorageAlign != 0:
		return placed, fmt.Errorf("the device cannot bind %d bytes at %d in %v", b.Bytes, b.Offset, at)
	}
	return placed, nil
}

// schedule puts the dispatches in the order of their levels, and cuts them into
// submissions. A barrier reaches across submissions, so a cut may fall anywhere.
func (p *program) schedule() {
	all, config := p.dispatches, &p.gpu.config
	slices.SortStableFunc(all, func(a, b dispatch) int { return cmp.Compare(a.level, b.level) })

	start, work := 0, int64(0)
	for i := range all {
		if i > 0 && all[i].level != all[i-1].level && !config.OmitBarriers {
			all[i].barrier = true
			p.barriers++
		}
		if i > start && all[i].work > config.MaxWork-work {
			p.parts = append(p.parts, all[start:i])
			start, work = i, 0
		}
		work += all[i].work
	}
	p.parts = append(p.parts, all[start:])
}

func (p *program) Run(params, results []device.Arg) error {
	d := p.gpu
	d.mu.Lock()
	defer d.mu.Unlock()
	call := call{params, results}
	if err := p.check(call); err != nil {
		return d.report(err)
	}
	r := &d.oneOff
	defer func() { r.program, r.homes = nil, r.homes[:0] }()
	err := r.bind(p, func(i int) device.Buffer { return call.arg(i).Buffer })
	if err == nil {
		err = r.run(call)
	}
	return d.report(err)
}

func (p *program) Capture(bound []device.Buffer) (device.Recording, error) {
	d := p.gpu
	if len(bound) != len(p.plan.Params) {
		return nil, d.report(fmt.Errorf("the plan has %d parameters, but %d were given", len(p.plan.Params), len(bound)))
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	r := new(recording)
	err := r.bind(p, func(i int) device.Buffer {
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
