package tensor_test

import (
	"errors"
	"fmt"
	"log"

	"github.com/reprise/reprise/tensor"
)

// This fits a line by gradient descent, with no engine.
func Example() {
	x := tensor.From([]float32{0, 1, 1, 1, 2, 1}, 3, 2)
	y := tensor.From([]float32{1, 3, 5})

	w := tensor.Zeros(2)
	for range 100 {
		loss := x.MatMul(w).Sub(y).Square().Mean()
		w = w.Sub(tensor.Grad(loss, w)[0].Scale(0.3)).Detach()
	}
	fitted, err := tensor.Values[float32](w)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("y = %.2f x + %.2f\n", fitted[0], fitted[1])
	// Output: y = 2.00 x + 1.00
}

func ExampleFrom() {
	x := tensor.From([]float32{1, 2, 3, 4, 5, 6}, 2, 3)
	fmt.Println(x.Sub(x.MeanKeep(0)))
	// Output:
	// float32[2 3]
	// [[-1.5 -1.5 -1.5]
	//  [ 1.5  1.5  1.5]]
}

func ExampleGrad() {
	x := tensor.Scalar(2.0)
	first := tensor.Grad(x.PowScalar(3), x)[0]
	second := tensor.Grad(first, x)[0]
	fmt.Println(first, second)
	// Output: float32[] 12 float32[] 12
}

// Rows that do not depend on each other get their own Jacobians, from one
// gradient for each output.
func ExampleGrad_jacobian() {
	points := tensor.From([]float32{1, 2, 3, 4}, 2, 2)
	x, y := points.Select(1, 0), points.Select(1, 1)
	var rows []*tensor.Tensor
	for _, output := range []*tensor.Tensor{x.Mul(y), x.Square()} {
		rows = append(rows, tensor.Grad(output.Sum(), points)[0])
	}
	fmt.Println(tensor.Stack(1, rows...)) // [point, output, input]
	// Output:
	// float32[2 2 2]
	// [[[2 1]
	//   [2 0]]
	//
	//  [[4 3]
	//   [6 0]]]
}

func ExampleEinsum() {
	m := tensor.From([]float32{1, 2, 3, 4}, 2, 2)
	fmt.Println(tensor.Einsum("ii", m))
	fmt.Println(tensor.Einsum("ij,j->i", m, tensor.From([]float32{10, 1})))
	// Output:
	// float32[] 5
	// float32[2] [12 34]
}

// Rounding has no useful gradient, so this passes one straight through it.
func ExampleWithGrad() {
	x := tensor.From([]float32{0.4, 1.6})
	rounded := tensor.WithGrad(x.Round(), func(grad, _ *tensor.Tensor, _ []*tensor.Tensor) []*tensor.Tensor {
		return []*tensor.Tensor{grad}
	}, x)
	fmt.Println(rounded)
	fmt.Println(tensor.Grad(rounded.Square().Sum(), x)[0])
	// Output:
	// float32[2] [0 2]
	// float32[2] [0 4]
}

func ExampleTry() {
	_, err := tensor.Try(func() *tensor.Tensor { return tensor.Ones(64, 784).MatMul(tensor.Ones(256, 10)) })
	if wrong, ok := errors.AsType[*tensor.Error](err); ok {
		fmt.Println(wrong.Op)
		fmt.Println(wrong.Err)
	}
	// Output:
	// MatMul [64 784] × [256 10]
	// inner sizes 784 and 256 differ
}

func ExampleTensor_Bitcast() {
	bits := tensor.From([]float32{0.25, 1, 1000}).Bitcast(tensor.Int32)
	exponents := bits.ShiftRight(tensor.Scalar(23)).AddScalar(-127)
	fmt.Println(exponents)
	// Output: int32[3] [-2 0 9]
}

func ExampleTensor_Take() {
	table := tensor.From([]float32{0, 1, 10, 11, 20, 21}, 3, 2)
	fmt.Println(table.Take(0, tensor.From([]int{2, 0})))
	// Output:
	// float32[2 2]
	// [[20 21]
	//  [ 0  1]]
}

func ExampleTensor_Put() {
	table := tensor.From([]float32{0, 1, 10, 11, 20, 21}, 3, 2)
	fmt.Println(table.Put(0, tensor.From([]int{2, 0}), tensor.From([]float32{6, 7, 8, 9}, 2, 2)))
	// Output:
	// float32[3 2]
	// [[ 8  9]
	//  [10 11]
	//  [ 6  7]]
}

func ExampleTensor_TopK() {
	fmt.Println(tensor.From([]float32{3, 9, 1, 7}).TopK(2, -1))
	// Output: float32[2] [9 7] int32[2] [1 3]
}
