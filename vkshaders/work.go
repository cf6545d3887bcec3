package vkshaders

import (
	"cmp"

	"github.com/reprise/reprise/vkshaders/shader"
)

// What else takes a GPU's time, as numbers of arithmetic operations.
const (
	wordWork   = 32      // to move a word to or from memory
	launchWork = 1 << 20 // to start a dispatch, and to wait at the barrier after it
)

// busyInvocations is roughly how many a GPU needs to hide its memory's latency.
// A dispatch that has fewer takes as long as if it had that many.
func busyInvocations(t *shader.Traits) int {
	if t.Integrated {
		return 1 << 12
	}
	return 1 << 14
}

// weigh returns the program's Dispatch.Work.
func (s *dispatchSpec) weigh() int64 {
	if s.l.Software {
		return s.operations
	}
	work := s.operations
	for _, b := range s.bindings {
		work += wordWork * min(int64(b.Bytes/4), cmp.Or(s.touches, s.operations))
	}
	return launchWork + work*int64(ceilDiv(busyInvocations(&s.l.Traits), s.groups*s.size))
}
