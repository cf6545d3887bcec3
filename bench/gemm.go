package main

import (
	"context"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/tensor"
)

var gemmWorkload = workload{name: "gemm", unit: "GFLOP", variants: []variant{
	{name: "square", task: cube(1024), rivals: []rival{
		inPyTorch[0], ncnn.in("gemm", "convolution"), iree.in("default", "16x4x4", "16x4x2"),
	}},
	{name: "plain", task: cube(1024), baseline: "square", options: plainKernels, runsOn: onVulkan},
	{name: "transposed-a", task: gemmTask{Batch: 1, M: 1024, K: 1024, N: 1024, TransposeA: true}, rivals: inPyTorch},
	{name: "transposed-b", task: gemmTask{Batch: 1, M: 1024, K: 1024, N: 1024, TransposeB: true}, rivals: inPyTorch},
	{name: "odd", task: gemmTask{Batch: 1, M: 1021, K: 1031, N: 1019}, rivals: inPyTorch},
	{name: "batched", task: gemmTask{Batch: 64, M: 256, K: 64, N: 256}, rivals: inPyTorch},
	{name: "float16", task: cube(1024).inFloat16(), tolerance: halfTolerance, rivals: inPyTorch},
	{name: "large", task: cube(4096), rivals: inPyTorch, runsOn: onGPU, targets: map[string]float64{"eager": 0.8}},
	{
		name: "large-float16", task: cube(4096).inFloat16(), tolerance: halfTolerance,
		rivals: inPyTorch, runsOn: onGPU, targets: map[string]float64{"eager": 0.5},
	},
}}

var matvecWorkload = workload{name: "matvec", unit: "GFLOP", variants: []variant{
	{name: "float32", task: feedForwardRow, rivals: []rival{
		inPyTorch[0], ncnn.in("inner-product"), iree.in("default", "1x4x8", "1x2x8"),
	}},
	{name: "plain", task: feedForwardRow, baseline: "float32", options: plainKernels, runsOn: onVulkan},
	{name: "rows/1", task: headTask{1}, tolerance: roundedTolerance},
	{name: "rows/2", task: headTask{2}, tolerance: roundedTolerance, baseline: "rows/1"},
	{name: "rows/4", task: headTask{4}, tolerance: roundedTolerance, baseline: "rows/1"},
	{name: "rows/8", task: headTask{8}, tolerance: roundedTolerance, baseline: "rows/1"},
}}

// feedForwardRow is one token through a linear layer of SmolLM2.
var feedForwardRow = gemmTask{Batch: 1, M: 1, K: 576, N: 1536, TransposeB: true}

var plainKernels = []engine.Option{engine.PlainKernels()}

// halfTolerance is four units in the last place of a float16.
const halfTolerance = 4.0 / 1024

// roundedTolerance is for activations that one device rounds to 8 bits, and another may not.
const roundedTolerance = 2.0 / 128

// gemmTask is a batch of matmuls of an M×K by a K×N matrix, either of which
// may be stored transposed.
type gemmTask struct {
	Batch      int  `json:"batch"`
	M          int  `json:"m"`
	K          int  `json:"k"`
	N          int  `json:"n"`
	TransposeA bool `json:"transpose_a"`
	TransposeB bool `json:"transpose_b"`
	Float16    bool `json:"float16,omitempty"` // the operands and the result
}

func cube(n int) gemmTask { return gemmTask{Batch: 1, M: n, K: n, N: n} }

func (t gemmTask) inFloat16() gemmTask {
	t.Float16 = true
	return t
}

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
		values := uniform(stream, t.Batch, rows, columns)
		if t.Float16 {
			values = values.Cast(tensor.Float16)
		}
		return tensor.NewVariable(values).Get
	}
	stored := t.operand(stream, columns, rows, false)
	return func(s *tensor.Scope) *tensor.Tensor { return stored(s).Transpose(-2, -1) }
}

// headTask is SmolLM2's output layer in 8 bits, on a token from each of some sequences.
type headTask struct{ rows int }

func (t headTask) amount() float64 {
	return gemmTask{Batch: 1, M: t.rows, K: smolLMConfig.Width, N: smolLMConfig.Vocabulary}.amount()
}

func (t headTask) start(_ context.Context, eng *engine.Engine) (job, error) {
	weights, err := nn.Quantize(tensor.NewVariable(uniform(0, smolLMConfig.Vocabulary, smolLMConfig.Width)), 8)
	if err != nil {
		return job{}, err
	}
	layer := &nn.Linear{Quantized: weights}
	j := cycle(engine.Compile(eng, layer.Forward), uniform(dataStream, t.rows, smolLMConfig.Width))
	j.checked = smolLMConfig.Vocabulary // the first row, which is the same however many follow
	return j, nil
}
