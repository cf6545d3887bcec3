package nn_test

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

type MLP struct{ Up, Down *nn.Linear }

func (m *MLP) Forward(s *tensor.Scope, x *tensor.Tensor) *tensor.Tensor {
	return m.Down.Forward(s, m.Up.Forward(s, x).GELU())
}

// A network learns exclusive or.
func Example() {
	eng, err := engine.Open()
	if err != nil {
		log.Fatal(err)
	}

	rng := rand.New(rand.NewPCG(1, 2))
	model := &MLP{nn.NewLinear(rng, 2, 16), nn.NewLinear(rng, 16, 2)}
	opt := optim.NewAdamW(nn.Params(model), 0.05)

	type Batch struct{ X, Y *tensor.Tensor }
	step := engine.Compile(eng, func(s *tensor.Scope, b Batch) *tensor.Tensor {
		logits := model.Forward(s, b.X)
		opt.Minimize(s, nn.CrossEntropy(logits, b.Y))
		return logits.ArgMax(-1)
	})

	xor := Batch{tensor.From([]float32{0, 0, 0, 1, 1, 0, 1, 1}, 4, 2), tensor.From([]int{0, 1, 1, 0})}
	var guesses *tensor.Tensor
	for range 100 {
		if guesses, err = step.Call(context.Background(), xor); err != nil {
			log.Fatal(err)
		}
	}
	fmt.Println(tensor.Values[int](guesses))
	eng.Close()
	// Output: [0 1 1 0] <nil>
}

func ExampleVariables() {
	type Block struct {
		Conv *nn.Conv1D
		Norm *nn.BatchNorm
	}
	rng := rand.New(rand.NewPCG(1, 2))
	model := struct{ Blocks []Block }{[]Block{{nn.NewConv1D(rng, 2, 4, 3), nn.NewBatchNorm(4)}}}
	for path, v := range nn.Variables(model) {
		fmt.Println(path, v.Shape(), v.Trainable())
	}
	// Output:
	// Blocks.0.Conv.Weight [4 2 3] true
	// Blocks.0.Conv.Bias [4] true
	// Blocks.0.Norm.Weight [4] true
	// Blocks.0.Norm.Bias [4] true
	// Blocks.0.Norm.RunningMean [4] false
	// Blocks.0.Norm.RunningVar [4] false
}

// With equal scores, causal attention gives the mean of the values so far.
func ExampleAttention() {
	zeros := tensor.Zeros(1, 1, 3, 1) // [batch, heads, length, width]
	values := tensor.From([]float32{2, 4, 9}, 1, 1, 3, 1)
	means, err := tensor.Values[float32](nn.Attention(zeros, zeros, values, nn.Causal()))
	fmt.Printf("%.2f %v\n", means, err)
	// Output: [2.00 3.00 5.00] <nil>
}

func ExampleCrossEntropy() {
	const padding = -100
	logits, labels := tensor.Zeros(3, 10), tensor.From([]int{4, 7, padding})
	loss, err := nn.CrossEntropy(logits, labels, nn.IgnoreLabel(padding)).Item()
	fmt.Printf("%.4f %v\n", loss, err)
	// Output: 2.3026 <nil>
}

func ExampleChunkedCrossEntropy() {
	eng, err := engine.Open(engine.Device("cpu"))
	if err != nil {
		log.Fatal(err)
	}

	head := &nn.Linear{Weight: tensor.NewParam(tensor.Zeros(1000, 16))} // for a vocabulary of 1,000
	loss, err := engine.Compile(eng, func(s *tensor.Scope, hidden *tensor.Tensor) *tensor.Tensor {
		return nn.ChunkedCrossEntropy(s, head, hidden, tensor.From([]int{4, 7, 999}))
	}).Call(context.Background(), tensor.Ones(3, 16))
	if err != nil {
		log.Fatal(err)
	}
	value, err := loss.Item()
	fmt.Printf("%.4f %v\n", value, err)
	// Output: 6.9078 <nil>
}
