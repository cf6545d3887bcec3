package nn

import (
	"github.com/reprise/reprise/internal/trace"
	"github.com/reprise/reprise/tensor"
)

// Dropout zeroes each element with probability rate, and scales the rest by
// 1/(1−rate), in training. Otherwise it returns x's value. A gradient through it
// is an error if [tensor.Scope.WithTraining] has not said which is meant.
func Dropout(s *tensor.Scope, x *tensor.Tensor, rate float64) *tensor.Tensor {
	beginLayer("Dropout", x).dropoutRate(rate)
	switch {
	case rate == 0:
		return x
	case !s.Training():
		return evaluated(s, "Dropout", x)
	}
	dropped := s.Uniform(x.Shape()...).Less(tensor.Scalar(rate))
	if rate < 1 {
		x = x.Scale(1 / (1 - rate))
	}
	return x.MaskedFill(dropped, 0)
}

func (o op) dropoutRate(rate float64) {
	if !(rate >= 0 && rate <= 1) {
		o.Failf("the rate is %v; it must be from 0 to 1", rate)
	}
}

// evaluated returns y, what a layer gives outside training. If the flag was
// never set, a gradient through y is most likely training by mistake, and fails.
func evaluated(s *tensor.Scope, name string, y *tensor.Tensor) *tensor.Tensor {
	if (*trace.Scope)(s).Training() != trace.TrainingUnset {
		return y
	}
	err := trace.Errorf(name, "a gradient goes through it, but the training flag was never set; "+
		"give the model s.WithTraining(true), or s.WithTraining(false) if it is to act as in evaluation")
	return tensor.WithGrad(y, func(_, _ *tensor.Tensor, _ []*tensor.Tensor) []*tensor.Tensor { panic(err) }, y)
}
