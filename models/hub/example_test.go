package hub_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"path/filepath"

	"github.com/reprise/reprise/models/hub"
)

func Example() {
	// A folder stands in for a name such as "google-bert/bert-base-uncased@main".
	repo, err := hub.Open("../tokenizer/testdata/bert", hub.Progress(func(file string, done, total int64) {
		log.Printf("%s: %d of %d bytes", file, done, total)
	}))
	if err != nil {
		log.Fatal(err)
	}
	for _, name := range []string{"tokenizer.json", "labels.txt"} {
		path, err := repo.File(context.Background(), name)
		switch {
		case errors.Is(err, hub.ErrAbsent):
			fmt.Println("there is no", name)
		case err != nil:
			log.Fatal(err)
		default:
			fmt.Println("found", filepath.Base(path))
		}
	}
	// Output:
	// found tokenizer.json
	// there is no labels.txt
}
