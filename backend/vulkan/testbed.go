package vulkan

import (
	"context"
	"fmt"
	"time"

	"github.com/reprise/reprise/backend"
	"github.com/reprise/reprise/backend/vulkan/internal/sample"
	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/kernel"
	"github.com/reprise/reprise/graph/plan"
	"github.com/reprise/reprise/vkshaders/shader"
)

// maxTestbedBytes bounds the operands of a kernel that is tuned, since the host holds
// two copies of its results.
const maxTestbedBytes = 1 << 30

// testbed runs a plan on data and memory of its own. Nothing that it does counts
// in the device's memory, dispatches or transfers, and it holds the device's lock
// for one run at a time.
type testbed struct {
	gpu       *gpu
	kernel    *kernel.Kernel // if it is for tuning one
	plan      plan.Plan      // which has nothing but params
	buffers   []*buffer      // for those
	tally     tally
	recording recording
}

// newTestbed returns a testbed for one kernel. Its params are the operands, and then any
// scratch memory. It must be closed even after an error.
func newTestbed(d *gpu, k *kernel.Kernel, scratch int) (*testbed, error) {
	r := &testbed{gpu: d, kernel: k}
	total := 0
	param := func(bytes int) plan.Place {
		total += bytes
		r.plan.Params = append(r.plan.Params, plan.Param{Bytes: bytes, Written: true})
		return plan.Place{Space: plan.Params, Index: len(r.plan.Params) - 1, Bytes: bytes}
	}
	step := plan.Step{Kernel: k}
	for _, o := range k.Operands {
		step.Operands = append(step.Operands, param(o.Bytes()))
	}
	if scratch > 0 {
		step.Scratch = param(scratch)
	}
	r.plan.Steps = []plan.Step{step}

	// Half of what is free is left for other goroutines.
	live, _ := d.live.read()
	if room := min((d.info.Memory-live)/2, maxTestbedBytes); int64(total) > room {
		return r, fmt.Errorf("%w: test data takes %d bytes, and may have %d", backend.ErrOutOfMemory, total, room)
	}
	return r, r.allocate(false, func(param int) []byte {
		if r.written(param) {
			return nil
		}
		return sample.Operand(k, param)
	})
}

// newPlanTestbed is as newTestbed, for a small plan and its inputs. Its params are the
// plan's regions, as a program numbers them, and the results start as rubbish.
func newPlanTestbed(d *gpu, p *plan.Plan, input func(param int) []byte) (*testbed, error) {
	r := &testbed{gpu: d, plan: plan.Plan{Generic: p.Generic}}
	for _, bytes := range regionSizes(p) {
		r.plan.Params = append(r.plan.Params, plan.Param{Bytes: bytes, Written: true})
	}
	asParam := func(at plan.Place) plan.Place {
		at.Space, at.Index = plan.Params, regionOf(p, at)
		return at
	}
	for _, step := range p.Steps {
		moved := plan.Step{Kernel: step.Kernel, Scratch: asParam(step.Scratch)}
		for _, at := range step.Operands {
			moved.Operands = append(moved.Operands, asParam(at))
		}
		r.plan.Steps = append(r.plan.Steps, moved)
	}
	return r, r.allocate(true, func(param int) []byte {
		switch bytes := r.plan.Params[param].Bytes; {
		case param < len(p.Params):
			return input(param)
		case param < len(p.Params)+len(p.Results):
			return sample.Rubbish(bytes)
		default: // a wrong shader may leave these, and the next take them for indices
			return make([]byte, bytes)
		}
	})
}

// allocate gives each param a buffer, which may share its block, and fills it.
func (r *testbed) allocate(shared bool, contents func(param int) []byte) error {
	d := r.gpu
	r.recording.tally = &r.tally
	for i, p := range r.plan.Params {
		s, err := d.local.alloc(max(p.Bytes, 1), shared)
		if err != nil {
			return d.report(err)
		}
		r.buffers = append(r.buffers, &buffer{d, &r.tally, s})
		if err := r.buffers[i].Write(contents(i)); err != nil {
			return err
		}
	}
	return nil
}

// read returns what a param holds.
func (r *testbed) read(param int) ([]byte, error) {
	data := ir.NewBytes(r.buffers[param].bytes)
	return data, r.buffers[param].Read(data)
}

func (r *testbed) written(param int) bool {
	return param >= len(r.kernel.Operands) || r.kernel.Operands[param].Write
}

// load links a launch of the kernel.
func (r *testbed) load(ctx context.Context, launch shader.Launch) (*program, error) {
	for i := range launch.Dispatches {
		if err := fits(&launch.Dispatches[i], &r.gpu.traits); err != nil {
			return nil, fmt.Errorf("%w: %w", errRefused, err)
		}
	}
	cutAbove, err := r.gpu.cutAbove(ctx, launch)
	if err != nil {
		return nil, err
	}
	return r.gpu.link(&r.plan, []shader.Launch{launch}, linking{cutAbove: cutAbove})
}

// run runs a program once, and returns the time that its dispatches took.
func (r *testbed) run(p *program) (took time.Duration, err error) {
	d, rec := r.gpu, &r.recording
	d.mu.Lock()
	defer d.mu.Unlock()
	if rec.program != p {
		err = rec.bind(p, func(i int) backend.Buffer { return r.buffers[i] })
		rec.timed = true
	}
	if err == nil {
		err = rec.refresh()
	}
	if err == nil {
		err = rec.submitTimed(context.Background(), copies{}, copies{})
	}
	for _, l := range rec.laps {
		took += l.duration
	}
	return took, d.report(err)
}

// results runs a program on fresh data, and returns each operand that it writes.
// Whatever it should write without reading first holds rubbish.
func (r *testbed) results(p *program) ([][]byte, error) {
	for i, b := range r.buffers {
		var err error
		if i >= len(r.kernel.Operands) {
			err = b.Write(sample.Rubbish(b.bytes))
		} else if r.written(i) {
			err = b.Write(sample.Operand(r.kernel, i))
		}
		if err != nil {
			return nil, err
		}
	}
	if _, err := r.run(p); err != nil {
		return nil, err
	}
	results := make([][]byte, len(r.kernel.Operands))
	for i := range results {
		if r.written(i) {
			var err error
			if results[i], err = r.read(i); err != nil {
				return nil, err
			}
		}
	}
	return results, nil
}

func (r *testbed) close() {
	d := r.gpu
	d.mu.Lock()
	r.recording.free(d)
	d.mu.Unlock()
	for _, b := range r.buffers {
		d.local.free(b.span)
	}
}
