package dist_test

import (
	"context"
	"fmt"

	"github.com/reprise/reprise/dist"
	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/tensor"
)

// Under mpiexec -n 4, each rank of this program prints the mean 2.5. By itself, it is a world of one.
func Example() {
	w, err := dist.Join()
	if err != nil {
		panic(err)
	}
	defer w.Close()
	e, err := engine.Open(engine.Device("cpu"))
	if err != nil {
		panic(err)
	}
	defer e.Close()

	mean := engine.Compile(e, func(s *tensor.Scope, x *tensor.Tensor) *tensor.Tensor {
		return w.AllReduce(s, x).Scale(1 / float64(w.Size()))
	})
	result, err := mean.Call(context.Background(), tensor.Scalar(float32(w.Rank()+1)))
	if err != nil {
		panic(err)
	}
	values, err := tensor.Values[float32](result)
	fmt.Println(values, err)
	// Output: [1] <nil>
}
