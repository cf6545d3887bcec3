package vkshaders_test

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/internal/test/conformance"
	"github.com/reprise/reprise/internal/test/vktest"
	"github.com/reprise/reprise/vkshaders"
)

// centred returns x less the sum of each row's distances from its maximum, which takes three passes.
func centred(x *ir.Node) *ir.Node {
	less := func(op ir.Op, x *ir.Node) *ir.Node { return ir.Apply(ir.Sub, x, x.Reduce(op, 1).Broadcast(x.Shape)) }
	return less(ir.ReduceSum, less(ir.ReduceMax, x))
}

// depthwise convolves each channel of x [channels, height, width] by its row of w, a square of taps.
func depthwise(x, w *ir.Node, side int) *ir.Node {
	windows := x.Window(1, side, 1, 1).Window(2, side, 1, 1).Permute(0, 3, 4, 1, 2)
	channels, taps := x.Shape[0], side*side
	return w.Reshape(channels, 1, taps).MatMul(windows.Reshape(channels, taps, windows.Len()/channels/taps))
}

func TestForcedWalksAlongKConform(t *testing.T) {
	t.Parallel()
	c := conformance.NewCase(1)
	m := func(shape ...int) *ir.Node { return c.Whole(ir.Float32, -3, 3, shape...) }
	// In registers, with a ragged last step; in a loop, with a ragged rest; by rows of taps.
	c.Want(centred(m(3, 301)), centred(m(2, 9001)), depthwise(m(3, 10, 14), m(3, 9), 3))
	c.Check(t, open(t, asGPU))
}

func TestVec4sCrossRowsOfOddLengths(t *testing.T) {
	t.Parallel()
	c := conformance.NewCase(1)
	x, shape := c.Whole(ir.Float32, -9, 9, 824, 5), ir.Shape{824, 5}
	y := ir.Apply(ir.Mul, x, c.Whole(ir.Float32, -9, 9, 824, 1).Broadcast(shape))
	y = ir.Apply(ir.Add, y, c.Whole(ir.BFloat16, -9, 9, 824, 5).Cast(ir.Float32))
	c.Want(ir.Apply(ir.Sub, y, c.Whole(ir.Float32, -9, 9, 5).Broadcast(shape)), y.Cast(ir.Float16))
	c.Check(t, open(t, asGPU))
}

// The terms are not whole numbers, so any change of order shows. A short run takes the
// last config that is listed, and a long one all of them.
func TestForcedReductionConfigsGiveEqualBits(t *testing.T) {
	t.Parallel()
	type param = func(shape ...int) *ir.Node
	for name, c := range map[string]struct {
		build func(param) *ir.Node
		usual string
	}{
		"short rows":   {func(m param) *ir.Node { return centred(m(900, 301)) }, "reduce held"},
		"long rows":    {func(m param) *ir.Node { return centred(m(30, 9001)) }, "reduce loop 256x1x1"},
		"rows in part": {func(m param) *ir.Node { return m(4, 70_001).Reduce(ir.ReduceSum, 1) }, "reduce loop 256x1x1"},
		"columns":      {func(m param) *ir.Node { return m(301, 4096).Reduce(ir.ReduceSum, 0) }, "reduce loop 64x4x1"},
		"depthwise":    {func(m param) *ir.Node { return depthwise(m(8, 44, 44), m(8, 25), 5) }, "reduce loop 64x4x5"},
	} {
		t.Run(name, func(t *testing.T) {
			j, f := &job{}, forcing{"", asGPU}.open(t)
			result := c.build(func(shape ...int) *ir.Node {
				return input(j, func(i int) float32 { return float32(math.Sin(float64(i) * float64(i))) }, shape...)
			})
			want := evaluate[float32](t, f, j, result)[0]
			k := planFor(t, &j.Graph, f.traits, false).Steps[0].Kernel
			configs := vkshaders.Configs(k, f.traits)
			require.Greater(t, len(configs), 1)
			assert.Contains(t, configs[0], c.usual)
			if configs = configs[1:]; !vktest.Long() {
				configs = configs[len(configs)-1:]
			}
			for _, config := range configs {
				g := forcing{config, asGPU}.open(t)
				launch := vkshaders.Lower(k, g.traits, false)
				require.Equal(t, config, launch.Config)
				assert.Equal(t, vkshaders.Lower(k, f.traits, false).Scratch, launch.Scratch)
				requireEach(t, evaluate[float32](t, g, j, result)[0], func(i int) float32 { return want[i] })
			}
		})
	}
}
