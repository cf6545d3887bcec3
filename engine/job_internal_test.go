package engine

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/reprise/reprise/backend"
)

func TestTheRanksOfAMachineTakeItsBestGPUsInTurn(t *testing.T) {
	found := []backend.Info{{Spec: "vulkan:0", Kind: backend.Integrated}, {Spec: "vulkan:1"}, {Spec: "vulkan:2"}}
	for rank, want := range []string{"vulkan:1", "vulkan:2", "vulkan:1"} {
		devices := ownFirst(byPreference(found), rank)
		assert.Equal(t, want, devices[0].Spec)
		assert.ElementsMatch(t, found, devices)
	}
}
