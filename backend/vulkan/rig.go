package vulkan

import (
	"context"
	"fmt"
	"time"

	"github.com/reprise/reprise/backend/vulkan/internal/sample"
	"github.com/reprise/reprise/internal/device"
	"github.com/reprise/reprise/internal/ir"
	"github.com/reprise/reprise/internal/kernel"
	"github.com/reprise/reprise/internal/plan"
	"github.com/reprise/reprise/internal/shader"
)

// maxRigBytes bounds the operands of a kernel that is tuned, since the host holds
// two copies of its results.
const maxRigBytes = 1 << 30

// rig runs one kernel on data and memory of its own. Nothing that it does counts
// in the device's memory, dispatches or transfers, and it holds the device's lock
// for one run at a time.
type rig struct {
	gpu       *gpu
	kernel    *kernel.Kernel
	plan      plan.Plan // of one step; its params are the operands, and then any scratch
	buffers   []*buffer // for the params
	tally     tally
	recording recording
}

func newRig(d *gpu, k *kernel.Kernel, scratch int) (*rig, error) {
	r := &rig{gpu: d, kernel: k}
	r.recording.tally = &r.tally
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
	if room := min((d.info.Memory-live)/2, maxRigBytes); int64(total) > room {
		return r, fmt.Errorf("%w: test data takes %d bytes, and may have %d", device.ErrOutOfMemory, total, room)
	}
	for i, p := range r.plan.Params {
		s, err := d.local.alloc(p.Bytes, false)
		if err != nil {
			return r, d.report(err)
		}
		r.buffers = append(r.buffers, &buffer{d, &r.tally, s})
		if !r.written(i) {
			if err := r.buffers[i].Write(sample.Operand(k, i)); err != nil {
				return r, err
			}
		}
	}
	return r, nil
}

func (r *rig) written(param int) bool {
	return param >= len(r.kernel.Operands) || r.kernel.Operands[param].Write
}

// load links a launch of the kernel.
func (r *rig) load(launch shader.Launch) (*program, error) {
	for i := range launch.Dispatches {
		if err := fits(&launch.Dispatches[i], &r.gpu.traits); err != nil {
			return nil, fmt.Errorf("%w: %w", errRefused, err)
		}
	}
	loaded, err := r.gpu.linkApart(&r.plan, []shader.Launch{launch})
	p, _ := loaded.(*program)
	return p, err
}

// run runs a program once, and returns the time that its dispatches took.
func (r *rig) run(p *program) (took time.Duration, err error) {
	d, rec := r.gpu, &r.recording
	d.mu.Lock()
	defer d.mu.Unlock()
	if rec.program != p {
		err = rec.bind(p, func(i int) device.Buffer { return r.buffers[i] })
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
func (r *rig) results(p *program) ([][]byte, error) {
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
			results[i] = ir.NewBytes(r.buffers[i].bytes)
			if err := r.buffers[i].Read(results[i]); err != nil {
				return nil, err
			}
		}
	}
	return results, nil
}

func (r *rig) close() {
	d := r.gpu
	d.mu.Lock()
	r.recording.free(d)
	d.mu.Unlock()
	for _, b := range r.buffers {
		d.local.free(b.span)
	}
}
