package vktest

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/reprise/reprise/backend/vulkan"
	"github.com/reprise/reprise/vkshaders/gpus"
	"github.com/reprise/reprise/vkshaders/shader"
)

// standIns make the driver at hand behave as a device that is not. Tests run on
// those that REPRISE_TEST_AS names, with commas between them.
var standIns = map[string]func(*Config){
	"floor": func(c *Config) { adjustFirst(c, Floor) },

	// The paths that a card with memory of its own takes.
	"discrete": func(c *Config) {
		c.Staging, c.NonCoherent, c.TwoQueues = true, true, true
		if c.MaxWork == 0 {
			c.MaxWork = 1 << 23
		}
	},
}

// Floor leaves a device the least that Vulkan 1.1 allows.
func Floor(t *shader.Traits) {
	t.Subgroups, t.PreserveSpecials, t.Int64, t.IntegerDot, t.FastIntegerDot = false, false, false, false, false
	t.MinSubgroup, t.MaxSubgroup, t.Matrices, t.IntegerMatrices = 0, 0, nil, nil
	t.Float16, t.Float16Modes, t.HalfDot = false, false, false
	t.MaxGroups = [3]int{65535, 65535, 65535}
	t.MaxStorageRange, t.MaxStorageBuffers, t.StorageAlign = 128<<20, 4, 256
	t.MaxInvocations, t.MaxSharedBytes = 128, 16<<10
}

// standIn returns the stand-in of a name: one of the above, or a GPU of package gpus.
func standIn(name string) func(*Config) {
	if change := standIns[name]; change != nil {
		return change
	}
	gpu, err := gpus.Traits(name)
	if err != nil {
		panic(fmt.Sprintf("REPRISE_TEST_AS: %v, or else %s", err, strings.Join(slices.Sorted(maps.Keys(standIns)), ", ")))
	}
	return func(c *Config) { adjustFirst(c, func(t *shader.Traits) { gpus.Imitate(t, gpu) }) }
}

// As has each Vulkan device that is opened until the test ends behave as a
// stand-in. It is a [Configure], and replaces any other.
func As(tb testing.TB, name string) { Configure(tb, standIn(name)) }

// adjustFirst changes the traits before the test itself does.
func adjustFirst(c *Config, adjust func(*shader.Traits)) {
	own := c.Adjust
	c.Adjust = func(t *shader.Traits) {
		if adjust(t); own != nil {
			own(t)
		}
	}
}

func init() { intercept(func(*Config) {}) }

// intercept has each device opened with a change, in place of any earlier one,
// and then as the stand-ins.
func intercept(change func(*Config)) (undo func()) {
	changes := []func(*Config){change}
	for name := range strings.FieldsFuncSeq(os.Getenv("REPRISE_TEST_AS"), func(r rune) bool { return r == ',' }) {
		changes = append(changes, standIn(name))
	}
	return vulkan.Override(func(opened *vulkan.Config) {
		c := Config{Config: *opened}
		if l, ok := opened.Layer.(*layer); ok { // from Open
			c = l.Config
		}
		for _, change := range changes {
			change(&c)
		}
		*opened = c.Layered()
	})
}
