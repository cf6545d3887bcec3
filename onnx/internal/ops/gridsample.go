package ops

import (
	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/tensor"
)

func init() {
	register(
		Row{Name: "GridSample", Since: 16, Inputs: 2, Attrs: Attrs{"mode": Text, "padding_mode": Text, "align_corners": Int}, Run: gridSample,
			Check: func(n *Node) {
				n.OneOf("mode", "nearest", "linear", "bilinear", "cubic", "bicubic")
				n.OneOf("padding_mode", "zeros", "border", "reflection")
			}},
		Row{Name: "AffineGrid", Since: 20, Inputs: 2, Host: []int{1}, Attrs: Attrs{"align_corners": Int}, Run: affineGrid},
	)
}

// sampleOptions returns those that the node's attributes name.
func (n *Node) sampleOptions() (opts []nn.SampleOption) {
	named := map[string]nn.SampleOption{
		"nearest": nn.Nearest(), "cubic": nn.Cubic(), "bicubic": nn.Cubic(), "border": nn.BorderPadding(), "reflection": nn.ReflectionPadding(),
	}
	for _, attribute := range []string{"mode", "padding_mode"} {
		if opt := named[n.Text(attribute, "")]; opt != nil {
			opts = append(opts, opt)
		}
	}
	if n.Flag("align_corners", false) {
		opts = append(opts, nn.AlignCorners())
	}
	return opts
}

func gridSample(c *Call) *tensor.Tensor {
	x := c.In(0)
	if !x.DType().IsFloat() && c.Text("mode", "") != "nearest" { // ONNX interpolates integers as floats, and casts them back
		x = x.Cast(tensor.Float32)
	}
	return nn.GridSample(x, c.In(1), c.sampleOptions()...).Cast(c.In(0).DType())
}

func affineGrid(c *Call) *tensor.Tensor {
	theta, size := c.In(0), c.HostInts(1)
	if len(size) < 3 || size[0] != theta.Dim(0) {
		c.Failf("the size is %v; it must be theta's batch, %d, then the channels and the spatial sizes", size, theta.Dim(0))
	}
	return nn.AffineGrid(theta, size[2:], c.sampleOptions()...)
}
