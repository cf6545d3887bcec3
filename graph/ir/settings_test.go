package ir

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

// Exported files hold Ints as they are, so their layout must not change.
func TestSettingsReadBackAndKeepTheirLayout(t *testing.T) {
	x, index := NewParam(Float32, Shape{2, 9, 9}), NewParam(Int32, nil)
	slice, window, pad, sorted := x.Slice(1, 7, -2, 3), x.Window(1, 2, 3, 4), x.Pad(2, 5, 6), x.ArgSort(2, true)
	permuted, sum := x.Permute(2, 0, 1), x.Reduce(ReduceSum, 0, 2)
	check, recall := index.Check(7, nil), x.Recall(8)
	for _, tc := range []struct {
		node       *Node
		read, want []int
	}{
		{slice, []int{slice.Axis(), slice.Start(), slice.Step()}, []int{1, 7, -2}},
		{window, []int{window.Axis(), window.Step(), window.Dilation()}, []int{1, 3, 4}},
		{pad, []int{pad.Axis(), pad.Start()}, []int{2, 5}},
		{sorted, []int{sorted.Axis(), Flag(sorted.Descending())}, []int{2, 1}},
		{permuted, permuted.Permutation(), []int{2, 0, 1}},
		{sum, sum.ReducedAxes(), []int{0, 2}},
		{check, []int{check.Limit()}, []int{7}},
		{recall, []int{recall.Recomputation()}, []int{8}},
	} {
		assert.Equal(t, tc.want, tc.read, tc.node.Op)
		assert.Equal(t, tc.want, tc.node.Ints, tc.node.Op)
	}
}

func TestMatMulLikeKeepsThePrecision(t *testing.T) {
	x := NewParam(Float32, Shape{3, 3})
	plain, half := x.MatMul(x), x.MatMul(x)
	half.SetHalfMatMul()
	assert.Equal(t, []int{1}, half.Ints)
	assert.True(t, half.MatMulLike(x, x).IsHalfMatMul())
	assert.False(t, plain.MatMulLike(x, x).IsHalfMatMul())
}
