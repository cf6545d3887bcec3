package graph

import (
	"slices"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/kernel"
)

// convolve turns a matmul by the windows of an image into a convolution, where the
// device has a better algorithm for one than an implicit GEMM. That changes the bits,
// so this pass runs first: it sees the views as one op recorded them, which is the same in every mode.
func convolve(p *planner) error {
	has := p.opts.Target.Convolves
	if has == nil || !p.has(func(n *ir.Node) bool { return n.Op == ir.Window }) {
		return nil
	}
	p.rewrite(func(n *ir.Node) *ir.Node {
		if n.Op != ir.MatMul || n.DType != ir.Float32 || n.IsHalfMatMul() || n.Rounding() != ir.NoRounding || n.Len() == 0 || n.In[1].Len() == 0 {
			return n
		}
		for _, match := range []func(*ir.Node) *ir.Node{asConvolve, asConvolveGrad} {
			if m := match(n); m != nil && has(m.Convolution()) {
				return m.Reshape(n.Shape...)
			}
		}
		return n
	})
	return nil
}

// asConvolve matches weights [batch, groups, out, in·taps], which are the same
// all over the batch, times windows [batch, groups, in·taps, positions]. It returns nil for any other matmul.
func asConvolve(n *ir.Node) *ir.Node {
	c, x := unfolded(n.In[1], []int{0, 1, 3, 2}, []int{0, 1, 4, 5, 2, 3})
	if x == nil || !setChannels(&c, x, n, n.In[1].Shape) || n.In[1].Shape[len(n.Shape)-1] != c.Rows.Windows*c.Cols.Windows {
		return nil
	}
	w := n.In[0]
	if c.Batch > 1 {
		if w.Op != ir.Broadcast || len(w.Shape) != 4 || !w.In[0].Shape.Equal(w.Shape.With(0, 1)) || w.Shape[0] != c.Batch {
			return nil
		}
		w = w.In[0]
	}
	_, weights, _ := c.Shapes()
	return ir.NewConvolution(c, w.Reshape(weights...), x)
}

// asConvolveGrad matches the output's gradient [groups, out, batch·positions] times the
// transpose of windows [groups, in·taps, batch·positions].
func asConvolveGrad(n *ir.Node) *ir.Node {
	turned := withoutReshapes(n.In[1])
	if turned.Op != ir.Permute || !slices.Equal(turned.Permutation(), []int{0, 2, 1}) ||
		!turned.Shape[1:].Equal(n.In[1].Shape[len(n.Shape)-2:]) {
		return nil
	}
	c, x := unfolded(turned.In[0], []int{1, 3, 0, 2}, []int{1, 4, 5, 0, 2, 3})
	if x == nil || !setChannels(&c, x, n, turned.In[0].Shape) || turned.Shape[1] != c.Batch*c.Rows.Windows*c.Cols.Windows {
		return nil
	}
	c.Grad = true
	return ir.NewConvolution(c, n.In[0].Reshape(c.Groups*c.Out, c.Batch, c.Rows.Windows, c.Cols.Windows).Swap(0, 1), x)
}

// setChannels completes c from a matmul and its matrices of x's windows, which have channels
// and taps down their rows. It reports whether those are whole channels.
func setChannels(c *ir.Convolution, x, product *ir.Node, windows ir.Shape) bool {
	rows, taps := windows[len(windows)-2], c.Rows.Taps*c.Cols.Taps
	if rows%taps != 0 || x.Shape[1]%(rows/taps) != 0 {
		return false
	}
	c.In, c.Out = rows/taps, product.Shape[len(product.Shape)-2]
	c.Groups = x.Shape[1] / c.In
	return true
}

// unfolded matches the windows along one or two spatial axes, permuted into the order
// that is given for that many. It returns their geometry, and the input as an image without its padding, or nil.
func unfolded(n *ir.Node, orders ...[]int) (c ir.Convolution, x *ir.Node) {
	if n = withoutReshapes(n); n.Op != ir.Permute {
		return c, nil
	}
	spatial := 1 + slices.IndexFunc(orders, func(order []int) bool { return slices.Equal(order, n.Permutation()) })
	if spatial == 0 {
		return c, nil
	}
	c.Rows = ir.ConvolutionAxis{Length: 1, Windows: 1, Taps: 1, Stride: 1, Dilation: 1}
	axes := []*ir.ConvolutionAxis{&c.Rows, &c.Cols}[2-spatial:]
	operand := func(n *ir.Node) *ir.Node {
		for n = n.In[0]; n.Op == ir.Reshape && n.Shape.Equal(n.In[0].Shape); {
			n = n.In[0]
		}
		return n
	}
	for i, a := range slices.Backward(axes) {
		if n = operand(n); n.Op != ir.Window || n.Axis() != 2+i {
			return c, nil
		}
		*a = ir.ConvolutionAxis{Windows: n.Shape[2+i], Taps: n.Shape[len(n.Shape)-1], Stride: n.Step(), Dilation: n.Dilation()}
	}
	for n = operand(n); n.Op == ir.Pad && n.Axis() >= 2 && n.In[0].Len() > 0; n = operand(n) {
		axes[n.Axis()-2].Padding += n.Start()
	}
	for i, a := range axes {
		a.Length = n.Shape[2+i]
	}
	c.Batch = n.Shape[0]
	return c, n.Reshape(c.Batch, n.Shape[1], c.Rows.Length, c.Cols.Length)
}

// The axes of a convolution's kernel.
const (
	alongBatch = iota
	alongGroups
	alongOut
	alongIn
	alongRowTaps
	alongColTaps
	alongRows
	alongCols
)

// convolutionAxes returns those of the implicit GEMM that c is.
func convolutionAxes(c ir.Convolution) []axis {
	batch, taps, windows := kernel.Batch, kernel.K, kernel.Col
	if c.Grad {
		batch, taps, windows = kernel.K, kernel.Col, kernel.K
	}
	return []axis{
		alongBatch: {batch, []int{c.Batch}}, alongGroups: {kernel.Batch, []int{c.Groups}},
		alongOut: {kernel.Row, []int{c.Out}}, alongIn: {taps, []int{c.In}},
		alongRowTaps: {taps, []int{c.Rows.Taps}}, alongColTaps: {taps, []int{c.Cols.Taps}},
		alongRows: {windows, []int{c.Rows.Windows}}, alongCols: {windows, []int{c.Cols.Windows}},
	}
}

// convolution is root for a Convolve or a ConvolveGrad, over the axes of convolutionAxes.
func (b *builder) convolution(n *ir.Node, p position, store *kernel.Store) {
	c := n.Convolution()
	inputShape, weightShape, outputShape := c.Shapes()
	in, out := plus(p.at[alongIn], c.In, p.at[alongGroups]), plus(p.at[alongOut], c.Out, p.at[alongGroups])
	place := func(a ir.ConvolutionAxis, window, tap int) kernel.Affine {
		return shifted(plus(plus(b.zero(), a.Stride, p.at[window]), a.Dilation, p.at[tap]), -a.Padding)
	}
	row, col := place(c.Rows, alongRows, alongRowTaps), place(c.Cols, alongCols, alongColTaps)
	input := kernel.Access{
		Index:  b.linear(inputShape, []kernel.Affine{p.at[alongBatch], in, row, col}),
		Bounds: []kernel.Bound{{Index: row, Limit: c.Rows.Length}, {Index: col, Limit: c.Cols.Length}},
	}
	first := b.linear(weightShape, []kernel.Affine{out, p.at[alongIn], p.at[alongRowTaps], p.at[alongColTaps]})
	store.Index = b.linear(outputShape, []kernel.Affine{p.at[alongBatch], out, p.at[alongRows], p.at[alongCols]})
	if c.Grad {
		first, store.Index = store.Index, first
	}
	b.Kind, b.Convolution = kernel.MatMul, &c
	store.Value = b.op(ir.MatMul, n.DType, b.load(b.inMemory(n.In[0]), kernel.Access{Index: first}), b.load(b.inMemory(n.In[1]), input))
}
