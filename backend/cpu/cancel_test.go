package cpu_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/internal/test/conformance"
)

// Each kernel needs little memory, and would take from tens of seconds to hours.
func TestALongKernelStopsAtTheDeadline(t *testing.T) {
	const long = 1 << 15
	table := func(c *conformance.Case, rows, cols int) *ir.Node {
		return add(c.Normal(rows, 1).Broadcast(ir.Shape{rows, cols}), c.Normal(1, cols))
	}
	attention := func(c *conformance.Case) ir.AttentionArgs {
		const n = 4 * long
		x := c.Normal(1, 1, 1, 32).Broadcast(ir.Shape{1, 1, n, 32})
		return ir.AttentionArgs{Q: x, K: x, V: x, KeyLen: c.Whole(ir.Int32, n, n, 1), QueryOffset: c.Whole(ir.Int32, 0, 0, 1), Scale: 1}
	}
	for name, build := range map[string]func(*conformance.Case){
		"GEMM": func(c *conformance.Case) {
			c.Want(c.Normal(1024, 1).Broadcast(ir.Shape{1024, 32 * long}).MatMul(c.Normal(1, 1024).Broadcast(ir.Shape{32 * long, 1024})))
		},
		"reduction": func(c *conformance.Case) {
			x := table(c, long, long)
			for range 64 {
				x = ir.Apply(ir.Sin, x)
			}
			c.Want(x.Reduce(ir.ReduceSum, 0, 1))
		},
		"attention": func(c *conformance.Case) { c.Want(ir.NewAttention(attention(c))) },
		"attention's gradient": func(c *conformance.Case) {
			a := attention(c)
			c.Want(ir.NewAttentionGrad(a, a.Q, c.Normal(1, 1, 1).Broadcast(a.Q.Shape[:3]), a.Q)...)
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := conformance.NewCase(1)
			build(c)
			for _, threads := range []int{1, 2} {
				run := capture(t, open(t, threads), c)
				start := time.Now()
				ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
				require.ErrorIs(t, run.Replay(ctx, nil, run.results), context.DeadlineExceeded)
				assert.Less(t, time.Since(start), 5*time.Second)
				cancel()
			}
		})
	}
}

func TestACancelledRunRunsNoKernel(t *testing.T) {
	dev := open(t, 1)
	run := capture(t, dev, everyKind())
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	require.ErrorIs(t, run.Replay(ctx, nil, run.results), context.Canceled)
	assert.Zero(t, dev.Stats().Dispatches)
}
