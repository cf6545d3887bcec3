package vkshaders_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/reprise/reprise/graph/ir"
)

func TestABufferThatAtomicsTouchIsReadable(t *testing.T) {
	t.Parallel()
	const opAccessChain, opDecorate, opAtomicAnd, nonReadable = 65, 71, 240, 25
	x := ir.NewParam(ir.Float32, ir.Shape{5, 7})
	g := &ir.Graph{Params: []*ir.Node{x}, Results: []*ir.Node{
		x.Reduce(ir.ReduceSum, 1).Cast(ir.Float16), x.MatMul(x.Swap(0, 1)).Cast(ir.Uint8),
	}}
	atomics := 0
	for _, d := range dispatches(t, g, gpu, false) {
		unreadable, bases := map[uint32]bool{}, map[uint32]uint32{}
		for code := d.Code()[5:]; len(code) > 0; code = code[code[0]>>16:] {
			switch code[0] & 0xffff {
			case opDecorate:
				unreadable[code[1]] = unreadable[code[1]] || code[2] == nonReadable
			case opAccessChain:
				bases[code[2]] = code[3]
			case opAtomicAnd:
				atomics++
				assert.False(t, unreadable[bases[code[3]]])
			}
		}
	}
	assert.Positive(t, atomics)
}
