package ops

import (
	"maps"
	"math"

	"github.com/reprise/reprise/tensor"
)

func init() {
	register(distributionRows("RandomUniform", Attrs{"low": Float, "high": Float}, func(c *Call, shape []int) *tensor.Tensor {
		low := c.Float("low", 0)
		return generatorOf(c).Uniform(shape...).Scale(c.Float("high", 1) - low).AddScalar(low)
	})...)
	register(distributionRows("RandomNormal", Attrs{"mean": Float, "scale": Float}, func(c *Call, shape []int) *tensor.Tensor {
		return generatorOf(c).Normal(shape...).Scale(c.Float("scale", 1)).AddScalar(c.Float("mean", 0))
	})...)
	register(
		Row{Name: "Bernoulli", Since: 15, Inputs: 1, Attrs: Attrs{"dtype": Int, "seed": Float}, Check: checkDrawnType, Run: bernoulli},
		Row{
			Name: "Multinomial", Since: 7, Inputs: 1, Attrs: Attrs{"dtype": Int, "seed": Float, "sample_size": Int},
			Check: checkDrawnType, Run: multinomial,
		},
		Row{Name: "Dropout", Since: 1, Inputs: 1, Outputs: 2, Attrs: Attrs{"ratio": Float, "is_test": Int}, Multi: func(c *Call) []Value {
			return dropout(c, tensor.Scalar(c.Float("ratio", 0.5)), !c.Flag("is_test", false))
		}},
		Row{Name: "Dropout", Since: 7, Inputs: 1, Outputs: 2, Attrs: Attrs{"ratio": Float}, Multi: func(c *Call) []Value {
			return dropout(c, nil, false) // these versions have no way to ask for training
		}},
		Row{Name: "Dropout", Since: 12, Inputs: 3, Outputs: 2, Host: []int{2}, Attrs: Attrs{"seed": Int}, Multi: func(c *Call) []Value {
			return dropout(c, c.Optional(1), c.HasInput(2) && c.HostInt(2) != 0)
		}},
	)
}

// generatorOf returns the scope that a node draws from. Its seed, if it has one, is mixed with
// a number from the engine: alone it would give the same dropout mask at every step.
func generatorOf(c *Call) *tensor.Scope {
	if c.Scope == nil {
		c.Failf("random numbers cannot be drawn outside a compiled function")
	}
	seed := c.Attrs["seed"]
	if seed == nil {
		return c.Scope
	}
	bits := seed.Int
	if seed.Kind == Float {
		bits = int64(math.Float32bits(seed.Float))
	}
	return c.Scope.WithKey(tensor.Stack(0, tensor.Scalar(bits), c.Scope.RandInt(math.MaxInt32).Cast(tensor.Int64)))
}

func checkDrawnType(n *Node) { n.CheckDType("dtype") }

// distributionRows returns the row of an op that is told its shape, and of its twin that has its input's.
func distributionRows(name string, parameters Attrs, draw func(c *Call, shape []int) *tensor.Tensor) []Row {
	like, shaped := Attrs{"dtype": Int, "seed": Float}, Attrs{"shape": Ints}
	maps.Copy(like, parameters)
	maps.Copy(shaped, like)
	return []Row{
		{
			Name: name, Since: 1, Attrs: shaped,
			Check: func(n *Node) {
				n.Require("shape")
				checkDrawnType(n)
			},
			Run: func(c *Call) *tensor.Tensor {
				return ofType(draw(c, c.Ints("shape")), c.DType("dtype", tensor.Float32))
			},
		},
		{
			Name: name + "Like", Since: 1, Inputs: 1, Attrs: like, Check: checkDrawnType,
			Run: func(c *Call) *tensor.Tensor {
				return ofType(draw(c, c.In(0).Shape()), c.DType("dtype", c.In(0).DType()))
			},
		},
	}
}

func bernoulli(c *Call) *tensor.Tensor {
	p := c.In(0)
	return generatorOf(c).Uniform(p.Shape()...).Less(ofType(p, tensor.Float32)).Cast(c.DType("dtype", p.DType()))
}

func multinomial(c *Call) *tensor.Tensor {
	logits := c.In(0)
	if logits.Rank() != 2 {
		c.Failf("the input has the shape %v; it must be [batch, classes]", logits.Shape())
	}
	repeated := logits.Unsqueeze(1).BroadcastTo(logits.Dim(0), c.Int("sample_size", 1), logits.Dim(1))
	return generatorOf(c).Categorical(repeated).Cast(c.DType("dtype", tensor.Int32))
}

// dropout returns the result and its mask. The ratio may be nil, for a half.
func dropout(c *Call, ratio *tensor.Tensor, training bool) []Value {
	x := c.In(0)
	kept := tensor.Full(tensor.Bool, 1, x.Shape()...)
	if training {
		if ratio == nil {
			ratio = tensor.Scalar(0.5)
		}
		if ratio = ofType(ratio, tensor.Float32).Reshape(); Known(ratio) {
			if v := c.Read(ratio).Float64s()[0]; !(v >= 0 && v < 1) {
				c.Failf("the ratio is %v; it must be at least 0, and less than 1", v)
			}
		}
		kept = generatorOf(c).Uniform(x.Shape()...).GreaterEqual(ratio)
		x = ofType(ofType(x, tensor.Float32).Div(ratio.Neg().AddScalar(1)), x.DType()).MaskedFill(kept.Not(), 0)
	}
	if c.Opset < 10 {
		kept = kept.Cast(x.DType())
	}
	return Tensors(x, kept)
}
