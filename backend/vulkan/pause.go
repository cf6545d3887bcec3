package vulkan

import (
	"context"
	"slices"

	"github.com/reprise/reprise/backend"
	"github.com/reprise/reprise/graph/plan"
)

// SetHost makes a program a backend.Pausing.
func (p *program) SetHost(h backend.Host) { p.host = h }

// segmentOf returns the number of a plan's pauses that come before a step.
func segmentOf(p *plan.Plan, step int) int {
	n, _ := slices.BinarySearchFunc(p.Pauses, step+1, func(pause plan.Pause, after int) int { return pause.Before - after })
	return n
}

// submitPausing is submit for a plan with pauses. The host may read an input in the
// first and write a result in the last, so the copies are submitted by themselves.
func (r *recording) submitPausing(ctx context.Context, head, tail copies) error {
	p, stream := r.program, r.program.gpu.stream
	if err := head.runAlone(stream); err != nil {
		return err
	}
	var at progress
	for i, pause := range p.plan.Pauses {
		if err := r.submitSegment(ctx, &at, i); err != nil {
			return err
		}
		if err := p.host.Pause(i, runMemory{r}); err != nil {
			return err
		}
		if pause.Kind == plan.Commit {
			ctx = context.WithoutCancel(ctx)
		}
	}
	if err := r.submitSegment(ctx, &at, len(p.plan.Pauses)); err != nil {
		return err
	}
	return tail.runAlone(stream)
}

// submitSegment runs the dispatches before a pause, and waits.
func (r *recording) submitSegment(ctx context.Context, at *progress, segment int) error {
	all := r.program.dispatches
	end, _ := slices.BinarySearchFunc(all, segment+1, func(d dispatch, next int) int { return d.segment - next })
	if end > at.dispatch {
		if err := r.submitUpTo(ctx, at, end, copies{}, copies{}); err != nil {
			return err
		}
	}
	return ctx.Err()
}

// runMemory is the backend.Memory of a recording's run.
type runMemory struct{ run *recording }

func (m runMemory) at(place plan.Place) *buffer {
	p := m.run.program
	s := m.run.region(regionOf(p.plan, place)).slice(place.Offset, place.Bytes)
	if s.mapped && !s.coherent && place.Space == plan.Arena {
		// Temporaries share granules, and only whole ones can be flushed. So these go through staging.
		s.block = &block{buffer: s.buffer}
	}
	return &buffer{p.gpu, m.run.tally, s}
}

func (m runMemory) Read(at plan.Place, data []byte) error  { return m.at(at).Read(data) }
func (m runMemory) Write(at plan.Place, data []byte) error { return m.at(at).Write(data) }
