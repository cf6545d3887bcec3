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

// weigh returns the Dispatch.Work.
func (p *shaderSpec) weigh(body *shader.Body) int64 {
	work := body.Operations
	if p.l.Software {
		return work
	}
	for _, b := range p.bindings {
		work += wordWork * min(int64(b.Bytes/4), cmp.Or(p.touches, body.Operations))
	}
	return launchWork + work*int64(ceilDiv(busyInvocations(body.Traits), body.Groups*body.Size))
}
