package vkshaders_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/graph"
	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/plan"
	"github.com/reprise/reprise/internal/test/conformance"
	"github.com/reprise/reprise/vkshaders"
	"github.com/reprise/reprise/vkshaders/shader"
)

// gpu is a device that exists only for Lower.
var gpu = shader.Traits{
	MaxStorageRange: 1 << 30, MaxStorageBuffers: 31, StorageAlign: 16, MaxInvocations: 1024, MaxSharedBytes: 32 << 10,
	MaxGroups: [3]int{65535, 65535, 65535}, Subgroups: true, SubgroupSize: 32, PreserveSpecials: true,
}

func planFor(tb testing.TB, g *ir.Graph, traits shader.Traits, generic bool) *plan.Plan {
	p, err := graph.Build(g, plan.Options{Target: vkshaders.Target(traits), Unfused: generic, Generic: generic})
	require.NoError(tb, err)
	return p
}

func dispatches(tb testing.TB, g *ir.Graph, traits shader.Traits, generic bool) []shader.Dispatch {
	var all []shader.Dispatch
	for _, step := range planFor(tb, g, traits, generic).Steps {
		all = append(all, vkshaders.Lower(step.Kernel, traits, generic).Dispatches...)
	}
	return all
}

// layer is a graph with every kind of kernel.
func layer(length int) *ir.Graph {
	var g ir.Graph
	param := func(dt ir.DType, shape ...int) *ir.Node {
		g.Params = append(g.Params, ir.NewParam(dt, shape))
		return g.Params[len(g.Params)-1]
	}
	ids, table := param(ir.Int32, length, 1).Broadcast(ir.Shape{length, 32}), param(ir.Float32, 500, 32)
	x := table.Gather(0, ids).MatMul(param(ir.Float32, 32, 32))
	heads := ir.Apply(ir.Mul, x, x.Like(float64(length))).Reshape(1, 1, length, 32)
	out, _ := ir.NewAttention(ir.AttentionArgs{
		Q: heads, K: heads, V: heads, KeyLen: param(ir.Int32, 1), QueryOffset: param(ir.Int32, 1), Scale: 1, Causal: true,
	})
	g.Results = []*ir.Node{
		out, x.Reduce(ir.ReduceMax, 1), x.Reduce(ir.ReduceSum, 0), x.CumSum(0), x.ArgSort(0, false), table.ScatterAdd(0, ids, x),
	}
	return &g
}

func TestEqualKeysHaveEqualCode(t *testing.T) {
	t.Parallel()
	var graphs []*ir.Graph
	for seed := range uint64(150) {
		graphs = append(graphs, &conformance.Random(seed).Graph)
	}
	for _, length := range []int{2, 7, 8, 64, 100, 257, 1024, 5001} {
		graphs = append(graphs, layer(length))
	}
	software := gpu
	asSoftware(&software)
	for _, traits := range []shader.Traits{gpu, software} {
		codes, shared := map[string][]uint32{}, 0
		for i, g := range graphs {
			for _, d := range slices.Concat(dispatches(t, g, traits, false), dispatches(t, g, traits, true)) {
				code := d.Code()
				if earlier, ok := codes[d.Key]; ok {
					require.True(t, slices.Equal(earlier, code), "graph %d, key %q", i, d.Key)
					shared++
				}
				codes[d.Key] = code
			}
		}
		assert.Greater(t, shared, 500)
	}
}

func TestNewSizesSoonNeedNoGenericCode(t *testing.T) {
	t.Parallel()
	keys := map[string]bool{}
	for length := 300; length < 304; length++ {
		for _, d := range dispatches(t, layer(length), gpu, true) {
			keys[d.Key] = true
		}
	}
	for length := 304; length < 1000; length += 7 {
		for _, d := range dispatches(t, layer(length), gpu, true) {
			require.True(t, keys[d.Key], "length %d needs %q", length, d.Key)
		}
	}
}

func BenchmarkLower(b *testing.B) {
	steps := planFor(b, layer(100), gpu, true).Steps
	for i := 0; b.Loop(); i++ {
		vkshaders.Lower(steps[i%len(steps)].Kernel, gpu, true)
	}
}
