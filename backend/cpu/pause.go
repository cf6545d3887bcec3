package cpu

import (
	"context"
	"unsafe"

	"github.com/reprise/reprise/backend"
	"github.com/reprise/reprise/graph/plan"
)

// SetHost makes a program a backend.Pausing.
func (p *loadedPlan) SetHost(h backend.Host) { p.host = h }

// runPausing runs the steps of a plan with pauses.
func (p *loadedPlan) runPausing(ctx context.Context) error {
	next := 0
	for i, pause := range p.plan.Pauses {
		p.runSteps(ctx.Done(), next, pause.Before)
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := p.host.Pause(i, runMemory{p}); err != nil {
			return err
		}
		if next = pause.Before; pause.Kind == plan.Commit {
			ctx = context.WithoutCancel(ctx)
		}
	}
	p.runSteps(ctx.Done(), next, len(p.steps))
	return ctx.Err()
}

// runMemory is the backend.Memory of the run in progress.
type runMemory struct{ run *loadedPlan }

func (m runMemory) at(place plan.Place) []byte {
	return unsafe.Slice((*byte)(m.run.address(place)), place.Bytes)
}

func (m runMemory) Read(at plan.Place, data []byte) error {
	m.run.dev.downloaded.Add(int64(copy(data, m.at(at))))
	return nil
}

func (m runMemory) Write(at plan.Place, data []byte) error {
	m.run.dev.uploaded.Add(int64(copy(m.at(at), data)))
	return nil
}
