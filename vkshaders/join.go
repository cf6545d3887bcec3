package vkshaders

import (
	"cmp"
	"encoding/binary"
	"maps"
	"slices"
	"strings"

	"github.com/reprise/reprise/vkshaders/internal/spirv"
	"github.com/reprise/reprise/vkshaders/shader"
)

// Joining is horizontal fusion: small, independent dispatches become one, whose shader
// branches on the workgroup's number to the body of one of them. They are packed first-fit
// into bundles, within the limits on bindings, shared memory, code size and work.

// The limits of a joined shader, which keep it quick to compile.
const (
	maxJoinedBindings = 64
	maxJoinedWords    = 1 << 15
)

// maxOpenBundles is how many bundles a dispatch is tried in, which keeps
// joining linear in the number of dispatches.
const maxOpenBundles = 8

// Joiner makes one dispatch of several that are small and independent. Each
// workgroup of that one runs the code of one of them, so no bit changes.
type Joiner struct {
	traits     *shader.Traits
	maxWork    int64
	footprints map[string]*footprint // by key
}

// NewJoiner returns a joiner whose dispatches have at most the given Work.
func NewJoiner(t shader.Traits, maxWork int64) *Joiner {
	return &Joiner{&t, maxWork, map[string]*footprint{}}
}

// Joined is a dispatch, and the indices of those whose work it does.
type Joined struct {
	shader.Dispatch
	Parts []int
}

// Join returns dispatches that do the work of some that may run in any order.
// Their bindings' Operands must be numbered alike: equal bindings are one range.
func (j *Joiner) Join(dispatches []shader.Dispatch) []Joined {
	var joined []Joined
	var small []joinable
	for i := range dispatches {
		d := &dispatches[i]
		if j.isSmall(d.Body) && !j.fillsRegisters(d.Family) {
			small = append(small, joinable{index: i, Dispatch: d})
		} else {
			joined = append(joined, Joined{*d, []int{i}})
		}
	}
	if len(small) == 1 {
		return append(joined, Joined{*small[0].Dispatch, []int{small[0].index}})
	}
	for i := range small {
		small[i].footprint = j.measure(small[i].Dispatch)
	}
	// The least adaptable come first, and set their bundles' sizes. Equal code
	// stays together, so that bundles recur and share their pipelines.
	slices.SortStableFunc(small, func(a, b joinable) int {
		return cmp.Or(cmp.Compare(a.sizing, b.sizing), cmp.Compare(b.Body.Size, a.Body.Size), strings.Compare(a.Key, b.Key))
	})

	var bundles []*bundle
	for _, c := range small {
		open := bundles[max(len(bundles)-maxOpenBundles, 0):]
		i := slices.IndexFunc(open, func(b *bundle) bool { return j.admits(b, c) })
		if i < 0 {
			bundles = append(bundles, &bundle{size: c.Body.Size, vulkanModel: c.vulkanModel, arrays: map[spirv.ArrayShape]int{}})
			open, i = bundles, len(bundles)-1
		}
		open[i].add(c)
	}
	for _, b := range bundles {
		joined = append(joined, b.finish(j.traits))
	}
	return joined
}

// isSmall reports whether a dispatch leaves a device idle enough to gain from
// company. A larger one would only lose registers to its neighbours' code.
func (j *Joiner) isSmall(b *shader.Body) bool {
	switch {
	case b == nil, b.Generic, b.Traits.Plain:
		return false
	case j.traits.Software:
		return b.Operations <= 1<<22
	case b.Pressure == shader.HighPressure && preferenceOf(j.traits).registers.scarce:
		return false
	}
	return b.Operations <= 1<<28 && b.Groups*b.Size <= 1<<17
}

// fillsRegisters reports whether a family's shaders leave no room for a neighbour's parameters.
func (j *Joiner) fillsRegisters(f shader.Family) bool {
	return (f == shader.AttentionGrad || f == shader.AttentionOptionsGrad) && preferenceOf(j.traits).registers == someRegisters
}

// sizing says which sizes of workgroup a body can run in.
type sizing int

const (
	ownSize sizing = iota
	ownOrLarger
	anySize
)

// footprint is what a body's code takes.
type footprint struct {
	sizing                 sizing
	words                  int
	arrays                 map[spirv.ArrayShape]int // of shared memory
	subgroups, vulkanModel bool
}

// measure emits a body to see what it takes, so that no template need say.
func (j *Joiner) measure(d *shader.Dispatch) *footprint {
	if f := j.footprints[d.Key]; f != nil {
		return f
	}
	e := emitAlone(d.Body, len(d.Bindings), len(d.Params))
	f := &footprint{words: e.Len(), arrays: e.Arrays}
	switch f.subgroups, f.vulkanModel = e.Uses(); {
	case !e.Grouped && !f.subgroups && !f.vulkanModel:
		f.sizing = anySize
	case d.Body.Widens:
		f.sizing = ownOrLarger
	}
	j.footprints[d.Key] = f
	return f
}

// joinable is a dispatch that is small enough to be joined.
type joinable struct {
	index int
	*shader.Dispatch
	*footprint
}

// mayNarrow reports whether c is short of registers, and leaves the driver free
// to give it more by running it in narrower subgroups, as Intel's do.
func (c joinable) mayNarrow() bool { return c.Subgroup == 0 && c.Body.Pressure == shader.HighPressure }

// arraysIn returns the shared memory that c takes in a workgroup of some size.
func (c joinable) arraysIn(size int) map[spirv.ArrayShape]int {
	if size == c.Body.Size {
		return c.arrays
	}
	arrays := map[spirv.ArrayShape]int{}
	for shape, n := range c.arrays {
		arrays[spirv.ArrayShape{Elem: shape.Elem, Len: shape.Len * size / c.Body.Size}] = n
	}
	return arrays
}

// bundle is dispatches that will be one.
type bundle struct {
	members        []joinable
	size, subgroup int
	bindings       []shader.Binding
	arrays         map[spirv.ArrayShape]int
	words          int
	work           int64

	vulkanModel  bool
	anySubgroups bool // a member has subgroup operations, in a size that it did not choose
	mayNarrow    bool // as of some member
}

func (j *Joiner) admits(b *bundle, c joinable) bool {
	subgroup := max(b.subgroup, c.Subgroup)
	switch size := c.Body.Size; {
	case c.sizing == ownSize && size != b.size, c.sizing == ownOrLarger && size > b.size:
		return false
	case c.vulkanModel != b.vulkanModel, b.words+c.words > maxJoinedWords, c.Work > j.maxWork-b.work:
		return false
	case subgroup == 0:
	case j.traits.MinSubgroup < min(subgroup, 32) && (b.mayNarrow || c.mayNarrow()):
		return false
	case !holdsSubgroups(b.size, subgroup), b.anySubgroups, c.subgroups && c.Subgroup == 0,
		cmp.Or(b.subgroup, subgroup) != cmp.Or(c.Subgroup, subgroup):
		return false
	}
	bindings := len(b.bindings)
	for _, binding := range c.Bindings {
		if !slices.Contains(b.bindings, binding) {
			bindings++
		}
	}
	shared := 0
	for shape, n := range mostOfEach(b.arrays, c.arraysIn(b.size)) {
		shared += n * roundUp(4*shape.Elem.Words()*shape.Len, 16)
	}
	return bindings <= min(j.traits.MaxStorageBuffers, maxJoinedBindings) && shared <= j.traits.MaxSharedBytes
}

func mostOfEach(a, b map[spirv.ArrayShape]int) map[spirv.ArrayShape]int {
	most := maps.Clone(a)
	for shape, n := range b {
		most[shape] = max(most[shape], n)
	}
	return most
}

func (b *bundle) add(c joinable) {
	b.members = append(b.members, c)
	for _, binding := range c.Bindings {
		if !slices.Contains(b.bindings, binding) {
			b.bindings = append(b.bindings, binding)
		}
	}
	b.arrays = mostOfEach(b.arrays, c.arraysIn(b.size))
	b.subgroup, b.words, b.work = max(b.subgroup, c.Subgroup), b.words+c.words, b.work+c.Work
	b.anySubgroups = b.anySubgroups || c.subgroups && c.Subgroup == 0
	b.mayNarrow = b.mayNarrow || c.mayNarrow()
}

func (b *bundle) finish(t *shader.Traits) Joined {
	if only := b.members[0]; len(b.members) == 1 {
		return Joined{*only.Dispatch, []int{only.index}}
	}
	var parts []int
	var stretches []stretch
	for _, c := range b.members {
		s := stretch{Dispatch: c.Dispatch, groups: c.Body.Groups}
		if c.sizing == anySize {
			s.groups = ceilDiv(s.groups*c.Body.Size, b.size)
		}
		for _, binding := range c.Bindings {
			s.rebound = append(s.rebound, slices.Index(b.bindings, binding))
		}
		parts, stretches = append(parts, c.index), append(stretches, s)
	}
	return Joined{compose(t, b.size, stretches, shader.Dispatch{Family: shader.Joined, Bindings: b.bindings, Subgroup: b.subgroup, Work: b.work}), parts}
}

// stretch is the workgroups that a dispatch has in a joined one.
type stretch struct {
	*shader.Dispatch
	groups  int
	rebound []int // as in a spirv.Seat
}

// compose gives d the code that runs some stretches, one after another along its
// workgroups. The parameters are where each ends and what to add to reach its own
// numbers, and then those of each.
func compose(t *shader.Traits, size int, stretches []stretch, d shader.Dispatch) shader.Dispatch {
	key := []byte("joined\x00")
	record := func(numbers ...int) {
		for _, n := range numbers {
			key = binary.AppendUvarint(key, uint64(n))
		}
	}
	record(size, d.Subgroup)
	groups := 0
	for _, s := range stretches {
		d.Params = append(d.Params, uint32(groups+s.groups), uint32(-groups))
		groups += s.groups
	}
	for _, s := range stretches {
		d.Params, d.Latency = append(d.Params, s.Params...), max(d.Latency, s.Latency)
		d.MayDoLess = d.MayDoLess || s.MayDoLess
		record(len(s.rebound))
		record(s.rebound...)
		record(len(s.Key))
		key = append(key, s.Key...)
	}
	d.Key, d.Groups = string(key), shader.Grid(groups, t.MaxGroups)
	d.Code = func() []uint32 {
		m := newHost(t, size, len(d.Bindings), len(d.Params))
		group, reached, firstParam := m.Group(), m.Bool(true), 2*len(stretches)
		for i, s := range stretches {
			before := group.Less(m.Parameter(2 * i))
			m.Case(reached.And(before), func() {
				s.Body.Emit(m.Seat(group.Add(m.Parameter(2*i+1)), s.rebound, firstParam))
			})
			reached, firstParam = before.Not(), firstParam+len(s.Params)
		}
		return m.Module()
	}
	return d
}
