// Diffusion trains a small diffusion transformer on Fashion-MNIST, and writes a
// sheet of the garments that it dreams up, a column for each class.
//
// It shows how to train on more shapes than one can afford to compile. The step
// runs eagerly, and applies each transformer block as a compiled function under a
// checkpoint. The pictures come in five resolutions, and the blocks' compile limit
// is three; so two resolutions run eagerly, and are recomputed eagerly, while the
// others replay. The counters at the end show it.
//
//	sudo apt-get install dataset-fashion-mnist
//	go run ./examples/diffusion
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"os"
	"path/filepath"
	"time"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/examples/internal/fashionmnist"
	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/nn/optim"
	"github.com/reprise/reprise/tensor"
)

// sides is the resolution of each step, round and round. The first three are compiled.
var sides = []int{28, 24, 20, 28, 16, 28, 12, 28}

const compileLimit = 3

type settings struct {
	steps, batch int
	rows         int // of the sheet
	out          string
}

func main() {
	log.SetFlags(0)
	s := settings{batch: 32, rows: 6}
	dir := flag.String("data", fashionmnist.DefaultDir, "the folder of Fashion-MNIST's files")
	device := flag.String("device", "", "auto, cpu, vulkan or vulkan:N")
	flag.IntVar(&s.steps, "steps", 2500, "how many steps to train for")
	flag.StringVar(&s.out, "out", "diffusion.png", "the PNG file to write")
	flag.Parse()

	data, _, err := fashionmnist.Load(*dir)
	if err != nil {
		log.Fatal(err)
	}
	eng, err := engine.Open(engine.Device(*device))
	if err != nil {
		log.Fatal(err)
	}
	if err := errors.Join(run(context.Background(), eng, data, s, os.Stdout), eng.Close()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, eng *engine.Engine, data fashionmnist.Set, s settings, out io.Writer) error {
	if s.steps < 1 {
		return fmt.Errorf("-steps is %d; it must be at least 1", s.steps)
	}
	if _, err := os.Stat(filepath.Dir(s.out)); err != nil {
		return fmt.Errorf("-out must be in a folder that exists: %w", err)
	}
	if info, err := os.Stat(s.out); err == nil && info.IsDir() {
		return fmt.Errorf("%s is a folder; -out must name a file", s.out)
	}
	fmt.Fprintf(out, "Training on %s.\n", eng.Device().Name)
	rng := rand.New(rand.NewPCG(1, 2))
	model := newDiT(rng, eng, compileLimit)
	if err := train(ctx, eng, rng, model, data, s, out); err != nil {
		return err
	}

	stats := model.block.Stats()
	fmt.Fprintf(out, "Blocks applied: %d, of which %d eagerly, past the compile limit.\n", stats.Calls, stats.EagerFallbacks)
	fmt.Fprintf(out, "Plans compiled: %d; captures: %d; replays: %d.\n", stats.Compiles, stats.Captures, stats.Replays)
	fmt.Fprintf(out, "Blocks recomputed: %d by their plans, and %d eagerly.\n", stats.CompiledRecomputes, stats.EagerRecomputes)
	fmt.Fprintf(out, "Peak device memory: %.1f MiB.\n", float64(eng.Memory().Peak)/(1<<20))

	labels := tensor.Arange(classes).Tile(0, s.rows)
	pictures, err := sample(ctx, eng, model, labels, fashionmnist.Side)
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "Writing %s.\n", s.out)
	return writeSheet(s.out, pictures, classes)
}

func train(ctx context.Context, eng *engine.Engine, rng *rand.Rand, model *DiT, data fashionmnist.Set, s settings, out io.Writer) error {
	type batch struct {
		Levels, Labels *tensor.Tensor
		Side           int
	}
	schedule := optim.WarmUp(1+s.steps/50, optim.Linear(s.steps, 0))
	optimizer := optim.NewAdamW(nn.Params(model), 5e-3, optim.Betas(0.9, 0.99), optim.Scheduled(schedule))
	step := engine.Compile(eng, func(s *tensor.Scope, b batch) *tensor.Tensor {
		loss := flowLoss(s, model, shrink(b.Levels, b.Side), b.Labels.Cast(tensor.Int32))
		optimizer.Minimize(s, loss)
		return loss
	}, engine.DefaultMode(engine.Eager))

	const reportEvery = 200
	start, total := time.Now(), 0.0
	positions := make([]int, s.batch)
	for i := range s.steps {
		for j := range positions {
			positions[j] = rng.IntN(data.Len())
		}
		picked := data.Pick(positions)
		levels := tensor.From(picked.Images, -1, fashionmnist.Side, fashionmnist.Side)
		result, err := step.Call(ctx, batch{levels, tensor.From(picked.Labels), sides[i%len(sides)]})
		if err != nil {
			return err
		}
		loss, err := result.Item()
		if err != nil {
			return err
		}
		total += loss
		if count := i%reportEvery + 1; count == reportEvery || i+1 == s.steps {
			fmt.Fprintf(out, "step %d/%d: loss %.4f after %v\n", i+1, s.steps, total/float64(count), time.Since(start).Round(time.Second))
			total = 0
		}
	}
	return nil
}
