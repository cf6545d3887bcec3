package nn

import (
	"cmp"
	"math"
	"slices"

	"github.com/reprise/reprise/tensor"
)

// LossOption is a setting of a loss.
type LossOption func(*lossOptions)

type lossOptions struct {
	unreduced bool
	ignored   *int
	smoothing float64

	classWeights, positive *tensor.Tensor
}

// Unreduced returns the loss of each label or target, in place of their mean.
func Unreduced() LossOption { return func(o *lossOptions) { o.unreduced = true } }

// IgnoreLabel gives [CrossEntropy] a label, such as padding's, that has no loss
// and does not count towards the mean. By default there is none.
func IgnoreLabel(label int) LossOption { return func(o *lossOptions) { o.ignored = &label } }

// LabelSmoothing has [CrossEntropy] spread a share of each label's probability
// evenly over all the classes.
func LabelSmoothing(share float64) LossOption { return func(o *lossOptions) { o.smoothing = share } }

// ClassWeights has [CrossEntropy] multiply each class's part of the loss by one of the floats
// [classes], which get no gradient. As in PyTorch, the mean over integer labels is then
// divided by the sum of their weights, and that over soft labels still by their number.
func ClassWeights(weights *tensor.Tensor) LossOption {
	return func(o *lossOptions) { o.classWeights = weights }
}

// CrossEntropy returns the mean of −log softmax(logits) at the labels. The logits
// are [..., classes], and the labels are integers [...]. A label that is not a
// class is an error. The mean of no losses, as when all are ignored, is 0.
//
// The labels may instead be soft: floats in the logits' shape, the probability of each class.
func CrossEntropy(logits, labels *tensor.Tensor, opts ...LossOption) *tensor.Tensor {
	settings := configured(lossOptions{}, opts)
	o := begin("CrossEntropy", logits, labels)
	o.Floats(o.In[0])
	last := o.Axis(-1, logits.Rank())
	classes, soft := logits.Dim(last), labels.DType().IsFloat() && o.In[0].Shape.Equal(o.In[1].Shape)
	switch weights := settings.classWeights; {
	case !soft && !o.In[0].Shape[:last].Equal(o.In[1].Shape):
		o.Failf("the labels must be %v, one for each row of logits, or floats in the logits' shape; the classes are on the last axis", logits.Shape()[:last])
	case soft && settings.ignored != nil:
		o.Failf("IgnoreLabel is for integer labels; a soft label of zeros has no loss")
	case weights != nil && (!weights.DType().IsFloat() || !slices.Equal(weights.Shape(), []int{classes})):
		o.Failf("the class weights are %v%v; they must be floats, one for each of the %d classes", weights.DType(), weights.Shape(), classes)
	case settings.positive != nil:
		o.Failf("PositiveWeight is for BinaryCrossEntropy; ClassWeights weighs classes")
	case classes == 0:
		o.Failf("there are no classes")
	case !(settings.smoothing >= 0 && settings.smoothing <= 1):
		o.Failf("the smoothing is %v; it must be from 0 to 1", settings.smoothing)
	case soft:
		targets := labels.Cast(tensor.Float32).Scale(1 - settings.smoothing).AddScalar(settings.smoothing / float64(classes))
		return settings.reduce(settings.softLosses(logits.Cast(tensor.Float32), targets)).Cast(logits.DType())
	}

	ignored := settings.ignores(labels)
	if ignored != nil {
		o = begin("CrossEntropy", logits, labels.MaskedFill(ignored, 0))
	}
	checked := o.end(o.Index(o.In[1], "label", classes)).Unsqueeze(last)
	losses := settings.labelLosses(logits.Cast(tensor.Float32), checked)
	if ignored != nil {
		losses = losses.MaskedFill(ignored, 0)
	}
	switch {
	case ignored == nil && settings.classWeights == nil:
		losses = settings.reduce(losses)
	case !settings.unreduced:
		losses = losses.Sum().Div(settings.counted(labels))
	}
	return losses.Cast(logits.DType())
}

// labelLosses returns the loss of each row, [...], given labels [..., 1] that are known to be in range.
func (o lossOptions) labelLosses(logits, labels *tensor.Tensor) *tensor.Tensor {
	if o.classWeights == nil {
		return crossEntropy(logits, labels, o.smoothing).Squeeze(-1)
	}
	losses := expectation(o.weights().Take(0, labels), crossEntropy(logits, labels, 0))
	if o.smoothing > 0 {
		losses = losses.Scale(1 - o.smoothing).Add(o.softLosses(logits, tensor.Scalar(o.smoothing/float64(logits.Dim(-1)))))
	}
	return losses
}

// softLosses returns the loss of each row, given probabilities that broadcast to the logits.
func (o lossOptions) softLosses(logits, targets *tensor.Tensor) *tensor.Tensor {
	if o.classWeights != nil {
		targets = targets.Mul(o.weights())
	}
	return expectation(targets, logits.LogSoftmax(-1).Neg())
}

func (o lossOptions) weights() *tensor.Tensor { return o.classWeights.Cast(tensor.Float32).StopGrad() }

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

// counted returns the number or the weight of the labels that a mean is over, or 1 if that is 0.
func (o lossOptions) counted(labels *tensor.Tensor) *tensor.Tensor {
	if o.classWeights != nil {
		ignored := cmp.Or(o.ignores(labels), tensor.Scalar(false))
		weights := rows("CrossEntropy", "label", o.weights().Reshape(-1, 1), labels.MaskedFill(ignored, 0))
		total := weights.Squeeze(-1).MaskedFill(ignored, 0).Sum()
		return total.MaskedFill(total.Equal(tensor.Zeros()), 1)
	}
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

func (o lossOptions) reduce(losses *tensor.Tensor) *tensor.Tensor {
	if o.unreduced {
		return losses
	}
	return losses.Sum().DivScalar(float64(max(losses.Len(), 1)))
}
