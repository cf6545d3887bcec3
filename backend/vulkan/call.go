package vulkan

import (
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/reprise/reprise/backend"
	"github.com/reprise/reprise/backend/vulkan/internal/vk"
)

// call is the arguments of one run or replay.
type call struct {
	params, results []backend.Arg
}

func (c call) arg(i int) *backend.Arg {
	if i < len(c.params) {
		return &c.params[i]
	}
	return &c.results[i-len(c.params)]
}

func (p *program) check(c call) error {
	if len(c.params) != len(p.plan.Params) || len(c.results) != len(p.plan.Results) {
		return fmt.Errorf("the plan has %d parameters and %d results, but %d and %d were given",
			len(p.plan.Params), len(p.plan.Results), len(c.params), len(c.results))
	}
	return nil
}

// name describes argument i, for an error.
func (p *program) name(i int) string {
	if i < len(p.plan.Params) {
		return fmt.Sprintf("parameter %d", i)
	}
	return fmt.Sprintf("result %d", i-len(p.plan.Params))
}

// run moves the inputs to their homes, runs the commands, and moves the results
// out. It allocates nothing unless an area must grow, or the parts change.
func (r *recording) run(ctx context.Context, c call) error {
	if err := r.refresh(); err != nil {
		return err
	}
	if err := r.stage(c); err != nil {
		return err
	}
	if err := r.exchange(c, true); err != nil {
		return err
	}
	d := r.program.gpu
	if err := r.copyApart(c, true); err != nil {
		return err
	}
	head, err := r.recordCopies(d.head, c, true)
	if err != nil {
		return err
	}
	tail, err := r.recordCopies(d.tail, c, false)
	if err != nil {
		return err
	}
	accepted := d.stream.Accepted()
	if !r.timed {
		err = r.submit(ctx, head, tail)
	} else if err = r.submitTimed(ctx, head, tail); err == nil {
		r.publish()
	}
	if err == nil {
		err = r.copyApart(c, false)
	}
	if err == nil {
		err = r.exchange(c, false)
	}
	if err != nil && d.stream.Accepted() > accepted && !errors.Is(err, ctx.Err()) {
		return fmt.Errorf("%w: %w", backend.ErrInterrupted, err)
	}
	return err
}

// direct reports whether the host itself can move an argument to or from its home.
func (r *recording) direct(c call, i int) bool {
	if c.arg(i).Buffer != nil {
		return false
	}
	if i < len(c.params) {
		return r.region(i).mapped
	}
	return r.region(i).readable
}

// stage checks the moved arguments, and finds staging memory for those that need it.
func (r *recording) stage(c call) error {
	p, d := r.program, r.program.gpu
	r.staging = r.staging[:0]
	for j, i := range r.moved {
		var err error
		switch arg, bytes := c.arg(i), p.sizes[i]; {
		case arg.Buffer != nil:
			_, err = d.own(arg.Buffer, bytes)
		case len(arg.Host) < bytes:
			err = fmt.Errorf("it has %d bytes, and %d are needed", len(arg.Host), bytes)
		case !r.direct(c, i):
			r.stages[j] = r.staging.add(bytes, maxBlock)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", p.name(i), err)
		}
	}
	return d.staging.reserve(r.staging)
}

// outer returns the caller's end of the move of argument r.moved[j]: the caller's
// buffer, or staging memory, or the home itself if the host can reach that.
func (r *recording) outer(c call, j int) span {
	i := r.moved[j]
	bytes := r.program.sizes[i]
	switch b := c.arg(i).Buffer; {
	case b != nil:
		return b.(*buffer).slice(0, bytes)
	case r.direct(c, i):
		return r.region(i)
	}
	return r.program.gpu.staging.at(r.stages[j], bytes)
}

// exchange copies between Go memory and mapped memory: the inputs, or else the results.
func (r *recording) exchange(c call, inputs bool) error {
	d := r.program.gpu
	for j, i := range r.moved {
		arg := c.arg(i)
		if arg.Buffer != nil || (i < len(c.params)) != inputs {
			continue
		}
		s := r.outer(c, j)
		move, counter := span.load, &d.downloaded
		if inputs {
			move, counter = span.store, &d.uploaded
		}
		if err := move(s, arg.Host[:s.bytes]); err != nil {
			return err
		}
		counter.Add(int64(s.bytes))
	}
	return nil
}

// moves yields the destination and the source of each copy that the device makes
// for the inputs, or else for the results. If attached is set, these are the copies
// that fit in the plan's first or last submission, and otherwise the rest.
func (r *recording) moves(c call, inputs, attached bool) iter.Seq2[span, span] {
	return func(yield func(dst, src span) bool) {
		room := r.program.gpu.pacer.maxAttached
		for j, i := range r.moved {
			if (i < len(c.params)) != inputs || r.direct(c, i) {
				continue
			}
			dst, src := r.region(i), r.outer(c, j)
			if !inputs {
				dst, src = src, dst
			}
			fits := src.bytes <= room
			if fits {
				room -= src.bytes
			}
			if fits == attached && !yield(dst, src) {
				return
			}
		}
	}
}

// recordCopies records the copies that are submitted with the plan, if there are any.
func (r *recording) recordCopies(commands *vk.Commands, c call, inputs bool) (copies, error) {
	bytes := 0
	for dst, src := range r.moves(c, inputs, true) {
		if bytes == 0 {
			if err := commands.Begin(true); err != nil {
				return copies{}, err
			}
		}
		commands.Copy(dst.vk(), src.vk())
		bytes += src.bytes
	}
	if bytes == 0 {
		return copies{}, nil
	}
	if inputs {
		commands.Barrier(copyToKernel)
	}
	return copies{commands, bytes}, commands.End()
}

// copyApart makes the copies that are too large for that, in submissions of their own.
func (r *recording) copyApart(c call, inputs bool) error {
	d := r.program.gpu
	for dst, src := range r.moves(c, inputs, false) {
		if err := copyAndWait(d.stream, d.head, dst, src, r.tally); err != nil {
			return err
		}
	}
	return nil
}
