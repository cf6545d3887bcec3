package engine_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/tensor"
)

func ExampleObserve() {
	eng, err := engine.Open(engine.Device("cpu"), engine.Observe(func(e engine.Event) {
		if e.Kind == engine.EventTrace {
			fmt.Printf("%s: %s\n", e.Name, e.Detail)
		}
	}))
	if err != nil {
		log.Fatal(err)
	}
	defer eng.Close()

	type Batch struct{ Tokens *tensor.Tensor }
	total := engine.Compile(eng, func(_ *tensor.Scope, b Batch) *tensor.Tensor { return b.Tokens.Sum() }, engine.Name("total"))
	for _, length := range []int{8, 8, 12} {
		if _, err := total.Call(context.Background(), Batch{tensor.Ones(length)}); err != nil {
			fmt.Println(err)
		}
	}
	// Output:
	// total: the first signature is Tokens float32[8]
	// total: field Tokens was float32[8] and is now float32[12]
}

func ExampleFunc_Explain() {
	eng, err := engine.Open(engine.Device("cpu"))
	if err != nil {
		log.Fatal(err)
	}
	defer eng.Close()

	up, down := tensor.NewParam(tensor.Ones(784, 256)), tensor.NewParam(tensor.Ones(256, 10))
	classify := engine.Compile(eng, func(s *tensor.Scope, x *tensor.Tensor) *tensor.Tensor {
		h := x.MatMul(up.Get(s)).ReLU()
		return h.MatMul(down.Get(s)).Softmax(-1)
	}, engine.Name("classify"))
	explanation, err := classify.Explain(context.Background(), tensor.Zeros(64, 784))
	if err != nil {
		fmt.Println(err)
		return
	}
	fmt.Print(explanation)
	// Output:
	// classify (float32[64 784])
	//
	// Kernel                     FLOPs   Bytes     Ops
	// 0       matmul 64×256×784  25.7M   1.0 MiB   example_debug_test.go:45: MatMul, ReLU
	// 1       matmul 64×10×256   327.7k  76.5 KiB  example_debug_test.go:46: MatMul
	// 2       reduce 64×10       3.8k    5.0 KiB   example_debug_test.go:46: Softmax
	//
	// Inputs 196.0 KiB, results 2.5 KiB, variables 794.0 KiB
	// Arena 66.5 KiB, of which at most 66.5 KiB is in use
	//
	// At the peak  Kernels  Made by
	// 64.0 KiB     0 to 1   example_debug_test.go:45: ReLU
	// 2.5 KiB      1 to 2   example_debug_test.go:46: MatMul
}

func ExampleFindNaN() {
	eng, err := engine.Open(engine.Device("cpu"), engine.FindNaN())
	if err != nil {
		log.Fatal(err)
	}
	defer eng.Close()

	slope := engine.Compile(eng, func(_ *tensor.Scope, x *tensor.Tensor) *tensor.Tensor {
		length := x.Square().Sum().Sqrt() // it has no gradient at the origin
		return tensor.Grad(length, x)[0]
	})
	_, err = slope.Call(context.Background(), tensor.Zeros(3))
	if nan, ok := errors.AsType[*engine.NaNError](err); ok {
		fmt.Println(nan)
	}
	// Output: example_debug_test.go:78: gradient of Square made a NaN
}
