package vksim

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/backend"
	"github.com/reprise/reprise/graph"
	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/plan"
	"github.com/reprise/reprise/vkshaders/gpus"
	"github.com/reprise/reprise/vkshaders/shader"
)

// without returns a change that takes one kind of instruction out of a dispatch's code.
func without(op uint32) func(*shader.Dispatch) {
	return func(d *shader.Dispatch) {
		code := d.Code()
		kept := slices.Clone(code[:headerWords])
		for rest := code[headerWords:]; len(rest) > 0; rest = rest[rest[0]>>16:] {
			if rest[0]&0xffff != op {
				kept = append(kept, rest[:rest[0]>>16]...)
			}
		}
		d.Code = func() []uint32 { return kept }
	}
}

// That the kernels are clean means something only if this passes.
func TestWhatIsUndefinedFailsARun(t *testing.T) {
	traits, err := gpus.Traits("nvidia")
	require.NoError(t, err)
	traits.Force = "cooperative"
	x, y := ir.NewParam(ir.Float16, ir.Shape{32, 32}), ir.NewParam(ir.Float16, ir.Shape{32, 32})
	p, err := graph.Build(&ir.Graph{Params: []*ir.Node{x, y}, Results: []*ir.Node{x.MatMul(y)}}, plan.Options{Target: Open(traits).Target()})
	require.NoError(t, err)

	for want, change := range map[string]func(*shader.Dispatch){
		"":                            func(*shader.Dispatch) {},
		"there is a race":             without(opControlBarrier),
		"an undefined value is used":  without(opCooperativeMatrixStoreKHR),
		"is outside binding 0":        func(d *shader.Dispatch) { d.Bindings[0].Bytes -= 4 },
		"needs full subgroups":        func(d *shader.Dispatch) { d.Subgroup = 0 },
		"overlap, and one is written": func(d *shader.Dispatch) { d.Bindings[2].Operand = 0 },
	} {
		loaded, err := Open(traits).Load(p)
		require.NoError(t, err)
		change(&loaded.(program).levels[0][0])
		matrix := func() backend.Arg { return backend.Arg{Host: make([]byte, x.Bytes())} }
		if err = loaded.Run(t.Context(), []backend.Arg{matrix(), matrix()}, []backend.Arg{matrix()}); want == "" {
			assert.NoError(t, err)
		} else if assert.ErrorIs(t, err, ErrUndefined, want) {
			assert.ErrorContains(t, err, want)
		}
	}
}
