package vulkan

import (
	"context"
	"fmt"
	"time"

	"github.com/reprise/reprise/backend"
	"github.com/reprise/reprise/backend/vulkan/internal/vk"
)

// recording is a program's commands, with an address for every argument. A
// device has one that each Run fills anew, and one for each capture. All its
// methods but Replay and Release are called with the device's lock held.
type recording struct {
	program  *program
	homes    []home // of each argument
	moved    []int  // the arguments that are not bound, so each call copies them to or from the transfer area
	transfer packer

	setPool vk.SetPool
	sets    []vk.Set  // of each dispatch
	parts   []part    // at least one for each submission of the last run
	lastEnd time.Time // when the latest part finished
	tally   *tally    // in which its runs count

	timed bool
	stopwatch

	recorded   bool
	generation int // of the arena and the transfer area, at the time of recording

	stages  []slot // in the staging area, of each moved argument of the current call
	staging packer
}

// home is where kernels find an argument: in a bound buffer, or else in a slot
// of the transfer area.
type home struct {
	bound span
	slot  slot
}

// bind gives each of a program's arguments a home: its buffer, if it has one.
func (r *recording) bind(p *program, buffer func(argument int) backend.Buffer) (err error) {
	r.program, r.recorded, r.timed = p, false, len(p.events) > 0
	r.homes, r.moved, r.transfer = r.homes[:0], r.moved[:0], r.transfer[:0]
	for i, bytes := range p.sizes[:p.arguments] {
		var h home
		switch b := buffer(i); {
		case bytes == 0:
		case b != nil:
			if h.bound, err = p.gpu.own(b, bytes); err != nil {
				return fmt.Errorf("%s: %w", p.name(i), err)
			}
		case i < len(p.plan.Params) && p.plan.Params[i].Written:
			return fmt.Errorf("%s is written, so it must be a buffer", p.name(i))
		default:
			h.slot = r.transfer.add(bytes, p.gpu.target.MaxChunk)
			r.moved = append(r.moved, i)
		}
		r.homes = append(r.homes, h)
	}
	r.stages = append(r.stages[:0], make([]slot, len(r.moved))...)
	return nil
}

// region returns the memory of one of the program's regions.
func (r *recording) region(i int) span {
	p := r.program
	switch {
	case i >= p.arguments:
		return p.gpu.arena.chunks[i-p.arguments]
	case r.homes[i].bound.block != nil:
		return r.homes[i].bound
	}
	return p.gpu.transfer.at(r.homes[i].slot, p.sizes[i])
}

// refresh writes the descriptor sets and records the first part, which is all of a
// short program. It does nothing if that was done and no memory has moved since.
func (r *recording) refresh() error {
	d := r.program.gpu
	if r.recorded && r.generation == d.arena.generation+d.transfer.generation {
		return nil
	}
	r.recorded = false
	if err := d.arena.reserve(r.program.plan.Arena); err != nil {
		return fmt.Errorf("temporaries: %w", err)
	}
	if err := d.transfer.reserve(r.transfer); err != nil {
		return fmt.Errorf("inputs and results: %w", err)
	}
	for i := range r.parts {
		r.parts[i].recorded = false
	}
	var err error
	if r.sets, err = r.writeSets(); err == nil && r.timed {
		err = r.readyStopwatch()
	}
	if err == nil {
		_, err = r.prepare(0, position{})
	}
	r.recorded, r.generation = err == nil, d.arena.generation+d.transfer.generation
	return err
}

// writeSets returns a descriptor set for each dispatch.
func (r *recording) writeSets() ([]vk.Set, error) {
	p := r.program
	layouts := make([]*vk.Layout, len(p.dispatches))
	ranges := make([]vk.Range, 0, p.bindings)
	for i := range p.dispatches {
		next := &p.dispatches[i]
		layouts[i] = next.pipeline.Layout
		for _, b := range next.bindings {
			ranges = append(ranges, r.region(b.region).slice(b.offset, b.bytes).vk())
		}
		if u := next.uniform; u.end > u.start {
			ranges = append(ranges, p.uniforms.slice(u.start, u.end-u.start).vk())
		}
	}
	return p.gpu.vk.WriteSets(&r.setPool, layouts, ranges)
}

// free gives back what was recorded.
func (r *recording) free(d *gpu) {
	for i := range r.parts {
		d.stream.FreeCommands(r.parts[i].commands)
	}
	d.vk.FreeSets(&r.setPool)
	d.vk.FreeTimestamps(&r.stamps)
	r.parts, r.recorded = nil, false
}

func (r *recording) Replay(ctx context.Context, params, results []backend.Arg) error {
	d := r.program.gpu
	d.mu.Lock()
	defer d.mu.Unlock()
	call := call{params, results}
	err := r.program.check(call)
	if err == nil {
		err = r.run(ctx, call)
	}
	return d.report(err)
}

func (r *recording) Release() {
	d := r.program.gpu
	d.mu.Lock()
	defer d.mu.Unlock()
	if _, ok := d.recordings[r]; ok {
		delete(d.recordings, r)
		r.free(d)
	}
}
