// Fashion trains a convolutional network to classify the pictures of
// Fashion-MNIST, a data set by Zalando Research
// (https://github.com/zalandoresearch/fashion-mnist).
//
//	sudo apt install dataset-fashion-mnist
//	go run ./examples/fashion
//
// With -export, it writes the trained classifier to a file, such as the one that
// examples/classify embeds.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/examples/internal/fashionmnist"
	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/nn/optim"
	"github.com/reprise/reprise/tensor"
)

const batchSize = 100

// Net is two convolutions, each of which halves the picture, and two linear layers.
type Net struct {
	Conv1, Conv2 *nn.Conv2D
	Hidden, Out  *nn.Linear
}

func newNet(rng *rand.Rand, hidden int) *Net {
	return &Net{
		Conv1:  nn.NewConv2D(rng, 1, 16, 3, 3, nn.Padding(1)),
		Conv2:  nn.NewConv2D(rng, 16, 32, 3, 3, nn.Padding(1)),
		Hidden: nn.NewLinear(rng, 32*7*7, hidden),
		Out:    nn.NewLinear(rng, hidden, len(fashionmnist.Classes)),
	}
}

// Forward maps grey levels [batch, 1, 28, 28] to logits [batch, 10].
func (n *Net) Forward(s *tensor.Scope, images *tensor.Tensor) *tensor.Tensor {
	x := images.Cast(tensor.Float32).Scale(1.0 / 128)
	x = nn.MaxPool2D(n.Conv1.Forward(s, x), 2, 2).ReLU()
	x = nn.MaxPool2D(n.Conv2.Forward(s, x), 2, 2).ReLU()
	x = n.Hidden.Forward(s, x.Flatten(1)).ReLU()
	return n.Out.Forward(s, nn.Dropout(s, x, 0.1))
}

// Batch is the input of both compiled functions.
type Batch struct{ Images, Labels *tensor.Tensor }

type options struct {
	data, device   string
	epochs, hidden int
	export         string
}

func main() {
	var o options
	flag.StringVar(&o.data, "data", fashionmnist.DefaultDir, "the folder with the data set's four .gz files")
	flag.StringVar(&o.device, "device", "", "auto, cpu, vulkan or vulkan:N")
	flag.IntVar(&o.epochs, "epochs", 3, "passes over the training set")
	flag.IntVar(&o.hidden, "hidden", 128, "the width of the hidden layer")
	flag.StringVar(&o.export, "export", "", "a file to export the trained classifier to")
	flag.Parse()
	log.SetFlags(0)
	if o.epochs < 1 || o.hidden < 1 {
		log.Fatal("--epochs and --hidden must be at least 1")
	}
	if err := run(context.Background(), o); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, o options) error {
	train, test, err := fashionmnist.Load(o.data)
	if err != nil {
		return err
	}
	eng, err := engine.Open(engine.Device(o.device))
	if err != nil {
		return err
	}
	defer eng.Close()
	fmt.Println("Training on", eng.Device().Name)

	rng := rand.New(rand.NewPCG(1, 2))
	net := newNet(rng, o.hidden)
	steps := o.epochs * max(train.Len()/batchSize, 1)
	opt := optim.NewAdamW(nn.Params(net), 4e-3, optim.Scheduled(optim.WarmUp(steps/20, optim.Cosine(steps, 0))))

	// Each function is traced and captured at its first call, and then replayed.
	step := engine.Compile(eng, func(s *tensor.Scope, b Batch) *tensor.Tensor {
		loss := nn.CrossEntropy(net.Forward(s.WithTraining(true), b.Images), b.Labels)
		opt.Minimize(s, loss)
		return loss
	})
	accuracy := engine.Compile(eng, func(s *tensor.Scope, b Batch) *tensor.Tensor {
		guesses := net.Forward(s, b.Images).ArgMax(1)
		return guesses.Equal(b.Labels.Cast(tensor.Int32)).Cast(tensor.Float32).Mean()
	})

	start := time.Now()
	for epoch := range o.epochs {
		loss, err := average(ctx, step, train, rng)
		if err != nil {
			return err
		}
		right, err := average(ctx, accuracy, test, rng)
		if err != nil {
			return err
		}
		fmt.Printf("epoch %d: loss %.3f, test accuracy %.2f%%, %.0f s\n", epoch+1, loss, 100*right, time.Since(start).Seconds())
	}
	if o.export == "" {
		return nil
	}
	return export(ctx, eng, net, o.export)
}

// export writes a function from one picture to the probability of each class.
func export(ctx context.Context, eng *engine.Engine, net *Net, path string) error {
	type picture struct{ Pixels *tensor.Tensor }
	type verdict struct {
		Probabilities *tensor.Tensor
		Classes       []string
	}
	const side = fashionmnist.Side
	classify := engine.Compile(eng, func(s *tensor.Scope, p picture) verdict {
		logits := net.Forward(s, p.Pixels.Reshape(1, 1, side, side))
		return verdict{logits.Softmax(1).Squeeze(0), fashionmnist.Classes[:]}
	})
	return engine.Export(ctx, path, net, classify.Entry("classify", picture{tensor.Full(tensor.Uint8, 0, side, side)}))
}

// average calls f on all of a set, in shuffled batches, and returns the mean result.
func average(ctx context.Context, f *engine.Func[Batch, *tensor.Tensor], set fashionmnist.Set, rng *rand.Rand) (float64, error) {
	total := 0.0
	for positions := range slices.Chunk(rng.Perm(set.Len()), batchSize) {
		b := set.Pick(positions)
		result, err := f.Call(ctx, Batch{tensor.From(b.Images, -1, 1, fashionmnist.Side, fashionmnist.Side), tensor.From(b.Labels)})
		if err != nil {
			return 0, err
		}
		mean, err := result.Item()
		if err != nil {
			return 0, err
		}
		total += mean * float64(b.Len())
	}
	return total / float64(set.Len()), nil
}
