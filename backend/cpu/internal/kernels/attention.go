package kernels

import (
	"math"
	"unsafe"

	"github.com/reprise/reprise/backend/cpu/internal/simd"
	"github.com/reprise/reprise/backend/cpu/internal/tile"
	"github.com/reprise/reprise/graph/kernel"
)

const (
	keyBlock   = 256 // keys whose scores are held at once
	fewQueries = 8   // rows, with no more than which it is decoding
	maxBand    = 288 // rows that share one packing of each block of keys
)

// attention is flash attention's forward pass. For a band of queries, and each
// block of the keys that they may see:
//
//  1. scores = Q·Kᵀ, modified and masked;
//  2. update each query's online softmax: its greatest score so far, and the sums
//     of the weights and of the weighted values, relative to that;
//  3. add weights·V to the latter.
//
// The queries of all the heads that share a key head are rows of one matrix, so
// keys and values are read once. Few rows, as in decoding, are split-K: each block
// of keys is a task of its own, and is not packed, and a second pass joins them.
type attention struct {
	heads
	rows, band int // for each key head, and in a task
	few        bool
}

func newAttention(a *kernel.AttentionSpec) *attention {
	at := &attention{heads: newHeads(a)}
	at.rows = at.group * a.Queries
	at.band, at.few = evenly(at.rows, maxBand, simd.MR), at.rows <= fewQueries
	if a.Batch*a.KeyHeads*ceil(at.rows, at.band) < 16 {
		at.band = evenly(at.rows, maxBand/2, simd.MR)
	}
	return at
}

// softmaxes holds online softmaxes. A row has the weighted sum of the values,
// and then the greatest score and the sum of the weights.
type softmaxes struct{ floats }

func (s softmaxes) stats(i int) (greatest, total *float32) {
	at := i*s.stride + s.width
	return &s.data[at], &s.data[at+1]
}

func (a *attention) softmaxStride() int { return roundUp(a.ValueWidth+2, 16) }

// scratch returns the room for the softmaxes of each block of keys.
func (a *attention) scratch() int {
	if !a.few {
		return 0
	}
	return a.Batch * a.KeyHeads * ceil(a.KeysInSight(a.Queries), keyBlock) * a.rows * a.softmaxStride() * 4
}

// partial returns the softmaxes for a block of keys. Heads count across batches.
func (a *attention) partial(t *Team, head, block int) softmaxes {
	n := a.rows * a.softmaxStride()
	data := tile.Slice[float32](unsafe.Add(t.scratch, (block*a.Batch*a.KeyHeads+head)*n*4), n)
	return softmaxes{floats{data, a.softmaxStride(), a.ValueWidth}}
}

func (a *attention) run(t *Team) {
	longest := 1
	for batch := range a.Batch {
		s := a.sight(t, batch)
		longest = max(longest, s.reach(a.Queries-1, s.firstKey(0), a.KeysInSight(a.Queries)))
	}
	heads, keyCost := a.Batch*a.KeyHeads, float64((a.band+4)*(a.Width+a.ValueWidth+32))/2
	if !a.few {
		t.share(a, heads*ceil(a.rows, a.band), keyCost*float64(min(longest, a.KeysInSight(a.band))))
		return
	}
	blocks := ceil(longest, keyBlock)
	t.share((*decodeBlocks)(a), blocks*heads, keyCost*float64(min(longest, keyBlock)))
	t.share((*decodeJoin)(a), heads, float64(blocks*a.rows*(a.ValueWidth+100)))
}

func (a *attention) do(t *Team, w *worker, first, end int) {
	bands, stride := ceil(a.rows, a.band), a.softmaxStride()
	state := softmaxes{floats{buffer[float32](w, forOutputs, a.band*stride), stride, a.ValueWidth}}
	var packed panels
	for unit := first; unit < end; unit++ {
		head, row := unit/bands, unit%bands*a.band
		if a.Paged() {
			head = a.neighboursFirst(head)
		}
		s, rows := a.sight(t, head/a.KeyHeads), min(a.band, a.rows-row)
		a.attend(w, &s, head%a.KeyHeads, row, rows, s.firstKey(row/a.group), a.Keys, state, &packed)
		a.finish(t, head, row, rows, state)
	}
}

// neighboursFirst reorders the key heads of all sequences. Neighbouring sequences may have the same pages, so a head
// is taken for a few of them in turn. Only a few, so that the next head finds the rest of their rows in the cache.
func (a *attention) neighboursFirst(head int) int {
	const few = 8
	first := head / (few * a.KeyHeads) * few
	sequences, i := min(few, a.Batch-first), head-first*a.KeyHeads
	return (first+i%sequences)*a.KeyHeads + i/sequences
}

// panels is the block of keys and values that a task packed last.
type panels struct {
	keys, values simd.Right
	from         keySource // zero if they were copied first, and so cannot be recognised
}

// keySource is some rows of K and V, where they lie in the operands.
type keySource struct {
	keys, values *float32
	n            int
}

// pack sets p to n keys and values from the first, unless it has those already.
func (p *panels) pack(w *worker, s *sight, keyHead, first, n int, seen []bool) {
	k, keysLie := s.readKeys(w, forKeys, &s.K, keyHead, first, n, s.Width, nil)
	v, valuesLie := s.readKeys(w, forValues, &s.V, keyHead, first, n, s.ValueWidth, seen)
	var from keySource
	if keysLie && valuesLie {
		if from = (keySource{&k.data[0], &v.data[0], n}); from == p.from {
			return
		}
	}
	p.from, p.keys = from, k.transposedRight(w, forKeyPanels, n)
	p.values = simd.PackRight(buffer[float32](w, forValuePanels, n*roundUp(v.width, simd.NR())), v.data, v.stride, 1, n, v.width)
}

// place returns the head and the query of one of a key head's rows.
func (a *attention) place(keyHead, row int) (head, query int) {
	if a.group == 1 {
		return keyHead, row
	}
	return keyHead*a.group + row%a.group, row / a.group
}

// queries returns a copy of so many of a key head's rows from the first.
func (a *attention) queries(w *worker, s *sight, keyHead, first, rows int) floats {
	if a.group == 1 {
		return copyRows(s.t, w, forQueries, &a.Q, s.batch, keyHead, first, rows, a.Width)
	}
	q := newFloats(w, forQueries, rows, a.Width)
	for i := range rows {
		head, query := a.place(keyHead, first+i)
		widenRows(s.t, q.from(i), &a.Q, indexOf(&a.Q, s.batch, head, query), 1)
	}
	return q
}

// attend sets state to the softmaxes of so many rows from the first, over the
// keys from lo to hi.
func (a *attention) attend(w *worker, s *sight, keyHead, first, rows, lo, hi int, state softmaxes, packed *panels) {
	clear(state.data[:rows*state.stride])
	for i := range rows {
		greatest, _ := state.stats(i)
		*greatest = minusInf
	}
	if s.length == 0 {
		return
	}
	q := a.queries(w, s, keyHead, first, rows)
	firstQuery, lastQuery, strip := first/a.group, (first+rows-1)/a.group, a.stripFor(rows)
	for key := lo; key < hi; key += keyBlock {
		keys := s.reach(lastQuery, key, keyBlock)
		if keys == 0 || s.t.stopped() {
			return
		}
		seen := s.seen(w, keyHead, firstQuery, lastQuery+1, key, keys)
		scores := newFloats(w, forScores, strip, keys)
		if a.few {
			s.dotKeys(w, scores, q, keyHead, rows, key)
			a.weigh(w, s, keyHead, first, rows, key, scores, state)
			s.addValues(w, state.floats, scores, keyHead, rows, key, seen)
			continue
		}

		packed.pack(w, s, keyHead, key, keys, seen)
		for top := 0; top < rows; top += strip {
			m := min(strip, rows-top)
			n := s.reach((first+top+m-1)/a.group, key, keys)
			if s.skip((first+top)/a.group, key, n) == n {
				continue
			}
			simd.Gemm(scores.data, scores.stride, q.from(top).left(), packed.keys, m, n, a.Width, false)
			a.weigh(w, s, keyHead, first+top, m, key, scores.narrowed(n), softmaxes{state.from(top)})
			simd.Gemm(state.from(top).data, state.stride, scores.left(), packed.values, m, a.ValueWidth, n, true)
		}
	}
}

// weigh turns the scores of so many rows from the first, for the keys from one
// on, into weights. It brings their softmaxes up to date but for adding the
// weighted values.
func (a *attention) weigh(w *worker, s *sight, keyHead, first, rows, key int, scores floats, state softmaxes) {
	peaks := buffer[float32](w, forRowScalars, rows)
	switch whole := s.seesAll(first/a.group, (first+rows-1)/a.group, key, scores.width); {
	case whole && !a.early:
		simd.MaxRows(peaks, scores.data, scores.stride, scores.width)
	case whole && a.group == 1 && s.onlyBiased():
		s.biasRows(w, peaks, scores, keyHead, first, key)
	default:
		for i := range rows {
			head, query := a.place(keyHead, first+i)
			s.modify(w, scores.row(i), scores.row(i), head, query, key)
		}
		simd.MaxRows(peaks, scores.data, scores.stride, scores.width)
	}
	for i, peak := range peaks {
		greatest, total := state.stats(i)
		if *greatest == minusInf {
			*greatest = peak
		} else {
			a.raise(state, i, peak)
		}
		if *greatest == minusInf {
			clear(scores.row(i))
		} else {
			*total += simd.ExpSum(scores.row(i), scores.row(i), *greatest, a.scale)
		}
	}
}

// raise makes softmax i relative to a score, if that is its greatest.
func (a *attention) raise(state softmaxes, i int, score float32) {
	greatest, total := state.stats(i)
	if score <= *greatest {
		return
	}
	if *greatest != minusInf {
		shrink := a.weight(*greatest, score)
		simd.MulScalar(state.row(i), state.row(i), shrink)
		*total *= shrink
	}
	*greatest = max(*greatest, score)
}

func (a *attention) weight(score, greatest float32) float32 {
	return float32(math.Exp(float64((score - greatest) * a.scale)))
}

// finish writes the results of so many rows from the first.
func (a *attention) finish(t *Team, batchHead, first, rows int, state softmaxes) {
	batch, keyHead := batchHead/a.KeyHeads, batchHead%a.KeyHeads
	biased := a.Biased()
	for i := range rows {
		head, query := a.place(keyHead, first+i)
		out := rowOf(t, &a.Out, batch, head, query, a.ValueWidth)
		logSum := element[float32](t, &a.LogSumExp, batch, head, query)
		greatest, total := state.stats(i)
		apart := float32(0) // what logSum leaves out
		if biased {
			apart = max(*greatest, -math.MaxFloat32)
			*a.maximum(t, batch, head, query) = apart
		}
		if *greatest == minusInf {
			clear(out)
			*logSum = minusInf
			continue
		}
		simd.MulScalar(out, state.row(i), 1 / *total)
		*logSum = float32(float64(*greatest-apart)*float64(a.scale) + math.Log(float64(*total)))
	}
}

// decodeBlocks is the first pass of split-K decoding.
type decodeBlocks attention

func (d *decodeBlocks) do(t *Team, w *worker, first, end int) {
	a := (*attention)(d)
	for unit := first; unit < end; unit++ {
		head, block := unit%(a.Batch*a.KeyHeads), unit/(a.Batch*a.KeyHeads)
		s := a.sight(t, head/a.KeyHeads)
		key := s.firstKey(0) + block*keyBlock
		a.attend(w, &s, head%a.KeyHeads, 0, a.rows, key, key+1, a.partial(t, head, block), nil)
	}
}

// decodeJoin is the second, which joins each row's softmaxes in order.
type decodeJoin attention

func (d *decodeJoin) do(t *Team, _ *worker, first, end int) {
	a := (*attention)(d)
	for head := first; head < end; head++ {
		s, state := a.sight(t, head/a.KeyHeads), a.partial(t, head, 0)
		for block := 1; block*keyBlock < s.reach(a.Queries-1, s.firstKey(0), a.Keys); block++ {
			next := a.partial(t, head, block)
			for i := range a.rows {
				greatest, total := state.stats(i)
				if score, more := next.stats(i); *score != minusInf {
					a.raise(state, i, *score)
					weight := a.weight(*score, *greatest)
					simd.Axpy(state.row(i), next.row(i), weight)
					*total += weight * *more
				}
			}
		}
		a.finish(t, head, 0, a.rows, state)
	}
}
