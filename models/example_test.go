package models_test

import (
	"context"
	"fmt"
	"log"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/models"
	"github.com/reprise/reprise/models/tokenizer"
)

func ExampleGenerator_Generate() {
	ctx := context.Background()
	eng, err := engine.Open()
	if err != nil {
		log.Fatal(err)
	}
	model, err := models.LoadLM(ctx, "openai-community/gpt2")
	if err != nil {
		log.Fatal(err)
	}

	options := models.GenerateOptions{MaxTokens: 40, Temperature: 0.8, TopP: 0.95}
	for token, err := range models.NewGenerator(eng, model).Generate(ctx, "Once upon a time", options) {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Print(token.Text)
	}
	eng.Close()
}

func ExampleConversation_Reply() {
	ctx := context.Background()
	eng, err := engine.Open()
	if err != nil {
		log.Fatal(err)
	}
	// A tiny model with random weights. For real answers, try "HuggingFaceTB/SmolLM2-135M-Instruct".
	model, err := models.LoadLM(ctx, "testdata/llama")
	if err != nil {
		log.Fatal(err)
	}

	conversation := models.NewGenerator(eng, model).NewConversation()
	var chat []tokenizer.Message
	for _, question := range []string{"Why is ice slippery?", "Always?"} {
		chat = append(chat, tokenizer.Message{Role: "user", Content: question})
		answer := tokenizer.Message{Role: "assistant"}
		for token, err := range conversation.Reply(ctx, chat, models.GenerateOptions{MaxTokens: 5}) {
			if err != nil {
				log.Fatal(err)
			}
			if answer.Content += token.Text; token.End != "" {
				fmt.Println("the answer ended at", token.End)
			}
		}
		chat = append(chat, answer)
	}
	eng.Close()
	// Output:
	// the answer ended at max_tokens
	// the answer ended at max_tokens
}

func ExampleEmbedder() {
	ctx := context.Background()
	eng, err := engine.Open()
	if err != nil {
		log.Fatal(err)
	}
	// A tiny model with random weights. For real vectors, try "sentence-transformers/all-MiniLM-L6-v2".
	model, err := models.LoadEncoder(ctx, "testdata/bert")
	if err != nil {
		log.Fatal(err)
	}

	embeddings, err := models.NewEmbedder(eng, model).Embed(ctx, []string{"The cat sat.", "Rain is due."})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(len(embeddings), "vectors of", len(embeddings[0].Vector))
	eng.Close()
	// Output: 2 vectors of 16
}

func ExamplePredictor() {
	ctx := context.Background()
	eng, err := engine.Open()
	if err != nil {
		log.Fatal(err)
	}
	// A tiny model with random weights. For real labels, try "distilbert/distilbert-base-uncased-finetuned-sst-2-english".
	model, err := models.LoadClassifier(ctx, "testdata/encoders/distilbert/texts")
	if err != nil {
		log.Fatal(err)
	}

	results, err := models.NewPredictor(eng, model).Classify(ctx, []string{"The cat sat."})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s %.2f\n", results[0].Label, results[0].Score)
	eng.Close()
	// Output: green 0.60
}
