package engine_test

import (
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/checkpoint"
	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/internal/test/enginetest"
	"github.com/reprise/reprise/tensor"
)

// largeGraphs are functions of a 4×4 matrix, each with about so many nodes.
// Of the matrix of ones, each gives ones.
var largeGraphs = []struct {
	name  string
	build func(nodes int) func(s scope, x T) T
}{
	{"chain", func(nodes int) func(scope, T) T {
		return func(_ scope, x T) T {
			for range nodes / 2 {
				x = x.Sqrt().Abs()
			}
			return x
		}
	}},
	{"views", func(nodes int) func(scope, T) T {
		return func(_ scope, x T) T {
			for range nodes / 2 {
				x = x.Transpose(0, 1).Flip(0)
			}
			return x
		}
	}},
	{"fan", func(nodes int) func(scope, T) T {
		return func(_ scope, x T) T {
			parts := make([]T, nodes/6)
			for i := range parts {
				parts[i] = x.Scale(1 / float64(i+1)).Max(0)
			}
			return tensor.Stack(0, parts...).Max(0).BroadcastTo(4, 4)
		}
	}},
	{"variables", func(nodes int) func(scope, T) T {
		state := make([]*tensor.Variable, nodes/4)
		for i := range state {
			state[i] = tensor.NewVariable(tensor.Ones(4, 4))
		}
		return func(s scope, x T) T {
			for _, v := range state {
				x = x.Mul(v.Get(s))
				v.Set(s, v.Get(s).Mul(x))
			}
			return x
		}
	}},
	{"indices", func(nodes int) func(scope, T) T {
		count := tensor.NewVariable(scalar(0))
		return func(s scope, x T) T {
			for range nodes / 6 {
				count.Set(s, count.Get(s).AddScalar(1))
				x = x.Gather(0, x.Cast(tensor.Int32))
			}
			return x
		}
	}},
	{"recurrence", func(nodes int) func(scope, T) T {
		return recurrence(nodes/16, func(_ scope, cell func() T) T { return cell() })
	}},
	{"checkpoints", func(nodes int) func(scope, T) T {
		return recurrence(nodes/20, func(s scope, cell func() T) T { return checkpoint.Run(s, func(scope) T { return cell() }) })
	}},
}

// recurrence trains the weights of a cell that is run so many times.
func recurrence(steps int, run func(s scope, cell func() T) T) func(scope, T) T {
	w := tensor.NewParam(tensor.Full(tensor.Float32, 0.25, 4, 4))
	return func(s scope, h T) T {
		for range steps {
			h = run(s, func() T { return h.MatMul(w.Get(s)).Sqrt() })
		}
		w.Set(s, w.Get(s).Sub(s.Grad(h.Sum(), w)[0].Scale(1e-3)))
		return h
	}
}

// The stack has 32 bytes for each node, which is less than any function's frame.
func TestALargeGraphNeedsNoDeepStack(t *testing.T) {
	const nodes, stack = 8 << 10, 256 << 10
	for _, g := range largeGraphs {
		t.Run(g.name, func(t *testing.T) {
			f := engine.Compile(enginetest.Open(t, "cpu"), g.build(nodes))
			defer debug.SetMaxStack(debug.SetMaxStack(stack))
			assert.Equal(t, slices.Repeat([]float32{1}, 16), floats(t, call(t.Context(), t, f, tensor.Ones(4, 4))))
		})
	}
}

// BenchmarkCompile shows how the time to trace, plan and load grows with the graph.
func BenchmarkCompile(b *testing.B) {
	b.Setenv("REPRISE_VERIFY_PLANS", "0")
	for _, g := range largeGraphs {
		for _, nodes := range []int{10_000, 100_000} {
			b.Run(fmt.Sprint(g.name, "/", nodes), func(b *testing.B) {
				f := engine.Compile(enginetest.Open(b, "cpu"), g.build(nodes))
				for b.Loop() {
					_, err := f.Prepare(b.Context(), tensor.Ones(4, 4))
					require.NoError(b, err)
					f.Reset()
				}
			})
		}
	}
}

// BenchmarkBudget shows how the time to meet a budget, and to find the least
// that can be met, grows with the graph.
func BenchmarkBudget(b *testing.B) {
	b.Setenv("REPRISE_VERIFY_PLANS", "0")
	for _, nodes := range []int{1_000, 10_000, 100_000} {
		for _, budget := range []int{nodes, 1} {
			b.Run(fmt.Sprint(nodes, "/", budget), func(b *testing.B) {
				train := recurrence(nodes/16, func(_ scope, cell func() T) T { return cell() })
				f := engine.Compile(enginetest.Open(b, "cpu"), train, engine.MemoryBudget(int64(budget)))
				for b.Loop() {
					memory, err := f.Prepare(b.Context(), tensor.Ones(4, 4))
					if over, ok := errors.AsType[*engine.BudgetError](err); ok {
						memory.Arena = over.Least
					} else {
						require.NoError(b, err)
					}
					b.ReportMetric(float64(memory.Arena), "arena-bytes")
					f.Reset()
				}
			})
		}
	}
}

// BenchmarkTrace times the Go code of a training step, which notes a line for each op.
func BenchmarkTrace(b *testing.B) {
	var log eventLog
	step, text := gptStep(enginetest.Open(b, "cpu", log.option()))
	for b.Loop() {
		_, err := step.Explain(b.Context(), text)
		require.NoError(b, err)
	}
	for _, kind := range []engine.EventKind{engine.EventTrace, engine.EventPlan} {
		fastest := slices.MinFunc(log.of(kind), func(a, b engine.Event) int { return int(a.Duration - b.Duration) })
		b.ReportMetric(fastest.Duration.Seconds()*1000, string(kind)+"-ms")
	}
}
