package nn

import (
	"math"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/tensor"
)

// PositiveWeight has [BinaryCrossEntropy] multiply the loss of positive targets by floats
// that broadcast to the logits, such as one for each class. They get no gradient.
func PositiveWeight(weight *tensor.Tensor) LossOption {
	return func(o *lossOptions) { o.positive = weight }
}

// MSE returns the mean of (predictions − targets)². The two must have one
// shape, since broadcasting here is nearly always a mistake.
func MSE(predictions, targets *tensor.Tensor, opts ...LossOption) *tensor.Tensor {
	return begin("MSE", predictions, targets).pairLoss(configured(lossOptions{}, opts), func(x, y *tensor.Tensor) *tensor.Tensor {
		return x.Sub(y).Square()
	})
}

// L1 is as [MSE], with |predictions − targets|.
func L1(predictions, targets *tensor.Tensor, opts ...LossOption) *tensor.Tensor {
	return begin("L1", predictions, targets).pairLoss(configured(lossOptions{}, opts), func(x, y *tensor.Tensor) *tensor.Tensor {
		return x.Sub(y).Abs()
	})
}

// Huber is as [MSE], with d²/2 for a difference d within ±delta, and beyond that a
// straight line of slope delta. Divided by delta, it is the smooth L1 loss.
func Huber(predictions, targets *tensor.Tensor, delta float64, opts ...LossOption) *tensor.Tensor {
	o := begin("Huber", predictions, targets)
	if !(delta > 0) {
		o.Failf("delta is %v; it must be above 0, and is usually 1", delta)
	}
	return o.pairLoss(configured(lossOptions{}, opts), func(x, y *tensor.Tensor) *tensor.Tensor {
		d := x.Sub(y)
		slope := d.Clamp(-delta, delta)
		return tensor.WithGrad(slope.Mul(d.Sub(slope.Scale(0.5))), func(g, _ *tensor.Tensor, in []*tensor.Tensor) []*tensor.Tensor {
			return []*tensor.Tensor{g.Mul(in[0].Clamp(-delta, delta))}
		}, d)
	})
}

// KLDivergence returns the mean over rows of Σ target · (log target − logProbability). Both
// are [..., classes], and the targets are probabilities; one of 0 adds nothing. For a
// matrix, that is PyTorch's "batchmean". [Unreduced] gives each row's sum.
func KLDivergence(logProbabilities, targets *tensor.Tensor, opts ...LossOption) *tensor.Tensor {
	o := begin("KLDivergence", logProbabilities, targets)
	o.Axis(-1, logProbabilities.Rank())
	return o.pairLoss(configured(lossOptions{}, opts), func(x, y *tensor.Tensor) *tensor.Tensor {
		logs := y.MaskedFill(y.Equal(tensor.Zeros()), 1).Log()
		return expectation(y, logs.Sub(x))
	})
}

// BinaryCrossEntropy returns the mean cross-entropy of sigmoid(logits) with
// targets of the same shape, which are probabilities. It does not overflow.
func BinaryCrossEntropy(logits, targets *tensor.Tensor, opts ...LossOption) *tensor.Tensor {
	o, settings := begin("BinaryCrossEntropy", logits, targets), configured(lossOptions{}, opts)
	if weight := settings.positive; weight != nil {
		check := begin("BinaryCrossEntropy", logits, weight)
		check.Floats(check.In[1])
		check.Expand(check.In[1], check.In[0].Shape)
		weight, settings.positive = weight.Cast(tensor.Float32).StopGrad(), nil
		return o.pairLoss(settings, func(x, y *tensor.Tensor) *tensor.Tensor {
			return weight.Mul(y).Mul(x.Neg().Softplus()).Add(y.Neg().AddScalar(1).Mul(x.Softplus()))
		})
	}
	rule := func(g, _ *tensor.Tensor, in []*tensor.Tensor) []*tensor.Tensor {
		return []*tensor.Tensor{g.Mul(in[0].Sigmoid().Sub(in[1])), g.Mul(in[0]).Neg()}
	}
	return o.pairLoss(settings, func(x, y *tensor.Tensor) *tensor.Tensor {
		return tensor.WithGrad(x.ReLU().Sub(x.Mul(y)).Add(x.Abs().Neg().Exp().Log1p()), rule, x, y)
	})
}

// pairLoss checks that the two operands are floats of one shape, and reduces their losses in float32.
func (o op) pairLoss(settings lossOptions, loss func(x, y *tensor.Tensor) *tensor.Tensor) *tensor.Tensor {
	o.Floats(o.In...)
	switch {
	case !o.In[0].Shape.Equal(o.In[1].Shape):
		o.Failf("the shapes must be the same; Reshape one of them")
	case settings.ignored != nil || settings.smoothing != 0 || settings.classWeights != nil:
		o.Failf("IgnoreLabel, LabelSmoothing and ClassWeights are for CrossEntropy")
	case settings.positive != nil:
		o.Failf("PositiveWeight is for BinaryCrossEntropy")
	}
	x, y := o.end(o.In[0].Cast(ir.Float32)), o.end(o.In[1].Cast(ir.Float32))
	return settings.reduce(loss(x, y)).Cast(tensor.DType(o.In[0].DType))
}

// expectation returns Σ weight · cost along the last axis, where a weight of 0 cancels even an infinite cost.
func expectation(weights, costs *tensor.Tensor) *tensor.Tensor {
	impossible := weights.Equal(tensor.Zeros()).And(costs.Equal(tensor.Scalar(math.Inf(1))))
	return weights.Mul(costs.MaskedFill(impossible, 0)).Sum(-1)
}
