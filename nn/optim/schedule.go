package optim

import (
	"math"

	"github.com/reprise/reprise/tensor"
)

// Schedule varies the learning rate from update to update; see [Scheduled]. It is
// written in tensor ops, so it runs on the device, inside the captured step.
type Schedule interface {
	// Factor returns the float32 that the rate is multiplied by, given the int32
	// count of earlier updates.
	Factor(step *tensor.Tensor) *tensor.Tensor
}

// WarmUp rises in a straight line from 1/steps to 1 over the first steps updates.
// Then another schedule starts from its own beginning; if that is nil, the
// factor stays at 1.
func WarmUp(steps int, then Schedule) Schedule {
	require(steps >= 0, "WarmUp", "the steps are %d; they must not be negative", steps)
	return warmUp{steps, then}
}

type warmUp struct {
	steps int
	then  Schedule
}

func (w warmUp) Factor(step *tensor.Tensor) *tensor.Tensor {
	rising := progress(step.AddScalar(1), max(w.steps, 1))
	if w.then == nil {
		return rising
	}
	since := step.AddScalar(-float64(w.steps))
	return tensor.Where(since.Less(tensor.FullLike(since, 0)), rising, w.then.Factor(since.Clamp(0, math.Inf(1))))
}

// Cosine falls from 1 to final along half a cosine, over steps updates, and stays there.
func Cosine(steps int, final float64) Schedule { return newRamp("Cosine", steps, final, true) }

// Linear goes from 1 to final in a straight line, over steps updates, and stays there.
func Linear(steps int, final float64) Schedule { return newRamp("Linear", steps, final, false) }

type ramp struct {
	steps  int
	final  float64
	cosine bool
}

func newRamp(name string, steps int, final float64, cosine bool) ramp {
	checkSchedule(name, steps, final)
	return ramp{steps, final, cosine}
}

func (r ramp) Factor(step *tensor.Tensor) *tensor.Tensor {
	left := progress(step, r.steps).Neg().AddScalar(1)
	if r.cosine { // ½(1 + cos πt), in a form that does not cancel near the end
		left = left.Scale(math.Pi / 2).Sin().Square()
	}
	return left.Scale(1 - r.final).AddScalar(r.final)
}

// StepDecay starts at 1, and is multiplied by factor after every steps updates.
func StepDecay(steps int, factor float64) Schedule {
	checkSchedule("StepDecay", steps, factor)
	return stepDecay{steps, factor}
}

type stepDecay struct {
	steps  int
	factor float64
}

func (d stepDecay) Factor(step *tensor.Tensor) *tensor.Tensor {
	return tensor.Scalar(d.factor).Pow(step.DivScalar(float64(d.steps)).Cast(tensor.Float32))
}

// progress returns step/steps, up to 1.
func progress(step *tensor.Tensor, steps int) *tensor.Tensor {
	return step.Cast(tensor.Float32).DivScalar(float64(steps)).Minimum(tensor.Ones())
}

func checkSchedule(name string, steps int, factor float64) {
	require(steps >= 1, name, "the steps are %d; they must be at least 1", steps)
	require(factor >= 0 && !math.IsInf(factor, 1), name, "the factor is %v; it must be finite, and not negative", factor)
}
