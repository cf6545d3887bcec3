package vulkan

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/reprise/reprise/internal/device"
	"github.com/reprise/reprise/internal/kernel"
	"github.com/reprise/reprise/internal/plan"
	"github.com/reprise/reprise/internal/shader"
	"github.com/reprise/reprise/vkshaders"
)

// plainSlowdown is roughly how much longer a plain product takes for its
// arithmetic than a tiled one, which the watchdog must not notice.
const plainSlowdown = 8

func (d *gpu) Load(p *plan.Plan) (device.Program, error) {
	return d.LoadContext(context.Background(), p)
}

func (d *gpu) LoadContext(ctx context.Context, p *plan.Plan) (device.Program, error) {
	choices, err := d.tuner.choose(ctx, p)
	if err != nil {
		return nil, err
	}
	launches := make([]shader.Launch, len(p.Steps))
	for i, step := range p.Steps {
		launches[i] = d.lower(step.Kernel, p.Generic, choices[step.Kernel])
	}

	// What the driver refuses may be one kernel, or only several joined.
	loaded, err := d.link(withScratch(p, launches), launches)
	if errors.Is(err, errRefused) {
		if err := d.replaceRefused(p, launches); err != nil {
			return nil, d.report(err)
		}
		loaded, err = d.link(withScratch(p, launches), launches)
	}
	if errors.Is(err, errRefused) {
		loaded, err = d.linkApart(withScratch(p, launches), launches)
	}
	if err != nil {
		return nil, err
	}
	d.adopt(loaded.(*program), launches)
	return loaded, nil
}

// adopt readies a linked program for a plan's use.
func (d *gpu) adopt(p *program, launches []shader.Launch) {
	d.pipelines.keep(p.pipelines)
	if d.config.Observer.TimesKernels() {
		p.describe(launches)
	}
}

// lower is [vkshaders.LowerAs], which also takes [shader.PlainChoice].
func (d *gpu) lower(k *kernel.Kernel, generic bool, choice shader.Choice) (launch shader.Launch) {
	if choice != shader.PlainChoice {
		launch = vkshaders.LowerAs(k, d.traits, generic, choice)
	} else {
		plain := d.traits
		plain.Plain, plain.Force = true, ""
		launch = vkshaders.Lower(k, plain, generic)
		launch.Choice = choice
		for i := range launch.Dispatches {
			next := &launch.Dispatches[i]
			next.Key = "plain " + next.Key // a key is unique only under one set of traits
			if k.Kind == kernel.MatMul {
				next.Work *= plainSlowdown
			}
		}
	}
	if d.config.Tamper != nil {
		d.config.Tamper(k, &launch)
	}
	return launch
}

// replaceRefused gives each step the first launch that the driver takes: its own,
// those of its kernel's other choices, or the plain one. Attention has only its
// own, and without that needs another plan.
func (d *gpu) replaceRefused(p *plan.Plan, launches []shader.Launch) (replan error) {
	for i, step := range p.Steps {
		err := d.tryLaunch(launches[i])
		if !errors.Is(err, errRefused) {
			if err != nil {
				return err
			}
			continue
		}
		if a := step.Kernel.Attention; a != nil {
			d.withheld.add(a, errors.Is(err, device.ErrOutOfMemory))
			replan = fmt.Errorf("%w: the driver refused %s", device.ErrReplan, step.Kernel.Name())
			continue
		}
		// If tuning passed over the default, it may have found others wrong too.
		var others []shader.Choice
		if all := vkshaders.Choices(step.Kernel, d.traits); len(all) > 0 && all[0] == launches[i].Choice {
			others = all[1:]
		}
		for _, choice := range append(others, shader.PlainChoice) {
			launches[i] = d.lower(step.Kernel, p.Generic, choice)
			if err = d.tryLaunch(launches[i]); !errors.Is(err, errRefused) {
				break
			}
		}
		if errors.Is(err, errRefused) && !errors.Is(err, device.ErrOutOfMemory) {
			return fmt.Errorf("%w: no form of %s compiles; update the driver, or use another device: %w", errors.ErrUnsupported, step.Kernel.Name(), err)
		}
		if err != nil {
			return err
		}
	}
	return replan
}

// tryLaunch compiles a launch's pipelines, and leaves them idle.
func (d *gpu) tryLaunch(launch shader.Launch) error {
	var dispatches []*shader.Dispatch
	for _, next := range launch.Dispatches {
		dispatches = append(dispatches, new(cuttableAbove(d.pacer.first, next)))
	}
	pipelines, err := d.pipelines.acquire(dispatches)
	d.pipelines.release(pipelines)
	return err
}

// withScratch returns p or, if a launch needs more scratch memory than its step
// has, as a plain one may, a copy with a chunk of the arena for such steps.
func withScratch(p *plan.Plan, launches []shader.Launch) *plan.Plan {
	roomy, chunk := p, len(p.Arena)
	for i, launch := range launches {
		if launch.Scratch <= p.Steps[i].Scratch.Bytes {
			continue
		}
		if roomy == p {
			roomy = new(*p)
			roomy.Steps, roomy.Arena = slices.Clone(p.Steps), append(slices.Clone(p.Arena), 0)
		}
		roomy.Steps[i].Scratch = plan.Place{Space: plan.Arena, Index: chunk, Bytes: launch.Scratch}
		roomy.Arena[chunk] = max(roomy.Arena[chunk], launch.Scratch)
	}
	return roomy
}
