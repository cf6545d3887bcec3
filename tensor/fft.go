package tensor

import (
	"math"

	"github.com/reprise/reprise/backend/hostmem"
	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/internal/trace"
)

const maxFFTLength = 1 << 26

// FFT returns the discrete Fourier transform of complex numbers along an axis. It
// takes O(n log n) time for any length n up to 2²⁶, and is computed in float32.
//
// Complex numbers are floats with a last axis of two, for the real and imaginary
// parts. Here and in the other transforms, that axis is not counted: −1 is the one before it.
func (t *Tensor) FFT(axis int) *Tensor {
	o := begin("FFT", t)
	axis = o.signalAxis(axis)
	o.fftLength(t.Dim(axis))
	return o.transformed(t, axis, ir.Transform{Length: t.Dim(axis)})
}

// IFFT undoes [Tensor.FFT]. It divides by the length.
func (t *Tensor) IFFT(axis int) *Tensor {
	o := begin("IFFT", t)
	axis = o.signalAxis(axis)
	o.fftLength(t.Dim(axis))
	return o.transformed(t, axis, ir.Transform{Length: t.Dim(axis), Inverse: true})
}

// RFFT returns the [Tensor.FFT] of n real numbers along an axis, as n/2 + 1 complex
// ones. The other frequencies are their conjugates.
func (t *Tensor) RFFT(axis int) *Tensor {
	o := begin("RFFT", t)
	o.Floats(o.x)
	axis = o.axis(axis)
	o.fftLength(t.Dim(axis))
	o.Shape(append(t.Shape(), 2))
	return o.transformed(t.Unsqueeze(-1), axis, ir.Transform{Length: t.Dim(axis), Real: true})
}

// IRFFT undoes [Tensor.RFFT], and returns n real numbers along an axis. It first
// cuts t, or pads it with zeros, to n/2 + 1 frequencies.
func (t *Tensor) IRFFT(axis, n int) *Tensor {
	o := begin("IRFFT", t)
	axis = o.signalAxis(axis)
	o.fftLength(n)
	kept := min(t.Dim(axis), n/2+1)
	x := t.Slice(axis, 0, kept).Pad(axis, 0, n/2+1-kept)
	return o.transformed(x, axis, ir.Transform{Length: n, Inverse: true, Real: true}).Squeeze(-1)
}

// signalAxis checks that the first operand is complex, and returns one of its other axes.
func (o op) signalAxis(axis int) int {
	o.Floats(o.x)
	last := len(o.x.Shape) - 1
	if last < 1 || o.x.Shape[last] != 2 {
		o.Failf("complex numbers need a last axis of 2, for the real and imaginary parts; RFFT takes real ones")
	}
	return o.Axis(axis, last)
}

func (o op) fftLength(n int) {
	if n < 1 || n > maxFFTLength {
		o.Failf("the length is %d; it must be from 1 to %d", n, maxFFTLength)
	}
}

// transformed applies a transform along an axis of t, whose last axis has the parts of its numbers.
func (o op) transformed(t *Tensor, axis int, transform ir.Transform) *Tensor {
	shape, last := ir.Shape(t.Shape()), t.Rank()-1
	outer, inner := shape[:axis].Len(), shape[axis+1:last].Len()
	o.Shape([]int{outer, transform.Length, inner, 2})
	from, to := transform.Shapes(outer, inner)
	shape = shape.With(axis, to[1]).With(last, to[3])
	if t.Len() == 0 {
		return t.Reshape(shape...)
	}
	return fourier(t.Cast(Float32).Reshape(from...), transform).Reshape(shape...).Cast(t.DType())
}

// fourier transforms float32 signals [outer, positions, inner, parts]. Its gradient is the transform in the other
// direction, scaled, so a device's kernel serves for both.
func fourier(x *Tensor, t ir.Transform) *Tensor {
	circle := func(n, steps int, step func(int64) int64) *ir.Node {
		return begin("FFT", x, unitCircle(n, steps, step)).In[1]
	}
	o := begin("FFT", x)
	return WithGrad(o.end(t.Define(o.x, circle)), func(g, _ *Tensor, _ []*Tensor) []*Tensor {
		back, scale := t, Full(Float32, float64(t.Length))
		if back.Inverse = !t.Inverse; t.Real { // a frequency that stands for its conjugate too counts twice
			paired := (t.Length - 1) / 2
			scale = scale.Div(Ones(paired).Pad(0, 1, t.Length/2-paired).AddScalar(1).Reshape(-1, 1, 1))
		}
		if t.Inverse {
			return []*Tensor{fourier(g, back).Div(scale)}
		}
		return []*Tensor{fourier(g.Mul(scale), back)}
	}, x)
}

// unitCircle returns the constants of an [ir.Circle].
func unitCircle(n, steps int, step func(i int64) int64) *Tensor {
	values, err := hostmem.Make[float32](2 * n)
	trace.Must("FFT", err)
	for i := range n {
		k := step(int64(i)) % int64(steps)
		sin, cos := math.Sincos(2 * math.Pi * float64(k) / float64(steps))
		if 4*k%int64(steps) == 0 { // quarter turns are exact
			sin, cos = math.Round(sin), math.Round(cos)
		}
		values[i], values[n+i] = float32(cos), float32(sin)
	}
	return From(values, 2, 1, n, 1)
}
