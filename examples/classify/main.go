// Classify names the garment in a picture. The classifier is a file within the
// program, which has no model code: it imports neither nn nor models.
//
//	go run ./examples/classify examples/classify/testdata/*.png
//
// A picture is a PNG of 28×28 pixels, light on black. Those in testdata are the
// first of each class in the test set of Fashion-MNIST, by Han Xiao, Kashif Rasul
// and Roland Vollgraf of Zalando Research, under the MIT licence
// (https://github.com/zalandoresearch/fashion-mnist). The classifier was trained
// on its training set, to a test accuracy of 89.9%, by:
//
//	go run ./examples/fashion -hidden 32 -export examples/classify/fashion.reprise
package main

import (
	"context"
	"embed"
	"flag"
	"fmt"
	"image"
	"image/draw"
	"image/png"
	"io"
	"log"
	"os"
	"slices"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/tensor"
)

//go:embed fashion.reprise
var files embed.FS

// Picture is the classifier's input. Only the names of its fields matter.
type Picture struct {
	Pixels *tensor.Tensor // uint8 [28, 28]
}

// Verdict is the classifier's result.
type Verdict struct {
	Classes       []string
	Probabilities *tensor.Tensor
}

func main() {
	log.SetFlags(0)
	device := flag.String("device", "", "auto, cpu, vulkan or vulkan:N")
	flag.Parse()
	if flag.NArg() == 0 {
		log.Fatal("usage: classify [-device DEVICE] PICTURE.png...")
	}
	if err := run(context.Background(), *device, flag.Args(), os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, device string, paths []string, out io.Writer) error {
	eng, err := engine.Open(engine.Device(device))
	if err != nil {
		return err
	}
	defer eng.Close()
	archive, err := engine.LoadArchiveFS(files, "fashion.reprise")
	if err != nil {
		return err
	}
	classify, err := engine.Import[Picture, Verdict](eng, archive, "classify")
	if err != nil {
		return err
	}
	for _, path := range paths {
		picture, err := read(path)
		if err != nil {
			return err
		}
		verdict, err := classify.Call(ctx, picture)
		if err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
		p, err := tensor.Values[float32](verdict.Probabilities)
		if err != nil {
			return err
		}
		best := slices.Index(p, slices.Max(p))
		fmt.Fprintf(out, "%s: %s (%.0f%%)\n", path, verdict.Classes[best], 100*p[best])
	}
	return nil
}

// read returns a PNG file's grey levels.
func read(path string) (Picture, error) {
	file, err := os.Open(path)
	if err != nil {
		return Picture{}, err
	}
	defer file.Close()
	decoded, err := png.Decode(file)
	if err != nil {
		return Picture{}, fmt.Errorf("%s: %w", path, err)
	}
	grey := image.NewGray(decoded.Bounds())
	draw.Draw(grey, grey.Rect, decoded, grey.Rect.Min, draw.Src)
	return Picture{tensor.From(grey.Pix, grey.Rect.Dy(), grey.Rect.Dx())}, nil
}
