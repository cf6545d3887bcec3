package vkshaders

import (
	"math"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/kernel"
	"github.com/reprise/reprise/vkshaders/internal/spirv"
)

// registerFlash is the variant of flash attention for a software driver, where shared
// memory and barriers are slow and loads at a common address are quick:
//
//  1. an invocation loads its row's vectors into registers;
//  2. for a few columns at a time, it loads theirs and takes the dot products;
//  3. it turns those into weights, and adds the weighted vectors to its sums.
type registerFlash struct {
	*flash
	row, valid      value
	partialProducts spirv.Array
}

// chooseRegisterFlash shares a row among lanes only if its vectors are very wide.
func (l *lowering) chooseRegisterFlash(a *kernel.AttentionSpec, backward bool) flashConfig {
	size, unrolled := l.fit(max(l.SubgroupSize, 4)), 32 // the elements to visit in one step
	if backward {
		unrolled = 16
	}
	width, n := max(a.Width, a.ValueWidth), 1
	for width > maxInRegisters*n && n < min(size, 16) && a.Width%(8*n) == 0 && a.ValueWidth%(8*n) == 0 {
		n *= 2
	}
	return flashConfig{rows: size / n, held: 1, lanes: n, step: min(max(unrolled*n/width, 1), 4)}
}

// maxInRegisters is the most elements of a vector that an invocation holds.
const maxInRegisters = 128

func newRegisterFlash(s *flash) *registerFlash {
	w := &registerFlash{flash: s}
	w.exp = func(x value) value { return w.apply(ir.Exp, x) }
	w.ifSeen = func(seen, weight value) value { return seen.Select(weight, 0) }
	w.row, w.valid = w.claim(w.firstRow.Add(w.team), w.d.owned)
	w.valid = w.valid.And(w.needed)
	if w.lanes > 1 {
		w.partialProducts = w.Shared(spirv.Float, 2*w.step*w.size())
	}
	return w
}

func (w *registerFlash) attend() {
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
		for t, product := range w.acrossLanes(scores) {
			score, _ := w.score(pair{head, query, keys[t]}, product)
			scores[t] = seen[t].Select(score, minusInf)
			top = w.apply(ir.Max, top, scores[t])
		}
		base := top.Bits().Equal(minusInf.Bits()).Select(zero, top)
		decay := w.apply(ir.Exp, state[0].Sub(base))
		state[0] = top
		scaleBy(state[1:], decay)
		for t, key := range keys {
			weight := w.apply(ir.Exp, scores[t].Sub(base))
			state[1] = state[1].Add(weight)
			addScaled(state[2:], weight, w.blank(seen[t], w.loadVector(&a.V, w.keyHead, key, a.ValueWidth)))
		}
		return state
	})

	top, sum, out := state[0], state[1], state[2:]
	scaleBy(out, sum.Bits().Equal(0).Select(zero, w.Float(1).Div(sum)))
	w.storeVector(&a.Out, w.address(&a.Out, head, query), out)
	w.storeLogSumExp(w.address(&a.LogSumExp, head, query), top, sum, func(at, x value) { w.storeScalar(&a.LogSumExp, at, x) })
}

func (w *registerFlash) queryGrad(means *kernel.View) {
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
			_, dProduct := w.weigh(pair{head, query, key}, seen[t], dots[2*t], dots[2*t+1], logSum, mean)
			addScaled(dq, dProduct, w.blank(seen[t], w.loadVector(&a.K, w.keyHead, key, a.Width)))
		}
		return dq
	})
	w.storeVector(&a.DQ, w.address(&a.DQ, head, query), dq)
}

func (w *registerFlash) keyGrad(means *kernel.View) {
	a := w.spec
	key := w.row
	k, v := w.loadVector(&a.K, w.keyHead, key, a.Width), w.loadVector(&a.V, w.keyHead, key, a.ValueWidth)
	start, end := w.queriesSeeing(w.d.shared.value, w.d.queryRows)
	grads := w.Fold(start, end, w.step, repeat(w.Float(0), len(k)+len(v)), func(first value, grads []value) []value {
		w.weighQueries(side{first, end, w.queryOf}, k, v, means, func(_ int, p pair, weight, dProduct value) {
			addScaled(grads[:len(k)], dProduct, w.loadVector(&a.Q, p.head, p.query, a.Width))
			addScaled(grads[len(k):], weight, w.loadVector(&a.DOut, p.head, p.query, a.ValueWidth))
		})
		return grads
	})
	w.storeVector(&a.DK, w.address(&a.DK, w.keyHead, key), grads[:len(k)])
	w.storeVector(&a.DV, w.address(&a.DV, w.keyHead, key), grads[len(k):])
}

func (w *registerFlash) biasGrad(means *kernel.View) {
	a, zero := w.spec, w.Float(0)
	sums := w.overSharers(repeat(zero, w.step), func(head, start, end value, sums []value) []value {
		k, v := w.loadVector(&a.K, w.keyHead, w.row, a.Width), w.loadVector(&a.V, w.keyHead, w.row, a.ValueWidth)
		locate := func(query value) (value, value) { return head, query }
		return w.Fold(start, end, w.step, sums, func(first value, sums []value) []value {
			w.weighQueries(side{first, end, locate}, k, v, means, func(t int, _ pair, _, dScore value) { sums[t] = sums[t].Add(dScore) })
			return sums
		})
	})
	total := zero
	for t, sum := range sums {
		if total = total.Add(sum); w.dBiasHasQueries() {
			p := pair{w.keyHead, w.part.MulAdd(w.step, t), w.row}
			w.If(p.query.Less(w.num(w.d.queries)), func() { w.storeScalar(&a.DBias, w.pairAddress(&a.DBias, p), sum) })
		}
	}
	if !w.dBiasHasQueries() {
		w.storeScalar(&a.DBias, w.pairAddress(&a.DBias, pair{w.keyHead, w.Uint(0), w.row}), total)
	}
}

// weighQueries calls visit with what weigh returns for the invocation's key, whose
// vectors are k and v, and each of a step's queries.
func (w *registerFlash) weighQueries(queries side, k, v []value, means *kernel.View, visit func(t int, p pair, weight, grad value)) {
	a := w.spec
	var pairs []pair
	var dots []value
	for t := range w.step {
		head, query := queries.locate(queries.first.Add(t).Min(queries.end.Sub(1)))
		pairs = append(pairs, pair{head, query, w.row})
		dots = append(dots, dot(w.loadVector(&a.Q, head, query, a.Width), k),
			dot(w.loadVector(&a.DOut, head, query, a.ValueWidth), v))
	}
	dots = w.acrossLanes(dots)
	for t, p := range pairs {
		seen := queries.first.Add(t).Less(queries.end).And(w.sees(p))
		logSum, mean := w.loadScalar(&a.LogSumExp, p.head, p.query), w.loadScalar(means, p.head, p.query)
		weight, grad := w.weigh(p, seen, dots[2*t], dots[2*t+1], logSum.AsFloat(), mean.AsFloat())
		visit(t, p, weight, grad)
	}
}

// keysFrom returns a step's keys, and whether a query sees each. Those from end
// on repeat the last, and are not seen.
func (w *registerFlash) keysFrom(first, end, head, query value) (keys, seen []value) {
	for t := range w.step {
		key := first.Add(t).Min(end.Sub(1))
		keys, seen = append(keys, key), append(seen, first.Add(t).Less(end).And(w.sees(pair{head, query, key})))
	}
	return keys, seen
}

// acrossLanes sums each of some values over the invocations that share a row.
func (w *registerFlash) acrossLanes(values []value) []value {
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

func (w *registerFlash) storeScalar(of *kernel.View, at, x value) {
	w.If(w.valid.And(w.lane.Equal(0)), func() { w.write(w.d.views[of].buffer, at, x.Bits()) })
}

// eachChunk visits the invocation's n elements of the vector that starts at an
// address, in vec4s where it can. It gives the first element of each chunk, its
// length, and its index in an array of such chunks.
func (w *registerFlash) eachChunk(v view, at value, n int, visit func(first, length int, index value)) {
	at = w.lane.MulAdd(4, at)
	for i := 0; i < n; {
		if v.multiple%4 == 0 && i+4 <= n {
			visit(i, 4, at.Shr(2).Add(i/4*w.lanes))
			i += 4
		} else {
			visit(i, 1, at.Add(i/4*4*w.lanes+i%4))
			i++
		}
	}
}

// loadVector returns the invocation's slice of a vector.
func (w *registerFlash) loadVector(of *kernel.View, head, position value, width int) []value {
	v, vector := w.d.views[of], make([]value, width/w.lanes)
	w.eachChunk(v, w.address(of, head, position), len(vector), func(first, length int, index value) {
		copy(vector[first:], floatsOf(w.loadFloats(v, length, index)))
	})
	return vector
}

func (w *registerFlash) storeVector(of *kernel.View, at value, vector []value) {
	v := w.d.views[of]
	w.If(w.valid, func() {
		w.eachChunk(v, at, len(vector), func(first, length int, index value) {
			w.write(v.buffer, index, wordsOf(vector[first:first+length]))
		})
	})
}

// blank zeroes the vector of a key that is not seen, where it may hold NaN.
// Without a mask or a bias, no key is loaded unless some query sees it.
func (w *registerFlash) blank(seen value, vector []value) []value {
	if w.spec.HasHoles() {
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
