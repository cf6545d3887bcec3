package main

import (
	"context"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/internal/gpt"
	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/tensor"
)

// A family is some work that reaches one kind of kernel.
type family struct {
	name      string
	tolerance float64
	compute   computation
}

// A computation returns all the elements of each of its results.
type computation func(context.Context, *engine.Engine) ([][]float64, error)

type tensors = []*tensor.Tensor

var tinyGPT = gptTask{Batch: 2, Config: gpt.Config{Tokens: 64, Length: 32, Width: 32, Layers: 1, Heads: 2}}

var families = []family{
	{"matmul, square", tolerance, calls(cube(256), 1)},
	{"matmul, odd sizes, transposed", tolerance, calls(gemmTask{Batch: 1, M: 131, K: 67, N: 93, TransposeA: true}, 1)},
	{"matmul, batched", tolerance, calls(gemmTask{Batch: 6, M: 48, K: 32, N: 40, TransposeB: true}, 1)},
	{"matmul, small with a long K", tolerance, calls(gemmTask{Batch: 1, M: 16, K: 8192, N: 16}, 1)},
	{"matmul, matrix by vector", tolerance, calls(feedForwardRow, 1)},
	{"matmul, float16", halfTolerance, calls(cube(256).inFloat16(), 1)},
	{"matmul, bfloat16 weights", tolerance, function(func(_ *tensor.Scope, in tensors) tensors {
		return tensors{in[0].MatMul(in[1].Cast(tensor.Float32).Transpose(0, 1))}
	}, uniform(0, 3, 256), uniform(1, 96, 256).Cast(tensor.BFloat16))},
	{"matmul, 8-bit weights", tolerance, quantised(8)},
	{"matmul, 4-bit weights", tolerance, quantised(4)},
	{"attention, causal, with gradients", tolerance, function(func(_ *tensor.Scope, in tensors) tensors {
		return withGradients(nn.Attention(in[0], in[1], in[2], nn.Causal()), in...)
	}, uniform(0, 2, 4, 100, 64), uniform(1, 2, 2, 100, 64), uniform(2, 2, 2, 100, 64))},
	{"attention, masked, with gradients", tolerance, function(func(_ *tensor.Scope, in tensors) tensors {
		return withGradients(nn.Attention(in[0], in[1], in[2], nn.Mask(in[3].Greater(in[3].Neg()))), in[:3]...)
	}, uniform(0, 1, 2, 33, 32), uniform(1, 1, 2, 70, 32), uniform(2, 1, 2, 70, 32), uniform(3, 33, 70))},
	{"attention, one query of a cache", tolerance, function(func(_ *tensor.Scope, in tensors) tensors {
		return tensors{nn.Attention(in[0], in[1], in[2], nn.KeyLength(in[3]))}
	}, uniform(0, 1, 9, 1, 64), uniform(1, 1, 3, 1024, 64), uniform(2, 1, 3, 1024, 64), tensor.Scalar[int32](777))},
	{"layer norm, with gradients", tolerance, layer(func() module { return nn.NewLayerNorm(384) }, uniform(0, 50, 384))},
	{"RMS norm, with gradients", tolerance, layer(func() module { return nn.NewRMSNorm(576) }, uniform(0, 50, 576))},
	{"softmax, with its gradient", tolerance, function(func(_ *tensor.Scope, in tensors) tensors {
		return withGradients(in[0].Softmax(1), in...)
	}, around(0, 8, 0, 37, 1000))},
	{"cross-entropy, with its gradient", tolerance, function(func(_ *tensor.Scope, in tensors) tensors {
		return withGradients(nn.CrossEntropy(in[0], in[1]), in[0])
	}, around(0, 8, 0, 37, 5003), classes(1, 5003, 37))},
	{"convolution, with gradients", tolerance, layer(func() module {
		return nn.NewConv2D(anyRand(), 8, 16, 3, 3, nn.Padding(1), nn.Stride(2))
	}, uniform(0, 2, 8, 17, 17))},
	{"embedding, with its gradient", tolerance, function(func(_ *tensor.Scope, in tensors) tensors {
		return withGradients(in[0].Take(0, in[1]), in[0])
	}, uniform(0, 1000, 64), classes(1, 1000, 4, 300))},
	{"running sum", tolerance, function(func(_ *tensor.Scope, in tensors) tensors {
		return tensors{in[0].CumSum(1)}
	}, uniform(0, 3, 5000))},
	{"sort", 0, function(func(_ *tensor.Scope, in tensors) tensors {
		values, positions := in[0].Sort(1, true)
		return tensors{values, positions}
	}, uniform(0, 3, 3000))},
	{"random integers and uniform numbers", 0, function(func(s *tensor.Scope, _ tensors) tensors {
		return tensors{s.RandInt(1000, 4096), s.Uniform(4096)}
	})},
	{"random normal numbers", tolerance, function(func(s *tensor.Scope, _ tensors) tensors { return tensors{s.Normal(4096)} })},
	{"five training steps", tolerance, calls(tinyGPT, 5)},
	{"five training steps in mixed precision", halfTolerance, calls(tinyGPT.mixed(), 5)},
}

// calls makes the first calls of a task.
func calls(t task, count int) computation {
	return func(ctx context.Context, eng *engine.Engine) ([][]float64, error) {
		j, err := t.start(ctx, eng)
		results := make(tensors, count)
		for i := 0; i < count && err == nil; i++ {
			results[i], err = j.call(ctx)
		}
		return elements(results, err)
	}
}

// function compiles and calls fn. What it closed over would be folded, and never reach a kernel.
func function(fn func(*tensor.Scope, tensors) tensors, inputs ...*tensor.Tensor) computation {
	return func(ctx context.Context, eng *engine.Engine) ([][]float64, error) {
		return elements(engine.Compile(eng, fn).Call(ctx, inputs))
	}
}

type module interface {
	Forward(*tensor.Scope, *tensor.Tensor) *tensor.Tensor
}

// layer computes a layer's output, and the gradients of its input and its parameters.
// Each engine needs a layer of its own.
func layer(build func() module, x *tensor.Tensor) computation {
	return func(ctx context.Context, eng *engine.Engine) ([][]float64, error) {
		m := build()
		if err := initialise(m); err != nil {
			return nil, err
		}
		return function(func(s *tensor.Scope, in tensors) tensors {
			wrt := tensors{in[0]}
			for _, p := range nn.Params(m) {
				wrt = append(wrt, p.Get(s))
			}
			return withGradients(m.Forward(s, in[0]), wrt...)
		}, x)(ctx, eng)
	}
}

// quantised multiplies one row, and many, by rounded weights.
func quantised(bits int) computation {
	return func(ctx context.Context, eng *engine.Engine) ([][]float64, error) {
		weights, err := nn.Quantize(tensor.NewVariable(uniform(0, 192, 576)), bits)
		if err != nil {
			return nil, err
		}
		return function(func(s *tensor.Scope, in tensors) tensors {
			w := weights.Get(s).Transpose(0, 1)
			return tensors{in[0].MatMul(w), in[1].MatMul(w)}
		}, uniform(1, 1, 576), uniform(2, 70, 576))(ctx, eng)
	}
}

// withGradients returns y, and the gradients of a weighted sum of it. A plain sum's are often zero.
func withGradients(y *tensor.Tensor, wrt ...*tensor.Tensor) tensors {
	weights := uniform(dataStream, y.Len()).Reshape(y.Shape()...)
	return append(tensors{y}, tensor.Grad(y.Mul(weights).Sum(), wrt...)...)
}

// elements reads the results of a call that did not fail.
func elements(results tensors, err error) ([][]float64, error) {
	all := make([][]float64, len(results))
	for i := 0; i < len(results) && err == nil; i++ {
		all[i], err = tensor.Values[float64](results[i])
	}
	return all, err
}
