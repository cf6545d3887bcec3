package exec

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/graph/ir"
)

func TestConcatGivesWholePiecesWhereverItsPartsEnd(t *testing.T) {
	var parts []*Variable
	var want []byte
	for i := range 3 {
		data := bytes.Repeat([]byte{byte(i + 1)}, 10)
		parts, want = append(parts, NewVariable(ir.Uint8, ir.Shape{2, 5}, false, HostBlob(data))), append(want, data...)
	}
	whole, err := Concat(parts)
	require.NoError(t, err)
	assert.Equal(t, ir.Shape{6, 5}, whole.Shape())
	for _, size := range []int{1, 4, 10, 16, 64} {
		var got []byte
		require.NoError(t, whole.value.Pieces(size, func(offset int, piece []byte) error {
			assert.Equal(t, len(got), offset)
			assert.Zero(t, offset%size)
			got = append(got, piece...)
			return nil
		}))
		assert.Equal(t, want, got)
	}
	_, err = Concat(parts)
	assert.ErrorContains(t, err, "has been released")
}
