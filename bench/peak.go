package main

import (
	"context"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/tensor"
)

// peakWorkload is what the simplest programs get from a device, with the cost of a
// call included. So each figure is a floor under the hardware's own peak.
var peakWorkload = workload{name: "peak", unit: "GB", variants: []variant{
	{name: "arithmetic", unit: "GFLOP", task: polynomialTask{points: 1 << 24, degree: 40}},
	{name: "read", task: memoryTask{arrays: 4, elements: 1 << 24}},
	{name: "read-write", task: memoryTask{arrays: 4, elements: 1 << 24, write: true}},

	// On a fast GPU, those end too soon to hide the cost of the call.
	{name: "large-arithmetic", unit: "GFLOP", task: polynomialTask{points: 1 << 28, degree: 40}, runsOn: onGPU},
	{name: "large-read", task: memoryTask{arrays: 16, elements: 1 << 24}, runsOn: onGPU},
	{name: "large-read-write", task: memoryTask{arrays: 16, elements: 1 << 24, write: true}, runsOn: onGPU},
}}

// polynomialTask is float32 multiplications and additions, on numbers that are
// neither read from memory nor written there, if the degree is low enough for one kernel.
type polynomialTask struct{ points, degree int }

func (t polynomialTask) amount() float64 { return 2e-9 * float64(t.points) * float64(t.degree) }

func (t polynomialTask) start(_ context.Context, eng *engine.Engine) (job, error) {
	const columns = 256
	xs := tensor.NewVariable(uniform(0, t.points/columns, 1))
	constants := tensor.NewVariable(uniform(1, columns))
	evaluate := engine.Compile(eng, func(s *tensor.Scope, _ struct{}) *tensor.Tensor {
		x, c := xs.Get(s), constants.Get(s)
		y := c
		for range t.degree {
			y = y.Mul(x).Add(c)
		}
		return y.Sum(1)
	})
	return cycle(evaluate, struct{}{}), nil
}

// memoryTask sums, or else adds to, float32 arrays that together are larger than a
// cache. Each is within the least that Vulkan lets one shader address.
type memoryTask struct {
	arrays, elements int
	write            bool
}

func (t memoryTask) amount() float64 {
	gigabytes := 4e-9 * float64(t.arrays) * float64(t.elements)
	if t.write {
		return 2 * gigabytes
	}
	return gigabytes
}

func (t memoryTask) start(_ context.Context, eng *engine.Engine) (job, error) {
	const columns = 4096
	arrays := make([]*tensor.Variable, t.arrays)
	for i := range arrays {
		arrays[i] = tensor.NewVariable(uniform(i, t.elements/columns, columns)) // a GPU may compress equal values
	}
	sweep := engine.Compile(eng, func(s *tensor.Scope, one *tensor.Tensor) *tensor.Tensor {
		result := one
		for _, array := range arrays {
			if t.write {
				array.Set(s, array.Get(s).Add(one))
			} else {
				result = result.Add(array.Get(s).Sum(1))
			}
		}
		return result.Neg()
	})
	return cycle(sweep, tensor.Ones(1)), nil
}
