package cpu_test

import (
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/internal/test/conformance"
)

// BenchmarkKernels times single kernels on GOMAXPROCS threads. Beside the mean
// it reports the best run, which other work on the machine disturbs least.
func BenchmarkKernels(b *testing.B) {
	type build = func(c *conformance.Case)
	gemm := func(m, k, n int, left, right bool) build {
		return func(c *conformance.Case) {
			matrix := func(rows, cols int, transposed bool) *ir.Node {
				if transposed {
					return c.Normal(cols, rows).Swap(0, 1)
				}
				return c.Normal(rows, cols)
			}
			c.Want(matrix(m, k, left).MatMul(matrix(k, n, right)))
		}
	}
	decode := func(dt ir.DType) build {
		return func(c *conformance.Case) {
			c.Want(c.Normal(1, 576).MatMul(c.Input(dt, []ir.Scalar{dt.Scalar(1)}, 49152, 576).Cast(ir.Float32).Swap(0, 1)))
		}
	}
	attending := func(a attention) build { return func(c *conformance.Case) { attend(c, a) } }
	for _, bc := range []struct {
		name  string
		flops float64
		build build
	}{
		{"gemm", 2 << 30, gemm(1024, 1024, 1024, false, false)},
		{"gemm-nt", 2 << 30, gemm(1024, 1024, 1024, false, true)},
		{"gemm-tn", 2 << 30, gemm(1024, 1024, 1024, true, false)},
		{"linear", 2 << 26, gemm(1024, 128, 512, false, true)},
		{"linear-dx", 2 << 26, gemm(1024, 512, 128, false, false)},
		{"linear-dw", 2 << 26, gemm(512, 1024, 128, true, false)},
		{"linear-64", 2 * 64 * 784 * 256, gemm(64, 784, 256, false, true)},
		{"adamw-dw", 2 * 64 * 784 * 256, func(c *conformance.Case) { adamW(c, c.Normal(64, 256).Swap(0, 1).MatMul(c.Normal(64, 784)), 0) }},
		{"decode-f32", 2 * 576 * 49152, decode(ir.Float32)},
		{"decode-bf16", 2 * 576 * 49152, decode(ir.BFloat16)},
		{"batched", 2 * 4096 * 8 * 8 * 8, func(c *conformance.Case) { c.Want(c.Normal(4096, 8, 8).MatMul(c.Normal(4096, 8, 8))) }},
		{"conv", 2 * 64 * 288 * 64 * 196, func(c *conformance.Case) {
			c.Want(c.Normal(64, 288).MatMul(unfold(c.Normal(64, 32, 14, 14), 3, 1)).Reshape(64, 64, 196).Swap(0, 1))
		}},
		{"conv-dw", 2 * 64 * 288 * 64 * 196, func(c *conformance.Case) {
			c.Want(c.Normal(64, 64, 196).Swap(0, 1).Reshape(64, 64*196).MatMul(unfold(c.Normal(64, 32, 14, 14), 3, 1).Swap(0, 1)))
		}},
		{"attention-64", 0, attending(attention{batch: 16, heads: 4, keyHeads: 4, queries: 64, keys: 64, width: 32, causal: true})},
		{"attention-1024", 14 * 4 << 26, attending(attention{batch: 1, heads: 4, keyHeads: 4, queries: 1024, keys: 1024, width: 64})},
		{"attention-decode", 0, attending(attention{batch: 1, heads: 9, keyHeads: 3, queries: 1, keys: 2048, width: 64, forward: true})},
		{"attention-decode-f16", 0, attending(attention{batch: 1, heads: 9, keyHeads: 3, queries: 1, keys: 2048, width: 64, forward: true, half: true})},
		{"layer-norm", 0, func(c *conformance.Case) { c.Want(layerNorm(c.Normal(1024, 128))) }},
		{"column-sum", 0, func(c *conformance.Case) { c.Want(c.Normal(1024, 512).Reduce(ir.ReduceSum, 0)) }},
		{"concat", 0, func(c *conformance.Case) { c.Want(c.Normal(1024, 256).Concat(1, c.Normal(1024, 256))) }},
		{"gather", 0, func(c *conformance.Case) {
			c.Want(c.Normal(256, 512).Gather(0, c.Whole(ir.Int32, 0, 255, 1024, 1).Broadcast(ir.Shape{1024, 512})))
		}},
		{"max-pool", 0, func(c *conformance.Case) {
			c.Want(c.Normal(2048, 28, 28).Window(1, 2, 2, 1).Window(2, 2, 2, 1).Reduce(ir.ReduceMax, 3, 4))
		}},
	} {
		benchmarkGraph(b, bc.name, 0, bc.flops, bc.build)
	}
}

// BenchmarkFewRows times a layer on one thread, for each way to store its weights, and
// the numbers of rows that batched decoding has. Its weights do not fit in L2.
func BenchmarkFewRows(b *testing.B) {
	const k, n = 576, 16384
	for _, storage := range []string{"float32", "bfloat16", "transposed", "int8", "int4"} {
		for _, m := range []int{1, 2, 4, 8, 9, 16, 17} {
			benchmarkGraph(b, fmt.Sprint(storage, "/", m), 1, float64(2*m*k*n), func(c *conformance.Case) {
				ones := func(dt ir.DType, shape ...int) *ir.Node { return c.Input(dt, []ir.Scalar{dt.Scalar(1)}, shape...) }
				var w *ir.Node
				switch storage {
				case "float32":
					w = ones(ir.Float32, n, k)
				case "bfloat16":
					w = ones(ir.BFloat16, n, k).Cast(ir.Float32)
				case "transposed":
					w = ones(ir.Float32, k, n).Swap(0, 1)
				default:
					w = c.Quantized(int(storage[3]-'0'), n, k)
				}
				c.Want(c.Normal(m, k).MatMul(w.Swap(0, 1)))
			})
		}
	}
}

func benchmarkGraph(b *testing.B, name string, threads int, flops float64, build func(*conformance.Case)) {
	b.Run(name, func(b *testing.B) {
		c := conformance.NewCase(1)
		build(c)
		run, best := capture(b, open(b, threads), c), time.Duration(math.MaxInt64)
		for b.Loop() {
			start := time.Now()
			run.replay(b)
			best = min(best, time.Since(start))
		}
		b.ReportMetric(best.Seconds()*1e6, "best-µs")
		if flops > 0 {
			b.ReportMetric(flops/best.Seconds()/1e9, "best-GFLOP/s")
		}
	})
}
