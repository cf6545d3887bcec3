package nn

import (
	"cmp"
	"slices"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/tensor"
)

const (
	defaultEpsilon    = 1e-5
	defaultRMSEpsilon = 0x1p-23
	defaultMomentum   = 0.1
)

// LayerNorm gives each vector along the last axis a mean of 0 and a variance of
// 1, then scales and shifts it. The zero value only normalises.
type LayerNorm struct {
	Weight, Bias *tensor.Variable // [width], or nil
	Epsilon      float64          // added to the variance; 0 means 1e-5
}

// NewLayerNorm returns a layer with a weight of ones and a bias of zeros.
func NewLayerNorm(width int) *LayerNorm {
	begin("NewLayerNorm").sizes(width)
	return &LayerNorm{Weight: tensor.NewParam(tensor.Ones(width)), Bias: tensor.NewParam(tensor.Zeros(width)), Epsilon: defaultEpsilon}
}

// Forward normalises x [..., width].
func (l *LayerNorm) Forward(s *tensor.Scope, x *tensor.Tensor) *tensor.Tensor {
	return LayerNormalize(x, value(s, l.Weight), value(s, l.Bias), cmp.Or(l.Epsilon, defaultEpsilon))
}

// LayerNormalize is [LayerNorm] as a function of tensors. The weight and the bias may be nil.
func LayerNormalize(x, weight, bias *tensor.Tensor, epsilon float64) *tensor.Tensor {
	o := beginLayer("LayerNorm", x)
	wide, last := x.Cast(tensor.Float32), o.Axis(-1, x.Rank())
	n := norm{axes: []int{last}, centered: true, epsilon: epsilon}
	return o.addBias(n.apply(wide, o.gain(weight, wide, last)), bias, last).Cast(x.DType())
}

// RMSNorm divides each vector along the last axis by its root mean square, then
// scales it.
type RMSNorm struct {
	Weight  *tensor.Variable // [width], or nil
	Epsilon float64          // added to the mean square; 0 means 2⁻²³
}

// NewRMSNorm returns a layer with a weight of ones.
func NewRMSNorm(width int) *RMSNorm {
	begin("NewRMSNorm").sizes(width)
	return &RMSNorm{Weight: tensor.NewParam(tensor.Ones(width)), Epsilon: defaultRMSEpsilon}
}

// Forward normalises x [..., width].
func (r *RMSNorm) Forward(s *tensor.Scope, x *tensor.Tensor) *tensor.Tensor {
	return RMSNormalize(x, value(s, r.Weight), cmp.Or(r.Epsilon, defaultRMSEpsilon))
}

// RMSNormalize is [RMSNorm] as a function of tensors. The weight may be nil.
func RMSNormalize(x, weight *tensor.Tensor, epsilon float64) *tensor.Tensor {
	o := beginLayer("RMSNorm", x)
	wide, last := x.Cast(tensor.Float32), o.Axis(-1, x.Rank())
	return norm{axes: []int{last}, epsilon: epsilon}.apply(wide, o.gain(weight, wide, last)).Cast(x.DType())
}

// MatMul returns Forward(s, x).MatMul(matrix) but for rounding, for x [..., width]
// and a matrix [width, out]. It is meant for a few rows, as in decoding a token.
//
// It divides by the root mean square after the matmul, so the matmul need not wait
// for it, and a GPU computes both in one dispatch. Calls with the same x share that work.
func (r *RMSNorm) MatMul(s *tensor.Scope, x, matrix *tensor.Tensor) *tensor.Tensor {
	o := beginLayer("RMSNorm", x)
	if width := x.Dim(o.Axis(-1, x.Rank())); matrix.Rank() != 2 || matrix.Dim(0) != width {
		o.Failf("the matrix is %v; it must be [%d, out]", matrix.Shape(), width)
	}
	return r.Before(s, x, func(x *tensor.Tensor) *tensor.Tensor { return x.MatMul(matrix.Cast(tensor.Float32)) })
}

// Before is [RMSNorm.MatMul] for any linear map of float32 rows, such as a quantised
// [Linear] without a bias.
func (r *RMSNorm) Before(s *tensor.Scope, x *tensor.Tensor, linear func(*tensor.Tensor) *tensor.Tensor) *tensor.Tensor {
	o := beginLayer("RMSNorm", x)
	last := o.Axis(-1, x.Rank())
	width := x.Dim(last)
	wide := x.Cast(tensor.Float32)
	gained := wide.Mul(o.gain(value(s, r.Weight), wide, last))
	// The sum of squares is a matmul too. As a reduction, it would be fused with one
	// of the matmuls' epilogues, and the others would have to wait for that one.
	rows := wide.Reshape(x.Len()/max(width, 1), 1, width)
	squares := rows.MatMul(rows.Transpose(1, 2)).Reshape(append(x.Shape()[:last], 1)...)
	inverse := squares.Scale(1 / float64(width)).AddScalar(cmp.Or(r.Epsilon, defaultRMSEpsilon)).Rsqrt()
	return linear(gained).Mul(inverse).Cast(x.DType())
}

// GroupNorm normalises each group of consecutive channels, in each example by
// itself, then scales and shifts each channel.
type GroupNorm struct {
	Weight, Bias *tensor.Variable // [channels], or nil
	Groups       int              // 0 means 1; with one for each channel, this is instance norm
	Epsilon      float64          // added to the variance; 0 means 1e-5
}

// NewGroupNorm returns a layer with a weight of ones and a bias of zeros.
func NewGroupNorm(groups, channels int) *GroupNorm {
	o := begin("NewGroupNorm")
	o.sizes(channels)
	o.grouped(groups, channels)
	return &GroupNorm{Weight: tensor.NewParam(tensor.Ones(channels)), Bias: tensor.NewParam(tensor.Zeros(channels)), Groups: groups, Epsilon: defaultEpsilon}
}

// Forward normalises x [batch, channels, ...].
func (g *GroupNorm) Forward(s *tensor.Scope, x *tensor.Tensor) *tensor.Tensor {
	return GroupNormalize(x, value(s, g.Weight), value(s, g.Bias), cmp.Or(g.Groups, 1), cmp.Or(g.Epsilon, defaultEpsilon))
}

// GroupNormalize is [GroupNorm] as a function of tensors. The weight and the bias may be nil.
func GroupNormalize(x, weight, bias *tensor.Tensor, groups int, epsilon float64) *tensor.Tensor {
	o := beginChannels("GroupNorm", x)
	wide, each := x.Cast(tensor.Float32), o.grouped(groups, x.Dim(1))
	byGroup := wide.Reshape(x.Dim(0), groups, each, ir.Shape(x.Shape()[2:]).Len())
	n := norm{axes: []int{2, 3}, centered: true, epsilon: epsilon}
	y := n.applyToChannels(byGroup, o.gain(weight, wide, 1).Reshape(1, groups, each, 1))
	if bias != nil { // broadcast in two steps, so that its gradient starts from sums that the others need too
		y = y.Add(o.vector("Bias", bias, wide, 1).Reshape(1, groups, each, 1).BroadcastTo(x.Dim(0), groups, each, 1))
	}
	return y.Reshape(x.Shape()...).Cast(x.DType())
}

func beginChannels(name string, x *tensor.Tensor) op {
	o := beginLayer(name, x)
	if x.Rank() < 2 {
		o.Failf("the input must be [batch, channels, ...]")
	}
	return o
}

// grouped returns the channels in each group.
func (o op) grouped(groups, channels int) int {
	if groups < 1 || channels%groups != 0 {
		o.Failf("%d channels do not divide into %d groups", channels, groups)
	}
	return channels / groups
}

// BatchNorm normalises each channel: in training by the batch's own mean and
// variance, and otherwise by running averages of those.
type BatchNorm struct {
	Weight, Bias            *tensor.Variable // [channels], or nil
	RunningMean, RunningVar *tensor.Variable // [channels]; not trainable
	Epsilon                 float64          // added to the variance; 0 means 1e-5
	Momentum                float64          // a batch's share of the averages; 0 means 0.1
}

// NewBatchNorm returns a layer with a weight and a variance of ones, and a bias
// and a mean of zeros.
func NewBatchNorm(channels int) *BatchNorm {
	begin("NewBatchNorm").sizes(channels)
	ones, zeros := tensor.Ones(channels), tensor.Zeros(channels)
	return &BatchNorm{
		Weight: tensor.NewParam(ones), Bias: tensor.NewParam(zeros),
		RunningMean: tensor.NewVariable(zeros), RunningVar: tensor.NewVariable(ones),
		Epsilon: defaultEpsilon, Momentum: defaultMomentum,
	}
}

// Forward normalises x [batch, channels, ...], and in training updates the
// averages. A gradient through it is an error if [tensor.Scope.WithTraining]
// has not said which is meant.
func (b *BatchNorm) Forward(s *tensor.Scope, x *tensor.Tensor) *tensor.Tensor {
	o := beginChannels("BatchNorm", x)
	o.shape("RunningMean", b.RunningMean, 1)
	o.shape("RunningVar", b.RunningVar, 1)
	weight, mean, variance, bias := value(s, b.Weight), b.RunningMean.Get(s), b.RunningVar.Get(s), value(s, b.Bias)
	epsilon := cmp.Or(b.Epsilon, defaultEpsilon)
	if !s.Training() || x.Len() == 0 {
		return evaluated(s, "BatchNorm", BatchNormalize(x, weight, bias, mean, variance, epsilon))
	}

	count := float64(x.Len() / x.Dim(1))
	if count == 1 {
		o.Failf("one value for each channel has no variance; train on a larger batch")
	}
	wide, momentum := x.Cast(tensor.Float32), cmp.Or(b.Momentum, defaultMomentum)
	average := func(v *tensor.Variable, old, batch *tensor.Tensor) {
		v.Set(s, old.Scale(1-momentum).Add(batch.Scale(momentum)).Reshape(-1).Cast(v.DType()))
	}
	_, batchMean, batchVariance := byChannel(x, epsilon).moments(wide)
	average(b.RunningMean, o.vector("RunningMean", mean, wide, 1), batchMean)
	average(b.RunningVar, o.vector("RunningVar", variance, wide, 1), batchVariance.Scale(count/(count-1)))
	return BatchNormalize(x, weight, bias, nil, nil, epsilon)
}

// BatchNormalize is [BatchNorm] as a function of tensors. It normalises by a mean
// and a variance [channels], or by the batch's own if both are nil. The weight and
// the bias may be nil.
func BatchNormalize(x, weight, bias, mean, variance *tensor.Tensor, epsilon float64) *tensor.Tensor {
	o := beginChannels("BatchNorm", x)
	y := x.Cast(tensor.Float32)
	switch gain := o.gain(weight, y, 1); {
	case mean == nil && variance == nil:
		y = byChannel(x, epsilon).apply(y, gain)
	case mean == nil || variance == nil:
		o.Failf("give both a mean and a variance, or neither")
	default:
		y = y.Sub(o.vector("RunningMean", mean, y, 1)).Mul(o.vector("RunningVar", variance, y, 1).AddScalar(epsilon).Rsqrt().Mul(gain))
	}
	return o.addBias(y, bias, 1).Cast(x.DType())
}

func byChannel(x *tensor.Tensor, epsilon float64) norm {
	return norm{axes: slices.Delete(ir.Axes(x.Rank()), 1, 2), centered: true, epsilon: epsilon}
}

// gain returns a norm's weight, or ones, along an axis of x.
func (o op) gain(weight, x *tensor.Tensor, axis int) *tensor.Tensor {
	return o.vector("Weight", cmp.Or(weight, tensor.Ones(x.Dim(axis))), x, axis)
}

// norm is what the four layers have in common.
type norm struct {
	axes     []int // that the statistics are over
	centered bool  // the mean is taken away first
	epsilon  float64
}

func (n norm) mean(x *tensor.Tensor) *tensor.Tensor { return x.MeanKeep(n.axes...) }

func (n norm) center(x *tensor.Tensor) *tensor.Tensor {
	if !n.centered {
		return x
	}
	return x.Sub(n.mean(x))
}

// moments returns x centered, its mean, and the mean square of the former.
//
// This is the corrected two-pass algorithm (Chan, Golub and LeVeque, 1983). The
// first pass's mean is rounded, and where x hardly varies, 1/σ would magnify that
// error. So the second pass sums the deviations as well as their squares.
func (n norm) moments(x *tensor.Tensor) (centered, mean, variance *tensor.Tensor) {
	if !n.centered {
		return x, nil, n.mean(x.Square())
	}
	rough := n.mean(x).StopGrad()
	x = x.Sub(rough)
	bias, square := n.mean(x), n.mean(x.Square())
	variance = square.Sub(bias.Square()).MaskedFill(square.LessEqual(bias.Square()), 0)
	return x.Sub(bias), rough.Add(bias), variance
}

// standardize returns x normalised, and the factor 1/σ that did it.
func (n norm) standardize(x *tensor.Tensor) (unit, factor *tensor.Tensor) {
	x, _, variance := n.moments(x)
	factor = variance.AddScalar(n.epsilon).Rsqrt()
	return x.Mul(factor), factor
}

// apply returns x normalised, times gain. Its gradient starts again from x, so
// nothing else of x's size is kept; the planner merges the repeated statistics.
func (n norm) apply(x, gain *tensor.Tensor) *tensor.Tensor {
	unit, _ := n.standardize(x)
	return tensor.WithGrad(unit.Mul(gain), func(g, _ *tensor.Tensor, in []*tensor.Tensor) []*tensor.Tensor {
		unit, factor := n.standardize(in[0])
		gain := in[1]
		dUnit := g.Mul(gain)
		dx := n.center(dUnit).Sub(unit.Mul(n.mean(dUnit.Mul(unit)))).Mul(factor)
		return []*tensor.Tensor{dx, sumTo(g.Mul(unit), gain)}
	}, x, gain)
}

// applyToChannels is apply for a centered norm whose last axis is a channel's positions, which share its gain.
// All of the gradient follows from two sums over those.
func (n norm) applyToChannels(x, gain *tensor.Tensor) *tensor.Tensor {
	y, positions := n.apply(x, gain), float64(x.Dim(-1))
	if x.Len() == 0 { // its statistics are NaN
		return y
	}
	return tensor.WithGrad(y, func(g, _ *tensor.Tensor, in []*tensor.Tensor) []*tensor.Tensor {
		_, factor := n.standardize(in[0])
		deviation := in[0].Sub(n.mean(in[0]).StopGrad())
		bias, scale := n.mean(deviation), in[1].Mul(factor) // as in moments
		sums := g.SumKeep(-1)
		dGain := g.Mul(deviation).SumKeep(-1).Sub(bias.Mul(sums)).Mul(factor)
		share := func(t *tensor.Tensor) *tensor.Tensor { return n.mean(t.Mul(scale)).DivScalar(-positions) }
		slope := share(dGain).Mul(factor)
		dx := g.Mul(scale).Add(share(sums).Sub(bias.Mul(slope))).Add(deviation.Mul(slope))
		return []*tensor.Tensor{dx, sumTo(dGain, in[1])}
	}, x, gain)
}

// sumTo sums x along the axes that like, of the same rank, was broadcast along.
func sumTo(x, like *tensor.Tensor) *tensor.Tensor {
	axes := slices.DeleteFunc(ir.Axes(x.Rank()), func(axis int) bool { return x.Dim(axis) == like.Dim(axis) })
	if len(axes) == 0 {
		return x
	}
	return x.SumKeep(axes...)
}
