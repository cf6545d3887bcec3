package vulkan

import (
	"github.com/reprise/reprise/internal/device"
	"github.com/reprise/reprise/internal/plan"
	"github.com/reprise/reprise/internal/shader"
	"github.com/reprise/reprise/vkshaders"
)

func (d *gpu) Load(p *plan.Plan) (device.Program, error) {
	launches := make([]shader.Launch, len(p.Steps))
	for i, step := range p.Steps {
		launches[i] = vkshaders.Lower(step.Kernel, d.traits, p.Generic)
	}
	return d.link(p, launches)
}
