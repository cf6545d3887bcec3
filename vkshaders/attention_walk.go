package vkshaders

import (
	"math"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/kernel"
	"github.com/reprise/reprise/vkshaders/internal/spirv"
)

// walker generates the passes of attention for a software driver, where shared
// memory and barriers are slow and loads at a common address are quick. An
// invocation holds its row's vectors, and reads the columns a few at a time.
type walker struct {
	*sweeper
	row, valid      value
	partialProducts spirv.Array
}

// chooseWalk shares a row among lanes only if its vectors are very wide.
func (l *lowering) chooseWalk(a *kernel.AttentionSpec, backward bool) sweep {
	size, unrolled := l.fit(max(l.SubgroupSize, 4)), 32 // the elements to visit in one step
	if backward {
		unrolled = 16
	}
	width, n := max(a.Width, a.ValueWidth), 1
	for width > maxWalked*n && n < min(size, 16) && a.Width%(8*n) == 0 && a.ValueWidth%(8*n) == 0 {
		n *= 2
	}
	return sweep{rows: size / n, held: 1, lanes: n, step: min(max(unrolled*n/width, 1), 4)}
}

// maxWalked is the most elements of a vector that an invocation holds.
const maxWalked = 128

func newWalker(s *sweeper) *walker {
	w := &walker{sweeper: s}
	w.row, w.valid = w.claim(w.firstRow.Add(w.team), w.d.owned)
	w.valid = w.valid.And(w.needed)
	if w.lanes > 1 {
		w.partialProducts = w.Shared(spirv.Float, 2*w.step*w.size())
	}
	return w
}

func (w *walker) attend() {
	a := w.spec
	head, query := w.queryOf(w.row)
	q := w.loadVector(&a.Q, head, query, a.Width)
	start, end := w.keysSeen()
	zero, minusInf := w.Float(0), w.Float(math.Inf(-1))

	state := append([]value{minusInf, zero}, repeat(zero, a.ValueWidth/w.lanes)...)
	state = w.Fold(start, end, w.step, state, func(first value, state []value) []value {
		keys, seen := w.keysFrom(first, end, head, query)
		scores := make([]value, len(keys))
		for t, key := range keys {
			scores[t] = dot(q, w.loadVector(&a.K, w.keyHead, key, a.Width))
		}
		top := state[0]
		for t, score := range w.acrossLanes(scores) {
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
	w.storeVector(&a.Out, w.address(&a.Out, head, query), out)
	w.storeScalar(&a.LogSumExp, w.address(&a.LogSumExp, head, query), top.Add(w.apply(ir.Log, sum)))
}

func (w *walker) queryGrad(means *kernel.View) {
	a := w.spec
	head, query := w.queryOf(w.row)
	q, dOut := w.loadVector(&a.Q, head, query, a.Width), w.loadVector(&a.DOut, head, query, a.ValueWidth)
	logSum := w.loadScalar(&a.LogSumExp, head, query).AsFloat()
	var mean value
	if w.writes(means) {
		mean = w.acrossLanes([]value{dot(dOut, w.loadVector(&a.Out, head, query, a.ValueWidth))})[0]
		w.storeScalar(means, w.address(means, head, query), mean)
	} else {
		mean = w.loadScalar(means, head, query).AsFloat()
	}

	start, end := w.keysSeen()
	dq := w.Fold(start, end, w.step, repeat(w.Float(0), len(q)), func(first value, dq []value) []value {
		keys, seen := w.keysFrom(first, end, head, query)
		var dots []value
		for _, key := range keys {
			dots = append(dots, dot(q, w.loadVector(&a.K, w.keyHead, key, a.Width)),
				dot(dOut, w.loadVector(&a.V, w.keyHead, key, a.ValueWidth)))
		}
		dots = w.acrossLanes(dots)
		for t, key := range keys {
			_, dScore := w.weigh(seen[t], dots[2*t], dots[2*t+1], logSum, mean)
			addScaled(dq, dScore, w.blank(seen[t], w.loadVector(&a.K, w.keyHead, key, a.Width)))
		}
		return dq
	})
	w.storeVector(&a.DQ, w.address(&a.DQ, head, query), dq)
}

func (w *walker) keyGrad(means *kernel.View) {
	a := w.spec
	key := w.row
	k, v := w.loadVector(&a.K, w.keyHead, key, a.Width), w.loadVector(&a.V, w.keyHead, key, a.ValueWidth)
	start, end := w.queriesSeeing()
	grads := w.Fold(start, end, w.step, repeat(w.Float(0), len(k)+len(v)), func(first value, grads []value) []value {
		var heads, queries, dots []value
		for t := range w.step {
			head, query := w.queryOf(first.Add(t).Min(end.Sub(1)))
			heads, queries = append(heads, head), append(queries, query)
			dots = append(dots, dot(w.loadVector(&a.Q, head, query, a.Width), k),
				dot(w.loadVector(&a.DOut, head, query, a.ValueWidth), v))
		}
		dots = w.acrossLanes(dots)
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
}

// weigh returns a key's weight for a query, and the gradient of their dot product.
func (w *walker) weigh(seen, product, dWeight, logSum, mean value) (weight, dProduct value) {
	weight = w.apply(ir.Exp, product.Mul(w.scale).Sub(logSum))
	return seen.Select(weight, 0), seen.Select(weight.Mul(dWeight.Sub(mean)).Mul(w.scale), 0)
}

// keysFrom returns a step's keys, and whether a query sees each. Those from end
// on repeat the last, and are not seen.
func (w *walker) keysFrom(first, end, head, query value) (keys, seen []value) {
	for t := range w.step {
		key := first.Add(t).Min(end.Sub(1))
		keys, seen = append(keys, key), append(seen, first.Add(t).Less(end).And(w.sees(head, query, key)))
	}
	return keys, seen
}

// acrossLanes sums each of some values over the invocations that share a row.
func (w *walker) acrossLanes(values []value) []value {
	if w.lanes == 1 {
		return values
	}
	size := w.size()
	for i, v := range values {
		w.partialProducts.Store(w.Local().Add(i*size), v)
	}
	w.Barrier()
	sums, first := repeat(w.Float(0), len(values)), w.Local().And(-w.lanes)
	for i := range sums {
		for s := range w.lanes {
			sums[i] = sums[i].Add(w.partialProducts.Load(first.Add(i*size + s)))
		}
	}
	w.Barrier()
	return sums
}

func (w *walker) storeScalar(of *kernel.View, at, x value) {
	w.If(w.valid.And(w.lane.Equal(0)), func() { w.write(w.d.views[of].buffer, at, x.Bits()) })
}

// eachChunk visits the invocation's n elements of the vector that starts at an
// address, in quads where it can. It gives the first element of each chunk, its
// length, and its index in an array of such chunks.
func (w *walker) eachChunk(v view, at value, n int, visit func(first, length int, index value)) {
	at = w.lane.MulAdd(4, at)
	for i := 0; i < n; {
		if v.aligned && i+4 <= n {
			visit(i, 4, at.Shr(2).Add(i/4*w.lanes))
			i += 4
		} else {
			visit(i, 1, at.Add(i/4*4*w.lanes+i%4))
			i++
		}
	}
}

// loadVector returns the invocation's slice of a vector.
func (w *walker) loadVector(of *kernel.View, head, position value, width int) []value {
	v, vector := w.d.views[of], make([]value, width/w.lanes)
	w.eachChunk(v, w.address(of, head, position), len(vector), func(first, length int, index value) {
		chunk := w.read(v.buffer, wordsType(length), index)
		for i := range length {
			vector[first+i] = chunk.At(i).AsFloat()
		}
	})
	return vector
}

func (w *walker) storeVector(of *kernel.View, at value, vector []value) {
	v := w.d.views[of]
	w.If(w.valid, func() {
		w.eachChunk(v, at, len(vector), func(first, length int, index value) {
			w.write(v.buffer, index, wordsOf(vector[first:first+length]))
		})
	})
}

// blank zeroes the vector of a key that is not seen, where it may hold NaN.
// Without a mask, no key is loaded unless some query sees it.
func (w *walker) blank(seen value, vector []value) []value {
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
