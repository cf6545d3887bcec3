package exec

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/reprise/reprise/backend"
	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/plan"
	"github.com/reprise/reprise/internal/exec/ranks"
)

// maxScatters is how many reduce-scatters may be under way. Each holds whole
// gradients, which must not pile up when the network is slower than the device.
const maxScatters = 2

// exchange is the backend.Host of a plan with pauses.
type exchange struct {
	plan        *plan.Plan
	lastReceive []int // by collective, the index of that pause

	// These are of the run in progress.
	ctx              context.Context
	call             *ranks.Call
	operands         []Operand
	transfers        []*ranks.Transfer // by collective
	scatters         []*ranks.Transfer // the latest
	begun, committed bool
	failure          error // of a pause
}

func newExchange(p *plan.Plan, program backend.Program) (*exchange, error) {
	pausing, ok := program.(backend.Pausing)
	if !ok {
		return nil, errors.New("the device cannot run collectives")
	}
	x := &exchange{plan: p, lastReceive: make([]int, len(p.Collectives)), transfers: make([]*ranks.Transfer, len(p.Collectives))}
	for i, pause := range p.Pauses {
		if pause.Kind == plan.Receive {
			x.lastReceive[pause.Collective] = i
		}
	}
	pausing.SetHost(x)
	return x, nil
}

// during calls run with x ready for its pauses. A run that fails after the first of
// them and before the Commit has written nothing, but must not be tried again, since the
// other ranks have heard from it. Its error is returned as abandoned.
func (x *exchange) during(ctx context.Context, operands []Operand, run func() error) (abandoned, err error) {
	if x.call = ranks.CallOf(ctx); x.call == nil {
		return errors.New("a collective runs only in a call that begins after dist.Join"), nil
	}
	x.ctx, x.operands = ctx, operands
	defer func() {
		clear(x.transfers)
		*x = exchange{plan: x.plan, lastReceive: x.lastReceive, transfers: x.transfers}
	}()
	switch err = run(); {
	case err == nil || !x.begun:
		return nil, err
	case x.committed:
		return nil, fmt.Errorf("%w: %w", backend.ErrInterrupted, cmp.Or(x.failure, err))
	}
	return cmp.Or(x.failure, err), nil
}

// errStopped keeps another rank's failure from being taken for this device's.
var errStopped = errors.New("the run was stopped")

// Pause makes an exchange a backend.Host.
func (x *exchange) Pause(i int, memory backend.Memory) error {
	x.begun = true
	switch pause := &x.plan.Pauses[i]; pause.Kind {
	case plan.Send:
		x.failure = x.send(pause, memory)
	case plan.Receive:
		x.failure = x.receive(pause, memory, x.lastReceive[pause.Collective] == i)
	case plan.Commit:
		x.failure = x.commit(memory)
	}
	if x.failure != nil {
		return errStopped
	}
	return nil
}

func (x *exchange) send(pause *plan.Pause, memory backend.Memory) error {
	c, when := &x.plan.Collectives[pause.Collective], []byte{1}
	if len(pause.Operands) > 1 {
		if err := memory.Read(pause.Operands[1], when); err != nil {
			return err
		}
	}
	if c.Kind == ir.ReduceScatter && len(x.scatters) == maxScatters {
		if _, err := x.scatters[0].Wait(x.ctx); err != nil {
			return err
		}
		x.scatters = x.scatters[1:]
	}
	t, err := x.call.Send(c, x.detail(pause.Operands[0]), when[0] == 0, func(data []byte) error { return memory.Read(pause.Operands[0], data) })
	if x.transfers[pause.Collective] = t; c.Kind == ir.ReduceScatter {
		x.scatters = append(x.scatters, t)
	}
	return err
}

// detail is what else the ranks must agree on, of a collective of an operand.
func (x *exchange) detail(at plan.Place) (text string) {
	if at.Space == plan.Params && at.Index < len(x.operands) {
		if v := x.operands[at.Index].Var; v != nil {
			text = v.serialText()
		}
	}
	if x.plan.Unfused { // a compiled plan may drop or reorder collectives that an eager one would not
		text += " in eager mode"
	}
	return text
}

func (x *exchange) receive(pause *plan.Pause, memory backend.Memory, last bool) error {
	t := x.transfers[pause.Collective]
	result, err := t.Wait(x.ctx)
	if err != nil || result == nil {
		return err
	}
	if last {
		defer t.Release()
	}
	return memory.Write(pause.Operands[0], result)
}

func (x *exchange) commit(memory backend.Memory) error {
	checks := make([]backend.Arg, len(x.plan.Checks))
	for i := range checks {
		at := plan.Place{Space: plan.Results, Index: len(x.plan.Results) - len(checks) + i, Bytes: ir.Int64.Size()}
		checks[i].Host = ir.NewBytes(at.Bytes)
		if err := memory.Read(at, checks[i].Host); err != nil {
			return err
		}
	}
	if err := badIndex(x.plan, checks); err != nil {
		return err
	}
	if err := x.call.Commit(); err != nil {
		return err
	}
	x.ctx, x.committed = context.WithoutCancel(x.ctx), true
	return nil
}
