package vulkan

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/reprise/reprise/backend"
	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/kernel"
	"github.com/reprise/reprise/graph/plan"
	"github.com/reprise/reprise/vkshaders"
	"github.com/reprise/reprise/vkshaders/shader"
)

// plainSlowdown is roughly how much longer a plain GEMM takes for its
// arithmetic than a tiled one, which the watchdog must not notice.
const plainSlowdown = 8

func (d *gpu) Load(p *plan.Plan) (backend.Program, error) {
	return d.LoadContext(context.Background(), p)
}

func (d *gpu) LoadContext(ctx context.Context, p *plan.Plan) (backend.Program, error) {
	if slices.ContainsFunc(p.Steps, d.withholds) {
		return nil, d.report(d.refuseAttention(ctx, p))
	}
	configs, err := d.autotuner.choose(ctx, p)
	if err != nil {
		return nil, err
	}
	launches := make([]shader.Launch, len(p.Steps))
	for i, step := range p.Steps {
		launches[i] = d.lower(step.Kernel, p.Generic, configs[step.Kernel])
	}

	vet := func(launch shader.Launch) error { return d.checker.vet(ctx, launch, p.Generic) }
	if err := d.replaceRejected(ctx, p, launches, vet); err != nil {
		return nil, d.report(err)
	}
	how, err := d.chooseLinking(ctx, p, launches)
	if err != nil {
		return nil, d.report(err)
	}

	// What the driver refuses may be one kernel, or only several joined.
	loaded, err := d.link(withScratch(p, launches), launches, how)
	if errors.Is(err, errRefused) {
		compiles := func(launch shader.Launch) error {
			if err := vet(launch); err != nil {
				return err
			}
			return d.tryLaunch(launch, how)
		}
		if err := d.replaceRejected(ctx, p, launches, compiles); err != nil {
			return nil, d.report(err)
		}
		loaded, err = d.link(withScratch(p, launches), launches, how)
	}
	if errors.Is(err, errRefused) {
		how.join = false
		loaded, err = d.link(withScratch(p, launches), launches, how)
	}
	if err != nil {
		return nil, err
	}
	d.adopt(loaded, launches)
	return loaded, nil
}

// rejected reports whether err says that some shaders cannot be used, though others may.
func rejected(err error) bool { return errors.Is(err, errRefused) || errors.Is(err, errWrong) }

// chooseLinking allows joining and cutting, if they may be needed and pass their checks.
func (d *gpu) chooseLinking(ctx context.Context, p *plan.Plan, launches []shader.Launch) (how linking, err error) {
	dispatches := 0
	for _, launch := range launches {
		dispatches += len(launch.Dispatches)
	}
	if dispatches > 1 && !p.Generic && !d.traits.Plain {
		err := d.checker.check(ctx, variant{family: shader.Joined})
		if how.join = err == nil; err != nil && !rejected(err) {
			return how, err
		}
	}
	how.cutAbove, err = d.cutAbove(ctx, launches...)
	return how, err
}

// cutAbove returns the Work beyond which the dispatches of some launches are made
// cuttable. If cut dispatches fail their check, no Work is beyond it.
func (d *gpu) cutAbove(ctx context.Context, launches ...shader.Launch) (int64, error) {
	long := func(next shader.Dispatch) bool { return next.Work > d.pacer.first }
	if !slices.ContainsFunc(launches, func(l shader.Launch) bool { return slices.ContainsFunc(l.Dispatches, long) }) {
		return d.pacer.first, nil
	}
	err := d.checker.check(ctx, variant{family: shader.Cuttable})
	if rejected(err) {
		return math.MaxInt64, nil
	}
	return d.pacer.first, err
}

// adopt readies a linked program for a plan's use.
func (d *gpu) adopt(p *program, launches []shader.Launch) {
	d.pipelines.keep(p.pipelines)
	if d.config.Observer.TimesKernels() {
		p.describe(launches)
	}
}

// lower is [vkshaders.LowerAs], which also takes [shader.PlainConfig].
func (d *gpu) lower(k *kernel.Kernel, generic bool, config shader.KernelConfig) shader.Launch {
	return d.lowerFor(d.traits, k, generic, config)
}

func (d *gpu) lowerFor(traits shader.Traits, k *kernel.Kernel, generic bool, config shader.KernelConfig) (launch shader.Launch) {
	if config != shader.PlainConfig {
		launch = vkshaders.LowerAs(k, traits, generic, config)
		launch.Float16 = traits.Float16 && !traits.Plain && hasFloat16(k)
	} else {
		traits.Plain, traits.Force = true, ""
		launch = vkshaders.Lower(k, traits, generic)
		launch.Config = config
		for i := range launch.Dispatches {
			next := &launch.Dispatches[i]
			next.Key = "plain " + next.Key // a key is unique only under one set of traits
			if k.Kind == kernel.MatMul {
				next.Work *= plainSlowdown
			}
		}
	}
	d.config.Layer.Lowered(k, &launch)
	return launch
}

// hasFloat16 reports whether a kernel loads, computes or rounds to any Float16.
func hasFloat16(k *kernel.Kernel) bool {
	return k.Half || slices.ContainsFunc(k.Values, func(v kernel.Value) bool { return v.DType == ir.Float16 }) ||
		slices.ContainsFunc(k.Operands, func(o kernel.Operand) bool { return o.DType == ir.Float16 })
}

// replaceRejected gives each step the first launch that try does not reject: its
// own, those of its kernel's other configs, or the plain one. Attention has its own
// and, for Float16, a plain one with no matrix units. Without those it needs another plan.
func (d *gpu) replaceRejected(ctx context.Context, p *plan.Plan, launches []shader.Launch, try func(shader.Launch) error) error {
	for i, step := range p.Steps {
		err := try(launches[i])
		if !rejected(err) {
			if err != nil {
				return err
			}
			continue
		}
		if a := step.Kernel.Attention; a != nil {
			if hasFloat16(step.Kernel) {
				launches[i] = d.lower(step.Kernel, p.Generic, shader.PlainConfig)
				if err = try(launches[i]); err == nil {
					continue
				} else if !rejected(err) {
					return err
				}
			}
			d.withheld.add(a, errors.Is(err, backend.ErrOutOfMemory))
			return d.refuseAttention(ctx, p)
		}
		for _, config := range d.autotuner.fallbacks(step.Kernel, p.Generic, launches[i].Config) {
			launches[i] = d.lower(step.Kernel, p.Generic, config)
			if err = try(launches[i]); !rejected(err) {
				break
			}
		}
		if rejected(err) && !errors.Is(err, backend.ErrOutOfMemory) {
			return fmt.Errorf("%w: no form of %s works; update the driver, or use another device: %w", errors.ErrUnsupported, step.Kernel.Name(), err)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// withholds reports whether a step is attention that the driver is known to fail at.
func (d *gpu) withholds(step plan.Step) bool {
	offered := func(*kernel.AttentionSpec) bool { return true }
	return step.Kernel.Attention != nil && !d.withheld.narrow(offered)(step.Kernel.Attention)
}

// refuseAttention returns the error of a plan with attention that is withheld. It
// first tries the plan's other attention, so that one more plan is enough.
func (d *gpu) refuseAttention(ctx context.Context, p *plan.Plan) error {
	for _, step := range p.Steps {
		if step.Kernel.Attention == nil || d.withholds(step) {
			continue
		}
		var untuned shader.KernelConfig
		launch := d.lower(step.Kernel, p.Generic, untuned)
		cutAbove, err := d.cutAbove(ctx, launch)
		if err == nil {
			err = d.checker.vet(ctx, launch, p.Generic)
		}
		if err == nil {
			err = d.tryLaunch(launch, linking{cutAbove: cutAbove})
		}
		if rejected(err) {
			d.withheld.add(step.Kernel.Attention, errors.Is(err, backend.ErrOutOfMemory))
		} else if err != nil {
			return err
		}
	}
	refusal := &backend.RefusedError{Without: d.target}
	refusal.Without.Attention = d.withheld.narrow(d.target.Attention)
	return refusal
}

// tryLaunch compiles a launch's pipelines, and leaves them idle.
func (d *gpu) tryLaunch(launch shader.Launch, how linking) error {
	var dispatches []*shader.Dispatch
	for _, next := range launch.Dispatches {
		dispatches = append(dispatches, new(cuttableAbove(how.cutAbove, next)))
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
