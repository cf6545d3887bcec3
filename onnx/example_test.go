package onnx_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/nn/optim"
	"github.com/reprise/reprise/onnx"
	"github.com/reprise/reprise/tensor"
)

// The file holds y = x·weight + bias, where the weight is [[1 2] [3 4]] and the bias is [10 20].
func ExampleLoad() {
	model, err := onnx.Load(context.Background(), "testdata/linear.onnx")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(model.Inputs(), model.Outputs(), model.Weights)
	// Output: [x float32[batch 2]] [y float32[batch 2]] map[bias:variable float32[2] weight:variable float32[2 2]]
}

func ExampleSession_Run() {
	ctx := context.Background()
	eng, err := engine.Open(engine.Device("cpu"))
	if err != nil {
		log.Fatal(err)
	}
	defer eng.Close()
	model, err := onnx.LoadFS(ctx, os.DirFS("testdata"), "linear.onnx")
	if err != nil {
		panic(err)
	}

	session := onnx.NewSession(eng, model)
	outputs, err := session.Run(ctx, onnx.Tensors{"x": tensor.From([]float32{1, 0, 0, 1}, 2, 2)})
	if err != nil {
		panic(err)
	}
	fmt.Println(tensor.Values[float32](outputs["y"]))
	// Output: [11 22 13 24] <nil>
}

// A model is part of a compiled function, which takes its gradient.
func ExampleModel_Forward() {
	ctx := context.Background()
	eng, err := engine.Open(engine.Device("cpu"))
	if err != nil {
		log.Fatal(err)
	}
	defer eng.Close()
	model, err := onnx.Load(ctx, "testdata/linear.onnx", onnx.Trainable(func(name string) bool { return name == "weight" }))
	if err != nil {
		panic(err)
	}

	slope := engine.Compile(eng, func(s *tensor.Scope, x *tensor.Tensor) *tensor.Tensor {
		y := model.Forward(s, onnx.Tensors{"x": x})["y"]
		return s.Grad(y.Sum(), model.Weights["weight"])[0]
	})
	gradient, err := slope.Call(ctx, tensor.From([]float32{5, 7}, 1, 2))
	if err != nil {
		panic(err)
	}
	fmt.Println(tensor.Values[float32](gradient))
	// Output: [5 5 7 7] <nil>
}

// The bias is trained until the model's output is zero, and the model is saved.
func ExampleModel_Save() {
	ctx := context.Background()
	eng, err := engine.Open(engine.Device("cpu"))
	if err != nil {
		log.Fatal(err)
	}
	defer eng.Close()
	model, err := onnx.Load(ctx, "testdata/linear.onnx", onnx.Trainable(func(name string) bool { return name == "bias" }))
	if err != nil {
		panic(err)
	}

	opt := optim.NewSGD(nn.Params(model), 0.25)
	step := engine.Compile(eng, func(s *tensor.Scope, x *tensor.Tensor) *tensor.Tensor {
		y := model.Forward(s, onnx.Tensors{"x": x})["y"]
		loss := y.Mul(y).Sum()
		opt.Minimize(s, loss)
		return loss
	})
	for range 30 {
		if _, err := step.Call(ctx, tensor.Ones(1, 2)); err != nil {
			panic(err)
		}
	}

	dir, err := os.MkdirTemp("", "onnx")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)
	if err := model.Save(filepath.Join(dir, "model.onnx")); err != nil {
		panic(err)
	}
	saved, err := onnx.Load(ctx, dir)
	if err != nil {
		panic(err)
	}
	bias, err := saved.Weights["bias"].Load()
	if err != nil {
		panic(err)
	}
	values, err := tensor.Values[float32](bias)
	fmt.Printf("%.3f %v\n", values, err)
	// Output: [-4.000 -6.000] <nil>
}
