package nn

import (
	"slices"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/internal/exec"
	"github.com/reprise/reprise/internal/trace"
	"github.com/reprise/reprise/internal/tree"
	"github.com/reprise/reprise/tensor"
)

const (
	// logitsAtOnce is about how many logits a chunk has: 128 MiB of float32.
	logitsAtOnce = 1 << 25

	// chunkUnit divides the rows of every chunk but the last, so that they fill a GEMM's tiles.
	chunkUnit = 64

	// rowLossScale is the most by which mixed precision scales a row's gradient within a
	// chunk. It lifts a probability of one in four million to a normal float16.
	rowLossScale = 256.0
)

// Head is a layer that maps hidden states [..., width] to logits [..., classes], such
// as a [Linear] or a language model's output layer. It must treat each row alone.
type Head interface {
	Forward(s *tensor.Scope, hidden *tensor.Tensor) *tensor.Tensor
}

// ChunkedCrossEntropy returns the [CrossEntropy] of head.Forward(s, hidden), but holds
// the logits of only a few hundred rows at a time, for the loss and for its gradients.
// Where all the logits take under 128 MiB, it is CrossEntropy itself. The labels are integers.
//
// Each chunk's gradients are made along with its loss, so it multiplies no more than
// CrossEntropy does. With [Unreduced], or a head that uses tensors or variables besides
// its [Variables], a gradient computes the logits a second time.
func ChunkedCrossEntropy(s *tensor.Scope, head Head, hidden, labels *tensor.Tensor, opts ...LossOption) *tensor.Tensor {
	return chunkedCrossEntropy(s, head, hidden, labels, logitsAtOnce, opts)
}

func chunkedCrossEntropy(s *tensor.Scope, head Head, hidden, labels *tensor.Tensor, atOnce int, opts []LossOption) *tensor.Tensor {
	o := begin("ChunkedCrossEntropy", hidden, labels)
	o.Floats(o.In[0])
	last := o.Axis(-1, hidden.Rank())
	if head == nil {
		o.Failf("the head is nil; give it the layer that makes the logits")
	}
	if !o.In[0].Shape[:last].Equal(o.In[1].Shape) {
		o.Failf("the labels must be %v, one for each row of hidden states", hidden.Shape()[:last])
	}
	rows, width := labels.Len(), hidden.Dim(last)
	found, _ := tree.Variables(head) // if some are hidden from it, the chunks are recomputed
	for _, v := range found {        // ranks must gather sharded weights alike, however many chunks each has
		if v := (*exec.Variable)(v.Variable); v.Spread() == exec.Sharded {
			_, err := (*trace.Scope)(s).Hold(v)
			trace.Must("ChunkedCrossEntropy", err)
		}
	}
	start := ir.NextID()
	trial := head.Forward(s, tensor.Full(hidden.DType(), 0, 1, width)) // one row, to learn the classes and the weights

	// Each chunk reads the whole weight, and adds to the whole of its gradient. A wide
	// layer has more rows in a chunk, so that these stay a small part of the work.
	most := max(atOnce/max(trial.Dim(-1), 1), width/4, chunkUnit)
	if rows <= most {
		return CrossEntropy(head.Forward(s, hidden), labels, opts...)
	}
	c := chunked{s: s, head: head, labels: labels.Reshape(rows), opts: append(slices.Clip(opts), Unreduced())}
	c.size = ceilDiv(ceilDiv(rows, ceilDiv(rows, most)), chunkUnit) * chunkUnit
	hidden = hidden.Reshape(rows, width)

	settings := configured(lossOptions{}, opts)
	if settings.unreduced { // each row may get a gradient of its own, which is not known yet
		return c.checkpointed(hidden).Reshape(labels.Shape()...).Cast(trial.DType())
	}
	var weights []*tensor.Tensor
	for _, v := range found {
		if v.Variable.DType().IsFloat() {
			weights = append(weights, v.Variable.Get(s))
		}
	}
	if !dependsOnlyOn(trial, weights, start) {
		return c.checkpointed(hidden).Sum().Div(settings.counted(labels)).Cast(trial.DType())
	}
	return c.withGradients(hidden, weights, settings.counted(labels)).Cast(trial.DType())
}

// dependsOnlyOn reports whether a gradient of y can reach no variable but the weights, and
// no other node that is older than the ID start.
func dependsOnlyOn(y *tensor.Tensor, weights []*tensor.Tensor, start int) bool {
	o := begin("ChunkedCrossEntropy", append(slices.Clip(weights), y)...)
	known := o.In[:len(weights)]
	outside := func(n *ir.Node) bool { return n.ID < start || n.Op == ir.Param }
	reached := ir.Reach(o.In[len(weights):], func(n *ir.Node) []*ir.Node {
		switch {
		case outside(n):
			return nil
		case n.Op == ir.Call: // which has no type of its own
			return n.In
		}
		return n.Differentiable()
	})
	return !slices.ContainsFunc(reached, func(n *ir.Node) bool { return outside(n) && n.DType.IsFloat() && !slices.Contains(known, n) })
}

// chunked is a cross-entropy whose rows are taken some at a time.
type chunked struct {
	s      *tensor.Scope
	head   Head
	labels *tensor.Tensor // [rows]
	opts   []LossOption
	size   int // the rows of a chunk
}

// each returns the losses of all rows, given a function for those of one chunk.
func (c chunked) each(hidden *tensor.Tensor, losses func(x, labels *tensor.Tensor) *tensor.Tensor) *tensor.Tensor {
	var parts []*tensor.Tensor
	for start := 0; start < hidden.Dim(0); start += c.size {
		end := min(start+c.size, hidden.Dim(0))
		parts = append(parts, losses(hidden.Slice(0, start, end), c.labels.Slice(0, start, end)))
	}
	return tensor.Concat(0, parts...)
}

func (c chunked) losses(x, labels *tensor.Tensor) *tensor.Tensor {
	return CrossEntropy(c.head.Forward(c.s, x).Cast(tensor.Float32), labels, c.opts...)
}

// checkpointed returns each row's loss, with a checkpoint region around each chunk.
func (c chunked) checkpointed(hidden *tensor.Tensor) *tensor.Tensor {
	return c.each(hidden, func(x, labels *tensor.Tensor) (losses *tensor.Tensor) {
		(*trace.Scope)(c.s).Checkpoint(nil, func() { losses = c.losses(x, labels) })
		return losses
	})
}

// withGradients returns the sum of the losses over count. It records each chunk's
// gradients straight after its loss, and the result's rule only scales them. Those
// that go unused, as a frozen weight's does, are never computed.
func (c chunked) withGradients(hidden *tensor.Tensor, weights []*tensor.Tensor, count *tensor.Tensor) *tensor.Tensor {
	inputs := append([]*tensor.Tensor{hidden}, weights...)

	// A chunk's gradient must end at the hidden states, even if a tied weight went into
	// them too. A later gradient of that gradient must pass through.
	recorded := false
	gated := tensor.WithGrad(hidden, func(g, _ *tensor.Tensor, _ []*tensor.Tensor) []*tensor.Tensor {
		if !recorded {
			g = nil
		}
		return []*tensor.Tensor{g}
	}, hidden)

	scale := c.rowScale(count)
	var byRows []*tensor.Tensor
	totals := make([]*tensor.Tensor, len(inputs))
	loss := c.each(gated, func(x, labels *tensor.Tensor) *tensor.Tensor {
		losses := c.losses(x, labels)
		grads := tensor.Grad(losses.Sum().Mul(scale), append([]*tensor.Tensor{x}, inputs[1:]...)...)
		if grads[0] == nil {
			grads[0] = tensor.FullLike(x, 0)
		}
		byRows = append(byRows, grads[0])
		for i := 1; i < len(grads); i++ {
			totals[i] = addWide(totals[i], grads[i])
		}
		return losses
	}).Sum().Div(count)
	totals[0], recorded = tensor.Concat(0, byRows...), true

	// The rule's operands are the inputs that have gradients, then those, then their divisor.
	var by, grads []*tensor.Tensor
	for i, total := range totals {
		if total != nil {
			by, grads = append(by, inputs[i]), append(grads, total)
		}
	}
	return tensor.WithGrad(loss, func(g, _ *tensor.Tensor, in []*tensor.Tensor) []*tensor.Tensor {
		n, scaled := len(in)/2, make([]*tensor.Tensor, len(in))
		for i, total := range in[n : 2*n] {
			scaled[i] = total.Cast(tensor.Float32).Mul(g.Div(in[2*n])).Cast(in[i].DType())
		}
		return scaled
	}, slices.Concat(by, grads, []*tensor.Tensor{scale.Mul(count)})...)
}

// rowScale returns the factor by which a chunk's gradients are too large. In mixed
// precision it follows the loss scale down, so that an overflow is cured as any other is.
func (c chunked) rowScale(count *tensor.Tensor) *tensor.Tensor {
	switch body := (*trace.Scope)(c.s).Body(); {
	case body.LossScale() != nil:
		return (*tensor.Variable)(body.LossScale()).Get(c.s).StopGrad().Div(count).Minimum(tensor.Scalar(rowLossScale))
	case body.HalfMatMuls():
		return tensor.Scalar(rowLossScale)
	}
	return tensor.Ones()
}

// addWide returns total + x in float32. Either may be nil.
func addWide(total, x *tensor.Tensor) *tensor.Tensor {
	switch {
	case x == nil:
		return total
	case total == nil:
		return x.Cast(tensor.Float32)
	}
	return total.Add(x.Cast(tensor.Float32))
}

func ceilDiv(a, b int) int { return (a + b - 1) / b }
