package graph

import (
	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/kernel"
)

// attention returns the task for an Attention or AttentionGrad node.
func (l *lowering) attention(n *ir.Node) *task {
	args := n.AttentionArgs()
	a := attentionSpec(args)
	a.Half = args.Precision == ir.HalfAttention ||
		args.Precision == ir.HalfCacheAttention && n.Op == ir.Attention && args.K.DType == ir.Float16 && args.V.DType == ir.Float16
	t := &task{Kernel: kernel.Kernel{Kind: kernel.Attention, Attention: a}}
	shapes := n.ResultShapes()
	if n.Op == ir.AttentionGrad {
		t.Kind = kernel.AttentionGrad
	}
	if len(shapes) > 3 && l.byTuple[n][3] != nil {
		a.DBiasShape = [4]int(shapes[3])
	}
	read, written := a.Views(t.Kind)
	for i, view := range read {
		*view = l.view(t, n.In[i], a.HasVectors(view))
	}
	for i, view := range written {
		b := l.byTuple[n][i]
		if b == nil { // nothing reads it, but the kernel writes it
			b = l.newBuffer(ir.Float32, shapes[i].Len())
		}
		view.Operand = b.id
		copy(view.Strides[:], shapes[i].Strides())
	}
	// These nodes have positions before heads; the spec has heads first.
	for _, view := range []*kernel.View{&a.Out, &a.DOut, &a.DQ, &a.DK, &a.DV} {
		view.Strides[1], view.Strides[2] = view.Strides[2], view.Strides[1]
	}
	l.findOperands(t)
	return t
}

// view returns n as a strided array in memory, storing it if it is not one. If it
// is of vectors, its last axis must be contiguous.
func (l *lowering) view(t *task, n *ir.Node, vectors bool) kernel.View {
	if n.Op == ir.Const && !vectors {
		data := ir.NewBytes(n.DType.Size())
		n.DType.Put(data, 0, n.Value)
		b := l.newBuffer(n.DType, 1)
		l.addConstant(b, &data)
		return kernel.View{Operand: b.id, DType: n.DType}
	}
	b, p := l.newBuilder(rowAxes(n.Shape))
	v := b.value(n, p)
	if !b.failed() {
		load := b.table.values[v]
		view := kernel.View{Operand: load.Operand, Offset: load.Index.Offset, DType: n.DType}
		copy(view.Strides[:], load.Index.Strides)
		if vectors && n.Shape[3] == 1 {
			view.Strides[3] = 1
		}
		if load.Op == ir.Load && load.Bounds == nil && load.Dynamic.Limit == 0 && (!vectors || view.Strides[3] == 1) {
			t.recalls = append(t.recalls, b.recalls...)
			return view
		}
	}
	l.stored[n.ID] = true
	return l.view(t, n, vectors)
}
