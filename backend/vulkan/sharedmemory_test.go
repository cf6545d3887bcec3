package vulkan_test

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/backend"
	"github.com/reprise/reprise/backend/vulkan"
	"github.com/reprise/reprise/graph"
	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/kernel"
	"github.com/reprise/reprise/graph/plan"
	"github.com/reprise/reprise/internal/test/vktest"
	"github.com/reprise/reprise/vkshaders/shader"
)

// withoutBarriers returns a module that lacks its control barriers.
func withoutBarriers(code []uint32) []uint32 {
	const header, opControlBarrier = 5, 224
	kept := code[:header:header]
	for rest := code[header:]; len(rest) > 0; rest = rest[rest[0]>>16:] {
		if rest[0]&0xffff != opControlBarrier {
			kept = append(kept, rest[:rest[0]>>16]...)
		}
	}
	return kept
}

// That other tests are clean under the detector means something only if this passes.
func TestARaceOnSharedMemoryIsReported(t *testing.T) {
	if os.Getenv("VK_LAYER_GPUAV_SHARED_MEMORY_DATA_RACE") != "1" {
		t.Skip("run it with go test -exec .ci/find-races")
	}
	var tampered *kernel.Kernel
	d := vktest.Open(t, vktest.Config{
		Tamper: func(k *kernel.Kernel, l *shader.Launch) {
			if first := &l.Dispatches[0]; k == tampered {
				code := first.Code
				first.Key, first.Body, first.Code = "racing "+first.Key, nil, func() []uint32 { return withoutBarriers(code()) }
			}
		},
		Config: vulkan.Config{Adjust: func(t *shader.Traits) { t.Software, t.Force = false, "staged" }},
	})
	x, y := ir.NewParam(ir.Float32, ir.Shape{64, 64}), ir.NewParam(ir.Float32, ir.Shape{64, 64})
	p, err := graph.Build(&ir.Graph{Params: []*ir.Node{x, y}, Results: []*ir.Node{x.MatMul(y)}}, plan.Options{Target: d.Target()})
	require.NoError(t, err)
	args := make([]backend.Arg, 3)
	for i := range args {
		args[i].Buffer, err = d.Alloc(4 * 64 * 64)
		require.NoError(t, err)
		defer args[i].Buffer.Free()
	}
	run := func() error {
		program, err := d.Load(p)
		require.NoError(t, err)
		defer program.Release()
		return program.Run(t.Context(), args[:2], args[2:])
	}
	require.NoError(t, run())
	tampered = p.Steps[0].Kernel
	assert.ErrorContains(t, run(), "DataRace")
}
