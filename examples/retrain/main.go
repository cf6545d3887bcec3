// Retrain teaches an image classifier from an ONNX file the ten classes of Fashion-MNIST
// (https://github.com/zalandoresearch/fashion-mnist). It trains the last layers alone,
// and saves a file that any ONNX runtime runs. The classes become its first ten.
//
//	sudo apt install dataset-fashion-mnist
//	go run ./examples/retrain -model resnet.onnx -out fashion.onnx
//
// The model takes float32 pictures [batch, channels, height, width], and gives logits.
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"os"
	"regexp"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/examples/internal/fashionmnist"
	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/nn/optim"
	"github.com/reprise/reprise/onnx"
	"github.com/reprise/reprise/tensor"
)

// testBatches is how much of the test set measures the accuracy.
const testBatches = 16

// Batch is the input of both compiled functions.
type Batch struct{ Images, Labels *tensor.Tensor }

type options struct {
	model, out, device, layers string
	steps, batch, side         int
	rate                       float64
}

func main() {
	var o options
	data := flag.String("data", fashionmnist.DefaultDir, "the folder with the data set's four .gz files")
	flag.StringVar(&o.model, "model", "", "an ONNX file, or a Hugging Face name")
	flag.StringVar(&o.out, "out", "fashion.onnx", "the file to write")
	flag.StringVar(&o.device, "device", "", "auto, cpu, vulkan or vulkan:N")
	flag.StringVar(&o.layers, "layers", `(^|\.)(fc|classifier|head)\.`, "a regular expression for the names of the weights to train")
	flag.IntVar(&o.steps, "steps", 200, "batches to train on")
	flag.IntVar(&o.batch, "batch", 32, "pictures in a batch, unless the model fixes that")
	flag.IntVar(&o.side, "side", 64, "the height and width to give the pictures, unless the model fixes them")
	flag.Float64Var(&o.rate, "rate", 3e-2, "the learning rate")
	flag.Parse()
	log.SetFlags(0)
	if o.model == "" || min(o.steps, o.batch, o.side) < 1 {
		log.Fatal("give --model; --steps, --batch and --side must be at least 1")
	}
	train, test, err := fashionmnist.Load(*data)
	if err == nil {
		err = run(context.Background(), o, train, test, os.Stdout)
	}
	if err != nil {
		log.Fatal(err)
	}
}

// classifier is a model, and the shape of the batches that it is given.
type classifier struct {
	model *onnx.Model
	shape []int
}

func load(ctx context.Context, o options) (*classifier, error) {
	layers, err := regexp.Compile(o.layers)
	if err != nil {
		return nil, err
	}
	model, err := onnx.Load(ctx, o.model, onnx.Trainable(layers.MatchString))
	if err != nil {
		return nil, err
	}
	c, inputs := &classifier{model, []int{o.batch, 3, o.side, o.side}}, model.Inputs()
	if len(inputs) != 1 || len(inputs[0].Shape) != len(c.shape) {
		return nil, fmt.Errorf("the model takes %q, which is not a batch of pictures", inputs)
	}
	for axis, dim := range inputs[0].Shape {
		if dim.Size > 0 {
			c.shape[axis] = dim.Size
		}
	}
	return c, nil
}

// logits scales grey levels to about the range of ImageNet's normalised pictures, and classifies them.
func (c *classifier) logits(s *tensor.Scope, images *tensor.Tensor) *tensor.Tensor {
	x := nn.Resize(images.Cast(tensor.Float32).Scale(1.0/64).AddScalar(-2), c.shape[2:]).BroadcastTo(c.shape...)
	return c.model.Forward(s, onnx.Tensors{c.model.Inputs()[0].Name: x})[c.model.Outputs()[0].Name]
}

func run(ctx context.Context, o options, train, test fashionmnist.Set, out io.Writer) error {
	c, err := load(ctx, o)
	if err != nil {
		return err
	}
	eng, err := engine.Open(engine.Device(o.device))
	if err != nil {
		return err
	}
	defer eng.Close()

	opt := optim.NewAdamW(nn.Params(c.model), o.rate, optim.Scheduled(optim.Cosine(o.steps, 0)))
	step := engine.Compile(eng, func(s *tensor.Scope, b Batch) *tensor.Tensor {
		loss := nn.CrossEntropy(c.logits(s, b.Images), b.Labels)
		opt.Minimize(s, loss)
		return loss
	})
	accuracy := engine.Compile(eng, func(s *tensor.Scope, b Batch) *tensor.Tensor {
		return c.logits(s, b.Images).ArgMax(1).Equal(b.Labels.Cast(tensor.Int32)).Cast(tensor.Float32).Mean()
	})

	loss, err := average(ctx, step, train, o.steps, c.shape[0])
	if err != nil {
		return err
	}
	right, err := average(ctx, accuracy, test, testBatches, c.shape[0])
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "mean loss %.3f; %.1f%% right of %d test pictures\n", loss, 100*right, testBatches*c.shape[0])
	return c.model.Save(o.out)
}

// average calls f on some random batches of a set, and returns the mean result.
func average(ctx context.Context, f *engine.Func[Batch, *tensor.Tensor], set fashionmnist.Set, batches, size int) (float64, error) {
	rng, positions, total := rand.New(rand.NewPCG(1, 2)), make([]int, size), 0.0
	for range batches {
		for i := range positions {
			positions[i] = rng.IntN(set.Len())
		}
		b := set.Pick(positions)
		result, err := f.Call(ctx, Batch{tensor.From(b.Images, size, 1, fashionmnist.Side, fashionmnist.Side), tensor.From(b.Labels)})
		if err != nil {
			return 0, err
		}
		mean, err := result.Item()
		if err != nil {
			return 0, err
		}
		total += mean
	}
	return total / float64(batches), nil
}
