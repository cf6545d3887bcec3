package graph

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/plan"
)

var roomy = plan.Target{MaxOperands: 16, MaxValues: 128, MaxRow: 1024, Align: 16, MaxChunk: 1 << 30}

func planned(tb testing.TB, build func(*sketch) *ir.Node) *plan.Plan {
	tb.Helper()
	p, err := Build(sketched(build), plan.Options{Target: roomy, Verify: true})
	require.NoError(tb, err)
	return p
}

func softmax(x *ir.Node) *ir.Node {
	e := apply(ir.Exp, apply(ir.Sub, x, x.Reduce(ir.ReduceMax, 1).Broadcast(x.Shape)))
	return apply(ir.Div, e, e.Reduce(ir.ReduceSum, 1).Broadcast(x.Shape))
}

func TestFusionFormsTheseKernels(t *testing.T) {
	for name, tc := range map[string]struct {
		build func(*sketch) *ir.Node
		want  []string
	}{
		"views are index arithmetic": {func(s *sketch) *ir.Node {
			return apply(ir.Exp, s.input(4, 6).Swap(0, 1).Reshape(24)).Pad(0, 0, 0)
		}, []string{"map row:6 row:4"}},
		"a softmax is one kernel": {func(s *sketch) *ir.Node { return softmax(s.input(8, 100)) },
			[]string{"reduce row:8 depth:100 inner"}},
		"unless its rows are too long": {func(s *sketch) *ir.Node { return softmax(s.input(8, 2000)) },
			[]string{"reduce row:8 depth:2000 inner", "reduce row:8 depth:2000 inner", "map row:8 row:2000"}},
		"a matmul takes a prologue and an epilogue": {func(s *sketch) *ir.Node {
			y := s.input(6, 5).MatMul(s.typed(ir.BFloat16, 8, 5).Cast(ir.Float32).Swap(0, 1))
			return apply(ir.Tanh, apply(ir.Add, y, s.input(8).Broadcast(y.Shape))).Reshape(6, 2, 4).Swap(0, 1)
		}, []string{"matmul row:6 col:2 col:4 depth:5"}},
		"a convolution is a matmul": {func(s *sketch) *ir.Node {
			return s.input(7, 6).MatMul(s.input(2, 10).Pad(1, 1, 1).Window(1, 3, 1, 1).Swap(1, 2).Reshape(6, 10))
		}, []string{"map row:2 row:12", "matmul row:7 col:10 depth:2 depth:3"}},
		"sibling sums share a pass": {func(s *sketch) *ir.Node {
			x := s.input(50, 4)
			s.Results = append(s.Results, x.Reduce(ir.ReduceSum, 0))
			return apply(ir.Mul, x, x).Reduce(ir.ReduceSum, 0)
		}, []string{"reduce row:4 depth:50"}},
		"an update joins its gradient, after the weight's last reader": {func(s *sketch) *ir.Node {
			w, m, x, g := s.input(30, 40), s.input(30, 40), s.input(20, 30), s.input(20, 40)
			dw, dx := x.Swap(0, 1).MatMul(g), g.MatMul(w.Swap(0, 1))
			momentum := apply(ir.Add, m, dw)
			s.write(m, momentum)
			s.write(w, apply(ir.Sub, w, momentum))
			return dx
		}, []string{"matmul row:20 col:30 depth:40", "matmul row:30 col:40 depth:20"}},
		"a fence stores even a view": {func(s *sketch) *ir.Node {
			return apply(ir.Exp, s.input(4, 6).Swap(0, 1).Mark(ir.Fence))
		}, []string{"map row:6 row:4", "map row:24"}},
		"nothing joins across a recall": {func(s *sketch) *ir.Node {
			y := s.input(40, 5).MatMul(s.input(5, 40))
			return apply(ir.Exp, y.Recall(1))
		}, []string{"matmul row:40 col:40 depth:5", "map row:1600"}},
	} {
		t.Run(name, func(t *testing.T) {
			p := planned(t, tc.build)
			var titles []string
			for _, step := range p.Steps {
				titles = append(titles, step.Kernel.Title())
			}
			assert.Equal(t, tc.want, titles, "%v", p)
		})
	}
}

func TestAGuardedAppendStaysInPlace(t *testing.T) {
	p := planned(t, func(s *sketch) *ir.Node {
		cache := s.input(100, 4)
		s.write(cache, cache.UpdateSlice(0, s.typed(ir.Int32).Check(100, nil), s.input(1, 4)))
		return nil
	})
	assert.Equal(t, "map row:4", p.Steps[len(p.Steps)-1].Kernel.Title())
	assert.Less(t, p.Live, 16)
	assert.Len(t, p.Checks, 1)
}

func TestPackedBlocksNeverOverlapWhileInUse(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	for _, count := range []int{1, 300, carefulBlocks + 500} {
		blocks := make([]*block, count)
		for i := range blocks {
			first := rng.IntN(count)
			blocks[i] = &block{Place: plan.Place{Bytes: 1 + rng.IntN(20)*rng.IntN(20)*7}, first: first, last: first + rng.IntN(30)}
		}
		target := plan.Target{Align: 16, MaxChunk: 2048}
		chunks := pack(blocks, target)
		for i, b := range blocks {
			require.Zero(t, b.Offset%target.Align)
			require.LessOrEqual(t, b.Offset+b.Bytes, chunks[b.Index])
			require.True(t, b.Offset == 0 || b.Offset+b.Bytes <= target.MaxChunk)
			for _, c := range blocks[:i] {
				if b.meets(c) && b.Index == c.Index && b.Offset < c.Offset+c.Bytes && c.Offset < b.Offset+b.Bytes {
					t.Fatalf("%+v overlaps %+v", b, c)
				}
			}
		}
	}
}

// BenchmarkBuild shows how planning time grows with the graph.
func BenchmarkBuild(b *testing.B) {
	for _, layers := range []int{100, 1000, 10000} {
		g := sketched(func(s *sketch) *ir.Node {
			x, w := s.input(16, 32), s.input(32, 32)
			for range layers {
				x = apply(ir.Add, x, softmax(x.MatMul(w)))
			}
			return x
		})
		b.Run(fmt.Sprint(len(g.Nodes()), "nodes"), func(b *testing.B) {
			for b.Loop() {
				_, err := Build(g, plan.Options{Target: roomy})
				require.NoError(b, err)
			}
		})
	}
}
