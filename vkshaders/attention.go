package vkshaders

import (
	"math"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/kernel"
	"github.com/reprise/reprise/vkshaders/shader"
)

// attentionOperands returns the most operands that a pass of attention has, and the
// most that it needs if the gradient takes a pass more.
func attentionOperands(a *kernel.AttentionSpec) (most, least int) {
	optional := max(ir.Flag(a.Masked)+ir.Flag(a.Biased())+ir.Flag(a.Paged()), 1)
	return 10 + optional, 7 + optional
}

// supportsAttention reports whether a pass's vectors fit in registers, and its
// loops within what every driver runs to the end. Its tensors may not be many
// windows long either, since each of its many loads would choose among them.
func supportsAttention(t shader.Traits, a *kernel.AttentionSpec) bool {
	l := lowering{Traits: t}
	longest, width := max(a.Keys, queryRows(a)), max(a.Width, a.ValueWidth)
	s := l.chooseFlash(a, flashPass{longest, a.Width + a.ValueWidth, true}, attentionConfig{sharedBytes: leastTileBytes}) // the hardest case
	most, least := attentionOperands(a)
	widest, windows := maxTiled, min(t.MaxStorageBuffers/most, 2)
	if t.Software {
		widest = maxInRegisters * s.lanes
	}
	held := longest
	if a.Paged() && a.ForwardOnly { // only the gradient has a row for each key of each sequence
		held = queryRows(a)
	}
	largest := max(a.Batch*a.KeyHeads*held*width, a.PoolPages*a.KeyHeads*a.PageSize*width, ir.Shape(a.BiasShape[:]).Len())
	if bias := a.BiasShape; bias[2] > 1 && a.Batch/bias[0]*a.Heads/bias[1] > maxLoop {
		return false
	}
	return !t.Plain && t.MaxStorageBuffers >= least && width <= widest &&
		longest <= 3*maxLoop*s.step && largest/max(windows, 1) <= t.MaxStorageRange/4
}

// attentionFamilies returns the families of the forward and the backward passes in a shape.
// The options have their own, so that a driver is checked for them only if they are used.
func attentionFamilies(a *kernel.AttentionSpec, s flashConfig) (forward, backward shader.Family) {
	if s.onMatrices() {
		return shader.CooperativeAttention, shader.CooperativeAttentionGrad
	}
	if a.Biased() || a.Window > 0 || a.SoftCap > 0 || a.Paged() || a.K.DType != ir.Float32 || a.V.DType != ir.Float32 {
		return shader.AttentionOptions, shader.AttentionOptionsGrad
	}
	return shader.Attention, shader.AttentionGrad
}

// attention lowers attention or its gradient.
func (l *lowering) attention(k *kernel.Kernel, _ extents) {
	c := pick(l, forcedFirst(l, l.flashConfigs(k)))
	if k.Kind == kernel.Attention {
		l.attentionForward(k.Attention, c)
	} else {
		l.attentionGrad(k.Attention, c)
	}
}

// attentionForward lowers the forward pass. Where queries are too few to fill a GPU,
// as in decoding, it is split-K: workgroups take parts of the keys, and a second
// pass merges them.
func (l *lowering) attentionForward(a *kernel.AttentionSpec, c attentionConfig) {
	const maxParts = 64
	s := l.chooseFlash(a, forwardPass(a), c)
	groups := a.Batch * a.KeyHeads * ceilDiv(queryRows(a), s.spanRows())
	parts := floorPow2(max(min(2*enoughGroups/groups, a.KeysInSight(a.Queries)/s.step, maxParts), 1))
	if l.Software || parts < 4 {
		l.attend(a, s, 1, [2]int{})
		return
	}
	queries := a.Batch * a.Heads * a.Queries
	partStrides := [2]int{queries * a.ValueWidth, queries * (1 + ir.Flag(a.Biased()))}
	region := l.scratch(4 * parts * (partStrides[0] + partStrides[1]))
	partial := *a
	partial.Out = denseView(region, 0, a.Batch, a.Heads, a.Queries, a.ValueWidth)
	partial.LogSumExp = denseView(region, parts*partStrides[0], a.Batch, a.Heads, a.Queries)
	partial.LogSumExp.Strides[3] = partStrides[1] - queries // to the maximums, if there are any
	l.attend(&partial, s, parts, partStrides)

	// One invocation would wait for many parts' loads in turn.
	merge := order{splitK{1, parts}, 1, 1}
	if parts >= 32 {
		merge.lanes = l.fit(maxParts)
	}
	l.reducePass(mergeParts(a, &partial, parts, partStrides), merge)
}

func denseView(region, offset int, shape ...int) kernel.View {
	v := kernel.View{Operand: region, Offset: offset}
	copy(v.Strides[:], ir.Shape(shape).Strides())
	return v
}

func (l *lowering) attend(a *kernel.AttentionSpec, s flashConfig, parts int, partStrides [2]int) {
	family, _ := attentionFamilies(a, s)
	p := l.newSpec("attention", family)
	d := p.describeFlash(a, s, overQueries(a, parts), nil, []*kernel.View{&a.Out, &a.LogSumExp})
	d.outStep, d.sumStep = p.param(partStrides[0]), p.param(partStrides[1])
	d.dispatch(a.Width+a.ValueWidth, passes.attend)
}

// mergeParts returns the kernel that averages the parts' outputs, each weighted
// by its sum of exponentials.
func mergeParts(a, partial *kernel.AttentionSpec, parts int, partStrides [2]int) *kernel.Kernel {
	k := &kernel.Kernel{Kind: kernel.Reduce}
	for _, size := range []int{a.Batch, a.Heads, a.Queries, a.ValueWidth} {
		k.Dims = append(k.Dims, kernel.Dim{Size: size, Role: kernel.Row})
	}
	k.Dims = append(k.Dims, kernel.Dim{Size: parts, Role: kernel.K})
	access := func(v kernel.View, along, partStride int) kernel.Access {
		strides := []int{v.Strides[0], v.Strides[1], v.Strides[2], along, partStride}
		return kernel.Access{Operand: v.Operand, Index: kernel.Affine{Offset: v.Offset, Strides: strides}}
	}
	op := func(op ir.Op, args ...int) int { return add(k, kernel.Value{Op: op, DType: ir.Float32, Args: args}) }
	constant := func(c float32) int {
		return add(k, kernel.Value{Op: ir.Const, DType: ir.Float32, Const: ir.FloatScalar(c)})
	}
	load := func(v kernel.View, along, partStride int) int {
		return add(k, kernel.Value{Op: ir.Load, DType: ir.Float32, Access: access(v, along, partStride)})
	}

	logSums, maximums := partial.LogSumExpTerms() // with no bias, both are the whole of it
	outs, tops := load(partial.Out, 1, partStrides[0]), load(maximums, 0, partStrides[1])
	// The sum is at least 1, unless the query sees no key and all weights are 0.
	top := op(ir.Max, op(ir.ReduceMax, tops), constant(-math.MaxFloat32))
	logs := op(ir.Sub, tops, top)
	if a.Biased() {
		logs = op(ir.Add, logs, load(logSums, 0, partStrides[1]))
	}
	weights := op(ir.Exp, logs)
	sum := op(ir.ReduceSum, weights)
	out := op(ir.Div, op(ir.ReduceSum, op(ir.Mul, weights, outs)), op(ir.Max, sum, constant(1)))
	store := func(value int, v kernel.View, along int) {
		k.Stores = append(k.Stores, kernel.Store{Value: value, Access: access(v, along, 0)})
	}
	store(out, a.Out, 1)
	// Each column stores the same log-sum-exp.
	if logSum, maximum := a.LogSumExpTerms(); a.Biased() {
		store(op(ir.Log, sum), logSum, 0)
		store(top, maximum, 0)
	} else {
		store(op(ir.Add, top, op(ir.Log, sum)), a.LogSumExp, 0)
	}
	return k
}

// attentionGrad lowers the backward pass to two passes, or three with a bias. Each
// owns what it writes, so none needs atomics.
func (l *lowering) attentionGrad(a *kernel.AttentionSpec, c attentionConfig) {
	var (
		// For each query, Out·DOut: the mean over its keys of the weights' gradients.
		means         kernel.View
		read, written []*kernel.View // by the first pass
	)
	if most, _ := attentionOperands(a); l.MaxStorageBuffers >= most {
		means = denseView(l.scratch(4*a.Batch*a.Heads*a.Queries), 0, a.Batch, a.Heads, a.Queries)
		read, written = []*kernel.View{&a.Out, &a.LogSumExp, &a.DOut}, []*kernel.View{&a.DQ, &means}
	} else {
		a, means = l.gatherScalars(a)
		read, written = []*kernel.View{&means, &a.LogSumExp, &a.DOut}, []*kernel.View{&a.DQ}
	}

	start := func(name string, s flashConfig, g flashGrid, read, written []*kernel.View) *flashSpec {
		_, family := attentionFamilies(a, s)
		return l.newSpec(name, family).describeFlash(a, s, g, read, written)
	}
	start("query gradient", l.chooseFlash(a, queryGradPass(a), c), overQueries(a, 1), read, written).
		dispatch(2*a.Width+a.ValueWidth, func(p passes) { p.queryGrad(&means) })

	overKeys := flashGrid{a.Batch, a.KeyHeads, a.Keys, 1}
	read, written = []*kernel.View{&a.LogSumExp, &a.DOut, &means}, []*kernel.View{&a.DK, &a.DV}
	start("key gradient", l.chooseFlash(a, keyGradPass(a), c), overKeys, read, written).
		dispatch(2*(a.Width+a.ValueWidth), func(p passes) { p.keyGrad(&means) })

	if shape := a.DBiasShape; a.WantsDBias() {
		s := l.chooseFlash(a, biasGradPass(a), attentionConfig{sharedBytes: c.sharedBytes})
		d := start("bias gradient", s, flashGrid{shape[0], shape[1], a.Keys, ceilDiv(shape[2], s.step)}, read, []*kernel.View{&a.DBias})
		d.flag(shape[2] > 1)
		d.sharers, d.sharingHeads = d.param(a.Batch/shape[0]*a.Heads/shape[1]), newDivisor(a.Heads/shape[1], d.param)
		d.dispatch(a.Width+a.ValueWidth, func(p passes) { p.biasGrad(&means) })
	}
}

// gatherScalars lowers a pass that computes the means, and copies the other
// scalars to the same binding. It returns the spec that finds them there.
func (l *lowering) gatherScalars(a *kernel.AttentionSpec) (gathered *kernel.AttentionSpec, means kernel.View) {
	k := &kernel.Kernel{Kind: kernel.Reduce, Inner: true}
	for _, size := range []int{a.Batch, a.Heads, a.Queries} {
		k.Dims = append(k.Dims, kernel.Dim{Size: size, Role: kernel.Row})
	}
	k.Dims = append(k.Dims, kernel.Dim{Size: a.ValueWidth, Role: kernel.K})
	access := func(v kernel.View) kernel.Access {
		return kernel.Access{Operand: v.Operand, Index: kernel.Affine{Offset: v.Offset, Strides: v.Strides[:]}}
	}
	load := func(v kernel.View, dt ir.DType) int {
		return add(k, kernel.Value{Op: ir.Load, DType: dt, Access: access(v)})
	}
	queries := a.Batch * a.Heads * a.Queries
	region := l.scratch(4 * (4 + ir.Flag(a.Biased())) * queries)
	store := func(value int) kernel.View {
		v := denseView(region, len(k.Stores)*queries, a.Batch, a.Heads, a.Queries)
		k.Stores = append(k.Stores, kernel.Store{Value: value, Access: access(v)})
		return v
	}

	dOut := add(k, kernel.Value{Op: ir.Cast, DType: ir.Float32, Args: []int{load(a.DOut, a.DOut.DType)}})
	products := add(k, kernel.Value{Op: ir.Mul, DType: ir.Float32, Args: []int{load(a.Out, ir.Float32), dOut}})
	means = store(add(k, kernel.Value{Op: ir.ReduceSum, DType: ir.Float32, Args: []int{products}}))
	spec := *a
	logSum, maximum := a.LogSumExpTerms()
	spec.LogSumExp = store(load(logSum, ir.Float32))
	if a.Biased() {
		spec.LogSumExp.Strides[3] = store(load(maximum, ir.Float32)).Offset - spec.LogSumExp.Offset
	}
	spec.KeyLen, spec.QueryOffset = store(load(a.KeyLen, ir.Int32)), store(load(a.QueryOffset, ir.Int32))
	l.reduce(k, extentsOf(k))
	return &spec, means
}
