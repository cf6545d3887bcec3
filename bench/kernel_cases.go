package main

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/tensor"
)

// A kernelCase is a function whose shaders are measured. It is compiled and never run.
type kernelCase struct {
	name    string
	f       func(*tensor.Scope) []*tensor.Tensor
	options []engine.FuncOption
	only    string // if set, the kernels whose names start with it are measured, and no others

	// A measure is left out if what it is relative to is 0.
	macs    int // that the result needs
	weights int // of a GEMV
	keys    int // of attention
	product int // the MACs of one of attention's matmuls
	logits  int // in bytes
}

// kernelCases lists them. A name's parts are the kind of kernel, its types and its shape.
func kernelCases() []kernelCase {
	return slices.Concat(gemmCases(), linearCases(), attentionCases(), convolutionCases(), rowCases())
}

// selectKernelCases returns those whose names start with the parts of any pattern, or all if there is none.
func selectKernelCases(patterns []string) ([]kernelCase, error) {
	all := kernelCases()
	for _, pattern := range patterns {
		if !slices.ContainsFunc(all, func(c kernelCase) bool { return c.matches(pattern) }) {
			return nil, fmt.Errorf("no case matches %q; --list names them", pattern)
		}
	}
	return slices.DeleteFunc(all, func(c kernelCase) bool { return len(patterns) > 0 && !slices.ContainsFunc(patterns, c.matches) }), nil
}

func (c kernelCase) matches(pattern string) bool {
	parts := strings.Split(c.name, "/")
	matched, _ := path.Match(pattern, path.Join(parts[:min(len(parts), strings.Count(pattern, "/")+1)]...)) // a bad pattern matches nothing
	return matched
}

// operand returns a value that the planner knows nothing of.
func operand(s *tensor.Scope, dtype tensor.DType, shape ...int) *tensor.Tensor {
	return placeholder(dtype, shape...).Get(s)
}

func placeholder(dtype tensor.DType, shape ...int) *tensor.Variable {
	return tensor.NewVariable(tensor.Full(dtype, 0, shape...))
}

// gradients returns those of y's inputs, given a gradient of y that is in memory.
func gradients(s *tensor.Scope, y *tensor.Tensor, inputs ...*tensor.Tensor) []*tensor.Tensor {
	return tensor.Grad(y.Mul(operand(s, y.DType(), y.Shape()...)).Sum(), inputs...)
}

func only(t *tensor.Tensor) []*tensor.Tensor { return []*tensor.Tensor{t} }

// A precision is the type of a matmul's operands, and how it computes.
type precision struct {
	name    string
	dtype   tensor.DType
	options []engine.FuncOption
}

var (
	single = precision{"f32", tensor.Float32, nil}
	half   = precision{"f16", tensor.Float16, nil}
	mixed  = precision{"mixed", tensor.Float32, []engine.FuncOption{engine.MixedPrecision()}}
)

func gemmCases() (cases []kernelCase) {
	matrix := func(s *tensor.Scope, dtype tensor.DType, layout byte, rows, columns int) *tensor.Tensor {
		if layout == 't' {
			return operand(s, dtype, columns, rows).Transpose(0, 1)
		}
		return operand(s, dtype, rows, columns)
	}
	for _, p := range []precision{single, half, mixed} {
		for _, c := range []struct {
			name, layout string // t for an operand that is stored transposed
			m, k, n      int
		}{
			{"nn", "nn", 4096, 4096, 4096}, {"nt", "nt", 4096, 4096, 4096}, {"tn", "tn", 4096, 4096, 4096}, {"tt", "tt", 4096, 4096, 4096},
			{"odd", "nn", 4093, 4099, 4091}, {"smollm", "nt", 512, 576, 1536}, {"llama", "nt", 512, 2048, 8192},
		} {
			cases = append(cases, kernelCase{
				name: path.Join("gemm", p.name, c.name), options: p.options, macs: c.m * c.k * c.n,
				f: func(s *tensor.Scope) []*tensor.Tensor {
					return only(matrix(s, p.dtype, c.layout[0], c.m, c.k).MatMul(matrix(s, p.dtype, c.layout[1], c.k, c.n)))
				},
			})
		}
	}
	return cases
}

// linearCases are layers with their default settings, on many rows and on few.
func linearCases() (cases []kernelCase) {
	add := func(kind, weights, shape string, rows, in, out int) {
		c := kernelCase{name: path.Join(kind, weights, shape), macs: rows * in * out, f: func(s *tensor.Scope) []*tensor.Tensor {
			return only(placeholderLayer(weights, in, out).Forward(s, operand(s, tensor.Float32, 1, rows, in)))
		}}
		if kind == "gemv" {
			c.weights = in * out
		}
		cases = append(cases, c)
	}
	for _, weights := range []string{"q4", "q8"} {
		add("prefill", weights, "4096", 4096, 4096, 4096)
		add("prefill", weights, "odd", 1021, 4128, 4091)
		add("prefill", weights, "smollm", 512, 576, 1536)
		add("prefill", weights, "llama", 512, 2048, 8192)
	}
	for _, weights := range []string{"q4", "q8", "Q4_K", "Q6_K"} {
		add("gemv", weights+"-f32", "1", 1, 4096, 4096) // float32 activations, as in a model's output layer
		add("gemv", weights, "narrow", 16, 1024, 3072)  // as in a batch of a small model, whose activations are not rounded
	}
	for _, weights := range []string{"q4", "q8", "f16", "bf16", "f32"} {
		for _, rows := range []int{1, 2, 4, 8, 16} {
			add("gemv", weights, fmt.Sprint(rows), rows, 4096, 4096)
		}
		add("gemv", weights, "odd", 3, 4128, 4091)
		add("gemv", weights, "smollm", 1, 576, 1536)
		add("gemv", weights, "llama", 1, 8192, 2048)
	}
	for _, weights := range []string{"Q4_K", "Q6_K"} {
		add("prefill", weights, "odd", 1021, 4352, 4091)
		add("prefill", weights, "llama", 512, 2048, 8192)
		for _, rows := range []int{1, 4, 8, 16} {
			add("gemv", weights, fmt.Sprint(rows), rows, 4096, 4096)
		}
	}
	add("gemv", "Q5_K", "8", 8, 4096, 4096) // which needs the most registers
	return cases
}

func placeholderLayer(weights string, in, out int) *nn.Linear {
	weights, unrounded := strings.CutSuffix(weights, "-f32")
	if bits := map[string]int{"Q4_K": 4, "Q5_K": 5, "Q6_K": 6}[weights]; bits != 0 { // each has 5 words of scales for 256 weights
		return &nn.Linear{Quantized: &nn.Quantized{
			Words: placeholder(tensor.Int32, out, in*bits/32), Scales: placeholder(tensor.Int32, out, in/256*5),
			Format: weights, Float32Activations: unrounded,
		}}
	}
	if bits := map[string]int{"q4": 4, "q8": 8}[weights]; bits != 0 {
		return &nn.Linear{Quantized: &nn.Quantized{
			Words: placeholder(tensor.Int32, out, in*bits/32), Scales: placeholder(tensor.BFloat16, out, in/32), Float32Activations: unrounded,
		}}
	}
	dtype := map[string]tensor.DType{"f16": tensor.Float16, "bf16": tensor.BFloat16, "f32": tensor.Float32}[weights]
	return &nn.Linear{Weight: placeholder(dtype, out, in)}
}

func attentionCases() (cases []kernelCase) {
	const pageSize = 64
	type sizes struct{ batch, heads, keyHeads, queries, keys, width int }
	add := func(kind string, p precision, shape string, z sizes, opts ...nn.AttentionOption) {
		c := kernelCase{name: path.Join("attention", kind, p.name, shape), options: p.options, only: "attention"}
		c.product = z.batch * z.heads * z.queries * z.keys * z.width
		if c.macs = 2 * c.product; kind == "backward" {
			c.macs, c.only = 5*c.product, "attention gradient"
		}
		if kind != "decode" { // where a workgroup takes only some of the keys
			c.keys = z.keys
		}
		c.f = func(s *tensor.Scope) []*tensor.Tensor {
			q := operand(s, tensor.Float32, z.batch, z.heads, z.queries, z.width)
			cache, opts := []int{z.batch, z.keyHeads, z.keys, z.width}, opts
			if pages := z.keys / pageSize; shape == "paged" {
				cache[0], cache[2] = z.batch*pages, pageSize
				opts = append(opts, nn.PageTable(operand(s, tensor.Int32, z.batch, pages)))
			}
			k, v := operand(s, p.dtype, cache...), operand(s, p.dtype, cache...)
			out := nn.Attention(q, k, v, opts...)
			if kind == "backward" {
				return gradients(s, out, q, k, v)
			}
			return only(out)
		}
		cases = append(cases, c)
	}
	for _, kind := range []string{"forward", "backward"} {
		for _, p := range []precision{single, mixed} {
			add(kind, p, "128", sizes{4, 16, 16, 1024, 1024, 128})
			add(kind, p, "64", sizes{4, 16, 16, 1024, 1024, 64})
			add(kind, p, "odd", sizes{4, 16, 16, 1001, 1001, 80})
		}
	}
	add("prefill", single, "llama", sizes{1, 32, 8, 512, 4096, 64}, nn.Causal())
	add("prefill", half, "llama", sizes{1, 32, 8, 512, 4096, 64}, nn.Causal(), nn.Float16Products())
	add("decode", half, "paged", sizes{8, 32, 8, 1, 2048, 128}, nn.Causal())
	for _, cache := range []precision{single, half} {
		add("decode", cache, "128", sizes{1, 32, 8, 1, 4096, 128}, nn.Causal())
		add("decode", cache, "smollm", sizes{1, 9, 3, 1, 1024, 64}, nn.Causal())
		add("decode", cache, "llama", sizes{1, 32, 8, 1, 4096, 64}, nn.Causal())
	}
	return cases
}

func convolutionCases() (cases []kernelCase) {
	const batch = 32
	for _, c := range []struct {
		name                                string
		in, out, side, kernel, step, groups int
		convolve                            func(x, weight, bias *tensor.Tensor, opts ...nn.WindowOption) *tensor.Tensor
	}{
		{"3x3", 128, 128, 56, 3, 1, 1, nn.Conv},
		{"strided", 128, 256, 56, 3, 2, 1, nn.Conv},
		{"depthwise", 96, 96, 56, 7, 1, 96, nn.Conv},
		{"transposed", 64, 32, 32, 4, 2, 1, nn.ConvTranspose},
	} {
		shape, points := []int{c.out, c.in / c.groups, c.kernel, c.kernel}, c.side*c.side/(c.step*c.step)
		if c.name == "transposed" {
			shape[0], shape[1], points = c.in, c.out, c.side*c.side
		}
		for i, pass := range []string{"forward", "input-gradient", "weight-gradient"} {
			cases = append(cases, kernelCase{
				name: path.Join("conv", c.name, pass), macs: batch * points * shape[0] * shape[1] * c.kernel * c.kernel,
				f: func(s *tensor.Scope) []*tensor.Tensor {
					x, weight := operand(s, tensor.Float32, batch, c.in, c.side, c.side), operand(s, tensor.Float32, shape...)
					y := c.convolve(x, weight, nil, nn.Stride(c.step), nn.Padding((c.kernel-1)/2), nn.Groups(c.groups))
					if i == 0 {
						return only(y)
					}
					return gradients(s, y, []*tensor.Tensor{x, weight}[i-1])
				},
			})
		}
	}
	return cases
}

// rowCases are losses with their gradients, softmax and selections.
func rowCases() (cases []kernelCase) {
	const rows = 512
	for _, classes := range []int{50257, 49152, 151936} {
		cases = append(cases, kernelCase{name: fmt.Sprint("cross-entropy/", classes), logits: 4 * rows * classes, f: func(s *tensor.Scope) []*tensor.Tensor {
			logits := operand(s, tensor.Float32, rows, classes)
			loss := nn.CrossEntropy(logits, operand(s, tensor.Int32, rows))
			return append(tensor.Grad(loss, logits), loss)
		}})
	}
	cases = append(cases, kernelCase{name: "softmax/1024", logits: 4 * 8192 * 1024, f: func(s *tensor.Scope) []*tensor.Tensor {
		return only(operand(s, tensor.Float32, 8192, 1024).Softmax(-1))
	}})
	for _, shape := range [][2]int{{1, 1_000_000}, {4096, 128}} {
		cases = append(cases, kernelCase{name: fmt.Sprint("top-k/", shape[1]), f: func(s *tensor.Scope) []*tensor.Tensor {
			values, places := operand(s, tensor.Float32, shape[:]...).TopK(10, -1)
			return []*tensor.Tensor{values, places}
		}})
	}
	return cases
}
