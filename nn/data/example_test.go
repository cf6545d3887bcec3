package data_test

import (
	"context"
	"fmt"
	"log"
	"math/rand/v2"

	"github.com/reprise/reprise/nn/data"
)

func Example() {
	words := []string{"ant", "bee", "cat", "dog", "eel"}
	loader, err := data.NewLoader(len(words), 2, func(_ context.Context, indices []int, _ *rand.Rand) (batch []string, err error) {
		for _, i := range indices {
			batch = append(batch, words[i])
		}
		return batch, nil
	}, data.Shuffle(1))
	if err != nil {
		log.Fatal(err)
	}

	var at data.Position // or one that was saved
	for at.Epoch < 2 {
		for batch, err := range loader.Epoch(context.Background(), &at) {
			if err != nil {
				log.Fatal(err)
			}
			fmt.Println(batch)
		}
	}
	// Output:
	// [eel bee]
	// [ant dog]
	// [cat]
	// [cat bee]
	// [eel dog]
	// [ant]
}
