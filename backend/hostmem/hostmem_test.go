package hostmem

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestCapacitySaysWhatFitsThoughMoreIsWanted(t *testing.T) {
	const little, tooMuch = 16 << 20, 1 << 50
	assert.GreaterOrEqual(t, Capacity(little), int64(little))
	assert.GreaterOrEqual(t, Capacity(tooMuch), int64(little))
}
