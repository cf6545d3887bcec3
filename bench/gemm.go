package main

import (
	"context"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/tensor"
)

var gemmWorkload = workload{name: "gemm", unit: "GFLOP", variants: []variant{
	{name: "square", task: cube(1024), twin: true},
	{name: "plain", task: cube(1024), baseline: "square", options: []engine.Option{engine.PlainKernels()}, runsOn: onVulkan},
	{name: "transposed-a", task: gemmTask{Batch: 1, M: 1024, K: 1024, N: 1024, TransposeA: true}, twin: true},
	{name: "transposed-b", task: gemmTask{Batch: 1, M: 1024, K: 1024, N: 1024, TransposeB: true}, twin: true},
	{name: "odd", task: gemmTask{Batch: 1, M: 1021, K: 1031, N: 1019}, twin: true},
	{name: "batched", task: gemmTask{Batch: 64, M: 256, K: 64, N: 256}, twin: true},
	{name: "large", task: cube(4096), twin: true, runsOn: onGPU},
}}

// gemmTask is a batch of products of an M×K and a K×N matrix, either of which
// may be stored transposed.
type gemmTask struct {
	Batch      int  `json:"batch"`
	M          int  `json:"m"`
	K          int  `json:"k"`
	N          int  `json:"n"`
	TransposeA bool `json:"transpose_a"`
	TransposeB bool `json:"transpose_b"`
}

func cube(n int) gemmTask { return gemmTask{Batch: 1, M: n, K: n, N: n} }

func (t gemmTask) amount() float64 {
	return 2e-9 * float64(t.Batch) * float64(t.M) * float64(t.K) * float64(t.N)
}

func (t gemmTask) start(_ context.Context, eng *engine.Engine) (job, error) {
	a, b := t.operand(0, t.M, t.K, t.TransposeA), t.operand(1, t.K, t.N, t.TransposeB)
	multiply := engine.Compile(eng, func(s *tensor.Scope, _ struct{}) *tensor.Tensor { return a(s).MatMul(b(s)) })
	return cycle(multiply, struct{}{}), nil
}

// operand returns the getter of a variable, so that the matrices stay on the device.
func (t gemmTask) operand(stream, rows, columns int, transposed bool) func(*tensor.Scope) *tensor.Tensor {
	if !transposed {
		return tensor.NewVariable(uniform(stream, t.Batch, rows, columns)).Get
	}
	stored := t.operand(stream, columns, rows, false)
	return func(s *tensor.Scope) *tensor.Tensor { return stored(s).Transpose(-2, -1) }
}
