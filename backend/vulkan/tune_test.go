package vulkan_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/backend/vulkan"
	"github.com/reprise/reprise/graph"
	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/kernel"
	"github.com/reprise/reprise/graph/plan"
	"github.com/reprise/reprise/internal/test/vktest"
	"github.com/reprise/reprise/vkshaders/shader"
)

func TestADefaultIsCheckedAfterTimingHasSpentTheBudget(t *testing.T) {
	d := vktest.Open(t, vktest.Config{
		Config: vulkan.Config{Tune: time.Hour},
		Tamper: func(_ *kernel.Kernel, l *shader.Launch) {
			if l.Config != shader.PlainConfig {
				l.Dispatches[0].Key, l.Dispatches[0].Code = "wrong", axpyCode
				l.Dispatches[0].Groups, l.Dispatches[0].Params = [3]int{1, 1, 1}, []uint32{1}
			}
		},
	})
	vulkan.SpendBudget(d)
	x, y := ir.NewParam(ir.Float32, ir.Shape{64, 64}), ir.NewParam(ir.Float32, ir.Shape{64, 64})
	p, err := graph.Build(&ir.Graph{Params: []*ir.Node{x, y}, Results: []*ir.Node{x.MatMul(y)}}, plan.Options{Target: d.Target()})
	require.NoError(t, err)
	program, err := d.Load(p)
	require.NoError(t, err)
	program.Release()
	assert.Positive(t, d.Stats().Rejected)
}
