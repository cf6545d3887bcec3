package vulkan

import (
	"cmp"
	"context"
	"time"

	"github.com/reprise/reprise/backend/vulkan/internal/vk"
	"github.com/reprise/reprise/vkshaders/shader"
)

// Each pending command buffer needs a slot for its receipt. Parts take turns in the
// first few, and the copies of inputs (head) and of results (tail) have one each.
const (
	headSlot = vk.MaxPending + iota
	tailSlot
)

// position is a place in a program: before a workgroup of one of its dispatches.
type position struct{ dispatch, group int }

// part is the stretch of a program that is one submission. A recording keeps its
// parts, and records one again only if its ends have moved.
type part struct {
	commands *vk.Commands
	from, to position
	workload
	recorded   bool
	generation int // of the paces, when it was sized

	dispatches, barriers int

	// In the run at hand:
	submitted time.Time
	copied    int // bytes, by the commands that went with it
}

// copies is a command buffer that copies a call's inputs or results. It may be empty.
type copies struct {
	commands *vk.Commands
	bytes    int
}

// progress is how far a run has been submitted.
type progress struct {
	position
	parts int
}

// submit runs the program between head and tail, and waits.
func (r *recording) submit(ctx context.Context, head, tail copies) error {
	if r.program.plan.Pauses != nil {
		return r.submitPausing(ctx, head, tail)
	}
	return r.submitUpTo(ctx, &progress{}, len(r.program.dispatches), head, tail)
}

// submitUpTo goes on to the dispatch end, and waits. Each part is sized while the
// one before it runs. It heeds ctx until a parameter may have changed.
func (r *recording) submitUpTo(ctx context.Context, done *progress, end int, head, tail copies) error {
	p, stream := r.program, r.program.gpu.stream
	window := vk.MaxPending
	if r.timedByHost() {
		window = 1
	}
	at, n := done.position, done.parts
	for ; n == 0 || at.dispatch < end; n++ {
		if err := r.await(n, window-1); err != nil {
			return err
		}
		if err := ctx.Err(); err != nil && (at.dispatch < p.firstWrite || at == position{p.firstWrite, 0}) {
			return cmp.Or(r.await(n, 0), err)
		}
		next, err := r.prepare(n, at)
		if err != nil {
			return stream.Abandon(err)
		}
		var before, after copies
		if n == 0 {
			before = head
		}
		if at = next.to; at.dispatch == end {
			after = tail
		}
		stream.Add(before.commands)
		stream.Add(next.commands)
		stream.Add(after.commands)
		next.submitted, next.copied = p.gpu.config.Layer.Now(), before.bytes+after.bytes
		if err := stream.Submit(); err != nil {
			return err
		}
		r.tally.submissions.Add(1)
		r.tally.dispatches.Add(int64(next.dispatches))
		r.tally.barriers.Add(int64(next.barriers))
	}
	*done = progress{at, n}
	return r.await(n, 0)
}

// await waits until no more than most of the submitted parts are pending, and
// tells the pacer how long each of the others took.
func (r *recording) await(submitted, most int) error {
	d := r.program.gpu
	for d.stream.Pending() > most {
		done := &r.parts[submitted-d.stream.Pending()]
		if err := d.stream.Wait(); err != nil {
			return err
		}
		start := done.submitted
		if r.lastEnd.After(start) {
			start = r.lastEnd
		}
		r.lastEnd = d.config.Layer.Now()
		took := r.lastEnd.Sub(start)
		if d.pacer.learn(&done.workload, done.copied, took); r.timedByHost() {
			r.addLap(done.from, lap{start, took})
		}
	}
	return nil
}

// prepare returns the nth part of a run, ready to submit. It starts at from.
func (r *recording) prepare(n int, from position) (*part, error) {
	d := r.program.gpu
	if n == len(r.parts) {
		commands, err := d.stream.NewCommands(n % vk.MaxPending)
		if err != nil {
			return nil, err
		}
		r.parts = append(r.parts, part{commands: commands})
	}
	next := &r.parts[n]
	intact := next.recorded && next.from == from
	if intact && next.generation == d.pacer.generation {
		return next, nil
	}
	to := r.fill(&next.workload, from)
	if next.generation = d.pacer.generation; intact && next.to == to {
		return next, nil
	}
	next.from, next.to = from, to
	err := r.record(next)
	next.recorded = err == nil
	return next, err
}

// fill puts as much in a workload as fits in a submission, starting at a position,
// and returns where it stopped. A dispatch is cut only if it is too long for a
// submission of its own.
func (r *recording) fill(l *workload, from position) position {
	all, pacer := r.program.dispatches, &r.program.gpu.pacer
	*l = workload{shares: l.shares[:0]}
	for at := from; at.dispatch < len(all); at = (position{at.dispatch + 1, 0}) {
		next := &all[at.dispatch]
		groups := max(next.cut.Groups, 1)
		each, left := float64(next.work)/float64(groups), groups-at.group
		fits := pacer.admits(l, next, each*float64(left))
		switch {
		case at != from && (!fits || r.timedByHost() || next.segment != all[from.dispatch].segment):
			return at
		case !fits && next.cut.Groups > 0:
			if n := max(int(pacer.current(next.pace)/each), next.cut.Least); n < left {
				pacer.add(l, next, each*float64(n))
				return position{at.dispatch, at.group + n}
			}
		}
		pacer.add(l, next, each*float64(left))
	}
	return position{len(all), 0}
}

// record fills a part's command buffer. A barrier reaches across submissions,
// so a part may start anywhere.
func (r *recording) record(next *part) error {
	p, c := r.program, next.commands
	if err := c.Begin(r == &p.gpu.oneOff); err != nil {
		return err
	}
	stamped := r.timed && !r.timedByHost()
	if stamped && next.from == (position{}) {
		c.ResetTimestamps(&r.stamps)
	}
	next.dispatches, next.barriers = 0, 0
	for at := next.from; at != next.to; next.dispatches++ {
		i, d := at.dispatch, &p.dispatches[at.dispatch]
		first, end := at.group, d.cut.Groups
		if at = (position{i + 1, 0}); i == next.to.dispatch {
			at, end = next.to, next.to.group
		}
		if d.barrier && first == 0 {
			next.barriers++
		}
		// The runs of a cut dispatch write different elements, but their bindings overlap.
		if d.barrier || first > 0 || r.timed {
			c.Barrier(kernelToKernel)
		}
		if stamped && first == 0 {
			c.Timestamp(&r.stamps, 2*i)
		}
		groups := d.groups
		if d.cut.Groups > 0 {
			c.Push(d.pipeline, [shader.PushedWords]uint32{uint32(first), uint32(end - first), uint32(d.cut.Groups)})
			groups = shader.Grid(end-first, p.gpu.traits.MaxGroups)
		}
		c.Dispatch(d.pipeline, r.sets[i], groups)
		if stamped && at.dispatch > i {
			c.Timestamp(&r.stamps, 2*i+1)
		}
	}
	return c.End()
}
