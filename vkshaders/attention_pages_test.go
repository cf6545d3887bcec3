package vkshaders_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/graph/kernel"
	"github.com/reprise/reprise/vkshaders"
	"github.com/reprise/reprise/vkshaders/gpus"
)

// The keys that its page table lists would be too large to bind, and only the gradient has those.
func TestABatchOverAPagedKVCacheNeedsOnlyItsPoolToFit(t *testing.T) {
	traits, err := gpus.Traits("rdna2")
	require.NoError(t, err)
	traits.MaxStorageRange = 128 << 20
	for _, forwardOnly := range []bool{true, false} {
		assert.Equal(t, forwardOnly, vkshaders.Target(traits).Attention(&kernel.AttentionSpec{
			Batch: 16, Heads: 32, KeyHeads: 8, Queries: 1, Keys: 8192, Width: 128, ValueWidth: 128,
			Scale: 1, Causal: true, PageSize: 32, PoolPages: 256, ForwardOnly: forwardOnly,
		}))
	}
}
