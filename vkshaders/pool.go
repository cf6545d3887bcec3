package vkshaders

import (
	"cmp"
	"slices"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/kernel"
	"github.com/reprise/reprise/vkshaders/shader"
)

// overbound reports whether some dispatch has more bindings than the device.
func (l *lowering) overbound() bool {
	return slices.ContainsFunc(l.launch.Dispatches, func(d shader.Dispatch) bool { return len(d.Bindings) > l.MaxStorageBuffers })
}

// lowerPooled lowers k with its n smallest operands side by side in scratch
// memory, where one binding covers them. They are copied there, and back.
func (l *lowering) lowerPooled(k *kernel.Kernel, n int) {
	pooled := ir.Axes(len(k.Operands))
	for i := range k.Values {
		// Decoders read quantised weights from the start of their operands.
		pooled = slices.DeleteFunc(pooled, func(operand int) bool { return slices.Contains(k.Values[i].Planes(), operand) })
	}
	slices.SortStableFunc(pooled, func(a, b int) int { return cmp.Compare(k.Operands[a].Bytes(), k.Operands[b].Bytes()) })
	pooled = pooled[:min(n, len(pooled))]
	offsets, bytes := map[int]int{}, 0
	for _, operand := range pooled {
		offsets[operand] = bytes
		bytes += roundUp(k.Operands[operand].Bytes(), 16)
	}
	pool := l.scratch(bytes)

	moved := *k
	moved.Values, moved.Stores = slices.Clone(k.Values), slices.Clone(k.Stores)
	for a, dt := range accesses(&moved) {
		if offset, ok := offsets[a.Operand]; ok {
			a.Operand = pool
			a.Index.Offset += offset / dt.Size()
		}
	}
	for _, operand := range pooled {
		if o := k.Operands[operand]; o.Read {
			l.copyWords(o.Bytes(), operand, 0, pool, offsets[operand])
		}
	}
	l.lowerPieces(&moved)
	for _, operand := range pooled {
		if o := k.Operands[operand]; o.Write {
			l.copyWords(o.Bytes(), pool, offsets[operand], operand, 0)
		}
	}
	l.regions, l.scratchUsed = l.regions[:pool], 0
}

// copyWords copies between two regions, at offsets in bytes.
func (l *lowering) copyWords(bytes, from, fromOffset, to, toOffset int) {
	at := func(region, offset int) kernel.Access {
		return kernel.Access{Operand: region, Index: kernel.Affine{Offset: offset / 4, Strides: []int{1}}}
	}
	k := &kernel.Kernel{
		Dims:   []kernel.Dim{{Size: ceilDiv(bytes, 4), Role: kernel.Row}},
		Values: []kernel.Value{{Op: ir.Load, DType: ir.Int32, Access: at(from, fromOffset)}},
		Stores: []kernel.Store{{Access: at(to, toOffset)}},
	}
	for _, piece := range l.pieces(k) {
		l.helperMap(piece)
	}
}
