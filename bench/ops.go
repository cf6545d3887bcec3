package main

import (
	"context"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/tensor"
)

// opsWorkload is everyday ops, each alone, so that fusion hides nothing.
var opsWorkload = workload{name: "ops", unit: "calls", brief: true, variants: opVariants(
	op("topk", "x.topk(10)[0]", func(x value) value { return firstOf(x.TopK(10, 0)) }, floats(1_000_000)),
	op("depthwise", "F.conv2d(x, y, padding=3, groups=96)", func(x, y value) value {
		return nn.Conv(x, y, nil, nn.Padding(3), nn.Groups(96))
	}, floats(1, 96, 56, 56), floats(96, 1, 7, 7)),
	op("normal", "torch.randn(800_000, device=device)", func(s *tensor.Scope) value { return s.Normal(800_000) }),
	op("conv-transpose", "F.conv_transpose2d(x, y, stride=2, padding=1)", func(x, y value) value {
		return nn.ConvTranspose(x, y, nil, nn.Stride(2), nn.Padding(1))
	}, floats(4, 64, 32, 32), floats(64, 32, 4, 4)),
	op("max-pool", "F.max_pool2d(x, 3, 2, 1)", func(x value) value {
		return nn.MaxPool2D(x, 3, 3, nn.Stride(2), nn.Padding(1))
	}, floats(2, 64, 112, 112)).withGradients(1),
	op("conv", "F.conv2d(x, y, padding=1)", func(x, y value) value { return nn.Conv(x, y, nil, nn.Padding(1)) },
		floats(1, 64, 56, 56), floats(64, 64, 3, 3)),
	op("add", "x + y", value.Add, matrix, matrix),
	op("integers", "x * y + x", func(x, y value) value { return x.Mul(y).Add(x) }, wholes, wholes),
	op("gelu", "F.gelu(x)", value.GELU, matrix),
	op("softmax", "x.softmax(-1)", along(value.Softmax, -1), matrix),
	op("layer-norm", "F.layer_norm(x, y.shape, y, z)", layerNorm, matrix, row, row).withGradients(3),
	op("cross-entropy", "F.cross_entropy(x, y)", func(x, y value) value { return nn.CrossEntropy(x, y) },
		matrix, indices(1024, 1024)).withGradients(1),
	op("dropout", "F.dropout(x, 0.1)", func(s *tensor.Scope, x value) value { return nn.Dropout(s.WithTraining(true), x, 0.1) }, matrix),
	op("embedding", "F.embedding(y, x)", takeAlong(0), floats(8192, 384), indices(8192, 2048)).withGradients(1),
	op("argmax", "x.argmax(-1)", along(value.ArgMax, -1), matrix),
	op("sort", "x.sort(stable=True)[0]", func(x value) value { return firstOf(x.Sort(-1, false)) }, floats(128, 1024)),
	op("cumsum", "x.cumsum(-1)", along(value.CumSum, -1), matrix),
	op("transpose", "x.T.contiguous()", func(x value) value { return x.Transpose(0, 1) }, matrix),
	op("resize", "F.interpolate(x, (128, 128), mode='bilinear')", resizeTo(128), maps64),
)}

// value shortens the tables of ops.
type value = *tensor.Tensor

// An opInput describes an op's input, for both sides to make from the formulas.
type opInput struct {
	DType  string  `json:"dtype"`
	Dims   []int   `json:"dims"`
	Centre float64 `json:"centre"` // of floats; the least of integers
	Below  int     `json:"below"`  // if not 0, it has so many different integers
	Index  bool    `json:"index"`  // PyTorch takes it only as int64

	dtype tensor.DType
}

var (
	matrix = floats(1024, 1024)
	row    = floats(1024)
	wholes = integers(1000, 1024, 1024)
	maps64 = floats(1, 64, 64, 64)
)

func floats(dims ...int) opInput { return opInput{Dims: dims}.as(tensor.Float32) }

func integers(below int, dims ...int) opInput {
	return opInput{Dims: dims, Below: below}.as(tensor.Int32)
}

func indices(below int, dims ...int) opInput {
	return opInput{Dims: dims, Below: below, Index: true}.as(tensor.Int32)
}

func (o opInput) as(dtype tensor.DType) opInput {
	o.DType, o.dtype = dtype.String(), dtype
	return o
}

func (o opInput) plus(c float64) opInput {
	o.Centre += c
	return o
}

func (o opInput) values(stream int) value {
	if o.Below > 0 {
		return classes(stream, o.Below, o.Dims...).AddScalar(o.Centre).Cast(o.dtype)
	}
	return around(o.Centre, 1, stream, o.Dims...).Cast(o.dtype)
}

// opTask is one op, on operands that stay on the device.
type opTask struct {
	Expression string    `json:"expression"` // the same in PyTorch, of the operands x, y and z
	Operands   []opInput `json:"operands"`
	Random     bool      `json:"random"`

	// Gradients is how many of the first operands get a gradient, from one for the result that is
	// in memory. The result is computed too, and the first operand's gradient is what is checked.
	Gradients int `json:"gradients"`

	name      string
	apply     func(s *tensor.Scope, in []value) value
	tolerance float64
}

// opFunc is the forms in which a table may give an op. One that takes a scope draws random numbers.
type opFunc interface {
	func() value | func(value) value | func(value, value) value | func(value, value, value) value |
		func(*tensor.Scope) value | func(*tensor.Scope, value) value
}

// drawTolerance is for the quantiles of two large draws from one distribution.
const drawTolerance = 0.03

func op[F opFunc](name, expression string, f F, operands ...opInput) opTask {
	t := opTask{name: name, Expression: expression, Operands: operands}
	switch f := any(f).(type) {
	case func() value:
		t.apply = func(*tensor.Scope, []value) value { return f() }
	case func(value) value:
		t.apply = func(_ *tensor.Scope, in []value) value { return f(in[0]) }
	case func(value, value) value:
		t.apply = func(_ *tensor.Scope, in []value) value { return f(in[0], in[1]) }
	case func(value, value, value) value:
		t.apply = func(_ *tensor.Scope, in []value) value { return f(in[0], in[1], in[2]) }
	case func(*tensor.Scope) value:
		t.apply, t.Random = func(s *tensor.Scope, _ []value) value { return f(s) }, true
	case func(*tensor.Scope, value) value:
		t.apply, t.Random = func(s *tensor.Scope, in []value) value { return f(s, in[0]) }, true
	}
	if t.Random {
		t.tolerance = drawTolerance
	}
	return t
}

func (t opTask) withGradients(operands int) opTask {
	t.Gradients = operands
	return t
}

// pytorchOps is PyTorch, with a script that evaluates an opTask's expression.
var pytorchOps = &peer{name: pytorch.name, script: "peer_ops.py", runsBeside: pytorch.runsBeside}

func opVariants(tasks ...opTask) []variant {
	var variants []variant
	for _, t := range tasks {
		variants = append(variants, variant{name: t.name, task: t, tolerance: t.tolerance, rivals: []rival{pytorchOps.in("eager")}})
	}
	return variants
}

func (opTask) amount() float64 { return 1 }

func (t opTask) start(_ context.Context, eng *engine.Engine) (job, error) {
	var operands []*tensor.Variable
	for stream, o := range t.Operands {
		operands = append(operands, tensor.NewVariable(o.values(stream)))
	}
	var upstream *tensor.Variable // not a constant, or the planner would fold sums of it
	f := engine.Compile(eng, func(s *tensor.Scope, _ struct{}) []value {
		var in []value
		for _, v := range operands {
			in = append(in, v.Get(s))
		}
		result := t.apply(s, in)
		if t.Gradients == 0 {
			return []value{result}
		}
		if upstream == nil {
			upstream = tensor.NewVariable(uniform(dataStream, result.Shape()...))
		}
		return append(tensor.Grad(result.Mul(upstream.Get(s)).Sum(), in[:t.Gradients]...), result)
	}, engine.TraceOnce())
	call := func(ctx context.Context) (value, error) {
		results, err := f.Call(ctx, struct{}{})
		if err != nil {
			return nil, err
		}
		for _, unchecked := range results[1:] {
			unchecked.Release()
		}
		return results[0], nil
	}
	return job{call: call, plans: f.Plans, random: t.Random}, nil
}

func firstOf(x, _ value) value { return x }

func along(f func(value, int) value, axis int) func(value) value {
	return func(x value) value { return f(x, axis) }
}

func takeAlong(axis int) func(x, y value) value {
	return func(x, y value) value { return x.Take(axis, y) }
}

func resizeTo(side int, opts ...nn.SampleOption) func(value) value {
	return func(x value) value { return nn.Resize(x, []int{side, side}, opts...) }
}

func layerNorm(x, weight, bias value) value { return nn.LayerNormalize(x, weight, bias, 1e-5) }
