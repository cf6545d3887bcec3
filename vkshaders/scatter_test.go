package vkshaders_test

import (
	"cmp"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/backend"
	"github.com/reprise/reprise/graph"
	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/plan"
	"github.com/reprise/reprise/vkshaders/shader"
)

// The tokens are more than are sorted at once, and half of them are the same one.
func TestAnEmbeddingsGradientAddsInTheOrderOfItsTokens(t *testing.T) {
	t.Parallel()
	const tokens, vocabulary, width = 4200, 700, 33
	id := func(i int) int32 { return int32(i % 2 * (i * i % vocabulary)) }
	want := tabulate(vocabulary*width, rough)
	for i := range tokens * width {
		want[int(id(i/width))*width+i%width] += rough(i)
	}
	var j job
	ids := input(&j, id, tokens, 1).Broadcast(ir.Shape{tokens, width})
	sum := input(&j, rough, vocabulary, width).ScatterAdd(0, ids, input(&j, rough, tokens, width))
	requireEach(t, evaluate[float32](t, open(t, asGPU), &j, sum)[0], func(i int) float32 { return want[i] })
}

func TestAnEmbeddingsGradientFillsAGPUAndIgnoresTheVocabulary(t *testing.T) {
	t.Parallel()
	const width = 768
	cost := func(tokens, vocabulary int) (work int64, groups int) {
		ids, table := ir.NewParam(ir.Int32, ir.Shape{tokens, 1}), ir.NewParam(ir.Float32, ir.Shape{vocabulary, width})
		updates := ir.NewParam(ir.Float32, ir.Shape{tokens, width})
		g := &ir.Graph{Params: []*ir.Node{table, ids, updates}}
		g.Writes = []ir.Write{{Param: 0, Value: table.ScatterAdd(0, ids.Broadcast(updates.Shape), updates)}}
		for _, d := range dispatches(t, g, gpu, false) {
			work, groups = work+d.Work, max(groups, d.Groups[0]*d.Groups[1])
		}
		return work, groups
	}
	work, groups := cost(4096, 50257)
	assert.GreaterOrEqual(t, groups, 4096)
	moreWords, _ := cost(4096, 4*50257)
	assert.Equal(t, moreWords, work)
	manyTokens, _ := cost(8*4096, 50257)
	assert.InEpsilon(t, 8*work, manyTokens, 0.01) // the tokens themselves are a little more to read
}

// Each case takes another way through the lowering. The sums are of small whole
// numbers, and so are exact in any order.
func TestLongScattersWithFewRows(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ rows, updates, elements int }{
		"private tables":              {3, 20_001, 70},
		"private tables, in two runs": {1, 16*16384 + 300, 16384},
		"sorted row by row":           {3, 1100, 5000},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			// Half of the updates have one index. The axis is the first, so it is strided.
			index := func(i int) int32 { return int32(i / c.rows % 2 * (i * 7919 % c.elements)) }
			want := tabulate(c.elements*c.rows, small)
			for i := range c.updates * c.rows {
				want[int(index(i))*c.rows+i%c.rows] += small(i)
			}
			var j job
			sum := input(&j, small, c.elements, c.rows).ScatterAdd(0, input(&j, index, c.updates, c.rows), input(&j, small, c.updates, c.rows))
			adjust := asGPU
			if c.rows == 1 {
				adjust = asSoftware // on which each part has one owner, and not hundreds
			}
			requireEach(t, evaluate[float32](t, open(t, adjust), &j, sum)[0], func(i int) float32 { return want[i] })
		})
	}
}

func TestAHistogramHasTheSameBitsFusedOrNot(t *testing.T) {
	t.Parallel()
	const updates, bins, rows = 17_000, 9, 2
	var j job
	ids := input(&j, func(i int) int32 { return int32(i * i % bins) }, updates, 1).Broadcast(ir.Shape{updates, rows})
	ids = ir.Apply(ir.Max, ids, ids.Like(1)) // unfused, each row has indices of its own
	sum := input(&j, rough, bins, rows).ScatterAdd(0, ids, input(&j, rough, updates, rows))
	dev := open(t, asGPU)
	l := j.start(t, dev, sum)
	fused := download[float32](t, l.results[0], bins*rows)

	p, err := graph.Build(&j.Graph, plan.Options{Target: dev.Target(), Unfused: true, Generic: true})
	require.NoError(t, err)
	eager, err := dev.Load(p)
	require.NoError(t, err)
	defer eager.Release()
	unfused := make([]float32, bins*rows)
	require.NoError(t, eager.Run(t.Context(), l.params, []backend.Arg{{Host: bytesOf(unfused)}}))
	assert.Equal(t, fused, unfused)
}

func TestLongScattersScansAndSortsFillAGPU(t *testing.T) {
	t.Parallel()
	const n = 20_000_000
	x, ids := operand(n), ir.NewParam(ir.Int32, ir.Shape{n})
	scatter := func(elements int) *ir.Node { return x.Slice(0, 0, 1, elements).ScatterAdd(0, ids, x) }
	for name, c := range map[string]struct {
		result *ir.Node
		most   int // dispatches
	}{
		"one bin":         {scatter(1), 5},
		"a thousand bins": {scatter(1000), 5},
		"a million bins":  {scatter(1_000_000), 100},
		"a bin for each":  {scatter(n), 10_000},
		"a scan":          {x.CumSum(0), 6},
		"a sort":          {x.ArgSort(0, false), 25},
		"a sum":           {x.Reduce(ir.ReduceSum, 0), 2},
	} {
		all := dispatches(t, &ir.Graph{Params: []*ir.Node{x, ids}, Results: []*ir.Node{c.result}}, gpu, false)
		assert.LessOrEqual(t, len(all), c.most, name)
		longest := slices.MaxFunc(all, func(a, b shader.Dispatch) int { return cmp.Compare(a.Work, b.Work) })
		assert.GreaterOrEqual(t, longest.Groups[0]*longest.Groups[1], 64, name)
	}
}
