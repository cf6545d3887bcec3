package models_test

import (
	"context"
	"fmt"
	"log"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/models"
)

func ExampleSeq2SeqGenerator_Generate() {
	ctx := context.Background()
	eng, err := engine.Open()
	if err != nil {
		log.Fatal(err)
	}
	model, err := models.LoadSeq2Seq(ctx, "google/flan-t5-small")
	if err != nil {
		log.Fatal(err)
	}

	generator := models.NewSeq2SeqGenerator(eng, model)
	for token, err := range generator.Generate(ctx, "translate English to German: Good morning", models.GenerateOptions{MaxTokens: 40}) {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Print(token.Text)
	}
	eng.Close()
}
