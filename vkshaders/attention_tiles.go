package vkshaders

import (
	"math"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/kernel"
	"github.com/reprise/reprise/vkshaders/internal/arith"
)

// This file has the passes of attention for a GPU, after Dao, "FlashAttention-2:
// Faster Attention with Better Parallelism and Work Partitioning" (2023).

func (w *tiler) attend() {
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
			seen[n] = column.inside.And(w.sees(row.head, row.position, column.position))
			scores[n] = scores[n].Mul(w.scale)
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
		w.storeScalar(&a.LogSumExp, w.part.Mul(w.num(w.d.sumStep)), row, tops[i].Add(w.apply(ir.Log, sum)))
	}
}

func (w *tiler) queryGrad(means *kernel.View) {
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
			seen := column.inside.And(w.sees(row.head, row.position, column.position))
			_, grads[n] = w.weigh(seen, scores[n], grads[n], logSums[i], mean[i])
		})
		w.accumulate(dq, grads, &a.K, keys, a.Width)
		return dq
	})
	for i := range w.held {
		w.storeRow(&a.DQ, zero, w.row(queries, i), w.ofRow(dq, i), a.Width)
	}
}

func (w *tiler) keyGrad(means *kernel.View) {
	a, keys, zero := w.spec, w.ownSide(w.keyOf), w.Uint(0)
	start, end := w.queriesSeeing()
	cut := w.sumsFor(a.Width)
	sums := w.Fold(start, end, w.step, repeat(w.Float(0), cut+w.sumsFor(a.ValueWidth)), func(first value, sums []value) []value {
		queries := side{first, end, w.queryOf}
		weights := w.products(&a.K, keys, &a.Q, queries, a.Width)
		grads := w.products(&a.V, keys, &a.DOut, queries, a.ValueWidth)
		w.eachCell(keys, queries, func(n, _ int, row, column member) {
			seen := column.inside.And(w.sees(column.head, column.position, row.position))
			logSum, mean := w.loadScalar(&a.LogSumExp, column.head, column.position), w.loadScalar(means, column.head, column.position)
			weights[n], grads[n] = w.weigh(seen, weights[n], grads[n], logSum.AsFloat(), mean.AsFloat())
		})
		w.accumulate(sums[:cut], grads, &a.Q, queries, a.Width)
		w.accumulate(sums[cut:], weights, &a.DOut, queries, a.ValueWidth)
		return sums
	})
	for i := range w.held {
		w.storeRow(&a.DK, zero, w.row(keys, i), w.ofRow(sums[:cut], i), a.Width)
		w.storeRow(&a.DV, zero, w.row(keys, i), w.ofRow(sums[cut:], i), a.ValueWidth)
	}
}

// weigh returns a key's weight for a query, and the gradient of their dot product.
func (w *tiler) weigh(seen, product, dWeight, logSum, mean value) (weight, dProduct value) {
	weight = quickExp(product.Mul(w.scale).Sub(logSum))
	return ifSeen(seen, weight), ifSeen(seen, weight.Mul(dWeight.Sub(mean)).Mul(w.scale))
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
