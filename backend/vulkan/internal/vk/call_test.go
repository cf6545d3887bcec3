package vk

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/reprise/reprise/backend"
)

func TestResultsBecomeErrorsThatCallersCanTellApart(t *testing.T) {
	p := proc{name: "vkSomething"}
	for code, want := range map[int32]error{
		-1: backend.ErrOutOfMemory, -2: backend.ErrOutOfMemory, -10: backend.ErrOutOfMemory,
		-4: backend.ErrLost, -13: nil,
	} {
		// Only the low half of the register is the result.
		err := p.check(uintptr(uint32(code)))
		assert.ErrorContains(t, err, "vkSomething: ")
		assert.Equal(t, want, errors.Unwrap(errors.Unwrap(err)), code)
	}
	const success, incomplete = 0, 5
	assert.NoError(t, p.check(success))
	assert.NoError(t, p.check(incomplete))
}

func TestAnObjectIsMadeOnlyWithSuccessAndAHandle(t *testing.T) {
	const success, incomplete, handle = 0, 5, 0x1000
	p := proc{name: "vkCreateSomething"}
	for _, answer := range [][2]uintptr{{success, 0}, {incomplete, 0}, {incomplete, handle}} {
		_, err := p.created(answer[0], answer[1])
		assert.True(t, Unexplained(err), answer)
	}
	made, err := p.created(success, handle)
	assert.NoError(t, err)
	assert.EqualValues(t, handle, made)
}
