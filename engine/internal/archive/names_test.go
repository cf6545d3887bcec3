package archive

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/reprise/reprise/graph/ir"
)

func TestTheTypesKeepTheirNumbersAndNames(t *testing.T) {
	assert.Equal(t, []string{"f32", "f16", "bf16", "i32", "i64", "u8", "bool", "i8", "i16", "u16", "u32", "u64"}, dtypeNames[:ir.Uint64+1])
}

func TestEveryOpAndTypeHasAStoredForm(t *testing.T) {
	for op := range ir.NumOps {
		name := opNames[op]
		assert.NotEmpty(t, name, "decide how %v is stored: in names.go, in Graph.Verify and in docs/formats.md", op)
		if name != dropped && name != never {
			assert.Equal(t, op, opsByName[name], "two ops are named %q", name)
		}
	}
	for dt := range ir.NumDTypes {
		assert.NotEmpty(t, dtypeNames[dt], "decide how %v is stored", dt)
	}
	assert.Len(t, dtypesByName, int(ir.NumDTypes))
}
