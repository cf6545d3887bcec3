package engine_test

import (
	"context"
	"fmt"
	"log"
	"math/rand/v2"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/nn/optim"
	"github.com/reprise/reprise/tensor"
)

// The forward pass, the gradient and the update are captured once, and replayed.
func ExampleCompile() {
	eng, err := engine.Open(engine.Device("cpu"))
	if err != nil {
		log.Fatal(err)
	}
	defer eng.Close()

	type Batch struct{ X, Y *tensor.Tensor }
	model := nn.NewLinear(rand.New(rand.NewPCG(1, 2)), 1, 1)
	opt := optim.NewSGD(nn.Params(model), 0.1)
	step := engine.Compile(eng, func(s *tensor.Scope, b Batch) *tensor.Tensor {
		loss := nn.MSE(model.Forward(s, b.X), b.Y)
		opt.Minimize(s, loss)
		return loss
	})

	x := tensor.From([]float32{-1, 0, 1, 2}, 4, 1)
	for range 200 {
		if _, err := step.Call(context.Background(), Batch{x, x.Scale(3).AddScalar(1)}); err != nil {
			fmt.Println(err)
			return
		}
	}
	weight, _ := model.Weight.Load()
	slope, _ := weight.Item()
	fmt.Printf("slope %.3f, after %d compile and %d replays\n", slope, step.Stats().Compiles, step.Stats().Replays)
	// Output: slope 3.000, after 1 compile and 200 replays
}

// An eager function can branch on its values.
func ExampleRun() {
	eng, err := engine.Open(engine.Device("cpu"))
	if err != nil {
		log.Fatal(err)
	}
	defer eng.Close()

	root := tensor.NewVariable(tensor.Scalar(1.0))
	err = engine.Run(context.Background(), eng, func(s *tensor.Scope) error {
		for { // Newton's method for x² = 2
			x := root.Get(s)
			miss := x.Square().AddScalar(-2)
			if size, err := miss.Abs().Item(); err != nil || size < 1e-6 {
				return err
			}
			root.Set(s, x.Sub(miss.Div(tensor.Grad(miss, x)[0])))
		}
	})
	value, _ := root.Load()
	fmt.Println(value, err)
	// Output: float32[] 1.41421 <nil>
}

// Lengths that vary reuse one set of shaders, and never use up the compile limit.
func ExampleDynamicAxis() {
	eng, err := engine.Open(engine.Device("cpu"))
	if err != nil {
		log.Fatal(err)
	}
	defer eng.Close()

	type Input struct{ Samples *tensor.Tensor }
	total := engine.Compile(eng, func(_ *tensor.Scope, in Input) *tensor.Tensor { return in.Samples.Sum() },
		engine.DynamicAxis("Samples", 0), engine.CompileLimit(1))
	for n := 3; n < 6; n++ {
		fmt.Println(total.Call(context.Background(), Input{tensor.Arange(n)}))
	}
	fmt.Println(total.Stats().EagerFallbacks, "fallbacks")
	// Output:
	// int32[] 3 <nil>
	// int32[] 6 <nil>
	// int32[] 10 <nil>
	// 0 fallbacks
}
