package ranks

import (
	"context"
	"fmt"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/plan"
)

// Transfer is a collective that has been sent.
type Transfer struct {
	*request
	job    *Job
	result []byte // nil if it is skipped
}

// Send starts a collective, and does not wait for it. It calls read for the
// operand's bytes, unless they are not needed. A skipped one moves no data, and
// only checks that all ranks skip it. They must also agree on the detail, which ends its description.
func (c *Call) Send(x *plan.Collective, detail string, skip bool, read func([]byte) error) (*Transfer, error) {
	j := c.job
	if c.failure != nil {
		return nil, c.failure
	}
	t := &Transfer{request: &request{what: describe(x) + detail, skip: skip}, job: j}
	if x.Site != nil {
		t.where = x.Site.Position()
	}
	if !skip {
		if err := t.stage(x, read); err != nil {
			return nil, err
		}
	}
	c.post(t.request)
	return t, nil
}

func describe(x *plan.Collective) string {
	text := fmt.Sprintf("%v of %v%v", x.Kind, x.DType, x.Shape)
	if x.Kind == ir.BroadcastFrom || x.Kind == ir.ReduceTo {
		text += fmt.Sprintf(" with root %d", x.Root)
	}
	return text
}

// stage copies the operand to host memory, in which the collective then works.
func (t *Transfer) stage(x *plan.Collective, read func([]byte) error) (err error) {
	j, bytes := t.job, x.Shape.Len()*x.DType.Size()
	if x.Kind == ir.AllGather {
		bytes *= j.Size
	}
	whole, err := j.staging.take(bytes)
	if err != nil {
		return err
	}
	operand, parts := whole, ring{j.transport, whole, x.DType}
	t.result = whole
	switch x.Kind {
	case ir.AllReduce:
		t.move = parts.allReduce
	case ir.ReduceTo:
		t.move = func() {
			if parts.allReduce(); j.Rank != x.Root {
				clear(whole)
			}
		}
	case ir.AllGather:
		operand, t.move = parts.part(j.Rank), parts.allGather
	case ir.BroadcastFrom:
		if t.move = func() { j.broadcast(whole, x.Root) }; j.Rank != x.Root {
			return nil
		}
	case ir.ReduceScatter: // only the part is held until it is received
		if t.result, err = j.staging.take(bytes / j.Size); err != nil {
			return err
		}
		t.move = func() {
			parts.reduceScatter()
			copy(t.result, parts.part(j.Rank))
			j.staging.give(whole)
		}
	}
	return read(operand)
}

// Wait returns the result, which is nil if the collective was skipped. If ctx ends
// first, the collective still goes on.
func (t *Transfer) Wait(ctx context.Context) ([]byte, error) {
	select {
	case <-t.done:
		return t.result, t.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// Release lets the memory of a result that has been waited for be used again.
func (t *Transfer) Release() {
	t.job.staging.give(t.result)
	t.result, t.move = nil, nil
}
