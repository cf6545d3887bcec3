package vkshaders

import (
	"math"
	"slices"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/kernel"
	"github.com/reprise/reprise/vkshaders/internal/arith"
	"github.com/reprise/reprise/vkshaders/shader"
)

// A reduction gives each row to one invocation or, if the row is long, to the lanes
// of one workgroup. Each lane accumulates a strided share of K, and the lanes' totals
// are combined (workgroup.go). A reduction that needs another's result, as softmax's
// sum needs its maximum, takes one more pass along K in the same dispatch; a short row
// stays in registers meanwhile (reduce_walk.go). If K is very long, or rows are few, K is
// split and a second dispatch reduces the parts' totals.

const (
	// maxRow is the longest contiguous K that one workgroup reduces alone.
	// It covers GPT-2's vocabulary, and takes 256 lanes 64 steps.
	maxRow = 1 << 16

	// rowPart is the length of the parts that a longer one is split into.
	rowPart = 1 << 13
)

// order is the order in which a reduction combines its elements. Each part of K is
// dealt to the lanes in turn, width elements at a time, and then the lanes' totals
// are combined. If there are several lanes, they are a whole workgroup.
type order struct {
	splitK
	lanes, width int
}

// reduceOrder may look at nothing but its arguments and the device.
func (l *lowering) reduceOrder(rows, kLen int, inner bool) order {
	if !inner {
		return l.columnOrder(rows, kLen)
	}
	o := order{splitK{1, kLen}, 1, 4}
	if kLen > maxRow {
		o.splitK = splitEvery(kLen, rowPart)
	}
	switch {
	case kLen < 16, l.Software && kLen < 512 && rows < smallKernel/kLen:
		o.width = 1
	case l.Software && kLen >= 512:
		o.lanes = l.fit(max(l.SubgroupSize, 8))
	case l.Software || kLen <= 32:
	case kLen <= 1024:
		o.lanes = l.fit(max(l.SubgroupSize, 32))
	default:
		o.lanes = l.fit(256)
	}
	return o
}

// columnOrder is that of a K that is not contiguous. Lanes along it waste part
// of what they fetch, but while it all fits a GPU's cache that costs less than a
// second pass does.
func (l *lowering) columnOrder(rows, kLen int) order {
	c := l.columnSplit(rows, kLen)
	switch {
	case l.Software || c.parts == 1 || kLen > maxLoop || rows > 1<<20/kLen:
		return order{c, 1, 1}
	case kLen <= 1024:
		return order{splitK{1, kLen}, l.fit(max(l.SubgroupSize, 64)), 1}
	}
	return order{splitK{1, kLen}, l.fit(256), 1}
}

// columnSplit splits a K that each invocation walks alone, so that there are
// enough invocations, no long loop, and no more parts than their length.
func (l *lowering) columnSplit(rows, kLen int) splitK {
	enough, shortest := 1<<16, 64
	if l.Software {
		enough, shortest = 32, 1024
	}
	length := ceilDiv(kLen, ceilDiv(enough, rows))
	return splitEvery(kLen, min(max(length, shortest, int(math.Sqrt(float64(kLen)))), maxLoop/4))
}

// reduction lowers a Reduce kernel. Its config is that of the first pass.
func (l *lowering) reduction(k *kernel.Kernel, whole extents) {
	o := l.orderOf(k, whole)
	l.reduceAs(k, whole, o, pick(l, l.reduceConfigs(k, o)))
}

// reduce lowers a Reduce kernel that is a step of another kernel, whose config it
// leaves alone.
func (l *lowering) reduce(k *kernel.Kernel, whole extents) {
	o := l.orderOf(k, whole)
	l.reduceAs(k, whole, o, l.reduceConfigs(k, o)[0])
}

func (l *lowering) reduceAs(k *kernel.Kernel, whole extents, o order, c reduceConfig) {
	if o.parts == 1 {
		l.reducePassAs(k, o, c)
		return
	}
	first, second := l.inTwoPasses(k, o.parts, k.Inner)
	l.reducePassAs(first, o, c)
	l.finish(second, whole, o.parts)
}

// finish lowers the second pass of a kernel whose K was split.
func (l *lowering) finish(second *kernel.Kernel, whole extents, parts int) {
	if !second.Inner && parts <= maxLoop/4 {
		l.reducePass(second, order{splitK{1, parts}, 1, 1})
		return
	}
	l.reduce(second, extents{1, whole.outputs(), 1, parts})
}

// reducer emits the code of a Reduce kernel.
type reducer struct {
	order
	walk
	*emitter
	subgroups bool

	start, end value // the interval of K
	lane       value
	active     value // false in the invocations beyond the lanes, if the workgroup was widened
}

// reducePass lowers one pass in its default config.
func (l *lowering) reducePass(k *kernel.Kernel, o order) {
	l.reducePassAs(k, o, l.reduceConfigs(k, o)[0])
}

func (l *lowering) reducePassAs(k *kernel.Kernel, o order, c reduceConfig) {
	p := l.newSpec("reduce", shader.SerialReduction)
	rows, group := k.Extent(kernel.Row), c.columns
	var vec4s []kernel.Role
	switch {
	case o.width == 4:
		vec4s = []kernel.Role{kernel.K}
	case group == 4:
		vec4s = []kernel.Role{kernel.Row}
	}
	p.fixed(o.lanes, o.width, group)
	p.describe(k, vec4s)
	split, walk, tasks := p.describeSplit(o.splitK), p.describeWalk(o, c.unroll), rows/group
	perPart, count := newDivisor(tasks, p.param), p.param(tasks*o.parts)
	subgroups := p.flag(o.lanes > 1 && l.Subgroups && !l.Plain)
	if subgroups {
		p.family = shader.SubgroupReduction
	} else if o.lanes > 1 {
		p.family = shader.SharedReduction
	}

	// A driver that chose the subgroups' size might let other code in the shader sway it.
	if size := l.SubgroupSize; subgroups && l.MinSubgroup <= size && size <= l.MaxSubgroup && holdsSubgroups(o.lanes, size) {
		p.subgroup = size
	}
	p.widens = true

	groups := tasks * o.parts
	if o.lanes == 1 {
		groups = ceilDiv(groups, c.size)
	}
	p.dispatch(c.size, groups, p.work(), func(e *emitter) {
		r := &reducer{order: o, walk: walk, emitter: e, subgroups: subgroups, active: e.Bool(true)}
		var task value
		if o.lanes == 1 {
			task, r.lane = e.Global(), e.Uint(0)
		} else {
			task, r.lane = e.Group(), e.position()
		}
		task, valid := e.claim(task, count)
		task, r.start, r.end = e.enterPart(split, task, perPart)
		if o.lanes > 1 && e.GroupSize() > o.lanes {
			r.active = r.lane.Less(o.lanes)
		}
		r.emit(e.frame(point{}).along(kernel.Row, e.run(kernel.Row, task.Mul(group), group, value{})), valid)
	})
}

// emit makes one pass along K for each stage of reductions, and one more if
// anything is stored along it.
func (r *reducer) emit(rows []*frame, valid value) {
	varies, stages := r.k.Varying(kernel.K), stagesOf(r.k)
	for stage := 0; ; stage++ {
		var next []int
		for i := range r.k.Values {
			v := &r.k.Values[i]
			switch {
			case !r.nodes[i].live:
			case stages[i] == stage && !varies[i]:
				// Besides saving work, this puts every lane's loads of a row's
				// own elements before one lane's stores to them.
				for _, row := range rows {
					row.value(i)
				}
			case stages[i] == stage+1 && v.Op.Class() == ir.Reduction:
				next = append(next, i)
			}
		}
		if next == nil {
			break
		}
		r.accumulate(rows, next)
	}

	alongK := func(s *kernel.Store) bool { return r.k.Moves(s.Index, kernel.K) }
	if slices.ContainsFunc(r.k.Stores, func(s kernel.Store) bool { return alongK(&s) }) {
		r.eachStep(nil, func(places []place, _ []value) []value {
			r.store(rows[0].along(kernel.K, places), kernel.K, valid, alongK)
			return nil
		})
	}
	if r.lanes > 1 {
		valid = valid.And(r.lane.Equal(0))
	}
	r.store(rows, kernel.Row, valid, func(s *kernel.Store) bool { return !alongK(s) })
}

// stagesOf returns, for each value, the number of passes that it waits for.
func stagesOf(k *kernel.Kernel) []int {
	stages := make([]int, len(k.Values))
	for i := range k.Values {
		for _, in := range k.Values[i].Inputs() {
			stages[i] = max(stages[i], stages[in])
		}
		if k.Values[i].Op.Class() == ir.Reduction {
			stages[i]++
		}
	}
	return stages
}

// accumulate computes some reductions of each row in one pass.
func (r *reducer) accumulate(rows []*frame, reductions []int) {
	var identities []value
	for range rows {
		for _, i := range reductions {
			v := &r.k.Values[i]
			identities = append(identities, arith.Constant(r.Builder, v.DType, identity(v)))
		}
	}
	totals := r.eachStep(identities, func(places []place, totals []value) []value {
		for n, row := range rows {
			frames := row.along(kernel.K, places)
			for j, i := range reductions {
				v, slot := &r.k.Values[i], n*len(reductions)+j
				terms := make([]value, len(frames))
				for t, f := range frames {
					terms[t] = places[t].valid.Select(f.value(v.Args[0]), identities[slot])
				}
				totals[slot] = r.apply(combiners[v.Op], totals[slot], r.pairwise(combiners[v.Op], terms))
			}
		}
		return totals
	})
	for slot, total := range totals {
		i := reductions[slot%len(reductions)]
		if r.lanes > 1 {
			total = r.acrossGroup(combiners[r.k.Values[i].Op], total, r.lanes, r.subgroups)
		}
		rows[slot/len(reductions)].values[i] = total
	}
}

var combiners = map[ir.Op]ir.Op{ir.ReduceSum: ir.Add, ir.ReduceProd: ir.Mul, ir.ReduceMax: ir.Max, ir.ReduceMin: ir.Min}

func identity(v *kernel.Value) ir.Scalar {
	return v.DType.Scalar(map[ir.Op]float64{ir.ReduceProd: 1, ir.ReduceMax: math.Inf(-1), ir.ReduceMin: math.Inf(1)}[v.Op])
}

// pairwise combines terms as a balanced tree.
func (e *emitter) pairwise(op ir.Op, terms []value) value {
	if len(terms) == 1 {
		return terms[0]
	}
	half := len(terms) / 2
	return e.apply(op, e.pairwise(op, terms[:half]), e.pairwise(op, terms[half:]))
}
