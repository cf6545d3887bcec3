package vulkan_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/backend/vulkan/internal/probe"
	"github.com/reprise/reprise/graph"
	"github.com/reprise/reprise/graph/plan"
	"github.com/reprise/reprise/internal/test/vktest"
	"github.com/reprise/reprise/vkshaders/shader"
)

// The definition would need memory that is quadratic in the length.
func TestAttentionThatIsWrongOnMatrixUnitsStaysFlashAttention(t *testing.T) {
	vktest.SkipUnlessLong(t)
	for _, family := range []shader.Family{shader.CooperativeAttention, shader.CooperativeAttentionGrad} {
		t.Run(string(family), func(t *testing.T) {
			cfg := miscompiling(family, false)
			var traits shader.Traits
			cfg.Driver, cfg.Adjust = &vktest.Driver{GPU: true}, func(t *shader.Traits) {
				t.Force = "cooperative"
				traits = *t
			}
			d := vktest.Open(t, cfg)
			if !has(traits, family) {
				t.Skip("the device has no cooperative matrices")
			}
			planned, err := graph.Build(&probe.For(family).Graph, plan.Options{Target: d.Target()})
			require.NoError(t, err)
			loaded, err := d.Load(planned)
			require.NoError(t, err)
			loaded.Release()
			require.EqualValues(t, 1, d.Stats().Rejected)
			require.NoError(t, compute(t, d, family, false))
		})
	}
}
