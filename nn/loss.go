package nn

import (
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

	var ignored *tensor.Tensor
	if settings.ignored != nil {
		wide := labels
		if labels.DType() == tensor.Uint8 { // which cannot hold −100
			wide = labels.Cast(tensor.Int32)
		}
		ignored = wide.Equal(tensor.FullLike(wide, float64(*settings.ignored)))
		o = begin("CrossEntropy", logits, labels.MaskedFill(ignored, 0))
	}
	checked := o.end(o.Index(o.In[1], "label", classes)).Unsqueeze(last)
	losses := crossEntropy(logits.Cast(tensor.Float32), checked, settings.smoothing).Squeeze(last)
	if ignored == nil {
		return settings.reduce(losses).Cast(logits.DType())
	}
	if losses = losses.MaskedFill(ignored, 0); !settings.unreduced {
		losses = losses.Sum().Div(ignored.Not().Cast(tensor.Float32).Sum().Maximum(tensor.Ones()))
	}
	return losses.Cast(logits.DType())
}

// crossEntropy returns the loss of each row of logits, given labels [..., 1]
// that are known to be in range.
func crossEntropy(logits, labels *tensor.Tensor, smoothing float64) *tensor.Tensor {
	o := begin("CrossEntropy", logits, labels)
	classes := logits.Dim(-1)
	top := func(x *tensor.Tensor) *tensor.Tensor { return x.MaxKeep(-1).StopGrad() }
	shifted := logits.Sub(top(logits))
	expected := o.end(o.In[0].Gather(logits.Rank()-1, o.In[1])).Sub(top(logits))
	if smoothing > 0 {
		expected = expected.Scale(1 - smoothing).Add(shifted.MeanKeep(-1).Scale(smoothing))
	}
	rule := func(g, _ *tensor.Tensor, in []*tensor.Tensor) []*tensor.Tensor {
		e := in[0].Sub(top(in[0])).Exp()
		floor := smoothing / float64(classes)
		target := tensor.Where(tensor.Arange(classes).Equal(in[1]), tensor.Scalar(1-smoothing+floor), tensor.Scalar(floor))
		return []*tensor.Tensor{e.Mul(e.SumKeep(-1).Reciprocal()).Sub(target).Mul(g), nil}
	}
	return tensor.WithGrad(shifted.Exp().SumKeep(-1).Log().Sub(expected), rule, logits, labels)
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
