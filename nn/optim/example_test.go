package optim_test

import (
	"context"
	"fmt"
	"log"

	"github.com/reprise/reprise/dist"
	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/nn/optim"
	"github.com/reprise/reprise/tensor"
)

// The schedule, the clipping and the update all run inside one captured plan.
func ExampleNewAdamW() {
	eng, err := engine.Open()
	if err != nil {
		log.Fatal(err)
	}

	w := tensor.NewParam(tensor.Zeros())
	opt := optim.NewAdamW([]*tensor.Variable{w}, 0.1, optim.WeightDecay(0), optim.Clip(1),
		optim.Scheduled(optim.WarmUp(10, optim.Cosine(190, 0))))
	step := engine.Compile(eng, func(s *tensor.Scope, target *tensor.Tensor) *tensor.Tensor {
		opt.Minimize(s, w.Get(s).Sub(target).Square())
		return w.Get(s)
	})

	var last *tensor.Tensor
	for range 200 {
		if last, err = step.Call(context.Background(), tensor.Scalar(3.0)); err != nil {
			log.Fatal(err)
		}
	}
	value, err := last.Item()
	fmt.Printf("w = %.2f, %v, %d plan\n", value, err, step.Stats().Compiles)
	eng.Close()
	// Output: w = 3.00, <nil>, 1 plan
}

func ExampleClipNorm() {
	clipped, norm := optim.ClipNorm([]*tensor.Tensor{tensor.From([]float32{3, 4})}, 1)
	before, _ := norm.Item()
	after, _ := tensor.Values[float32](clipped[0])
	fmt.Printf("%.1f %.1f\n", before, after)
	// Output: 5.0 [0.6 0.8]
}

// Under "mpiexec -n 4" each rank has a quarter of the rows, and all end with the same
// weights. With optim.Sharded in its place, each would keep only a quarter of a large model.
func ExampleDataParallel() {
	world, err := dist.Join()
	if err != nil {
		log.Fatal(err)
	}
	defer world.Close()
	eng, err := engine.Open(engine.Device("cpu"))
	if err != nil {
		log.Panic(err)
	}
	defer eng.Close()

	slope := tensor.NewParam(tensor.Zeros())
	opt := optim.NewSGD([]*tensor.Variable{slope}, 0.01, optim.DataParallel(world, slope))
	step := engine.Compile(eng, func(s *tensor.Scope, x *tensor.Tensor) struct{} {
		loss := x.Mul(slope.Get(s)).Sub(x.Scale(3)).Square().Mean()
		opt.MinimizeWeighted(s, loss, tensor.Scalar(x.Len()))
		return struct{}{}
	})
	const rows = 10
	own := tensor.Arange(rows).Cast(tensor.Float32).Slice(0, world.Rank()*rows/world.Size(), (world.Rank()+1)*rows/world.Size())
	for range 20 {
		if _, err := step.Call(context.Background(), own); err != nil {
			log.Panic(err)
		}
	}
	value, _ := slope.Load()
	learnt, _ := value.Item()
	fmt.Printf("%.2f\n", learnt)
	// Output: 3.00
}
