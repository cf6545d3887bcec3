package nn_test

import (
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/checkpoint"
	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/internal/test/enginetest"
	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/tensor"
)

// convForm is a convolution along two axes, or along the second alone if the height is 0.
type convForm struct {
	batch, groups, in, out, height, width int // channels are in each group
	size, stride, padding, dilation       int
}

// convOperands is an input, weights and the output's gradient, or the gradients of the first two and the output.
type convOperands struct{ X, W, Y *tensor.Tensor }

func (f convForm) apply(x, w *tensor.Tensor) *tensor.Tensor {
	return nn.Conv(x, w, nil, nn.Groups(f.groups), nn.Stride(f.stride), nn.Padding(f.padding), nn.Dilation(f.dilation))
}

func (f convForm) windows(length int) int {
	return (length+2*f.padding-(f.size-1)*f.dilation-1)/f.stride + 1
}

func (f convForm) draw() convOperands {
	rng := rand.New(rand.NewPCG(1, 2))
	normal := func(a, b, height, width int) *tensor.Tensor {
		if f.height == 0 {
			return tensor.Normal(rng, a, b, width)
		}
		return tensor.Normal(rng, a, b, height, width)
	}
	return convOperands{
		normal(f.batch, f.groups*f.in, f.height, f.width), normal(f.groups*f.out, f.in, f.size, f.size),
		normal(f.batch, f.groups*f.out, f.windows(f.height), f.windows(f.width)),
	}
}

func (f convForm) run(t *testing.T, in convOperands, threads int, mode engine.Mode, recomputed bool) [3][]float32 {
	e, err := engine.Open(engine.Device("cpu"), engine.Threads(threads))
	require.NoError(t, err)
	defer func() { assert.NoError(t, e.Close()) }()
	out, err := engine.Compile(e, func(s *tensor.Scope, in convOperands) convOperands {
		layer := func(*tensor.Scope) *tensor.Tensor { return f.apply(in.X, in.W) }
		y := layer(s)
		if recomputed {
			y = checkpoint.Run(s, layer)
		}
		grads := tensor.Grad(y.Mul(in.Y).Sum(), in.X, in.W)
		return convOperands{grads[0], grads[1].Neg().Neg(), y.Neg().Neg()} // with epilogues
	}, engine.DefaultMode(mode)).Call(t.Context(), in)
	require.NoError(t, err)
	return [3][]float32{enginetest.Floats(t, out.X), enginetest.Floats(t, out.W), enginetest.Floats(t, out.Y)}
}

// byDefinition is run in float64.
func (f convForm) byDefinition(t *testing.T, in convOperands) [3][]float64 {
	x, w, g := enginetest.Floats(t, in.X), enginetest.Floats(t, in.W), enginetest.Floats(t, in.Y)
	dx, dw, y := make([]float64, len(x)), make([]float64, len(w)), make([]float64, len(g))
	height, rows, kernelRows, top, cols := f.height, f.windows(f.height), f.size, f.padding, f.windows(f.width)
	if f.height == 0 {
		height, rows, kernelRows, top = 1, 1, 1, 0
	}
	for n := range y {
		plane, row, col := n/cols/rows, n/cols%rows*f.stride-top, n%cols*f.stride-f.padding
		tap := plane % (f.groups * f.out) * f.in * kernelRows * f.size
		for c := range f.in {
			for i := row; i < row+kernelRows*f.dilation; i += f.dilation {
				for j := col; j < col+f.size*f.dilation; j, tap = j+f.dilation, tap+1 {
					value := 0.0
					if i >= 0 && i < height && j >= 0 && j < f.width {
						at := ((plane/f.out*f.in+c)*height+i)*f.width + j
						value = float64(x[at])
						dx[at] += float64(g[n]) * float64(w[tap])
					}
					y[n] += value * float64(w[tap])
					dw[tap] += value * float64(g[n])
				}
			}
		}
	}
	return [3][]float64{dx, dw, y}
}

// assertDefined checks that got has the definition's NaNs and infinities, and that its other
// errors are small beside the root mean square of the values.
func assertDefined(t *testing.T, want [3][]float64, got [3][]float32) {
	const worst, typical = 2e-5, 2e-6
	for i, name := range []string{"the input's gradient", "the weights' gradient", "the output"} {
		var squares, errors, largest, count float64
		for j, v := range want[i] {
			if math.IsNaN(v) || math.IsInf(v, 0) {
				require.True(t, float64(got[i][j]) == v || math.IsNaN(v) && math.IsNaN(float64(got[i][j])), "%s at %d is %v, not %v", name, j, got[i][j], v)
				continue
			}
			e := math.Abs(float64(got[i][j]) - v)
			squares, errors, largest, count = squares+v*v, errors+e*e, max(largest, e), count+1
		}
		t.Logf("%s: errors of %.1e typically, and %.1e at most", name, math.Sqrt(errors/squares), largest/math.Sqrt(squares/count))
		assert.Less(t, math.Sqrt(errors/squares), typical, name)
		assert.Less(t, largest/math.Sqrt(squares/count), worst, name)
	}
}

func TestTheCPUsConvolutionsAreAccurateAndHaveTheSameBitsInEveryMode(t *testing.T) {
	for name, f := range map[string]convForm{
		"the least for Winograd":      {1, 1, 8, 8, 6, 6, 3, 1, 1, 1},
		"cut tiles, odd channels":     {2, 1, 19, 21, 7, 9, 3, 1, 1, 1},
		"no padding":                  {1, 1, 16, 9, 15, 34, 3, 1, 0, 1},
		"more padding than a tile":    {1, 1, 9, 17, 2, 3, 3, 1, 7, 1},
		"several blocks of channels":  {1, 1, 150, 70, 7, 7, 3, 1, 1, 1},
		"groups":                      {3, 3, 8, 12, 10, 8, 3, 1, 1, 1},
		"several strips in a row":     {1, 1, 8, 8, 6, 263, 3, 1, 1, 1},
		"several rounds":              {2, 8, 8, 8, 61, 61, 3, 1, 1, 1},
		"depthwise":                   {2, 19, 1, 1, 40, 37, 7, 1, 3, 1},
		"depthwise, strided":          {2, 8, 1, 1, 15, 14, 3, 2, 1, 1},
		"depthwise, dilated":          {1, 17, 1, 1, 9, 20, 3, 3, 5, 4},
		"depthwise, one output":       {1, 9, 1, 1, 5, 5, 5, 1, 0, 1},
		"depthwise, one tap":          {2, 9, 1, 1, 3, 2, 1, 2, 2, 1},
		"depthwise, wide":             {1, 8, 1, 1, 4, 700, 3, 1, 1, 1},
		"depthwise along one axis":    {2, 10, 1, 1, 0, 2000, 31, 1, 15, 1},
		"a batch of small images":     {5, 1, 300, 40, 3, 3, 1, 1, 0, 1},
		"a batch of strided windows":  {3, 2, 40, 30, 13, 13, 3, 2, 1, 1},
		"a batch of strided, one tap": {3, 1, 70, 130, 14, 14, 1, 2, 0, 1},
		"padding along one long axis": {2, 1, 20, 20, 0, 300, 5, 1, 2, 1},
	} {
		t.Run(name, func(t *testing.T) {
			in := f.draw()
			got := f.run(t, in, 1, engine.Compiled, false)
			assertDefined(t, f.byDefinition(t, in), got)
			assert.True(t, assert.ObjectsAreEqual(got, f.run(t, in, 3, engine.Eager, false)), "eager")
			assert.True(t, assert.ObjectsAreEqual(got, f.run(t, in, 2, engine.Compiled, true)), "recomputed")
		})
	}
}

func TestTheCPUHasKernelsForDense3x3AndDepthwiseConvolutions(t *testing.T) {
	e := enginetest.Open(t, "cpu")
	if strings.Contains(e.Device().Name, "(go,") {
		t.Skip("they need assembly")
	}
	for _, groups := range []int{1, 16} {
		count := 0
		for _, k := range explainGradients(t, e, nn.NewConv2D(newRand(), 16, 16, 3, 3, nn.Padding(1), nn.Groups(groups))).Kernels {
			count += strings.Count(k.Name, "convolution")
		}
		assert.Equal(t, 3, count, "the output and both gradients, in %d groups", groups)
	}
}

func TestANaNOrAnInfinityReachesOnlyTheWindowsThatHoldIt(t *testing.T) {
	f := convForm{2, 2, 9, 10, 9, 11, 3, 1, 1, 1}
	with := func(x *tensor.Tensor, at int, v float64) *tensor.Tensor {
		values := enginetest.Floats(t, x)
		values[at] = float32(v)
		return tensor.From(values, x.Shape()...)
	}
	for _, v := range []float64{math.NaN(), math.Inf(1)} {
		in := f.draw()
		for _, in := range []convOperands{{with(in.X, 3000, v), in.W, in.Y}, {in.X, with(in.W, 904, v), in.Y}, {in.X, in.W, with(in.Y, 3003, -v)}} {
			assertDefined(t, f.byDefinition(t, in), f.run(t, in, 2, engine.Compiled, false))
		}
	}
}

func TestAnOutlierSpoilsNoResultThatDoesNotDependOnIt(t *testing.T) {
	f := convForm{2, 2, 9, 10, 9, 11, 3, 1, 1, 1}
	// fill sets a square of pixels, in every channel of the second image.
	fill := func(x *tensor.Tensor, top, left, side int, v float32) *tensor.Tensor {
		values := enginetest.Floats(t, x)
		for plane := x.Dim(1); plane < 2*x.Dim(1); plane++ {
			for i := range side * side {
				values[(plane*f.height+top+i/side)*f.width+left+i%side] = v
			}
		}
		return tensor.From(values, x.Shape()...)
	}
	for _, marker := range []float32{-9999, 1e9, 1e20} {
		in := f.draw()
		for name, in := range map[string]convOperands{
			"masked out of the loss": {fill(in.X, 5, 6, 1, marker), in.W, fill(in.Y, 4, 5, 3, 0)},
			"among zeros":            {fill(fill(in.X, 0, 0, 8, 0), 4, 4, 1, marker), in.W, fill(in.Y, 3, 3, 3, 0)},
			"in the gradient":        {fill(in.X, 4, 5, 3, 0), in.W, fill(in.Y, 5, 6, 1, marker)},
		} {
			want, got := f.byDefinition(t, in), f.run(t, in, 2, engine.Compiled, false)
			checked := 0
			for i := range want {
				for j, v := range want[i] {
					if math.Abs(v) < 40 { // the others are about 10, and these hold no outlier but by chance
						checked++
						require.InDelta(t, v, got[i][j], 2e-3, "%v %s: result %d at %d", marker, name, i, j)
					}
				}
			}
			assert.Greater(t, checked, 8900, "of 9,144")
			assert.True(t, assert.ObjectsAreEqual(got, f.run(t, in, 1, engine.Eager, false)), name)
		}
	}
}

func TestAWindowOfPaddingAloneTakesNothingFromItsNeighbours(t *testing.T) {
	f := convForm{1, 1, 8, 8, 5, 5, 3, 1, 3, 1}
	in := f.draw()
	gradient := enginetest.Floats(t, in.Y)
	gradient[0] = 1e20 // of a window that has no input
	in.Y = tensor.From(gradient, in.Y.Shape()...)
	want, got := f.byDefinition(t, in), f.run(t, in, 2, engine.Compiled, false)
	assertDefined(t, want, got)
	for i, v := range want[2] {
		if v == 0 {
			require.Zero(t, got[2][i], "output %d", i)
		}
	}
}

func TestAnImageIsConvolvedToTheSameBitsAloneAsInABatch(t *testing.T) {
	for _, f := range []convForm{{3, 1, 70, 20, 9, 9, 3, 1, 1, 1}, {3, 12, 1, 1, 9, 9, 3, 1, 1, 1}} {
		in := f.draw()
		assert.Equal(t, enginetest.Floats(t, f.apply(in.X, in.W).Slice(0, 2, 3)), enginetest.Floats(t, f.apply(in.X.Slice(0, 2, 3), in.W)))
	}
}
