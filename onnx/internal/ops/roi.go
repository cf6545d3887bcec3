package ops

import (
	"math"
	"math/bits"

	"github.com/reprise/reprise/tensor"
)

const (
	// maxBinSamples is the most samples, or elements, that one bin of a region may pool along an axis.
	maxBinSamples = 1 << 10

	// maxRegionTerms is the most elements that are pooled in one op. More regions are done in parts.
	maxRegionTerms = 1 << 30
	maxRegionParts = 1 << 10
)

func init() {
	register(
		Row{Name: "RoiAlign", Since: 10, Inputs: 3, Run: roiAlign,
			Attrs: Attrs{
				"mode": Text, "coordinate_transformation_mode": Text, "spatial_scale": Float,
				"output_height": Int, "output_width": Int, "sampling_ratio": Int,
			},
			Check: func(n *Node) {
				n.OneOf("mode", "avg", "max")
				n.OneOf("coordinate_transformation_mode", "half_pixel", "output_half_pixel")
				if ratio := n.Int("sampling_ratio", 0); ratio < 0 || ratio > maxBinSamples {
					n.Refuse("sampling_ratio %d is not supported; it must be from 0 to %d", ratio, maxBinSamples)
				}
			}},
		Row{Name: "MaxRoiPool", Since: 1, Inputs: 2, Attrs: Attrs{"pooled_shape": Ints, "spatial_scale": Float}, Run: maxRoiPool,
			Check: func(n *Node) {
				if len(n.Ints("pooled_shape")) != 2 {
					n.Refuse("pooled_shape must be a height and a width")
				}
			}},
	)
}

// binTaps is the elements along one axis that each bin pools, as [regions, bins, taps].
type binTaps struct{ index, weight *tensor.Tensor }

func roiAlign(c *Call) *tensor.Tensor {
	x, rois := c.regionOperands(4)
	rois = rois.Scale(c.Float("spatial_scale", 1))
	halfPixel := c.Text("coordinate_transformation_mode", "") == "half_pixel" || c.Opset >= 16 && !c.Has("coordinate_transformation_mode")
	if halfPixel {
		rois = rois.AddScalar(-0.5)
	}
	average := c.Text("mode", "avg") == "avg"
	along := func(coordinate, size, bins int) binTaps {
		start := rois.Select(1, coordinate).Reshape(rois.Dim(0), 1, 1)
		extent := rois.Select(1, coordinate+2).Reshape(rois.Dim(0), 1, 1).Sub(start)
		if !halfPixel {
			extent = extent.Clamp(1, math.Inf(1))
		}
		bin := extent.DivScalar(float64(bins))
		most := c.Int("sampling_ratio", 0)
		count := tensor.Full(tensor.Float32, float64(most))
		if most == 0 {
			count = bin.StopGrad().Ceil()
			most = c.mostSamples(count)
		}
		// A region with fewer samples than the most repeats its last, which has no weight in an average.
		sample, samples := floatRange(most), count.Clamp(1, math.Inf(1))
		within := sample.Minimum(samples.AddScalar(-1)).AddScalar(0.5).Mul(bin).Div(samples)
		at := start.Add(floatRange(bins).Unsqueeze(1).Mul(bin)).Add(within)
		share := at.Clamp(-1, float64(size)).Equal(at).And(count.Greater(tensor.Scalar(0.0))).Cast(tensor.Float32)
		if average {
			share = share.Mul(sample.Less(count).Cast(tensor.Float32)).Div(samples)
		}
		at = at.Clamp(0, float64(size-1))
		below := at.StopGrad().Floor()
		index, past := below.Cast(tensor.Int32), at.Sub(below).Mul(share)
		return binTaps{tensor.Concat(2, index, index.AddScalar(1).Clamp(0, float64(size-1))), tensor.Concat(2, share.Sub(past), past)}
	}
	// ONNX's maximum is over the weighted elements, and not over the samples that they add up to.
	reduce := (*tensor.Tensor).Max
	if average {
		reduce = (*tensor.Tensor).Sum
	}
	return c.poolRegions(x, c.In(2), along(1, x.Dim(2), c.Int("output_height", 1)), along(0, x.Dim(3), c.Int("output_width", 1)), reduce)
}

func maxRoiPool(c *Call) *tensor.Tensor {
	x, rois := c.regionOperands(5)
	corners := rois.StopGrad().Slice(1, 1, 5).Scale(c.Float("spatial_scale", 1))
	corners = corners.Add(corners.Sign().Scale(0.5)).Trunc() // a half rounds away from zero
	along := func(coordinate, size, bins int) binTaps {
		start := corners.Select(1, coordinate).Reshape(rois.Dim(0), 1, 1)
		extent := corners.Select(1, coordinate+2).Reshape(rois.Dim(0), 1, 1).Sub(start).AddScalar(1)
		edges := floatRange(bins + 1).Unsqueeze(1).Mul(extent.Clamp(1, math.Inf(1)).DivScalar(float64(bins)))
		first := edges.Slice(1, 0, bins).Floor().Add(start).Clamp(0, float64(size))
		end := edges.Slice(1, 1, bins+1).Ceil().Add(start).Clamp(0, float64(size))
		// A short bin repeats its last element, and an empty one gives 0.
		index := first.Add(floatRange(c.mostSamples(end.Sub(first)))).Minimum(end.AddScalar(-1))
		return binTaps{index.Cast(tensor.Int32).Clamp(0, float64(size-1)), first.Less(end).Cast(tensor.Float32).BroadcastTo(index.Shape()...)}
	}
	pooled := c.Ints("pooled_shape")
	images := rois.Select(1, 0).Cast(tensor.Int32)
	return c.poolRegions(x, images, along(1, x.Dim(2), pooled[0]), along(0, x.Dim(3), pooled[1]), (*tensor.Tensor).Max)
}

// regionOperands returns the images, and the regions as float32s.
func (c *Call) regionOperands(columns int) (x, rois *tensor.Tensor) {
	x, rois = c.In(0), c.In(1)
	if x.Rank() != 4 || x.Dim(2) == 0 || x.Dim(3) == 0 || rois.Rank() != 2 || rois.Dim(1) != columns {
		c.Failf("the input is %v and the regions %v; they must be [batch, channels, height, width] with some pixels, and [regions, %d]", x.Shape(), rois.Shape(), columns)
	}
	return x, rois.Cast(tensor.Float32)
}

func floatRange(n int) *tensor.Tensor { return tensor.Arange(n).Cast(tensor.Float32) }

// mostSamples reads the greatest of some counts. It rounds up to two significant bits, so that a few plans serve all.
func (c *Call) mostSamples(counts *tensor.Tensor) int {
	if counts.Len() == 0 {
		return 1
	}
	most := c.Read(counts.Max()).Float64s()[0]
	if !(most <= maxBinSamples) {
		c.Failf("a bin of a region has %v samples along an axis; the limit is %d", most, maxBinSamples)
	}
	n := int(max(most, 1))
	unit := 1 << max(bits.Len(uint(n))-2, 0)
	return (n + unit - 1) / unit * unit
}

// poolRegions reduces each bin's weighted elements, to [regions, channels, rows of bins, columns of bins].
func (c *Call) poolRegions(x, images *tensor.Tensor, rows, columns binTaps, reduce func(*tensor.Tensor, ...int) *tensor.Tensor) *tensor.Tensor {
	regions, batch, channels, height, width := rows.index.Dim(0), x.Dim(0), x.Dim(1), x.Dim(2), x.Dim(3)
	if images.Rank() != 1 || images.Len() != regions {
		c.Failf("the batch indices are %v; there must be one for each of %d regions", images.Shape(), regions)
	}
	if regions == 0 {
		return tensor.Full(x.DType(), 0, 0, channels, rows.index.Dim(1), columns.index.Dim(1))
	}
	// With the channels last, each tap is one contiguous row.
	pixels := x.Permute(0, 2, 3, 1).Reshape(batch*height*width, channels)
	firstRows := tensor.Arange(batch).Take(0, images).MulScalar(float64(height)).Reshape(regions, 1, 1)
	rows.index = rows.index.Add(firstRows).MulScalar(float64(width))

	each := float64(rows.index.Len()/regions) * float64(columns.index.Len()/regions) * float64(channels)
	step := int(max(maxRegionTerms/max(each, 1), 1))
	if regions/step > maxRegionParts {
		c.Failf("%d regions of %v terms each are too many; the limit is about %v terms in all", regions, each, float64(maxRegionTerms)*maxRegionParts)
	}
	var parts []*tensor.Tensor
	for from := 0; from < regions; from += step {
		to := from + min(step, regions-from)
		down := func(t *tensor.Tensor) *tensor.Tensor { return t.Slice(0, from, to).Unsqueeze(2).Unsqueeze(4) }
		across := func(t *tensor.Tensor) *tensor.Tensor { return t.Slice(0, from, to).Unsqueeze(1).Unsqueeze(3) }
		terms := pixels.Take(0, down(rows.index).Add(across(columns.index))).Cast(tensor.Float32)
		parts = append(parts, reduce(terms.Mul(down(rows.weight).Mul(across(columns.weight)).Unsqueeze(-1)), 3, 4))
	}
	return tensor.Concat(0, parts...).Permute(0, 3, 1, 2).Cast(x.DType())
}
