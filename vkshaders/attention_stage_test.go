package vkshaders

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/graph/kernel"
	"github.com/reprise/reprise/vkshaders/gpus"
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

// The order of every sum follows the lanes, the step and the shares, and split-K follows the span.
func TestAttentionConfigsFitAndKeepTheOrderOfSums(t *testing.T) {
	for _, name := range gpus.Names() {
		traits, err := gpus.Traits(name)
		require.NoError(t, err)
		for _, shared := range []int{32 << 10, traits.MaxSharedBytes} {
			l := lowering{Traits: traits}
			l.MaxSharedBytes = min(shared, l.MaxSharedBytes)
			for width := 8; width <= maxTiled; width += 8 {
				for i := range 8 {
					a := &kernel.AttentionSpec{Batch: 8, Heads: 8, KeyHeads: 4, Queries: 1 + i%2*500, Keys: 501, Width: width, ValueWidth: width, Half: i&2 != 0}
					k, pass := &kernel.Kernel{Kind: kernel.Attention, Attention: a}, forwardPass(a)
					if i&4 != 0 {
						k.Kind, pass = kernel.AttentionGrad, keyGradPass(a)
					}
					order := func(s flashConfig) []any { return []any{s.held, s.lanes, s.step, s.matrix, s.spanRows()} }
					configs := l.flashConfigs(k)
					for _, c := range configs {
						s := l.chooseFlash(a, pass, c)
						require.Equal(t, a.Half && a.Queries > 1 && traits.Matrices != nil, s.onMatrices(), "%s %+v", name, a)
						require.Equal(t, order(l.chooseFlash(a, pass, configs[0])), order(s), name)
						if s.onMatrices() {
							require.LessOrEqual(t, s.matrixBytes(), l.MaxSharedBytes, name)
						} else {
							require.LessOrEqual(t, s.sharedBytes(), l.MaxSharedBytes, name)
						}
					}
				}
			}
		}
	}
}
