package vkshaders_test

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/backend/vulkan"
	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/internal/test/conformance"
	"github.com/reprise/reprise/internal/test/vktest"
	"github.com/reprise/reprise/vkshaders"
	"github.com/reprise/reprise/vkshaders/shader"
)

// rough has sums that depend on their order.
func rough(i int) float32 { return float32(math.Sin(float64(i)) * math.Exp(float64(i%9))) }

// siblings are independent results, whose workgroups on a GPU differ in size.
func siblings(j *job) []*ir.Node {
	x, long, short := input(j, rough, 40, 96), input(j, rough, 3, 1100), input(j, rough, 5, 200)
	return []*ir.Node{
		x.MatMul(input(j, rough, 96, 72)), long.Reduce(ir.ReduceSum, 1), short.Reduce(ir.ReduceSum, 1),
		ir.Apply(ir.Mul, x, x), x.CumSum(1),
	}
}

func TestJoiningChangesNoBit(t *testing.T) {
	t.Parallel()
	noSubgroups := func(t *shader.Traits) { t.Software, t.Subgroups = false, false }
	for name, adjust := range map[string]func(*shader.Traits){"software": asSoftware, "GPU": asGPU, "GPU without subgroups": noSubgroups} {
		dev := open(t, adjust)
		var j job
		results := siblings(&j)
		together := evaluate[float32](t, dev, &j, results...)
		assert.LessOrEqual(t, dev.Stats().Dispatches, int64(2), name)
		for i, result := range results {
			assert.Equal(t, evaluate[float32](t, dev, &j, result)[0], together[i], "%s, result %d", name, i)
		}
	}
}

// negations is a graph of n independent kernels, each with two bindings.
func negations(n, length int) *ir.Graph {
	var j job
	for range n {
		j.Params = append(j.Params, ir.NewParam(ir.Float32, ir.Shape{length}))
		j.Results = append(j.Results, ir.Apply(ir.Neg, j.Params[len(j.Params)-1]))
	}
	return &j.Graph
}

func TestWhatIsJoined(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		name             string
		length           int
		generic          bool
		adjust           func(*shader.Traits)
		dispatches, keys int
	}{
		{"as many as have bindings, in equal bundles", 100, false, asGPU, 4, 1},
		{"fewer where bindings are fewer", 100, false, func(t *shader.Traits) { t.MaxStorageBuffers = 5 }, 30, 1},
		{"nothing that fills a device", 1 << 20, false, asGPU, 60, 1},
		{"nothing generic", 100, true, asGPU, 60, 1},
		{"nothing plain", 100, false, asPlain, 60, 1},
	} {
		traits := gpu
		c.adjust(&traits)
		levels, err := vulkan.Dispatches(planFor(t, negations(60, c.length), traits, c.generic), traits)
		require.NoError(t, err)
		keys := map[string]bool{}
		for _, d := range slices.Concat(levels...) {
			keys[d.Key] = true
		}
		assert.Len(t, slices.Concat(levels...), c.dispatches, c.name)
		assert.Len(t, keys, c.keys, c.name)
	}
}

func TestAReductionDoesNotWidenAMatMulsSubgroups(t *testing.T) {
	t.Parallel()
	var j job
	heads, length := input(&j, rough, 1, 1, 16, 64), input(&j, func(int) int32 { return 16 }, 1)
	attention, _ := ir.NewAttention(ir.AttentionArgs{Q: heads, K: heads, V: heads, KeyLen: length, QueryOffset: length, Scale: 1})
	product, sum := input(&j, rough, 64, 96).MatMul(input(&j, rough, 96, 64)), input(&j, rough, 5, 200).Reduce(ir.ReduceSum, 1)
	for name, c := range map[string]struct {
		other     *ir.Node
		narrowest int
		want      []int // the size of subgroup that each dispatch asks for
	}{
		"a matmul":            {product, 8, []int{0, 32}},
		"attention":           {attention, 16, []int{0, 32}},
		"a map":               {ir.Apply(ir.Neg, heads), 8, []int{32}},
		"a matmul, elsewhere": {product, 32, []int{32}},
	} {
		traits := gpu
		traits.MinSubgroup, traits.MaxSubgroup, j.Results = c.narrowest, 32, []*ir.Node{c.other, sum}
		levels, err := vulkan.Dispatches(planFor(t, &j.Graph, traits, false), traits)
		require.NoError(t, err)
		var sizes []int
		for _, d := range levels[0] {
			sizes = append(sizes, d.Subgroup)
		}
		assert.ElementsMatch(t, c.want, sizes, name)
	}
}

func TestJoinedWorkFitsASubmission(t *testing.T) {
	t.Parallel()
	all := dispatches(t, negations(6, 100), gpu, false)
	for i := range all {
		for k := range all[i].Bindings {
			all[i].Bindings[k].Operand += 2 * i
		}
	}
	var parts [][]int
	for _, d := range vkshaders.NewJoiner(gpu, 4*all[0].Work).Join(all) {
		parts = append(parts, d.Parts)
	}
	assert.Equal(t, [][]int{{0, 1, 2, 3}, {4, 5}}, parts)
}

func TestEqualJoinedKeysHaveEqualCode(t *testing.T) {
	t.Parallel()
	codes, shared := map[string][]uint32{}, 0
	for _, length := range []int{2, 7, 8, 64, 65, 100, 257} {
		for _, g := range []*ir.Graph{layer(length), negations(20, length)} {
			levels, err := vulkan.Dispatches(planFor(t, g, gpu, false), gpu)
			require.NoError(t, err)
			for _, d := range slices.Concat(levels...) {
				code := d.Code()
				if earlier, ok := codes[d.Key]; ok {
					require.True(t, slices.Equal(earlier, code), "length %d, key %q", length, d.Key)
					shared++
				}
				codes[d.Key] = code
			}
		}
	}
	assert.Greater(t, shared, 10)
}

// The update is in place, so a workgroup that ran twice would show.
func TestALongDispatchIsCutForTheWatchdog(t *testing.T) {
	t.Parallel()
	const n, maxWork = 100_000, 50_000
	dev := vktest.Open(t, vktest.Config{MaxWork: maxWork, OnCode: vktest.SPIRVChecker(t), Config: vulkan.Config{Adjust: leastAllowed}})
	var j job
	x := input(&j, small, n)
	j.Writes = []ir.Write{{Param: 0, Value: ir.Apply(ir.Add, x, x.Like(1))}}
	l := j.start(t, dev)
	requireEach(t, download[float32](t, l.params[0], n), func(i int) float32 { return small(i) + 1 })
	assert.GreaterOrEqual(t, dev.Stats().Submissions, int64(2*n/maxWork))
	assert.EqualValues(t, 1, dev.Stats().Shaders)
}

func TestFourBindingsSufficeWithScratchMemory(t *testing.T) {
	t.Parallel()
	c := conformance.NewCase(1)
	whole := func(shape ...int) *ir.Node { return c.Whole(ir.Float32, -3, 3, shape...) }
	choose := func(shape ...int) *ir.Node {
		return ir.Apply(ir.Where, c.Whole(ir.Bool, 0, 1, shape...), whole(shape...), whole(shape...))
	}
	// Each has four operands, and needs them all in a pass that uses scratch memory.
	x, y := whole(300, 5), whole(300, 5)
	first := func(n *ir.Node) *ir.Node { return n.Slice(0, 0, 1, 1) }
	sum := ir.Apply(ir.Mul, x, y).Reduce(ir.ReduceSum, 0)
	ids := c.Whole(ir.Int32, 0, 9, 300, 1).Broadcast(ir.Shape{300, 32})
	table := whole(10, 32)
	c.Want(choose(301).CumSum(0), sum, ir.Apply(ir.Add, ir.Apply(ir.Add, sum, first(x)), first(y)))
	c.Write(table, table.ScatterAdd(0, ids, ir.Apply(ir.Mul, whole(300, 32), whole(300, 32))))
	c.Check(t, open(t, asGPU, leastAllowed))
}
