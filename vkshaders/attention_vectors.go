package vkshaders

import (
	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/kernel"
	"github.com/reprise/reprise/vkshaders/internal/arith"
	"github.com/reprise/reprise/vkshaders/internal/spirv"
)

// This file has how a tiled pass finds its rows and columns, and loads and stores their vectors.

// side is the rows or the columns of a tile.
type side struct {
	first, end value
	locate     func(index value) (head, position value)
}

// member is a query or a key. Those beyond a side's end repeat its last.
type member struct{ head, position, inside value }

func (s side) member(i value) member {
	i = s.first.Add(i)
	head, position := s.locate(i.Min(s.end.Sub(1)))
	return member{head, position, i.Less(s.end)}
}

func (w *tiledFlash) keyOf(key value) (head, position value) { return w.keyHead, key }

func (w *tiledFlash) ownSide(locate func(value) (head, position value)) side {
	return side{w.firstRow, w.num(w.d.owned), locate}
}

// row returns one of the invocation's rows.
func (w *tiledFlash) row(rows side, i int) member { return rows.member(w.team.Add(i * w.teams())) }

// stepOf returns the columns of one step.
func (w *tiledFlash) stepOf(first, end value, locate func(value) (head, position value)) side {
	return side{first, end.Min(first.Add(w.step)), locate}
}

func (w *flash) widthOf(v *kernel.View) int {
	switch a := w.spec; v {
	case &a.Q, &a.K, &a.DQ, &a.DK:
		return a.Width
	}
	return w.spec.ValueWidth
}

// mayBeUnseen reports whether a view may have NaN in a vector that is loaded and that no query sees.
// Without a mask or a bias, no key is loaded unless some query sees it.
func (w *flash) mayBeUnseen(v *kernel.View) bool {
	return w.spec.HasHoles() && (v == &w.spec.K || v == &w.spec.V)
}

// loadWords returns the stored words of run i of a vector whose start and width are whole runs of
// n elements. If the run may be past the width, it is zeros there.
func (w *tiledFlash) loadWords(v view, n int, start, i value, width int, ragged bool) value {
	t, first := wordsType(n*v.dtype.Size()/4), start.Shr(log2(n))
	if !ragged {
		return w.read(v.buffer, t, first.Add(i))
	}
	return i.Less(width/n).Select(w.read(v.buffer, t, first.Add(i.Min(width/n-1))), w.Zero(t))
}

// loadVec4 returns a vec4 of a vector, as float32s. If it may reach past the width, it has zeros there.
func (w *tiledFlash) loadVec4(v view, start, vec4 value, width int, ragged bool) value {
	if v.multiple%4 == 0 && width%4 == 0 {
		return widened(w.loadWords(v, 4, start, vec4, width, ragged), v.dtype, 0)
	}
	words := make([]value, 4)
	for c := range words {
		i := vec4.MulAdd(4, c)
		words[c] = i.Less(width).Select(w.loadFloats(v, 1, start.Add(i.Min(width-1))), 0)
	}
	return spirv.Vector(words...)
}

// loadRow returns every lanes-th vec4 of a row's vector, from the invocation's lane on.
func (w *tiledFlash) loadRow(of *kernel.View, row member) (vector []value) {
	start, width := w.address(of, row.head, row.position), w.widthOf(of)
	for u := range ceilDiv(width, 4*w.lanes) {
		vector = append(vector, floatsOf(w.loadVec4(w.d.views[of], start, w.lane.Add(u*w.lanes), width, width%(4*w.lanes) != 0))...)
	}
	return vector
}

// storeVec4 stores what is within the width of a vec4 of a row's vector, at an offset from the view.
func (w *tiledFlash) storeVec4(of *kernel.View, offset value, row member, vec4 value, floats []value) {
	v, start, width := w.d.views[of], w.address(of, row.head, row.position).Add(offset), w.widthOf(of)
	n := 1
	if v.multiple%4 == 0 && width%4 == 0 {
		n = 4
	}
	for e := 0; e < 4; e += n {
		i := vec4.MulAdd(4, e)
		w.If(w.needed.And(row.inside).And(i.Less(width)), func() { w.write(v.buffer, start.Add(i).Shr(log2(n)), wordsOf(floats[e:e+n])) })
	}
}

func (w *tiledFlash) storeScalar(of *kernel.View, offset value, row member, x value) {
	at := w.address(of, row.head, row.position).Add(offset)
	w.If(w.needed.And(row.inside).And(w.lane.Equal(0)), func() { w.write(w.d.views[of].buffer, at, x.Bits()) })
}

func floatsOf(words value) []value {
	floats := make([]value, words.Type().Words())
	for i := range floats {
		floats[i] = words.At(i).AsFloat()
	}
	return floats
}

func wordsOf(floats []value) value {
	words := make([]value, len(floats))
	for i, x := range floats {
		words[i] = x.Bits()
	}
	return spirv.Vector(words...)
}

// widened returns vec4 i of some words of floats of a type, as the bits of float32s.
func widened(words value, dt ir.DType, i int) value {
	if dt == ir.Float32 {
		return words
	}
	floats := make([]value, 4)
	for c := range floats {
		if word := words.At(2*i + c/2); dt == ir.Float16 {
			floats[c] = arith.HalfAt(word, c%2)
		} else {
			floats[c] = arith.Cast(word.Shr(c%2*16), dt, ir.Float32)
		}
	}
	return wordsOf(floats)
}
