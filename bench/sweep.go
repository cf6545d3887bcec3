package main

import (
	"slices"

	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/tensor"
)

// sweepWorkload has each public op that the other workloads lack. It finds the slow
// ones, so on an idle machine a few short rounds will do: --rounds 3 --round-time 10ms.
var sweepWorkload = workload{name: "sweep", unit: "calls", optional: true, brief: true, variants: slices.Concat(
	group("math", mathOps()...),
	group("activation", activationOps()...),
	group("logic", logicOps()...),
	group("int32", integerOps(tensor.Int32)...),
	group("int64", integerOps(tensor.Int64)...),
	group("uint8", integerOps(tensor.Uint8)...),
	group("cast", castOps()...),
	group("reduce", reductionOps()...),
	group("order", orderOps()...),
	group("copy", copyOps()...),
	group("index", indexOps()...),
	group("random", randomOps()...),
	group("signal", signalOps()...),
	group("layer", layerOps()...),
	group("window", windowOps()...),
)}

func group(name string, tasks ...opTask) []variant {
	for i := range tasks {
		tasks[i].name = name + "/" + tasks[i].name
	}
	return opVariants(tasks...)
}

// andGradient returns an op, and the same with the gradients of its first operands.
func (t opTask) andGradient(operands int) []opTask {
	backward := t.withGradients(operands)
	backward.name += "-grad"
	return []opTask{t, backward}
}

// method is an op of one operand, which PyTorch has as a method of that name.
func method(name string, f func(value) value, x opInput) opTask {
	return op(name, "x."+name+"()", f, x)
}

func with(f func(value, float64) value, c float64) func(value) value {
	return func(x value) value { return f(x, c) }
}

func over(f func(value, ...int) value, axes ...int) func(value) value {
	return func(x value) value { return f(x, axes...) }
}

var (
	positive = matrix.plus(1.5)
	flags    = integers(2, 1024, 1024).as(tensor.Bool)
	million  = floats(1 << 20)
	images   = floats(8, 64, 56, 56)
	channels = floats(64)
)

func mathOps() []opTask {
	return []opTask{
		op("sub", "x - y", value.Sub, matrix, matrix),
		op("mul-row", "x * y", value.Mul, matrix, row),
		op("mul-column", "x * y", value.Mul, matrix, floats(1024, 1)),
		op("mul-short", "x * y", value.Mul, floats(512, 512, 3), floats(3)),
		op("div", "x / y", value.Div, matrix, positive),
		op("floor-div", "x // y", value.FloorDiv, matrix.plus(5), positive),
		op("mod", "x % y", value.Mod, matrix.plus(5), positive),
		op("pow", "x ** y", value.Pow, positive, matrix),
		op("pow-scalar", "x ** 1.7", with(value.PowScalar, 1.7), positive),
		op("cube", "x ** 3", with(value.PowScalar, 3), matrix),
		op("maximum", "x.maximum(y)", value.Maximum, matrix, matrix),
		op("minimum", "x.minimum(y)", value.Minimum, matrix, matrix),
		op("add-scalar", "x + 3", with(value.AddScalar, 3), matrix),
		op("scale", "x * 3", with(value.Scale, 3), matrix),
		op("div-scalar", "x / 3", with(value.DivScalar, 3), matrix),
		op("clamp", "x.clamp(-0.5, 0.5)", func(x value) value { return x.Clamp(-0.5, 0.5) }, matrix),
		op("atan2", "x.atan2(y)", value.Atan2, matrix, matrix),
		op("add-float16", "x + y", value.Add, matrix.as(tensor.Float16), matrix.as(tensor.Float16)),
		op("add-bfloat16", "x + y", value.Add, matrix.as(tensor.BFloat16), matrix.as(tensor.BFloat16)),
		method("neg", value.Neg, matrix), method("abs", value.Abs, matrix), method("square", value.Square, matrix),
		method("reciprocal", value.Reciprocal, positive), method("sign", value.Sign, matrix),
		method("exp", value.Exp, matrix), method("expm1", value.Expm1, matrix),
		method("log", value.Log, positive), method("log1p", value.Log1p, positive),
		method("log2", value.Log2, positive), method("log10", value.Log10, positive),
		method("sqrt", value.Sqrt, positive), method("rsqrt", value.Rsqrt, positive),
		method("sin", value.Sin, matrix), method("cos", value.Cos, matrix), method("tan", value.Tan, matrix),
		method("asin", value.Asin, matrix), method("acos", value.Acos, matrix), method("atan", value.Atan, matrix),
		method("sinh", value.Sinh, matrix), method("cosh", value.Cosh, matrix), method("tanh", value.Tanh, matrix),
		method("erf", value.Erf, matrix), method("floor", value.Floor, matrix), method("ceil", value.Ceil, matrix),
		method("trunc", value.Trunc, positive), method("round", value.Round, matrix),
	}
}

func activationOps() []opTask {
	var all []opTask
	for _, t := range []opTask{
		method("sigmoid", value.Sigmoid, matrix),
		method("relu", value.ReLU, matrix),
		op("leaky-relu", "F.leaky_relu(x, 0.1)", with(value.LeakyReLU, 0.1), matrix),
		op("elu", "F.elu(x)", value.ELU, matrix),
		op("softplus", "F.softplus(x)", value.Softplus, matrix),
		op("log-sigmoid", "F.logsigmoid(x)", value.LogSigmoid, matrix),
		op("silu", "F.silu(x)", value.SiLU, matrix),
		op("gelu", "F.gelu(x)", value.GELU, matrix),
		op("gelu-tanh", "F.gelu(x, approximate='tanh')", value.GELUTanh, matrix),
		op("softmax-columns", "x.softmax(0)", along(value.Softmax, 0), matrix),
		op("softmax-short", "x.softmax(1)", along(value.Softmax, 1), floats(100_000, 10)),
		op("log-softmax", "x.log_softmax(1)", along(value.LogSoftmax, 1), matrix),
	} {
		all = append(all, t.andGradient(1)...)
	}
	return all
}

func logicOps() []opTask {
	return []opTask{
		op("less", "x < y", value.Less, matrix, matrix),
		op("greater-equal", "x >= y", value.GreaterEqual, matrix, matrix),
		op("not-equal", "x != y", value.NotEqual, matrix, matrix),
		method("isnan", value.IsNaN, matrix), method("isinf", value.IsInf, matrix), method("isfinite", value.IsFinite, matrix),
		op("and", "x & y", value.And, flags, flags),
		op("or", "x | y", value.Or, flags, flags),
		op("not", "~x", value.Not, flags),
		op("where", "x.where(z, y)", func(x, y, z value) value { return tensor.Where(z, x, y) }, matrix, matrix, flags),
		op("masked-fill", "x.masked_fill(y, 2)", func(x, y value) value { return x.MaskedFill(y, 2) }, matrix, flags),
		op("any", "x.any(1)", over(value.Any, 1), flags),
		op("all", "x.all(0)", over(value.All, 0), flags),
	}
}

func integerOps(dtype tensor.DType) []opTask {
	x, shifts := integers(100, 1024, 1024).plus(1).as(dtype), integers(7, 1024, 1024).as(dtype)
	all := []opTask{
		op("add", "x + y", value.Add, x, x),
		op("mul", "x * y", value.Mul, x, x),
		op("add-scalar", "x + 3", with(value.AddScalar, 3), x),
		op("div", "x.div(y, rounding_mode='trunc')", value.Div, x, x),
		op("floor-div", "x // y", value.FloorDiv, x, x),
		op("mod", "x % y", value.Mod, x, x),
		op("maximum", "x.maximum(y)", value.Maximum, x, x),
		op("xor", "x ^ y", value.Xor, x, x),
		op("shift-left", "x << y", value.ShiftLeft, x, shifts),
		op("shift-right", "x >> y", value.ShiftRight, x, shifts),
		op("less", "x < y", value.Less, x, x),
		op("equal", "x == y", value.Equal, x, x),
		op("where", "x.where(z, y)", func(x, y, z value) value { return tensor.Where(z, x, y) }, x, x, flags),
		op("max", "x.amax(1)", over(value.Max, 1), x),
		op("argmax", "x.argmax(1)", along(value.ArgMax, 1), x),
		op("transpose", "x.T.contiguous()", func(x value) value { return x.Transpose(0, 1) }, x),
	}
	if dtype == tensor.Uint8 {
		return all
	}
	return append(all,
		method("abs", value.Abs, x),
		op("sum", "x.sum(1, dtype=x.dtype)", over(value.Sum, 1), x),
		op("cumsum", "x.cumsum(1, dtype=x.dtype)", along(value.CumSum, 1), x),
		op("sort", "x.sort(stable=True)[0]", func(x value) value { return firstOf(x.Sort(0, false)) }, integers(50_000, 200_000).as(dtype)),
	)
}

func castOps() []opTask {
	var all []opTask
	for _, pair := range [][2]tensor.DType{
		{tensor.Float32, tensor.Float16}, {tensor.Float32, tensor.BFloat16}, {tensor.Float32, tensor.Int32}, {tensor.Float32, tensor.Int64},
		{tensor.Float32, tensor.Uint8}, {tensor.Float32, tensor.Bool}, {tensor.Float16, tensor.Float32}, {tensor.BFloat16, tensor.Float32},
		{tensor.Int32, tensor.Float32}, {tensor.Int64, tensor.Float32}, {tensor.Uint8, tensor.Float32}, {tensor.Bool, tensor.Float32},
		{tensor.Int32, tensor.Int64}, {tensor.Int64, tensor.Int32}, {tensor.Int8, tensor.Int32}, {tensor.Int32, tensor.Int16},
	} {
		from, to := pair[0], pair[1]
		all = append(all, op(from.String()+"-"+to.String(), "x.to(torch."+to.String()+")",
			func(x value) value { return x.Cast(to) }, integers(100, 1024, 1024).as(from)))
	}
	return all
}

func reductionOps() []opTask {
	all := []opTask{
		op("sum-all", "x.sum()", over(value.Sum), positive),
		op("sum-short", "x.sum(1)", over(value.Sum, 1), floats(1<<18, 4)),
		op("sum-channels", "x.sum((0, 2, 3))", over(value.Sum, 0, 2, 3), images),
		op("max-all", "x.max()", over(value.Max), matrix),
		op("argmax-all", "x.argmax()", along(value.ArgMax, 0), million),
		op("argmax-short", "x.argmax(1)", along(value.ArgMax, 1), floats(100_000, 10)),
		op("max-grad", "x.amax(1)", over(value.Max, 1), matrix).withGradients(1),
		op("median-rows", "x.median(1)[0]", over(value.Median, 1), floats(256, 1023)),
		op("median-all", "x.median()", over(value.Median), floats(200_001)),
		op("normalize", "F.normalize(x)", along(value.Normalize, 1), matrix),
		op("cosine-similarity", "F.cosine_similarity(x, y)", func(x, y value) value { return x.CosineSimilarity(y, 1) }, matrix, matrix),
		op("cumsum-long", "x.cumsum(0)", along(value.CumSum, 0), million),
	}
	for axis, name := range []string{"columns", "rows"} {
		reduction := func(method string, f func(value) value, x opInput) opTask {
			return op(method+"-"+name, "x."+method+[]string{"(0)", "(1)"}[axis], f, x)
		}
		all = append(all,
			reduction("sum", over(value.Sum, axis), matrix), reduction("mean", over(value.Mean, axis), matrix),
			reduction("prod", over(value.Prod, axis), matrix.plus(1.14)),
			reduction("amax", over(value.Max, axis), matrix), reduction("amin", over(value.Min, axis), matrix),
			reduction("var", over(value.Var, axis), matrix), reduction("std", over(value.Std, axis), matrix),
			reduction("logsumexp", over(value.LogSumExp, axis), matrix),
			reduction("argmin", along(value.ArgMin, axis), matrix),
			reduction("cumsum", along(value.CumSum, axis), matrix), reduction("cumprod", along(value.CumProd, axis), matrix.plus(1.14)),
			op("norm-"+name, "x.norm(dim="+[]string{"0)", "1)"}[axis], over(value.Norm, axis), matrix))
	}
	return all
}

func orderOps() []opTask {
	argsort := func(axis int) func(value) value { return func(x value) value { return x.ArgSort(axis, true) } }
	top := func(k int) func(value) value { return func(x value) value { return firstOf(x.TopK(k, 1)) } }
	return []opTask{
		op("argsort-long", "x.argsort(dim=0, descending=True, stable=True)", argsort(0), floats(200_000)),
		op("argsort-short", "x.argsort(dim=1, descending=True, stable=True)", argsort(1), floats(8192, 16)),
		op("argsort-columns", "x.argsort(dim=0, descending=True, stable=True)", argsort(0), floats(256, 512)),
		op("topk-experts", "x.topk(2)[0]", top(2), floats(8192, 32)),
		op("topk-logits", "x.topk(50)[0]", top(50), floats(8, 50_000)),
		op("topk-many", "x.topk(5000)[0]", top(5000), floats(2, 100_000)),
	}
}

func copyOps() []opTask {
	return slices.Concat([]opTask{
		op("full", "torch.full((1024, 1024), 2.0, device=device)", func() value { return tensor.Full(tensor.Float32, 2, 1024, 1024) }),
		op("arange", "torch.arange(1 << 20, dtype=torch.int32, device=device)", func() value { return tensor.Arange(1 << 20) }),
		op("linspace", "torch.linspace(0, 1, 1 << 20, device=device)", func() value { return tensor.Linspace(0, 1, 1<<20) }),
		op("eye", "torch.eye(1024, device=device)", func() value { return tensor.Eye(1024) }),
		op("tril", "x.tril()", func(x value) value { return x.Tril(0) }, matrix),
		op("one-hot", "F.one_hot(x, 1000).float()", func(x value) value { return x.OneHot(1000) }, indices(1000, 1024)),
		op("concat", "torch.cat((x, y), 1)", func(x, y value) value { return tensor.Concat(1, x, y) }, matrix, matrix),
		op("stack-last", "torch.stack((x, y), 2)", func(x, y value) value { return tensor.Stack(2, x, y) }, matrix, matrix),
		op("roll", "x.roll(100, 1)", func(x value) value { return x.Roll(1, 100) }, matrix),
		op("flip", "x.flip(1)", over(value.Flip, 1), matrix),
		op("repeat", "x.repeat_interleave(2, 1)", func(x value) value { return x.Repeat(1, 2) }, matrix),
		op("tile", "x.repeat(1, 2)", func(x value) value { return x.Tile(1, 2) }, matrix),
		op("broadcast", "x.expand(1024, 1024).contiguous()", over(value.BroadcastTo, 1024, 1024), row),
		op("slice-step", "x[:, ::3].contiguous()", func(x value) value { return x.SliceStep(1, 0, 1024, 3) }, matrix),
		op("select", "x[:, 1].contiguous()", func(x value) value { return x.Select(1, 1) }, floats(1<<18, 4)),
		op("diagonal", "x.diagonal(0, 1, 2).contiguous()", value.Diagonal, floats(256, 64, 64)),
		op("heads", "x.transpose(1, 2).contiguous()", func(x value) value { return x.Transpose(1, 2) }, floats(8, 256, 8, 64)),
		op("channels-last", "x.permute(0, 2, 3, 1).contiguous()", over(value.Permute, 0, 2, 3, 1), images),
		op("rgb-planes", "x.permute(2, 0, 1).contiguous()", over(value.Permute, 2, 0, 1), floats(512, 512, 3)),
		op("rgb-pixels", "x.permute(1, 2, 0).contiguous()", over(value.Permute, 1, 2, 0), floats(3, 512, 512)),
		op("transpose-float16", "x.T.contiguous()", over(value.Permute, 1, 0), matrix.as(tensor.Float16)),
		op("pad", "F.pad(x, (3, 3))", func(x value) value { return x.Pad(1, 3, 3) }, matrix),
		op("pad-edge", "F.pad(x, (3, 3), 'replicate')", func(x value) value { return x.PadEdge(1, 3, 3) }, matrix),
		op("pad-wrap", "F.pad(x, (3, 3), 'circular')", func(x value) value { return x.PadWrap(1, 3, 3) }, matrix),
	},
		op("pad-reflect", "F.pad(x, (3, 3), 'reflect')", func(x value) value { return x.PadReflect(1, 3, 3) }, matrix).andGradient(1),
		op("unfold", "x.unfold(0, 400, 160).contiguous()", func(x value) value { return x.Unfold(0, 400, 160) }, floats(480_000)).andGradient(1),
	)
}

func indexOps() []opTask {
	places := indices(1024, 1024, 1024)
	return slices.Concat([]opTask{
		op("take-rows", "x.index_select(0, y)", takeAlong(0), floats(8192, 384), indices(8192, 2048)),
		op("gather-columns", "x.gather(0, y)", func(x, y value) value { return x.Gather(0, y) }, matrix, places),
		op("put", "x.index_copy(0, torch.arange(0, 1024, 4, device=device), y)",
			func(x, y value) value { return x.Put(0, tensor.Arange(256).Scale(4), y) }, matrix, floats(256, 1024)),
		op("scatter", "x.scatter(1, y, z)", func(x, y, z value) value { return x.Scatter(1, y, z) }, matrix, places, matrix),
		op("scatter-add", "x.scatter_add(1, y, z)", func(x, y, z value) value { return x.ScatterAdd(1, y, z) }, matrix, places, matrix),
		op("histogram", "x.scatter_add(0, y, z)", func(x, y, z value) value { return x.ScatterAdd(0, y, z) }, row, indices(1024, 1<<20), million),
		op("slice-at", "x.narrow(0, y, 512).clone()", func(x, y value) value { return x.SliceAt(0, y, 512) }, matrix, indices(512, 1).scalar()),
		op("update-slice", "x.slice_scatter(z, 0, y, y + 256)", func(x, y, z value) value { return x.UpdateSlice(0, y, z) },
			matrix, indices(512, 1).scalar(), floats(256, 1024)),
	},
		op("take-columns", "x.index_select(1, y)", takeAlong(1), matrix, indices(1024, 1024)).andGradient(1),
		op("gather", "x.gather(1, y)", func(x, y value) value { return x.Gather(1, y) }, matrix, places).andGradient(1),
	)
}

func (o opInput) scalar() opInput {
	o.Dims = []int{}
	return o
}

func randomOps() []opTask {
	return []opTask{
		op("uniform", "torch.rand(1 << 20, device=device)", func(s *tensor.Scope) value { return s.Uniform(1 << 20) }),
		op("integers", "torch.randint(1000, (1 << 20,), device=device)", func(s *tensor.Scope) value { return s.RandInt(1000, 1<<20) }),
		op("categorical", "torch.multinomial(x.softmax(1), 1)", (*tensor.Scope).Categorical, floats(16384, 64)).within(0.05),
		op("distinct", "torch.multinomial(x.softmax(1), 4)", func(s *tensor.Scope, x value) value { return s.CategoricalDistinct(x, 4) },
			floats(8192, 64)).within(0.05),
		op("permutation", "torch.randperm(200_000, device=device)", func(s *tensor.Scope) value { return s.Permutation(200_000) }),
	}
}

func (t opTask) within(tolerance float64) opTask {
	t.tolerance = tolerance
	return t
}

func signalOps() []opTask {
	const complexX = "torch.view_as_complex(x)"
	grid := floats(4, 64, 64, 2)
	sample := func(opts ...nn.SampleOption) func(x, y value) value {
		return func(x, y value) value { return nn.GridSample(x, y, opts...) }
	}
	return slices.Concat([]opTask{
		op("fft", "torch.view_as_real(torch.fft.fft("+complexX+"))", along(value.FFT, -1), floats(256, 1024, 2)),
		op("fft-long", "torch.view_as_real(torch.fft.fft("+complexX+"))", along(value.FFT, -1), floats(1<<18, 2)),
		op("fft-prime", "torch.view_as_real(torch.fft.fft("+complexX+"))", along(value.FFT, -1), floats(64, 1009, 2)),
		op("ifft", "torch.view_as_real(torch.fft.ifft("+complexX+"))", along(value.IFFT, -1), floats(256, 1024, 2)),
		op("rfft", "torch.view_as_real(torch.fft.rfft(x))", along(value.RFFT, -1), floats(3000, 400)),
		op("irfft", "torch.fft.irfft("+complexX+")", func(x value) value { return x.IRFFT(-1, 512) }, floats(1000, 257, 2)),
		op("resize-nearest", "F.interpolate(x, (128, 128))", resizeTo(128, nn.Nearest()), maps64),
		op("resize-cubic", "F.interpolate(x, (128, 128), mode='bicubic')", resizeTo(128, nn.Cubic()), maps64),
		op("resize-down", "F.interpolate(x, (224, 224), mode='bilinear')", resizeTo(224), floats(4, 3, 480, 640)),
		op("resize-antialias", "F.interpolate(x, (224, 224), mode='bilinear', antialias=True)", resizeTo(224, nn.Antialias()), floats(4, 3, 480, 640)),
		op("resize-grad", "F.interpolate(x, (128, 128), mode='bilinear')", resizeTo(128), maps64).withGradients(1),
		op("grid-nearest", "F.grid_sample(x, y, 'nearest', align_corners=False)", sample(nn.Nearest()), floats(4, 32, 64, 64), grid),
		op("grid-cubic", "F.grid_sample(x, y, 'bicubic', align_corners=False)", sample(nn.Cubic()), floats(4, 32, 64, 64), grid),
		op("grid-rgb", "F.grid_sample(x, y, align_corners=False)", sample(), floats(4, 3, 224, 224), floats(4, 224, 224, 2)),
		op("affine-grid", "F.affine_grid(x, (8, 3, 224, 224), False)", func(x value) value { return nn.AffineGrid(x, []int{224, 224}) }, floats(8, 2, 3)),
	}, op("grid", "F.grid_sample(x, y, align_corners=False)", sample(), floats(4, 32, 64, 64), grid).andGradient(2))
}

func layerOps() []opTask {
	heads := floats(2, 8, 256, 64)
	return slices.Concat([]opTask{
		op("einsum", "torch.einsum('bik,bjk->bij', x, y)", func(x, y value) value { return tensor.Einsum("bik,bjk->bij", x, y) },
			floats(16, 128, 64), floats(16, 128, 64)),
		op("matmul-small", "x @ y", value.MatMul, floats(16384, 4, 4), floats(16384, 4, 4)),
		op("batch-norm-grad", "F.batch_norm(x, None, None, y, z, True)",
			func(x, y, z value) value { return nn.BatchNormalize(x, y, z, nil, nil, 1e-5) }, images, channels, channels).withGradients(3),
		recurrent("gru", "h", 3, func(s *tensor.Scope, x value, input, hidden *nn.Linear) value {
			return firstOf((&nn.GRU{Input: input, Hidden: hidden}).Forward(s, x, nil, nil))
		}),
		recurrent("lstm", "(h, h)", 4, func(s *tensor.Scope, x value, input, hidden *nn.Linear) value {
			all, _ := (&nn.LSTM{Input: input, Hidden: hidden}).Forward(s, x, nil, nn.LSTMState{})
			return all
		}),
		op("layer-norm", "F.layer_norm(x, y.shape, y, z)", layerNorm, matrix, row, row),
		op("cross-entropy-smooth", "F.cross_entropy(x, y, label_smoothing=0.1)",
			func(x, y value) value { return nn.CrossEntropy(x, y, nn.LabelSmoothing(0.1)) }, matrix, indices(1024, 1024)),
		op("batch-norm-infer", "F.batch_norm(x, y, z, z, y)", func(x, y, z value) value { return nn.BatchNormalize(x, z, y, y, z, 1e-5) },
			images, channels, channels.plus(2)),
	},
		op("rms-norm", "F.rms_norm(x, y.shape, y, 1e-5)", func(x, y value) value { return nn.RMSNormalize(x, y, 1e-5) }, matrix, row).andGradient(2),
		op("group-norm", "F.group_norm(x, 8, y, z)", func(x, y, z value) value { return nn.GroupNormalize(x, y, z, 8, 1e-5) },
			images, channels, channels).andGradient(3),
		op("mse", "F.mse_loss(x, y)", func(x, y value) value { return nn.MSE(x, y) }, matrix, matrix).andGradient(1),
		op("l1", "F.l1_loss(x, y)", func(x, y value) value { return nn.L1(x, y) }, matrix, matrix).andGradient(1),
		op("huber", "F.huber_loss(x, y)", func(x, y value) value { return nn.Huber(x, y, 1) }, matrix, matrix).andGradient(1),
		op("kl-divergence", "F.kl_div(x, y, reduction='batchmean')", func(x, y value) value { return nn.KLDivergence(x, y) },
			matrix, positive).andGradient(1),
		op("cross-entropy-soft", "F.cross_entropy(x, y)", func(x, y value) value { return nn.CrossEntropy(x, y) }, matrix, positive).andGradient(1),
		op("binary-cross-entropy", "F.binary_cross_entropy_with_logits(x, y)", func(x, y value) value { return nn.BinaryCrossEntropy(x, y) },
			matrix, flags.as(tensor.Float32)).andGradient(1),
		op("attention", "F.scaled_dot_product_attention(x, y, z, is_causal=True)",
			func(x, y, z value) value { return nn.Attention(x, y, z, nn.Causal()) }, heads, heads, heads).andGradient(3),
	)
}

// recurrent is a layer of 128 units without biases, on 16 sequences of 32 steps.
func recurrent(name, state string, gates int, forward func(s *tensor.Scope, x value, input, hidden *nn.Linear) value) opTask {
	weights := floats(gates*128, 128)
	linear := func(stream int) *nn.Linear {
		return &nn.Linear{Weight: tensor.NewVariable(weights.values(stream).DivScalar(16))}
	}
	return opTask{
		name: name, Operands: []opInput{floats(16, 32, 128), weights, weights},
		Expression: "(h := x.new_zeros(1, 16, 128), torch." + name + "(x, " + state + ", [y / 16, z / 16], False, 1, 0.0, False, False, True))[1][0]",
		apply:      func(s *tensor.Scope, in []value) value { return forward(s, in[0], linear(1), linear(2)) },
	}
}

func windowOps() []opTask {
	signal := floats(8, 64, 2048)
	return slices.Concat(
		op("conv1d", "F.conv1d(x, y, padding=1)", func(x, y value) value { return nn.Conv(x, y, nil, nn.Padding(1)) },
			floats(2, 64, 2048), floats(64, 64, 3)).andGradient(2),
		op("conv3d", "F.conv3d(x, y, padding=1)", func(x, y value) value { return nn.Conv(x, y, nil, nn.Padding(1)) },
			floats(1, 16, 16, 32, 32), floats(16, 16, 3, 3, 3)).andGradient(2),
		op("conv-reflect", "F.conv2d(F.pad(x, (1, 1, 1, 1), 'reflect'), y)", func(x, y value) value {
			return nn.Conv(x, y, nil, nn.Padding(1), nn.PaddingMode(nn.PadReflect))
		}, floats(1, 64, 56, 56), floats(64, 64, 3, 3)).andGradient(2),
		op("conv-transpose1d", "F.conv_transpose1d(x, y, stride=4)", func(x, y value) value { return nn.ConvTranspose(x, y, nil, nn.Stride(4)) },
			floats(2, 64, 1024), floats(64, 32, 8)).andGradient(2),
		op("max-pool3d", "F.max_pool3d(x, 2)", func(x value) value { return nn.MaxPool(x, []int{2, 2, 2}) }, floats(2, 16, 16, 32, 32)).andGradient(1),
		op("adaptive-avg-pool", "F.adaptive_avg_pool2d(x, 6)", over(nn.AdaptiveAvgPool, 6, 6), images).andGradient(1),
		op("adaptive-max-pool", "F.adaptive_max_pool2d(x, 6)", over(nn.AdaptiveMaxPool, 6, 6), images).andGradient(1),
		op("max-pool1d", "F.max_pool1d(x, 2)", func(x value) value { return nn.MaxPool1D(x, 2) }, signal).andGradient(1),
		op("avg-pool1d", "F.avg_pool1d(x, 2)", func(x value) value { return nn.AvgPool1D(x, 2) }, signal).andGradient(1),
		op("max-pool2d", "F.max_pool2d(x, 2)", func(x value) value { return nn.MaxPool2D(x, 2, 2) }, images).andGradient(1),
		op("avg-pool2d", "F.avg_pool2d(x, 2)", func(x value) value { return nn.AvgPool2D(x, 2, 2) }, images).andGradient(1),
	)
}
