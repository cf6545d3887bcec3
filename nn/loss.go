package nn

import (
	"math"
	"slices"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/tensor"
)

// LossOption is a setting of a loss.
type LossOption func(*lossOptions)

type lossOptions struct {
	unreduced bool
	ignored   *int
	smoothing float64
}

// Unreduced returns the loss of each label or target, in place of their mean.
func Unreduced() LossOption { return func(o *lossOptions) { o.unreduced = true } }

// IgnoreLabel gives [CrossEntropy] a label, such as padding's, that has no loss
// and does not count towards the mean. By default there is none.
func IgnoreLabel(label int) LossOption { return func(o *lossOptions) { o.ignored = &label } }

// LabelSmoothing has [CrossEntropy] spread a share of each label's probability
// evenly over all the classes.
func LabelSmoothing(share float64) LossOption { return func(o *lossOptions) { o.smoothing = share } }

// CrossEntropy returns the mean of −log softmax(logits) at the labels. The logits
// are [..., classes], and the labels are integers [...]. A label that is not a
// class is an error. The mean of no losses, as when all are ignored, is 0.
func CrossEntropy(logits, labels *tensor.Tensor, opts ...LossOption) *tensor.Tensor {
	settings := configured(lossOptions{}, opts)
	o := begin("CrossEntropy", logits, labels)
	o.Floats(o.In[0])
	last := o.Axis(-1, logits.Rank())
	classes := logits.Dim(last)
	switch {
	case !o.In[0].Shape[:last].Equal(o.In[1].Shape):
		o.Failf("the labels must be %v, one for each row of logits; the classes are on the last axis", logits.Shape()[:last])
	case classes == 0:
		o.Failf("there are no classes")
	case !(settings.smoothing >= 0 && settings.smoothing <= 1):
		o.Failf("the smoothing is %v; it must be from 0 to 1", settings.smoothing)
	}

	ignored := settings.ignores(labels)
	if ignored != nil {
		o = begin("CrossEntropy", logits, labels.MaskedFill(ignored, 0))
	}
	checked := o.end(o.Index(o.In[1], "label", classes)).Unsqueeze(last)
	losses := crossEntropy(logits.Cast(tensor.Float32), checked, settings.smoothing).Squeeze(last)
	if ignored == nil {
		return settings.reduce(losses).Cast(logits.DType())
	}
	if losses = losses.MaskedFill(ignored, 0); !settings.unreduced {
		losses = losses.Sum().Div(settings.counted(labels))
	}
	return losses.Cast(logits.DType())
}

// ignores returns which labels are ignored, or nil if there is no such option.
func (o lossOptions) ignores(labels *tensor.Tensor) *tensor.Tensor {
	if o.ignored == nil {
		return nil
	}
	if dt := labels.DType(); dt.IsInt() && dt != tensor.Int32 { // it may not hold the label, such as −100
		labels = labels.Cast(tensor.Int64)
	}
	return labels.Equal(tensor.FullLike(labels, float64(*o.ignored)))
}

// counted returns the number of labels that a mean is over, or 1 if there are none.
func (o lossOptions) counted(labels *tensor.Tensor) *tensor.Tensor {
	if o.ignored == nil {
		return tensor.Scalar(float64(max(labels.Len(), 1)))
	}
	return o.ignores(labels).Not().Cast(tensor.Float32).Sum().Maximum(tensor.Ones())
}

// crossEntropy returns the loss of each row of logits, given labels [..., 1]
// that are known to be in range.
func crossEntropy(logits, labels *tensor.Tensor, smoothing float64) *tensor.Tensor {
	o := begin("CrossEntropy", logits, labels)
	classes := logits.Dim(-1)
	sums := sumsOf(logits, smoothing > 0)
	expected := o.end(o.In[0].Gather(logits.Rank()-1, o.In[1])).Sub(sums.top)
	if smoothing > 0 {
		expected = expected.Scale(1 - smoothing).Add(sums.shifted.DivScalar(float64(classes)).Scale(smoothing))
	}
	rule := func(g, _ *tensor.Tensor, in []*tensor.Tensor) []*tensor.Tensor {
		sums, floor := sumsOf(in[0], false), smoothing/float64(classes)
		target := tensor.Where(tensor.Arange(classes).Equal(in[1]), tensor.Scalar(1-smoothing+floor), tensor.Scalar(floor))
		return []*tensor.Tensor{in[0].Sub(sums.top).Exp().Mul(sums.exps.Reciprocal()).Sub(target).Mul(g), nil}
	}
	return tensor.WithGrad(sums.exps.Log().Sub(expected), rule, logits, labels)
}

// rowSums is what a cross-entropy needs of each row of logits x. Each is [..., 1].
type rowSums struct {
	top     *tensor.Tensor // max x, which has no gradient
	exps    *tensor.Tensor // Σ exp(x − top)
	shifted *tensor.Tensor // Σ (x − top), or nil
}

const (
	// longRow is the most logits that a GPU keeps in registers between finding their
	// maximum and summing them. A longer row would be read from memory twice.
	longRow = 4096

	// rowBlock is the length of the blocks in which a longer one is summed.
	rowBlock = 1024
)

// sumsOf reads x once. In a long row, each block is summed about its own maximum, and
// the blocks' sums are then brought to the row's, as in an online softmax.
func sumsOf(x *tensor.Tensor, shifted bool) rowSums {
	classes := x.Dim(-1)
	if classes <= longRow {
		return sumsAbout(x, x.MaxKeep(-1), shifted)
	}
	var tops, exps, shifts, lengths []*tensor.Tensor
	rows, whole := x.Shape()[:x.Rank()-1], classes/rowBlock*rowBlock
	for _, part := range x.Split(-1, whole, classes-whole) {
		if part.Dim(-1) == 0 {
			continue
		}
		length := min(part.Dim(-1), rowBlock)
		blocks := part.Reshape(slices.Concat(rows, []int{part.Dim(-1) / length, length})...)
		// A block of masked classes, all −Inf, must sum to 0 and not to NaN.
		sums := sumsAbout(blocks, blocks.MaxKeep(-1).Maximum(tensor.Scalar(-math.MaxFloat32)), shifted)
		tops, exps = append(tops, sums.top.Squeeze(-1)), append(exps, sums.exps.Squeeze(-1))
		if shifted {
			shifts = append(shifts, sums.shifted.Squeeze(-1))
			lengths = append(lengths, tensor.Full(tensor.Float32, float64(length), blocks.Dim(-2)))
		}
	}
	top := tensor.Concat(-1, tops...)
	sums := rowSums{top: top.MaxKeep(-1)}
	below := top.Sub(sums.top)
	sums.exps = tensor.Concat(-1, exps...).Mul(below.Exp()).SumKeep(-1)
	if shifted {
		sums.shifted = tensor.Concat(-1, shifts...).Add(below.Mul(tensor.Concat(0, lengths...))).SumKeep(-1)
	}
	return sums
}

func sumsAbout(x, top *tensor.Tensor, shifted bool) rowSums {
	sums := rowSums{top: top.StopGrad()}
	x = x.Sub(sums.top)
	if sums.exps = x.Exp().SumKeep(-1); shifted {
		sums.shifted = x.SumKeep(-1)
	}
	return sums
}

// MSE returns the mean of (predictions − targets)². The two must have one
// shape, since broadcasting here is nearly always a mistake.
func MSE(predictions, targets *tensor.Tensor, opts ...LossOption) *tensor.Tensor {
	return elementwiseLoss("MSE", predictions, targets, opts, func(x, y *tensor.Tensor) *tensor.Tensor {
		return x.Sub(y).Square()
	})
}

// BinaryCrossEntropy returns the mean cross-entropy of sigmoid(logits) with
// targets of the same shape, which are probabilities. It does not overflow.
func BinaryCrossEntropy(logits, targets *tensor.Tensor, opts ...LossOption) *tensor.Tensor {
	rule := func(g, _ *tensor.Tensor, in []*tensor.Tensor) []*tensor.Tensor {
		return []*tensor.Tensor{g.Mul(in[0].Sigmoid().Sub(in[1])), g.Mul(in[0]).Neg()}
	}
	return elementwiseLoss("BinaryCrossEntropy", logits, targets, opts, func(x, y *tensor.Tensor) *tensor.Tensor {
		return tensor.WithGrad(x.ReLU().Sub(x.Mul(y)).Add(x.Abs().Neg().Exp().Log1p()), rule, x, y)
	})
}

func elementwiseLoss(name string, x, y *tensor.Tensor, opts []LossOption, loss func(x, y *tensor.Tensor) *tensor.Tensor) *tensor.Tensor {
	settings := configured(lossOptions{}, opts)
	o := begin(name, x, y)
	o.Floats(o.In...)
	switch {
	case !ir.Shape(x.Shape()).Equal(y.Shape()):
		o.Failf("the shapes must be the same; Reshape one of them")
	case settings.ignored != nil || settings.smoothing != 0:
		o.Failf("IgnoreLabel and LabelSmoothing are for CrossEntropy")
	}
	return settings.reduce(loss(x.Cast(tensor.Float32), y.Cast(tensor.Float32))).Cast(x.DType())
}

func (o lossOptions) reduce(losses *tensor.Tensor) *tensor.Tensor {
	if o.unreduced {
		return losses
	}
	return losses.Sum().DivScalar(float64(max(losses.Len(), 1)))
}
