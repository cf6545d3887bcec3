package checkpoint_test

import (
	"context"
	"fmt"
	"log"

	"github.com/reprise/reprise/checkpoint"
	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/tensor"
)

func ExampleRun() {
	eng, err := engine.Open(engine.Device("cpu"))
	if err != nil {
		log.Fatal(err)
	}
	defer eng.Close()

	w := tensor.NewParam(tensor.From([]float32{1, 2}))
	gradient := engine.Compile(eng, func(s *tensor.Scope, x *tensor.Tensor) *tensor.Tensor {
		// w·x is not kept for the gradient, but computed again.
		y := checkpoint.Run(s, func(s *tensor.Scope) *tensor.Tensor { return w.Get(s).Mul(x).Square() })
		return s.Grad(y.Sum(), w)[0]
	})
	fmt.Println(gradient.Call(context.Background(), tensor.From([]float32{3, 3})))
	// Output: float32[2] [18 36] <nil>
}
