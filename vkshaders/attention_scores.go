package vkshaders

import (
	"math"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/kernel"
	"github.com/reprise/reprise/vkshaders/internal/spirv"
)

// This file has attention's options, for every pass and variant: which keys a query
// sees, the score modifiers, and paging. An option that is off emits no code.

// optionNums are the numbers of the options that are on.
type optionNums struct {
	behind, ahead         num // of a window
	capBits, capScaleBits num // a soft cap, and the scale divided by it
	pageSize              divisor
	lastPage              num
}

func (p *shaderSpec) describeOptions(a *kernel.AttentionSpec) (o optionNums) {
	p.flag(a.Causal)
	p.flag(a.Masked)
	p.flag(a.Biased())
	if p.flag(a.Window > 0) {
		behind, ahead := a.Band()
		o.behind, o.ahead = p.param(behind), p.param(ahead)
	}
	if p.flag(a.SoftCap > 0) {
		o.capBits, o.capScaleBits = p.num(int(math.Float32bits(a.SoftCap))), p.num(int(math.Float32bits(a.Scale/a.SoftCap)))
	}
	if p.flag(a.Paged()) {
		o.pageSize, o.lastPage = newDivisor(a.PageSize, p.num), p.param(a.PoolPages-1)
	}
	return o
}

// pair is a query of some head, and a key.
type pair struct{ head, query, key value }

func (w *flash) hasFirstKey() bool { return w.spec.Window > 0 }
func (w *flash) hasLastKey() bool  { return w.spec.Window > 0 || w.spec.Causal }

// loadSight reads the batch's length and offset. It clamps them, so that no sum
// with a query's number overflows.
func (w *flash) loadSight() {
	zero, keys := w.Uint(0), w.num(w.d.keys)
	w.keyLen = w.loadScalar(&w.spec.KeyLen, zero, zero).SignedMax(0).SignedMin(keys)
	offset, least := w.loadScalar(&w.spec.QueryOffset, zero, zero), zero.Sub(w.num(w.d.queries))
	if !w.hasFirstKey() {
		w.lastKey = offset.SignedMax(least).SignedMin(keys)
		return
	}
	moved := func(by value) value { return offset.SignedMax(least.Sub(by)).SignedMin(keys.Sub(by)).Add(by) }
	w.firstKey, w.lastKey = moved(zero.Sub(w.num(w.d.options.behind))), moved(w.num(w.d.options.ahead))
}

// keysSeen returns the workgroup's part of the keys that its queries may see.
func (w *flash) keysSeen() (start, end value) {
	first, end := w.Uint(0), w.keyLen
	firstRow, rows := w.span()
	if w.hasLastKey() {
		_, last := w.queryOf(firstRow.Add(rows).Min(w.num(w.d.owned)).Sub(1))
		end = last.Add(w.lastKey).Add(1).SignedMax(0).Min(end)
	}
	if w.hasFirstKey() {
		_, query := w.queryOf(firstRow)
		first = query.Add(w.firstKey).SignedMax(0).Min(end)
	}
	length, _ := w.divMod(end.Sub(first).Add(w.num(w.d.parts.value)).Sub(1), w.d.parts)
	if !w.l.Software {
		length = length.Add(w.step - 1).And(-w.step) // whole tiles
	}
	start = w.part.Mul(length).Add(first)
	return start, start.Add(length).Min(end)
}

// queriesSeeing returns the columns that may see the workgroup's keys, given how
// many there are for each query, and in all.
func (w *flash) queriesSeeing(each, all num) (start, end value) {
	columnOf := func(query value) value { return query.SignedMax(0).Min(w.num(w.d.queries)).Mul(w.num(each)) }
	firstRow, rows := w.span()
	start = w.Uint(0)
	if w.hasLastKey() {
		start = columnOf(firstRow.Sub(w.lastKey))
	}
	end = firstRow.Less(w.keyLen).Select(w.num(all), 0)
	if w.hasFirstKey() {
		end = end.Min(columnOf(firstRow.Add(rows).Sub(w.firstKey)))
	}
	return start, end
}

// sees returns whether a pair's query sees its key.
func (w *flash) sees(p pair) value {
	seen := p.key.Less(w.keyLen)
	if w.hasLastKey() {
		seen = seen.And(p.key.SignedLess(p.query.Add(w.lastKey).Add(1)))
	}
	if w.hasFirstKey() {
		seen = seen.And(p.key.SignedLess(p.query.Add(w.firstKey)).Not())
	}
	if mask := &w.spec.Mask; w.spec.Masked {
		seen = seen.And(w.element(w.d.views[mask].buffer, 1, w.pairAddress(mask, p)).Greater(0))
	}
	if w.spec.Biased() {
		seen = seen.And(w.biasBits(p).Equal(w.Float(math.Inf(-1)).Bits()).Not())
	}
	return seen
}

// pairAddress returns the index of a pair in a view that is shaped as the scores.
func (w *flash) pairAddress(of *kernel.View, p pair) value {
	return p.key.MulAdd(w.num(w.d.views[of].strides[3]), w.address(of, p.head, p.query))
}

func (w *flash) biasBits(p pair) value {
	return w.loadFloats(w.d.views[&w.spec.Bias], 1, w.pairAddress(&w.spec.Bias, p))
}

// score turns a pair's dot product into its score. With a soft cap it also returns the tanh.
func (w *flash) score(p pair, product value) (score, tanh value) {
	if o := w.d.options; w.spec.SoftCap > 0 {
		tanh = w.apply(ir.Tanh, product.Mul(w.num(o.capScaleBits).AsFloat()))
		score = tanh.Mul(w.num(o.capBits).AsFloat())
	} else {
		score = product.Mul(w.scale)
	}
	if w.spec.Biased() {
		score = score.Add(w.biasBits(p).AsFloat())
	}
	return score, tanh
}

// storeLogSumExp stores a query's log-sum-exp at an index. With a bias, its two terms stay apart.
func (w *flash) storeLogSumExp(at, maximum, sum value, store func(at, x value)) {
	logSum := w.apply(ir.Log, sum)
	if !w.spec.Biased() {
		store(at, maximum.Add(logSum))
		return
	}
	store(at, logSum)
	store(w.toMaximum(at), w.apply(ir.Max, maximum, w.Float(-math.MaxFloat32)))
}

// toMaximum turns the index of a biased LogSumExp's first term into that of its second.
func (w *flash) toMaximum(at value) value {
	return at.Add(w.num(w.d.views[&w.spec.LogSumExp].strides[3]))
}

// weigh returns a pair's weight, and the gradient of its dot product, or in the
// bias's pass that of its score.
func (w *flash) weigh(p pair, seen, product, dWeight, logSum, mean value) (weight, grad value) {
	score, tanh := w.score(p, product)
	if sums := &w.spec.LogSumExp; w.spec.Biased() {
		maximum := w.read(w.d.views[sums].buffer, spirv.Uint, w.toMaximum(w.address(sums, p.head, p.query)))
		score = score.Sub(maximum.AsFloat())
	}
	weight = w.exp(score.Sub(logSum))
	seenWeight, grad := w.ifSeen(seen, weight), weight.Mul(dWeight.Sub(mean))
	if !w.writes(&w.spec.DBias) {
		if w.spec.SoftCap > 0 {
			grad = grad.Mul(w.Float(1).Sub(tanh.Mul(tanh)))
		}
		grad = grad.Mul(w.scale)
	}
	return seenWeight, w.ifSeen(seen, grad)
}

// pageOf returns the page that holds one of the batch's keys, and its row there.
func (w *flash) pageOf(key value) (page, row value) {
	slot, row := w.divMod(key, w.d.options.pageSize)
	return w.loadScalar(&w.spec.Pages, slot, w.Uint(0)).SignedMax(0).SignedMin(w.num(w.d.options.lastPage)), row
}
