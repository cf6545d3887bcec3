package vulkan

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/reprise/reprise/graph/plan"
	"github.com/reprise/reprise/vkshaders"
	"github.com/reprise/reprise/vkshaders/shader"
)

// Dispatches returns what a device with the given traits runs for a plan if it is
// not tuned: the dispatches between each barrier and the next. It needs no driver.
func Dispatches(p *plan.Plan, t shader.Traits) ([][]shader.Dispatch, error) {
	launches := make([]shader.Launch, len(p.Steps))
	for i, step := range p.Steps {
		launches[i] = vkshaders.Lower(step.Kernel, t, p.Generic)
	}
	all, err := newArranger(p, &t, math.MaxInt64, vkshaders.NewJoiner(t, math.MaxInt64)).arrange(launches)
	var byLevel [][]shader.Dispatch
	for _, d := range all {
		if d.level == len(byLevel) {
			byLevel = append(byLevel, nil)
		}
		byLevel[d.level] = append(byLevel[d.level], d.Dispatch)
	}
	return byLevel, err
}

// arranger turns a plan's launches into the dispatches that are recorded.
type arranger struct {
	plan    *plan.Plan
	traits  *shader.Traits
	maxWork int64             // the Work that is sure to fit in a submission
	joiner  *vkshaders.Joiner // nil to join nothing
	sizes   []int             // of the regions, as in program.sizes
}

func newArranger(p *plan.Plan, t *shader.Traits, maxWork int64, joiner *vkshaders.Joiner) *arranger {
	return &arranger{p, t, maxWork, joiner, regionSizes(p)}
}

// regionSizes returns the bytes of a plan's params, its results and its arena's chunks.
func regionSizes(p *plan.Plan) []int {
	sizes := make([]int, 0, len(p.Params)+len(p.Results)+len(p.Arena))
	for _, param := range p.Params {
		sizes = append(sizes, param.Bytes)
	}
	return append(append(sizes, p.Results...), p.Arena...)
}

// regionOf returns the index, in regionSizes, of the region that holds a place.
func regionOf(p *plan.Plan, at plan.Place) int {
	return at.Index + [...]int{plan.Params: 0, plan.Results: len(p.Params), plan.Arena: len(p.Params) + len(p.Results)}[at.Space]
}

// arranged is a dispatch whose bindings' Operands are a program's regions.
type arranged struct {
	shader.Dispatch
	steps []int // the steps of the plan that it computes, in order
	level int   // the number of barriers before it
}

// arrange returns the dispatches in the order of their levels. Those that may be
// too long for a submission can be cut, and small ones in one level are joined.
func (a *arranger) arrange(launches []shader.Launch) ([]arranged, error) {
	all := make([]arranged, 0, len(launches))
	for i, launch := range launches {
		steps := []int{i}
		for _, d := range launch.Dispatches {
			if err := a.place(&a.plan.Steps[i], &d); err != nil {
				return nil, fmt.Errorf("step %d: %w", i, err)
			}
			all = append(all, arranged{Dispatch: cuttableAbove(a.maxWork, d), steps: steps})
		}
	}
	a.assignLevels(all)
	slices.SortStableFunc(all, func(a, b arranged) int { return cmp.Compare(a.level, b.level) })
	if a.joiner == nil || a.plan.Generic {
		return all, nil
	}

	var joined []arranged
	for len(all) > 0 {
		n := 1
		for n < len(all) && all[n].level == all[0].level {
			n++
		}
		joined, all = append(joined, a.join(all[:n])...), all[n:]
	}
	return joined, nil
}

// assignLevels gives each dispatch its level. None moves across a pause.
func (a *arranger) assignLevels(all []arranged) {
	for first := 0; len(all) > 0; {
		segment := segmentOf(a.plan, all[0].steps[0])
		n, _ := slices.BinarySearchFunc(all, segment+1, func(d arranged, next int) int { return segmentOf(a.plan, d.steps[0]) - next })
		within := levels(a.accesses(all[:n]), a.held(all[:n])...)
		for i, level := range within {
			all[i].level = first + level
		}
		first, all = first+slices.Max(within)+1, all[n:]
	}
}

// cuttableAbove returns d, in a form that can be cut if its Work exceeds maxWork.
// That bound is fixed for a device, so no shader depends on a timing.
func cuttableAbove(maxWork int64, d shader.Dispatch) shader.Dispatch {
	if d.Work <= maxWork {
		return d
	}
	return vkshaders.Cuttable(d)
}

// held lists the dispatches that write parameters, if the plan may take several
// submissions. A run can be cancelled only until its first write, so levels must
// not move these ahead of other work.
func (a *arranger) held(all []arranged) (writers []int) {
	work := int64(0)
	for i := range all {
		if work += all[i].Work; all[i].writesParam(a.plan) {
			writers = append(writers, i)
		}
	}
	if work <= a.maxWork {
		return nil
	}
	return writers
}

func (d *arranged) writesParam(p *plan.Plan) bool {
	return slices.ContainsFunc(d.Bindings, func(b shader.Binding) bool { return b.Write && b.Operand < len(p.Params) })
}

func (a *arranger) join(level []arranged) (joined []arranged) {
	dispatches := make([]shader.Dispatch, len(level))
	for i := range level {
		dispatches[i] = level[i].Dispatch
	}
	for _, j := range a.joiner.Join(dispatches) {
		var steps []int
		for _, part := range j.Parts {
			steps = append(steps, level[part].steps...)
		}
		slices.Sort(steps)
		joined = append(joined, arranged{j.Dispatch, slices.Compact(steps), level[0].level})
	}
	return joined
}

// accesses returns what each dispatch uses, with the regions laid end to end.
func (a *arranger) accesses(all []arranged) [][]access {
	bases := make([]int, len(a.sizes)+1)
	for i, size := range a.sizes {
		bases[i+1] = bases[i] + roundUp(size, granule)
	}
	uses := make([][]access, len(all))
	for i := range all {
		uses[i] = make([]access, len(all[i].Bindings))
		for k, b := range all[i].Bindings {
			start := bases[b.Operand] + b.Offset
			uses[i][k] = access{interval{start, start + b.Bytes}, b.Write}
		}
	}
	return uses
}

// place finds the bindings of a step's dispatch among the regions. It checks what
// a driver might not: a binding that strays would corrupt another tensor.
func (a *arranger) place(step *plan.Step, d *shader.Dispatch) error {
	if err := fits(d, a.traits); err != nil {
		return err
	}
	d.Bindings = slices.Clone(d.Bindings)
	for i, b := range d.Bindings {
		at := step.Scratch
		if b.Operand != shader.Scratch {
			at = step.Operands[b.Operand]
		}
		region, offset := regionOf(a.plan, at), at.Offset+b.Offset
		switch {
		case b.Bytes <= 0 || b.Offset+b.Bytes > roundUp(at.Bytes, 4) || offset+b.Bytes > roundUp(a.sizes[region], 4):
			return fmt.Errorf("a binding of %d bytes at %d lies outside %v", b.Bytes, b.Offset, at)
		case b.Bytes > a.traits.MaxStorageRange || offset%a.traits.StorageAlign != 0:
			return fmt.Errorf("the device cannot bind %d bytes at %d in %v", b.Bytes, b.Offset, at)
		}
		d.Bindings[i].Operand, d.Bindings[i].Offset = region, offset
	}
	return nil
}

// fits checks limits that some drivers enforce and others quietly exceed.
func fits(d *shader.Dispatch, t *shader.Traits) error {
	if len(d.Bindings) > t.MaxStorageBuffers {
		return fmt.Errorf("a kernel has %d bindings, and the device allows %d", len(d.Bindings), t.MaxStorageBuffers)
	}
	for axis, n := range d.Groups {
		if n > t.MaxGroups[axis] {
			return fmt.Errorf("a kernel has %v workgroups, and the device allows %v", d.Groups, t.MaxGroups)
		}
	}
	return nil
}
