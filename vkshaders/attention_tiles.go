package vkshaders

import (
	"math"

	"github.com/reprise/reprise/graph/kernel"
	"github.com/reprise/reprise/vkshaders/internal/arith"
)

// This file has tiledFlash's passes, after Dao, "FlashAttention-2:
// Faster Attention with Better Parallelism and Work Partitioning" (2023).

func (w *tiledFlash) attend() {
	a, queries := w.spec, w.ownSide(w.queryOf)
	start, end := w.keysSeen()
	zero, lowest := w.Float(0), w.Float(-math.MaxFloat32)

	// Each lane sums the weights of its own columns, until the end.
	state := append(repeat(lowest, w.held), repeat(zero, w.held+w.sumsFor(a.ValueWidth))...)
	split := func(state []value) (tops, sums, out []value) {
		return state[:w.held], state[w.held : 2*w.held], state[2*w.held:]
	}
	state = w.Fold(start, end, w.step, state, func(first value, state []value) []value {
		tops, sums, out := split(state)
		keys := side{first, end, w.keyOf}
		scores := w.products(&a.Q, queries, &a.K, keys, a.Width)
		seen, greatest := make([]value, len(scores)), append([]value(nil), tops...)
		w.eachCell(queries, keys, func(n, i int, row, column member) {
			p := pair{row.head, row.position, column.position}
			seen[n] = column.inside.And(w.sees(p))
			scores[n], _ = w.score(p, scores[n])
			greatest[i] = greater(greatest[i], seen[n].Select(scores[n], lowest))
		})
		for i, top := range w.acrossLanes(greatest, lowest, greater) {
			decay := quickExp(tops[i].Sub(top))
			tops[i], sums[i] = top, sums[i].Mul(decay)
			scaleBy(w.ofRow(out, i), decay)
		}
		for n := range scores {
			i := n % w.held
			scores[n] = ifSeen(seen[n], quickExp(scores[n].Sub(tops[i])))
			sums[i] = sums[i].Add(scores[n])
		}
		w.accumulate(out, scores, &a.V, keys, a.ValueWidth)
		return state
	})

	tops, sums, out := split(state)
	for i, sum := range w.acrossLanes(sums, zero, plus) {
		row := w.row(queries, i)
		scaleBy(w.ofRow(out, i), sum.Bits().Shl(1).Equal(0).Select(zero, w.Float(1).Div(sum)))
		w.storeRow(&a.Out, w.part.Mul(w.num(w.d.outStep)), row, w.ofRow(out, i), a.ValueWidth)
		w.storeLogSumExp(w.part.Mul(w.num(w.d.sumStep)), tops[i], sum, func(at, x value) { w.storeScalar(&a.LogSumExp, at, row, x) })
	}
}

func (w *tiledFlash) queryGrad(means *kernel.View) {
	a, queries, zero := w.spec, w.ownSide(w.queryOf), w.Uint(0)
	logSums, mean := make([]value, w.held), make([]value, w.held)
	for i := range w.held {
		row := w.row(queries, i)
		logSums[i] = w.loadScalar(&a.LogSumExp, row.head, row.position).AsFloat()
		if w.writes(means) {
			mean[i] = dot(w.loadRow(&a.DOut, row, a.ValueWidth), w.loadRow(&a.Out, row, a.ValueWidth))
		} else {
			mean[i] = w.loadScalar(means, row.head, row.position).AsFloat()
		}
	}
	if w.writes(means) {
		mean = w.acrossLanes(mean, w.Float(0), plus)
		for i := range mean {
			w.storeScalar(means, zero, w.row(queries, i), mean[i])
		}
	}

	start, end := w.keysSeen()
	dq := w.Fold(start, end, w.step, repeat(w.Float(0), w.sumsFor(a.Width)), func(first value, dq []value) []value {
		keys := side{first, end, w.keyOf}
		scores := w.products(&a.Q, queries, &a.K, keys, a.Width)
		grads := w.products(&a.DOut, queries, &a.V, keys, a.ValueWidth)
		w.eachCell(queries, keys, func(n, i int, row, column member) {
			p := pair{row.head, row.position, column.position}
			_, grads[n] = w.weigh(p, column.inside.And(w.sees(p)), scores[n], grads[n], logSums[i], mean[i])
		})
		w.accumulate(dq, grads, &a.K, keys, a.Width)
		return dq
	})
	for i := range w.held {
		w.storeRow(&a.DQ, zero, w.row(queries, i), w.ofRow(dq, i), a.Width)
	}
}

func (w *tiledFlash) keyGrad(means *kernel.View) {
	a, keys, zero := w.spec, w.ownSide(w.keyOf), w.Uint(0)
	start, end := w.queriesSeeing(w.d.shared.value, w.d.queryRows)
	forDK := w.sumsFor(a.Width)
	sums := w.Fold(start, end, w.step, repeat(w.Float(0), forDK+w.sumsFor(a.ValueWidth)), func(first value, sums []value) []value {
		queries := side{first, end, w.queryOf}
		weights, grads := w.weighQueries(keys, queries, means)
		w.accumulate(sums[:forDK], grads, &a.Q, queries, a.Width)
		w.accumulate(sums[forDK:], weights, &a.DOut, queries, a.ValueWidth)
		return sums
	})
	for i := range w.held {
		w.storeRow(&a.DK, zero, w.row(keys, i), w.ofRow(sums[:forDK], i), a.Width)
		w.storeRow(&a.DV, zero, w.row(keys, i), w.ofRow(sums[forDK:], i), a.ValueWidth)
	}
}

func (w *tiledFlash) biasGrad(means *kernel.View) {
	a, zero := w.spec, w.Float(0)
	cells := w.overSharers(repeat(zero, w.held*w.step/w.lanes), func(head, start, end value, cells []value) []value {
		locate := func(query value) (value, value) { return head, query }
		return w.Fold(start, end, w.step, cells, func(first value, cells []value) []value {
			_, dScores := w.weighQueries(w.ownSide(w.keyOf), side{first, end, locate}, means)
			for n := range cells {
				cells[n] = cells[n].Add(dScores[n])
			}
			return cells
		})
	})
	keys := w.ownSide(w.keyOf)
	if w.dBiasHasQueries() {
		w.eachCell(keys, side{w.part.Mul(w.step), w.num(w.d.queries), w.keyOf}, func(n, _ int, key, query member) {
			at := w.pairAddress(&a.DBias, pair{query.head, query.position, key.position})
			w.If(w.needed.And(key.inside).And(query.inside), func() { w.write(w.d.views[&a.DBias].buffer, at, cells[n].Bits()) })
		})
		return
	}
	for n := w.held; n < len(cells); n++ {
		cells[n%w.held] = cells[n%w.held].Add(cells[n])
	}
	for i, sum := range w.acrossLanes(cells[:w.held], zero, plus) {
		key := w.row(keys, i)
		w.storeScalar(&a.DBias, key.position, member{key.head, w.Uint(0), key.inside}, sum)
	}
}

// weighQueries returns the cells of what weigh returns, where the rows are keys.
func (w *tiledFlash) weighQueries(keys, queries side, means *kernel.View) (weights, grads []value) {
	a := w.spec
	weights = w.products(&a.K, keys, &a.Q, queries, a.Width)
	grads = w.products(&a.V, keys, &a.DOut, queries, a.ValueWidth)
	w.eachCell(keys, queries, func(n, _ int, row, column member) {
		p := pair{column.head, column.position, row.position}
		seen := column.inside.And(w.sees(p))
		logSum, mean := w.loadScalar(&a.LogSumExp, p.head, p.query), w.loadScalar(means, p.head, p.query)
		weights[n], grads[n] = w.weigh(p, seen, weights[n], grads[n], logSum.AsFloat(), mean.AsFloat())
	})
	return weights, grads
}

// unseen is the bits of the weight of a pair that is not seen: −0, which no
// exponential is.
const unseen = 1 << 31

func ifSeen(seen, weight value) value { return seen.Select(weight.Bits(), unseen).AsFloat() }

// greater need not care for NaN, which reaches the sums through its own weight.
func greater(x, y value) value { return x.Less(y).Select(y, x) }

// quickExp returns eˣ, where x is not much above 0, by the hardware's instruction.
// Its relative error grows with −x, where the weight matters ever less.
func quickExp(x value) value {
	const least = -87 // of the arguments whose results are normal
	underflows := x.Bits().Greater(math.Float32bits(least))
	return arith.IsNaN(x).Select(x, underflows.Select(0.0, x.Mul(math.Log2E).Exp2()))
}

func scaleBy(vector []value, factor value) {
	for i := range vector {
		vector[i] = vector[i].Mul(factor)
	}
}

func plus(x, y value) value { return x.Add(y) }
