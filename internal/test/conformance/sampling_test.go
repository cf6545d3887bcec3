package conformance_test

import (
	"strings"

	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/tensor"
)

// These are functions of package nn, with their options as words.

func resize(x *tensor.Tensor, how string, sizes ...int) *tensor.Tensor {
	return nn.Resize(x, sizes, sampleOptions(how)...)
}

func gridSample(x, grid *tensor.Tensor, how string) *tensor.Tensor {
	return nn.GridSample(x, grid, sampleOptions(how)...)
}

func affineGrid(theta *tensor.Tensor, how string, sizes ...int) *tensor.Tensor {
	return nn.AffineGrid(theta, sizes, sampleOptions(how)...)
}

func sampleOptions(how string) (opts []nn.SampleOption) {
	named := map[string]nn.SampleOption{
		"nearest": nn.Nearest(), "exact": nn.NearestExact(), "cubic": nn.Cubic(), "corners": nn.AlignCorners(), "antialias": nn.Antialias(),
		"border": nn.BorderPadding(), "reflection": nn.ReflectionPadding(),
	}
	for word := range strings.FieldsSeq(how) {
		if word != "linear" {
			opts = append(opts, named[word])
		}
	}
	return opts
}
