package vkshaders_test

import (
	"cmp"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/vkshaders/shader"
)

func small(i int) float32 { return float32(i%7 - 2) }

func TestLongSumsAreExact(t *testing.T) {
	t.Parallel()
	const n = 200_000
	var dot float32
	for i := range n {
		dot += small(i) * small(i/3)
	}
	for _, adjust := range []func(*shader.Traits){asSoftware, asGPU} {
		var j job
		ones := input(&j, func(int) float32 { return 1 }, 1).Broadcast(ir.Shape{1 << 25})
		x, y := input(&j, small, 1, n), input(&j, func(i int) float32 { return small(i / 3) }, n, 1)
		got := evaluate[float32](t, open(t, adjust), &j, ones.Reduce(ir.ReduceSum, 0), x.MatMul(y))
		assert.Equal(t, [][]float32{{1 << 25}, {dot}}, got)
	}
}

func TestLongScanSortAndScatter(t *testing.T) {
	t.Parallel()
	const n, bins = 1_000_003, 1000
	key := func(i int) int32 { return int32(uint32(i) * 2654435761 >> 8 % bins) }
	var j job
	x := input(&j, key, n)
	got := evaluate[int32](t, open(t), &j, x.CumSum(0), x.ArgSort(0, true), ir.NewConst(ir.Int32, ir.Shape{bins}, 0).ScatterAdd(0, x, x.Like(1)))

	var sum int32
	counts := make([]int32, bins)
	requireEach(t, got[0], func(i int) int32 {
		counts[key(i)]++
		sum += key(i)
		return sum
	})
	order := tabulate(n, func(i int) int32 { return int32(i) })
	slices.SortFunc(order, func(a, b int32) int { return cmp.Or(cmp.Compare(key(int(b)), key(int(a))), cmp.Compare(a, b)) })
	requireEach(t, got[1], func(i int) int32 { return order[i] })
	assert.Equal(t, counts, got[2])
}

// The table is GPT-2's embedding. It is above the 128 MiB that some devices
// bind, and has more than 65,535 workgroups' worth of elements.
func TestAnEmbeddingOf154MB(t *testing.T) {
	t.Parallel()
	const rows, width = 50257, 768
	ids := []int32{0, 43690, 43691, rows - 1}
	var j job
	table := input(&j, small, rows, width)
	picks := input(&j, func(i int) int32 { return ids[i] }, len(ids), 1).Broadcast(ir.Shape{len(ids), width})
	j.Writes = []ir.Write{{Param: 0, Value: ir.Apply(ir.Add, table, table.Like(1))}}
	dev := open(t, func(t *shader.Traits) { t.MaxStorageRange = 128 << 20 })
	l := j.start(t, dev, table.Gather(0, picks), table.MatMul(input(&j, small, width, 1)))

	requireEach(t, download[float32](t, l.results[0], len(ids)*width), func(i int) float32 {
		return small(int(ids[i/width])*width + i%width)
	})
	requireEach(t, download[float32](t, l.results[1], rows), func(row int) (sum float32) {
		for i := range width {
			sum += small(row*width+i) * small(i)
		}
		return sum
	})
	requireEach(t, download[float32](t, l.params[0], rows*width), func(i int) float32 { return small(i) + 1 })
}
