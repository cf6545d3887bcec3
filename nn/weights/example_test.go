package weights_test

import (
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"

	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/nn/weights"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func Example() {
	type MLP struct{ Up, Down *nn.Linear }
	rng := rand.New(rand.NewPCG(1, 2))
	dir, err := os.MkdirTemp("", "weights")
	check(err)
	defer os.RemoveAll(dir)
	path := filepath.Join(dir, "model.safetensors")

	model := MLP{nn.NewLinear(rng, 4, 8), nn.NewLinear(rng, 8, 2)}
	check(weights.Save(path, model, weights.Rename(strings.ToLower)))

	other := MLP{nn.NewLinear(rng, 4, 8), nn.NewLinear(rng, 8, 2)}
	check(weights.Load(path, other, weights.Rename(strings.ToLower)))

	f, err := weights.Open(path)
	check(err)
	defer f.Close()
	fmt.Println(f.Names())
	// Output: [down.bias down.weight up.bias up.weight]
}
