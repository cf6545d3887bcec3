package ops

import (
	"slices"

	"github.com/reprise/reprise/tensor"
)

func init() {
	attrs := Attrs{"ignore_index": Int, "reduction": Text}
	check := func(n *Node) { n.OneOf("reduction", "none", "sum", "mean") }
	register(
		Row{Name: "NegativeLogLikelihoodLoss", Since: 12, Inputs: 3, Attrs: attrs, Check: check, Run: func(c *Call) *tensor.Tensor {
			return negativeLogLikelihood(c, ofType(c.In(0), tensor.Float32))
		}},
		Row{Name: "SoftmaxCrossEntropyLoss", Since: 12, Inputs: 3, Outputs: 2, Attrs: attrs, Check: check, Multi: func(c *Call) []Value {
			logs := ofType(c.In(0), tensor.Float32).LogSoftmax(1)
			return Tensors(negativeLogLikelihood(c, logs), ofType(logs, c.In(0).DType()))
		}},
	)
}

// negativeLogLikelihood returns a node's loss, given the float32 logarithms of its probabilities, [batch, classes, ...].
func negativeLogLikelihood(c *Call, logs *tensor.Tensor) *tensor.Tensor {
	labels, classes := c.In(1), logs.Dim(1)
	if want := slices.Delete(logs.Shape(), 1, 2); !labels.DType().IsInt() || !slices.Equal(labels.Shape(), want) {
		c.Failf("the labels are %v%v; they must be integers of the shape %v", labels.DType(), labels.Shape(), want)
	}
	ignored := tensor.Full(tensor.Bool, 0)
	if c.Has("ignore_index") {
		ignored = ofType(labels, tensor.Int64).Equal(tensor.Scalar(c.Attrs["ignore_index"].Int))
	}
	labels = labels.MaskedFill(ignored, 0)
	weights := tensor.Ones(labels.Shape()...)
	if byClass := c.Optional(2); byClass != nil {
		if !slices.Equal(byClass.Shape(), []int{classes}) {
			c.Failf("the weights have the shape %v; there must be one for each of %d classes", byClass.Shape(), classes)
		}
		weights = ofType(byClass, tensor.Float32).Take(0, labels)
	}
	weights = weights.MaskedFill(ignored, 0)
	loss := logs.Gather(1, labels.Unsqueeze(1)).Squeeze(1).Neg().MaskedFill(ignored, 0).Mul(weights)
	switch c.Text("reduction", "mean") {
	case "sum":
		loss = loss.Sum()
	case "mean":
		loss = loss.Sum().Div(weights.Sum())
	}
	return ofType(loss, c.In(0).DType())
}
