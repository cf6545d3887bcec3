package vulkan_test

import (
	"fmt"
	"testing"

	"github.com/reprise/reprise/internal/test/conformance"
	"github.com/reprise/reprise/internal/test/vktest"
)

func TestPlansWithPausesAgreeWithTheOracle(t *testing.T) {
	seeds := uint64(1)
	if vktest.Long() {
		seeds = 8
	}
	for name, config := range map[string]vktest.Config{
		"shared memory":     {},
		"a card":            {Staging: true, TwoQueues: true},
		"non-coherent":      {NonCoherent: true},
		"short submissions": {MaxWork: 1},
	} {
		t.Run(name, func(t *testing.T) {
			dev := vktest.Open(t, config)
			for seed := range seeds {
				c := conformance.Random(seed)
				c.Pausing = true
				t.Run(fmt.Sprint(seed), func(t *testing.T) { c.Check(t, dev) })
			}
		})
	}
}
