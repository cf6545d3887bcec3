package main

import (
	"context"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/tensor"
)

var replayWorkload = workload{name: "replay", unit: "dispatches", variants: []variant{
	{name: "10", task: replayTask{10}},
	{name: "1000", task: replayTask{1000}},
}}

// replayTask is a chain of tiny matmuls. No two can be fused, and they take
// next to no arithmetic, so its time is the overhead of a call and its dispatches.
type replayTask struct{ dispatches int }

func (t replayTask) amount() float64 { return float64(t.dispatches) }

func (t replayTask) start(_ context.Context, eng *engine.Engine) (job, error) {
	const width = 8
	// The weights contract, so rounding errors die out; the bias keeps the values from doing so.
	weight := tensor.NewVariable(around(0, 1.0/width, 0, width, width))
	bias := tensor.NewVariable(uniform(1, width))
	chain := engine.Compile(eng, func(s *tensor.Scope, x *tensor.Tensor) *tensor.Tensor {
		for range t.dispatches {
			x = x.MatMul(weight.Get(s)).Add(bias.Get(s))
		}
		return x
	}, engine.TraceOnce()) // this measures a replay alone
	return cycle(chain, uniform(dataStream, width, width)), nil
}
