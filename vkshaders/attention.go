package vkshaders

import (
	"math"

	"github.com/reprise/reprise/internal/ir"
	"github.com/reprise/reprise/internal/kernel"
	"github.com/reprise/reprise/internal/shader"
)

// attentionBindings is the most that any pass of attention has.
const attentionBindings = 11

// supportsAttention reports whether a sweep's vectors fit in registers, and its
// loop within what every driver runs to the end. Its tensors may not be many
// windows long either, since each of its many loads would choose among them.
func supportsAttention(t shader.Traits, a *kernel.AttentionSpec) bool {
	l := lowering{Traits: t}
	longest := max(a.Keys, a.Queries*a.Heads/a.KeyHeads)
	s := l.chooseSweep(a, math.MaxInt, true) // the hardest case
	most := 64
	if t.Software {
		most = 128
	}
	width := max(a.Width, a.ValueWidth)
	return !t.Plain && t.MaxStorageBuffers >= attentionBindings &&
		width <= most*s.slices && longest <= 3*maxLoop*s.step &&
		4*a.Batch*a.KeyHeads*longest*width/2 <= t.MaxStorageRange
}

// attention lowers the forward pass. Where queries are too few to fill a GPU,
// as in decoding, workgroups take parts of the keys and a second pass merges them.
func (l *lowering) attention(a *kernel.AttentionSpec) {
	rows := a.Queries * a.Heads / a.KeyHeads
	s := l.chooseSweep(a, rows, false)
	parts := min(128/(a.Batch*a.KeyHeads*ceilDiv(rows, s.rows)), a.Keys/64)
	if l.Software || parts < 2 {
		l.attend(a, s, 1, [2]int{})
		return
	}
	queries := a.Batch * a.Heads * a.Queries
	partStrides := [2]int{queries * a.ValueWidth, queries}
	region := l.scratch(4 * parts * (partStrides[0] + partStrides[1]))
	partial := *a
	partial.Out = kernel.View{Operand: region}
	partial.LogSumExp = kernel.View{Operand: region, Offset: parts * partStrides[0]}
	copy(partial.Out.Strides[:], ir.Shape{a.Batch, a.Heads, a.Queries, a.ValueWidth}.Strides())
	copy(partial.LogSumExp.Strides[:], ir.Shape{a.Batch, a.Heads, a.Queries}.Strides())
	l.attend(&partial, s, parts, partStrides)
	l.reducePass(mergeParts(a, &partial, parts, partStrides), order{cut{1, parts}, 1, 1})
}

// attend keeps, for each query, the greatest score so far, and the sums of the
// weights and of the weighted values relative to it.
func (l *lowering) attend(a *kernel.AttentionSpec, s sweep, parts int, partStrides [2]int) {
	p := l.newProgram("attention")
	d := p.describeSweep(a, s, a.Queries*a.Heads/a.KeyHeads, parts, nil, []*kernel.View{&a.Out, &a.LogSumExp})
	outStep, sumStep := p.param(partStrides[0]), p.param(partStrides[1])
	d.dispatch(func(w *sweeper) {
		head, query := w.queryOf(w.row)
		q := w.loadVector(&a.Q, head, query, a.Width)
		start, end := w.keysSeen()
		zero, minusInf := w.Float(0), w.Float(math.Inf(-1))

		state := append([]value{minusInf, zero}, repeat(zero, a.ValueWidth/s.slices)...)
		state = w.Fold(start, end, s.step, state, func(first value, state []value) []value {
			keys, seen := w.keysFrom(first, end, head, query)
			scores := make([]value, len(keys))
			for t, key := range keys {
				scores[t] = dot(q, w.loadVector(&a.K, w.keyHead, key, a.Width))
			}
			top := state[0]
			for t, score := range w.acrossSlices(scores) {
				scores[t] = seen[t].Select(score.Mul(w.scale), minusInf)
				top = w.apply(ir.Max, top, scores[t])
			}
			base := top.Bits().Equal(minusInf.Bits()).Select(zero, top)
			decay := w.apply(ir.Exp, state[0].Sub(base))
			state[0] = top
			for i := 1; i < len(state); i++ {
				state[i] = state[i].Mul(decay)
			}
			for t, key := range keys {
				weight := w.apply(ir.Exp, scores[t].Sub(base))
				state[1] = state[1].Add(weight)
				addScaled(state[2:], weight, w.blank(seen[t], w.loadVector(&a.V, w.keyHead, key, a.ValueWidth)))
			}
			return state
		})

		top, sum, out := state[0], state[1], state[2:]
		inverse := sum.Bits().Equal(0).Select(zero, w.Float(1).Div(sum))
		for i := range out {
			out[i] = out[i].Mul(inverse)
		}
		w.storeVector(&a.Out, w.part.MulAdd(w.num(outStep), w.address(&a.Out, head, query)), out)
		at := w.part.MulAdd(w.num(sumStep), w.address(&a.LogSumExp, head, query))
		w.storeScalar(&a.LogSumExp, at, top.Add(w.apply(ir.Log, sum)))
	})
}

// mergeParts returns the kernel that averages the parts' outputs, each weighted
// by its sum of exponentials.
func mergeParts(a, partial *kernel.AttentionSpec, parts int, partStrides [2]int) *kernel.Kernel {
	k := &kernel.Kernel{Kind: kernel.Reduce}
	for _, size := range []int{a.Batch, a.Heads, a.Queries, a.ValueWidth} {
		k.Dims = append(k.Dims, kernel.Dim{Size: size, Role: kernel.Row})
	}
	k.Dims = append(k.Dims, kernel.Dim{Size: parts, Role: kernel.Depth})
	access := func(v kernel.View, along, partStride int) kernel.Access {
		strides := []int{v.Strides[0], v.Strides[1], v.Strides[2], along, partStride}
		return kernel.Access{Operand: v.Operand, Index: kernel.Affine{Offset: v.Offset, Strides: strides}}
	}
	op := func(op ir.Op, args ...int) int { return add(k, kernel.Value{Op: op, DType: ir.Float32, Args: args}) }
	constant := func(c float32) int {
		return add(k, kernel.Value{Op: ir.Const, DType: ir.Float32, Const: ir.FloatScalar(c)})
	}

	outs := add(k, kernel.Value{Op: ir.Load, DType: ir.Float32, Access: access(partial.Out, 1, partStrides[0])})
	logs := add(k, kernel.Value{Op: ir.Load, DType: ir.Float32, Access: access(partial.LogSumExp, 0, partStrides[1])})
	// The sum is at least 1, unless the query sees no key and all weights are 0.
	top := op(ir.Max, op(ir.ReduceMax, logs), constant(-math.MaxFloat32))
	weights := op(ir.Exp, op(ir.Sub, logs, top))
	sum := op(ir.ReduceSum, weights)
	out := op(ir.Div, op(ir.ReduceSum, op(ir.Mul, weights, outs)), op(ir.Max, sum, constant(1)))
	k.Stores = []kernel.Store{
		{Value: out, Access: access(a.Out, 1, 0)},
		{Value: op(ir.Add, top, op(ir.Log, sum)), Access: access(a.LogSumExp, 0, 0)}, // the same from each column
	}
	return k
}

// attentionGrad lowers the backward pass to two sweeps, each of which owns what
// it writes. Both compute the weights again from the saved log-sum-exp.
func (l *lowering) attentionGrad(a *kernel.AttentionSpec) {
	// For each query, Out·DOut: the mean over its keys of the weights' gradients.
	means := &kernel.View{Operand: l.scratch(4 * a.Batch * a.Heads * a.Queries)}
	copy(means.Strides[:], ir.Shape{a.Batch, a.Heads, a.Queries}.Strides())
	l.queryGrad(a, means)
	l.keyGrad(a, means)
}

func (l *lowering) queryGrad(a *kernel.AttentionSpec, means *kernel.View) {
	rows := a.Queries * a.Heads / a.KeyHeads
	s := l.chooseSweep(a, rows, true)
	d := l.newProgram("query gradient").describeSweep(a, s, rows, 1,
		[]*kernel.View{&a.Out, &a.LogSumExp, &a.DOut}, []*kernel.View{&a.DQ, means})
	d.dispatch(func(w *sweeper) {
		head, query := w.queryOf(w.row)
		q, dOut := w.loadVector(&a.Q, head, query, a.Width), w.loadVector(&a.DOut, head, query, a.ValueWidth)
		logSum := w.loadScalar(&a.LogSumExp, head, query).AsFloat()
		mean := w.acrossSlices([]value{dot(dOut, w.loadVector(&a.Out, head, query, a.ValueWidth))})[0]
		w.storeScalar(means, w.address(means, head, query), mean)

		start, end := w.keysSeen()
		dq := w.Fold(start, end, s.step, repeat(w.Float(0), len(q)), func(first value, dq []value) []value {
			keys, seen := w.keysFrom(first, end, head, query)
			var dots []value
			for _, key := range keys {
				dots = append(dots, dot(q, w.loadVector(&a.K, w.keyHead, key, a.Width)),
					dot(dOut, w.loadVector(&a.V, w.keyHead, key, a.ValueWidth)))
			}
			dots = w.acrossSlices(dots)
			for t, key := range keys {
				_, dScore := w.weigh(seen[t], dots[2*t], dots[2*t+1], logSum, mean)
				addScaled(dq, dScore, w.blank(seen[t], w.loadVector(&a.K, w.keyHead, key, a.Width)))
			}
			return dq
		})
		w.storeVector(&a.DQ, w.address(&a.DQ, head, query), dq)
	})
}

func (l *lowering) keyGrad(a *kernel.AttentionSpec, means *kernel.View) {
	s := l.chooseSweep(a, a.Keys, true)
	d := l.newProgram("key gradient").describeSweep(a, s, a.Keys, 1,
		[]*kernel.View{&a.LogSumExp, &a.DOut, means}, []*kernel.View{&a.DK, &a.DV})
	d.dispatch(func(w *sweeper) {
		key := w.row
		k, v := w.loadVector(&a.K, w.keyHead, key, a.Width), w.loadVector(&a.V, w.keyHead, key, a.ValueWidth)
		start, end := w.queriesSeeing()
		grads := w.Fold(start, end, s.step, repeat(w.Float(0), len(k)+len(v)), func(first value, grads []value) []value {
			var heads, queries, dots []value
			for t := range s.step {
				head, query := w.queryOf(first.Add(t).Min(end.Sub(1)))
				heads, queries = append(heads, head), append(queries, query)
				dots = append(dots, dot(w.loadVector(&a.Q, head, query, a.Width), k),
					dot(w.loadVector(&a.DOut, head, query, a.ValueWidth), v))
			}
			dots = w.acrossSlices(dots)
			for t, query := range queries {
				head := heads[t]
				seen := first.Add(t).Less(end).And(w.sees(head, query, key))
				logSum, mean := w.loadScalar(&a.LogSumExp, head, query), w.loadScalar(means, head, query)
				weight, dScore := w.weigh(seen, dots[2*t], dots[2*t+1], logSum.AsFloat(), mean.AsFloat())
				addScaled(grads[:len(k)], dScore, w.loadVector(&a.Q, head, query, a.Width))
				addScaled(grads[len(k):], weight, w.loadVector(&a.DOut, head, query, a.ValueWidth))
			}
			return grads
		})
		w.storeVector(&a.DK, w.address(&a.DK, w.keyHead, key), grads[:len(k)])
		w.storeVector(&a.DV, w.address(&a.DV, w.keyHead, key), grads[len(k):])
	})
}

// weigh returns a key's weight for a query, and the gradient of their dot product.
func (w *sweeper) weigh(seen, product, dWeight, logSum, mean value) (weight, dProduct value) {
	weight = w.apply(ir.Exp, product.Mul(w.scale).Sub(logSum))
	return seen.Select(weight, 0), seen.Select(weight.Mul(dWeight.Sub(mean)).Mul(w.scale), 0)
}

// blank zeroes the vector of a key that is not seen, where it may hold NaN.
// Without a mask, no key is loaded unless some query sees it.
func (w *sweeper) blank(seen value, vector []value) []value {
	if w.spec.Masked {
		for i, x := range vector {
			vector[i] = seen.Select(x, 0)
		}
	}
	return vector
}

// dot keeps two sums, so that each multiply-add need not wait for the last.
func dot(x, y []value) value {
	sums := repeat(x[0].Builder().Float(0), 2)
	for i := range x {
		sums[i%2] = x[i].MulAdd(y[i], sums[i%2])
	}
	return sums[0].Add(sums[1])
}

// addScaled adds scale·x to sum.
func addScaled(sum []value, scale value, x []value) {
	for i := range sum {
		sum[i] = scale.MulAdd(x[i], sum[i])
	}
}
