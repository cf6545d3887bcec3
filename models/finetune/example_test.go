package finetune_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"strings"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/models"
	"github.com/reprise/reprise/models/finetune"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func Example() {
	ctx := context.Background()
	eng, err := engine.Open()
	check(err)
	defer eng.Close()
	lm, err := models.LoadLM(ctx, "../testdata/llama") // or a name on the hub
	check(err)
	dir, err := os.MkdirTemp("", "adapter")
	check(err)
	defer os.RemoveAll(dir)

	examples := []finetune.Example{{Text: strings.Repeat("So it goes. ", 40)}}
	run, err := finetune.Open(ctx, eng, lm, examples, dir, finetune.Settings{Steps: 10, Length: 32, Rate: 0.01})
	check(err)
	defer run.Close()
	check(run.Train(ctx, nil))

	s := run.Status()
	fmt.Println(s.Steps, s.After.HeldOut < s.Before.HeldOut)
	// Output: 10 true
}

func ExampleOpenClassifier() {
	ctx := context.Background()
	eng, err := engine.Open()
	check(err)
	defer eng.Close()
	dir, err := os.MkdirTemp("", "classifier")
	check(err)
	defer os.RemoveAll(dir)

	examples := []finetune.Labelled{{Text: "A warm film.", Label: "good"}, {Text: "Two lost hours.", Label: "bad"}}
	model, err := models.NewClassifier(ctx, "../testdata/encoders/bert/base", models.Head{Labels: finetune.Labels(examples)})
	check(err)
	run, err := finetune.OpenClassifier(ctx, eng, model, examples, dir, finetune.Settings{Steps: 2, Batch: 2})
	check(err)
	defer run.Close()
	check(run.Train(ctx, nil))

	saved, err := models.LoadClassifier(ctx, dir)
	check(err)
	fmt.Println(saved.Labels)
	// Output: [bad good]
}
