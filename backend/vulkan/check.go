package vulkan

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"

	"github.com/reprise/reprise/backend"
	"github.com/reprise/reprise/backend/vulkan/internal/probe"
	"github.com/reprise/reprise/graph"
	"github.com/reprise/reprise/graph/plan"
	"github.com/reprise/reprise/internal/diskcache"
	"github.com/reprise/reprise/internal/event"
	"github.com/reprise/reprise/vkshaders/shader"
)

// errWrong says that a family of shaders has failed its check.
var errWrong = errors.New("the driver gets them wrong")

// variant is what one check covers: a family of shaders, for fixed or generic
// sizes, in its usual form or its plain one.
type variant struct {
	family         shader.Family
	generic, plain bool
}

func (v variant) entry() entry {
	label := string(v.family)
	if v.generic {
		label += ", generic"
	}
	if v.plain {
		label += ", plain"
	}
	return entry{diskcache.Tuning, "check of " + label, label}
}

// linking returns how the variant's probe is linked.
func (v variant) linking() linking {
	if v.family == shader.Cuttable {
		return linking{cutAbove: 0}
	}
	return linking{join: v.family == shader.Joined, cutAbove: math.MaxInt64}
}

// verdict is the outcome of a check, as it is stored: passed, or what was wrong.
type verdict string

const passed verdict = "passed"

// checker runs each family's probe before the first of its shaders is used.
type checker struct {
	gpu      *gpu       // nil if nothing is checked
	verdicts sync.Map   // by variant
	refusals sync.Map   // by variant, the errors of probes that the driver will not compile
	mu       sync.Mutex // held to reach a verdict
}

// vet returns errWrong unless the families of a launch all pass.
func (c *checker) vet(ctx context.Context, launch shader.Launch, generic bool) error {
	if launch.Float16 {
		if err := c.check(ctx, variant{family: shader.Float16}); err != nil {
			return err
		}
	}
	for i := range launch.Dispatches {
		if err := c.check(ctx, variant{launch.Dispatches[i].Family, generic, launch.Config == shader.PlainConfig}); err != nil {
			return err
		}
	}
	return nil
}

// check returns errWrong unless a variant passes.
func (c *checker) check(ctx context.Context, v variant) error {
	if c.gpu == nil {
		return nil
	}
	found, ok := c.verdicts.Load(v)
	if !ok {
		var err error
		if found, err = c.decide(ctx, v); err != nil {
			return err
		}
	}
	if found != passed {
		return fmt.Errorf("%s: %w: %s", v.family, errWrong, found)
	}
	return nil
}

// decide finds a verdict in the store, or else runs the probe. A refusal of the
// probe's shaders is an error, which is remembered unless it blamed a lack of memory.
func (c *checker) decide(ctx context.Context, v variant) (verdict, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if found, ok := c.verdicts.Load(v); ok { // by another goroutine, meanwhile
		return found.(verdict), nil
	}
	if err, ok := c.refusals.Load(v); ok {
		return "", err.(error)
	}
	d, e := c.gpu, v.entry()
	store, observer := d.pipelines.store, d.config.Observer
	if data, ok := store.get(e); ok && len(data) > 0 {
		store.hits.Add(1)
		c.verdicts.Store(v, verdict(data))
		return verdict(data), nil
	}
	if err := ctx.Err(); err != nil {
		return "", err
	}
	start, p := observer.Now(), probe.For(v.family)
	results, err := c.run(p, v)
	if err != nil {
		err = fmt.Errorf("checking %s: %w", v.family, err)
		if errors.Is(err, errRefused) && !errors.Is(err, backend.ErrOutOfMemory) {
			c.refusals.Store(v, err)
		}
		return "", err
	}
	found, detail := passed, "checked"
	if err := p.Check(results); err != nil {
		found, detail = verdict(err.Error()), "rejected: "+err.Error()
		d.autotuner.wrong.Add(1)
	}
	observer.Since(start, event.Tune, e.label, detail)
	store.miss()
	store.put(e, []byte(found))
	c.verdicts.Store(v, found)
	return found, nil
}

// lower plans a probe, and returns launches that have the variant's shaders.
func (c *checker) lower(p *probe.Probe, v variant) (*plan.Plan, []shader.Launch, error) {
	d := c.gpu
	planned, err := graph.Build(&p.Graph, plan.Options{Target: d.target, Generic: v.generic})
	if err != nil {
		return nil, nil, err
	}
	var config shader.KernelConfig
	if v.plain {
		config = shader.PlainConfig
	}
	launches := make([]shader.Launch, len(planned.Steps))
	for i, step := range planned.Steps {
		launches[i] = d.lower(step.Kernel, v.generic, config)
		if p.Force != "" && !slices.ContainsFunc(launches[i].Dispatches, func(d shader.Dispatch) bool { return d.Family == v.family }) {
			traits := d.traits
			traits.Force = p.Force
			launches[i] = d.lowerFor(traits, step.Kernel, v.generic, config)
		}
	}
	return withScratch(planned, launches), launches, nil
}

// run returns the bytes of a probe's results on the device.
func (c *checker) run(p *probe.Probe, v variant) ([][]byte, error) {
	planned, launches, err := c.lower(p, v)
	if err != nil {
		return nil, err
	}
	r, err := newPlanTestbed(c.gpu, planned, p.Input)
	defer r.close()
	if err != nil {
		return nil, err
	}
	loaded, err := c.gpu.link(&r.plan, launches, v.linking())
	if err != nil {
		return nil, err
	}
	defer loaded.Release()
	// These paces cut each dispatch that can be cut into about three runs.
	for i := range loaded.dispatches {
		if next := &loaded.dispatches[i]; next.cut.Groups > 0 {
			next.pace = &pace{work: float64(next.work) / 3}
		}
	}
	if _, err := r.run(loaded); err != nil {
		return nil, err
	}
	results := make([][]byte, len(p.Results))
	for i := range results {
		if results[i], err = r.read(len(planned.Params) + i); err != nil {
			return nil, err
		}
	}
	return results, nil
}

// collect adds the verdicts to the entries of an exported file.
func (c *checker) collect(entries map[string][]byte) {
	c.verdicts.Range(func(v, found any) bool {
		entries[c.gpu.pipelines.store.seedKey(v.(variant).entry())] = []byte(found.(verdict))
		return true
	})
}
