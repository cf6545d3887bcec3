package vulkan

import (
	"github.com/reprise/reprise/backend"
	"github.com/reprise/reprise/internal/device"
	"github.com/reprise/reprise/internal/plan"
	"github.com/reprise/reprise/internal/shader"
)

// Tests that need a device are outside the package, since vktest imports it.

const (
	MaxStaged = maxStaged
	MinBlock  = minBlock
)

// Link is Load with the launches given.
func Link(d backend.Device, p *plan.Plan, launches []shader.Launch) (device.Program, error) {
	return d.(*gpu).link(p, launches)
}

// Reserved returns the bytes that the driver has allocated for kernels' use.
func Reserved(d backend.Device) int { return d.(*gpu).local.reserved }

func SetMaxIdle(d backend.Device, n int)  { d.(*gpu).pipelines.maxIdle = n }
func SetMaxChunk(d backend.Device, n int) { d.(*gpu).target.MaxChunk = n }
