package inspect_test

import (
	"fmt"

	"github.com/reprise/reprise/inspect"
)

func ExampleReport() {
	r := inspect.NewReport("onnx")
	r.Inputs = append(r.Inputs, inspect.Tensor{Name: "tokens", DType: "int64", Shape: []int64{-1, 128}, Axes: []string{"batch", ""}})
	r.Tensors = append(r.Tensors, inspect.NewTensor("clear\x1b[2J", "float32", []int{3}))
	fmt.Println(r)
	// Output:
	// Format: onnx
	//
	// Tensors (1):
	//   clear\x1b[2J  float32  [3]
	//
	// Inputs (1):
	//   tokens  int64  [batch 128]
	//
	// Nothing is unsupported.
}
