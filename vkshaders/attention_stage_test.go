package vkshaders

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/graph/kernel"
	"github.com/reprise/reprise/vkshaders/shader"
)

func TestAttentionTilesFitEveryDevice(t *testing.T) {
	var devices []shader.Traits
	for _, vendor := range []uint32{0x1002, vendorApple, 0x13b5} { // one for each registerUse
		for _, invocations := range []int{128, 256, 1024} {
			devices = append(devices, shader.Traits{VendorID: vendor, MaxInvocations: invocations})
		}
	}
	for _, device := range devices {
		l := lowering{Traits: device}
		for _, batch := range []int{1, 500} {
			for _, rows := range []int{1, 2, 3, 8, 9, 17, 33, 5000} {
				for width := 1; width <= maxTiled; width++ {
					for _, sums := range []int{width, 2 * width} {
						s := l.chooseStagedFlash(&kernel.AttentionSpec{Batch: batch, KeyHeads: 1, Width: width, ValueWidth: width}, flashPass{rows: rows, sums: sums}, leastTileBytes)
						require.LessOrEqual(t, s.size(), min(l.MaxInvocations, 256), s)
						require.LessOrEqual(t, s.sharedBytes(), 16<<10, s)
						require.LessOrEqual(t, s.held*sums/s.lanes, l.preference().registers.sums, s)
						// One vector fits in the stage, and the workgroup copies it at once.
						require.LessOrEqual(t, ceilPow2(ceilDiv(width, 4)), min(s.stageVec4s(), s.size()), s)
					}
				}
			}
		}
	}
}
