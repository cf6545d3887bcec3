package vkshaders_test

import (
	"math"
	"testing"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/internal/test/conformance"
	"github.com/reprise/reprise/internal/test/vktest"
	"github.com/reprise/reprise/vkshaders/shader"
)

// Traits are cut so that the suite takes the paths that a software driver with
// generous limits would not.
func TestConformsOnTheLeastGPU(t *testing.T) {
	t.Parallel()
	vktest.SkipUnlessLong(t)
	conformance.Run(t, open(t, asGPU, leastAllowed))
}

func TestSubgroupsCombineEveryReduction(t *testing.T) {
	t.Parallel()
	c := conformance.NewCase(1)
	x, n := c.Whole(ir.Float32, -50, 50, 3, 1100), c.Whole(ir.Int32, -50, 50, 3, 1100)
	c.Values[0][1500] = ir.Float32.Scalar(math.NaN())
	odd := ir.Apply(ir.Or, n, n.Like(1))
	c.Want(x.Reduce(ir.ReduceSum, 1), x.Reduce(ir.ReduceMax, 1), x.Reduce(ir.ReduceMin, 1),
		odd.Reduce(ir.ReduceProd, 1), n.Reduce(ir.ReduceMax, 1), n.Reduce(ir.ReduceMin, 1))
	c.Check(t, open(t, asGPU))
}

// The suite's own maps are too small to be taken four points at a time.
func TestMapsInVec4s(t *testing.T) {
	t.Parallel()
	c := conformance.NewCase(1)
	x, bytes := c.Whole(ir.Float16, -9, 9, 70, 64), c.Whole(ir.Uint8, 0, 255, 70, 64)
	ids := c.Whole(ir.Int32, 0, 69, 70, 1).Broadcast(x.Shape)
	c.Want(x.Pad(1, 4, 8), x.Pad(1, 1, 3), bytes.Gather(0, ids), x.Cast(ir.Int64))
	c.Write(bytes, bytes.UpdateSlice(0, c.Whole(ir.Int32, 3, 3), c.Whole(ir.Uint8, 0, 255, 65, 64)))
	c.Check(t, open(t))
}

func TestOperandsAboveTheStorageRange(t *testing.T) {
	t.Parallel()
	c := conformance.NewCase(1)
	whole := func(shape ...int) *ir.Node { return c.Whole(ir.Float32, -3, 3, shape...) }
	table := whole(100, 12)
	ids := c.Whole(ir.Int32, 0, 99, 9, 1).Broadcast(ir.Shape{9, 12})
	c.Want(table.Gather(0, ids), table.ScatterAdd(0, ids, whole(9, 12)), table.Reduce(ir.ReduceSum, 0),
		whole(2, 12).MatMul(table.Swap(0, 1)), whole(2, 100).MatMul(table), table.Reshape(1200).ArgSort(0, false))
	c.Write(table, ir.Apply(ir.Add, table, table.Slice(0, 99, -1, 100)))
	c.Check(t, open(t, func(t *shader.Traits) { t.MaxStorageRange = 4096 }))
}

func TestAttentionWithKeysInPartsOnAGPU(t *testing.T) {
	t.Parallel()
	c := conformance.NewCase(1)
	c.Rel, c.Abs = 1e-4, 2e-5
	perBatch := func(values ...ir.Scalar) *ir.Node { return c.Input(ir.Int32, values, 3) }
	c.Want(ir.NewAttention(ir.AttentionArgs{
		Q: c.Normal(3, 4, 1, 8), K: c.Normal(3, 2, 200, 8), V: c.Normal(3, 2, 200, 8),
		KeyLen: perBatch(1000, 30, 0), QueryOffset: perBatch(math.MaxInt32-100, -2, 5), Scale: 0.25, Causal: true,
	}))
	c.Check(t, open(t, asGPU))
}
