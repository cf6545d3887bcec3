package ops

import "github.com/reprise/reprise/tensor"

// Training is the domain of ONNX's optimisers.
const Training = "ai.onnx.preview.training"

func init() {
	register(
		Row{
			Domain: Training, Name: "Momentum", Since: 1, Inputs: Many, Outputs: Many, Multi: optimizer(momentumStep),
			Attrs: Attrs{"alpha": Float, "beta": Float, "mode": Text, "norm_coefficient": Float},
			Check: func(n *Node) {
				n.Require("alpha", "beta", "mode", "norm_coefficient")
				n.OneOf("mode", "standard", "nesterov")
			},
		},
		Row{
			Domain: Training, Name: "Adagrad", Since: 1, Inputs: Many, Outputs: Many, Multi: optimizer(adagradStep),
			Attrs: Attrs{"decay_factor": Float, "epsilon": Float, "norm_coefficient": Float},
		},
	)
}

// An optimizerStep returns the direction that one tensor moves against, and its new moment. The count is of earlier steps.
type optimizerStep func(c *Call, count, gradient, moment *tensor.Tensor) (direction, newMoment *tensor.Tensor)

// optimizer returns an op whose inputs are the rate, the count, all the tensors, all their gradients and
// all their moments. Its outputs are all the new tensors, and all the new moments.
func optimizer(step optimizerStep) func(c *Call) []Value {
	return func(c *Call) []Value {
		n := (len(c.Args) - 2) / 3
		if n < 1 || len(c.Args) != 2+3*n {
			c.Failf("it has %d inputs; it must have 2, and 3 for each tensor", len(c.Args))
		}
		rate, count := c.In(0).Reshape(), c.In(1).Reshape().Cast(tensor.Float32)
		results := make([]Value, 2*n)
		for i := range n {
			x := c.In(2 + i)
			gradient := c.In(2 + n + i).Add(x.Scale(c.Float("norm_coefficient", 0)))
			direction, moment := step(c, count, gradient, c.In(2+2*n+i))
			results[i], results[n+i] = Of(x.Sub(rate.Mul(direction))), Of(moment)
		}
		return results
	}
}

func momentumStep(c *Call, count, gradient, velocity *tensor.Tensor) (direction, newVelocity *tensor.Tensor) {
	alpha := c.Float("alpha", 0)
	beta := tensor.Scalar(c.Float("beta", 0)).MaskedFill(count.LessEqual(tensor.Zeros()), 1)
	velocity = velocity.Scale(alpha).Add(gradient.Mul(beta))
	if c.Text("mode", "") == "nesterov" {
		return gradient.Add(velocity.Scale(alpha)), velocity
	}
	return velocity, velocity
}

func adagradStep(c *Call, count, gradient, squares *tensor.Tensor) (direction, newSquares *tensor.Tensor) {
	squares = squares.Add(gradient.Square())
	decay := count.Scale(c.Float("decay_factor", 0)).AddScalar(1)
	return gradient.Div(squares.Sqrt().AddScalar(c.Float("epsilon", 1e-6)).Mul(decay)), squares
}
