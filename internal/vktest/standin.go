package vktest

import (
	"fmt"
	"os"
	"strings"

	"github.com/reprise/reprise/internal/shader"
)

// standIns make the driver at hand behave as a device that is not. Tests run on
// those that REPRISE_TEST_AS names, with commas between them.
var standIns = map[string]func(*shader.Config){
	// The least that Vulkan 1.1 allows.
	"floor": func(c *shader.Config) {
		adjustFirst(c, func(t *shader.Traits) {
			withoutOptions(t)
			t.MaxStorageRange, t.MaxStorageBuffers, t.StorageAlign = 128<<20, 4, 256
			t.MaxInvocations, t.MaxSharedBytes = 128, 16<<10
		})
	},

	// A Raspberry Pi's V3DV, with the kernels that it would get.
	"pi": func(c *shader.Config) {
		adjustFirst(c, func(t *shader.Traits) {
			withoutOptions(t)
			t.VendorID, t.DriverID, t.Software, t.Integrated, t.SubgroupSize = 0x14e4, 19, false, true, 16
			t.MaxStorageBuffers, t.StorageAlign = 8, max(t.StorageAlign, 32)
			t.MaxInvocations, t.MaxSharedBytes = 256, 16<<10
		})
	},

	// The paths that a card with memory of its own takes.
	"discrete": func(c *shader.Config) {
		c.Staging, c.NonCoherent, c.TwoQueues = true, true, true
		if c.MaxWork == 0 {
			c.MaxWork = 1 << 20
		}
	},
}

func withoutOptions(t *shader.Traits) {
	t.Subgroups, t.PreserveSpecials, t.Int64, t.IntegerDot, t.FastIntegerDot = false, false, false, false, false
	t.MinSubgroup, t.MaxSubgroup, t.Matrices = 0, 0, nil
	t.MaxGroups = [3]int{65535, 65535, 65535}
}

// adjustFirst changes the traits before the test itself does.
func adjustFirst(c *shader.Config, adjust func(*shader.Traits)) {
	own := c.Adjust
	c.Adjust = func(t *shader.Traits) {
		if adjust(t); own != nil {
			own(t)
		}
	}
}

func init() { intercept(func(*shader.Config) {}) }

// intercept has each device opened with a change, in place of any earlier one,
// and then as the stand-ins.
func intercept(change func(*shader.Config)) (undo func()) {
	changes := []func(*shader.Config){change}
	for name := range strings.FieldsFuncSeq(os.Getenv("REPRISE_TEST_AS"), func(r rune) bool { return r == ',' }) {
		if standIns[name] == nil {
			panic(fmt.Sprintf("REPRISE_TEST_AS has %q; the choices are floor, pi and discrete", name))
		}
		changes = append(changes, standIns[name])
	}
	all := func(c *shader.Config) {
		for _, change := range changes {
			change(c)
		}
	}
	previous := shader.Intercept.Swap(&all)
	return func() { shader.Intercept.Store(previous) }
}
