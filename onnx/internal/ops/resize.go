package ops

import (
	"math"
	"slices"

	"github.com/reprise/reprise/internal/resample"
	"github.com/reprise/reprise/tensor"
)

func init() {
	checkMode := func(n *Node) { n.OneOf("mode", "nearest", "linear") }
	register(
		Row{Name: "Upsample", Since: 7, Inputs: 1, Attrs: Attrs{"mode": Text, "scales": Floats}, Run: upsample,
			Check: func(n *Node) { checkMode(n); n.Require("scales") }},
		Row{Name: "Upsample", Since: 9, Inputs: 2, Host: []int{1}, Attrs: Attrs{"mode": Text}, Check: checkMode, Run: upsample},
		Row{Name: "Resize", Since: 10, Inputs: 2, Host: []int{1}, Attrs: Attrs{"mode": Text}, Check: checkMode, Run: upsample},
		Row{Name: "Resize", Since: 11, Inputs: 4, Host: []int{1, 2, 3}, Check: checkResize, Run: resizeOp, Attrs: Attrs{
			"mode": Text, "nearest_mode": Text, "coordinate_transformation_mode": Text, "keep_aspect_ratio_policy": Text,
			"cubic_coeff_a": Float, "extrapolation_value": Float, "exclude_outside": Int, "antialias": Int, "axes": Ints,
		}},
	)
}

// interpolations has the names that Resize and GridSample have had for each mode.
var interpolations = map[string]resample.Mode{
	"nearest": resample.Nearest,
	"linear":  resample.Linear, "bilinear": resample.Linear,
	"cubic": resample.Cubic, "bicubic": resample.Cubic,
}

// resizedAxis is what the coordinate transformations know of an axis.
type resizedAxis struct {
	axis       int
	from, to   float64 // the sizes
	scale      float64
	start, end float64 // the region of interest, as fractions
	nearest    bool    // positions will be rounded to whole elements
}

// coordinateTransformations give the position in the input of element i of the result.
var coordinateTransformations = map[string]func(a resizedAxis, i float64) float64{
	"asymmetric":           func(a resizedAxis, i float64) float64 { return a.unscaled(i) },
	"tf_half_pixel_for_nn": func(a resizedAxis, i float64) float64 { return a.unscaled(i + 0.5) },
	"half_pixel":           resizedAxis.halfPixel,
	"half_pixel_symmetric": func(a resizedAxis, i float64) float64 { return a.halfPixel(i) + (a.from-a.unscaled(a.to))/2 },
	"pytorch_half_pixel": func(a resizedAxis, i float64) float64 {
		if a.to <= 1 {
			return 0
		}
		return a.halfPixel(i)
	},
	"align_corners": func(a resizedAxis, i float64) float64 {
		if a.to <= 1 {
			return 0
		}
		return i * (a.from - 1) / (a.to - 1)
	},
	"tf_crop_and_resize": func(a resizedAxis, i float64) float64 {
		if a.to <= 1 {
			return (a.start + a.end) * (a.from - 1) / 2
		}
		return a.start*(a.from-1) + i*(a.end-a.start)*(a.from-1)/(a.to-1)
	},
}

func (a resizedAxis) halfPixel(i float64) float64 { return a.unscaled(i+0.5) - 0.5 }

// unscaled returns a length of the result as one of the input.
func (a resizedAxis) unscaled(length float64) float64 {
	if a.nearest {
		return singlePrecision(length / a.scale)
	}
	return length / a.scale
}

var nearestModes = map[string]func(float64) float64{
	"floor":              math.Floor,
	"ceil":               math.Ceil,
	"round_prefer_floor": func(at float64) float64 { return math.Ceil(at - 0.5) },
	"round_prefer_ceil":  func(at float64) float64 { return math.Floor(at + 0.5) },
}

// singlePrecision rounds a position to the precision of the scale that it came from, so that 3 / 0.6 is 5 and not just under.
func singlePrecision(at float64) float64 { return float64(float32(at)) }

func checkResize(n *Node) {
	n.OneOf("mode", "nearest", "linear", "cubic")
	n.OneOf("keep_aspect_ratio_policy", "stretch", "not_larger", "not_smaller")
	if name := n.Text("nearest_mode", "floor"); nearestModes[name] == nil {
		n.Refuse("nearest_mode %q is not supported", name)
	}
	if name := n.Text("coordinate_transformation_mode", "half_pixel"); coordinateTransformations[name] == nil {
		n.Refuse("coordinate_transformation_mode %q is not supported", name)
	}
}

// upsample is Upsample and the first Resize, whose coordinates are asymmetric.
func upsample(c *Call) *tensor.Tensor {
	x, filter := c.In(0), resample.Filter{Mode: interpolations[c.Text("mode", "nearest")]}
	var axes []resample.Axis
	for _, a := range c.resizedByScales(x, c.givenOrEveryAxis(nil, x.Rank()), c.Floats("scales", c.HostFloats(1)...)) {
		axes = append(axes, resample.Axis{Axis: a.axis, Size: int(a.to), Position: func(i int) float64 {
			switch at := float64(i) / a.scale; {
			case filter.Mode != resample.Nearest:
				return at
			case a.scale < 1:
				return math.Ceil(singlePrecision(at))
			default:
				return singlePrecision(at)
			}
		}})
	}
	return resample.Resize(x, filter, axes)
}

func resizeOp(c *Call) *tensor.Tensor {
	x, name := c.In(0), c.Text("coordinate_transformation_mode", "half_pixel")
	transform, round := coordinateTransformations[name], nearestModes[c.Text("nearest_mode", "round_prefer_floor")]
	filter := resample.Filter{
		Mode:   interpolations[c.Text("mode", "nearest")],
		CubicA: c.Float("cubic_coeff_a", resample.SharpCubic), ExcludeOutside: c.Flag("exclude_outside", false),
	}
	resized, crops := c.resizedAxes(x), name == "tf_crop_and_resize"
	if crops {
		c.setRegions(resized)
	} else if name == "align_corners" {
		c.checkCorners(resized)
	}
	axes := make([]resample.Axis, len(resized))
	for i, a := range resized {
		a.nearest = filter.Mode == resample.Nearest
		axes[i] = resample.Axis{Axis: a.axis, Size: int(a.to), Position: func(i int) float64 {
			switch {
			case a.scale == 1 && !crops:
				return float64(i)
			case a.nearest:
				return round(singlePrecision(transform(a, float64(i))))
			}
			return transform(a, float64(i))
		}}
		if c.Flag("antialias", false) && a.to > 0 {
			axes[i].Stretch = 1 / a.scale
		}
	}
	y := resample.Resize(x, filter, axes)
	if crops && y.Len() > 0 {
		y = extrapolated(y, resized, c.Float("extrapolation_value", 0))
	}
	return y
}

// resizedAxes returns the axes that a Resize names, with their new sizes.
func (c *Call) resizedAxes(x *tensor.Tensor) []resizedAxis {
	axes, scales, sizes := c.givenOrEveryAxis(c.Ints("axes"), x.Rank()), c.HostFloats(2), c.HostInts(3)
	switch {
	case len(sizes) == 0:
		return c.resizedByScales(x, axes, scales)
	case len(scales) > 0 || len(sizes) != len(axes):
		c.Failf("the sizes are %v and the scales %v; there must be one or the other, for each of %d axes", sizes, scales, len(axes))
	}
	resized := make([]resizedAxis, len(axes))
	for i, axis := range axes {
		if sizes[i] < 0 || sizes[i] > math.MaxInt32 {
			c.Failf("the sizes are %v; each must be from 0 to %d", sizes, math.MaxInt32)
		}
		from, to := float64(x.Dim(axis)), float64(sizes[i])
		resized[i] = resizedAxis{axis: axis, from: from, to: to, scale: to / max(from, 1)}
		scales = append(scales, resized[i].scale)
	}
	if policy := c.Text("keep_aspect_ratio_policy", "stretch"); policy != "stretch" {
		scale := slices.Min(scales)
		if policy == "not_smaller" {
			scale = slices.Max(scales)
		}
		for i := range resized {
			c.setScale(&resized[i], scale, math.Round(scale*resized[i].from))
		}
	}
	return resized
}

func (c *Call) resizedByScales(x *tensor.Tensor, axes []int, scales []float64) []resizedAxis {
	if len(scales) != len(axes) {
		c.Failf("the scales are %v; there must be one for each of %d axes", scales, len(axes))
	}
	resized := make([]resizedAxis, len(axes))
	for i, axis := range axes {
		if !(scales[i] > 0) {
			c.Failf("the scales are %v; each must be over 0", scales)
		}
		resized[i] = resizedAxis{axis: axis, from: float64(x.Dim(axis))}
		size := scales[i] * resized[i].from
		if size < 1<<24 { // float32 holds every such size
			size = singlePrecision(size)
		}
		c.setScale(&resized[i], scales[i], math.Floor(size))
	}
	return resized
}

func (c *Call) setScale(a *resizedAxis, scale, size float64) {
	if !(size <= math.MaxInt32) {
		c.Failf("a scale of %v makes axis %d too long; the limit is %d", scale, a.axis, math.MaxInt32)
	}
	a.scale, a.to = scale, size
}

// checkCorners fails where ONNX has two answers. Its text aligns the corners of the result, as PyTorch and
// onnxruntime do, but since opset 19 its cases for shrinking align those of the length before it is rounded.
func (c *Call) checkCorners(axes []resizedAxis) {
	for _, a := range axes {
		if length := singlePrecision(a.scale * a.from); c.Opset >= 19 && len(c.HostInts(3)) == 0 && a.scale < 1 && a.to > 1 && length != a.to {
			c.Failf("align_corners is ambiguous where axis %d shrinks to %.6g elements; export the model with sizes in place of scales, or at opset 18", a.axis, length)
		}
	}
}

// setRegions gives each axis its region of interest, which by default is all of it.
func (c *Call) setRegions(axes []resizedAxis) {
	roi := c.HostFloats(1)
	if len(roi) != 0 && len(roi) != 2*len(axes) || slices.ContainsFunc(roi, func(v float64) bool { return math.IsNaN(v) || math.IsInf(v, 0) }) {
		c.Failf("the roi is %v; it must have a finite start and end for each of %d axes", roi, len(axes))
	}
	for i := range axes {
		if axes[i].end = 1; len(roi) > 0 {
			axes[i].start, axes[i].end = roi[i], roi[len(axes)+i]
		}
	}
}

// extrapolated puts a value in the elements of y that tf_crop_and_resize took from outside its input.
func extrapolated(y *tensor.Tensor, axes []resizedAxis, value float64) *tensor.Tensor {
	for _, a := range axes {
		outside := make([]bool, int(a.to))
		for i := range outside {
			at := singlePrecision(coordinateTransformations["tf_crop_and_resize"](a, float64(i)))
			outside[i] = at < 0 || at > a.from-1
		}
		if slices.Contains(outside, true) {
			line := append([]int{len(outside)}, slices.Repeat([]int{1}, y.Rank()-1-a.axis)...)
			y = tensor.Where(tensor.From(outside, line...), tensor.Full(tensor.Float32, value).Cast(y.DType()), y)
		}
	}
	return y
}
