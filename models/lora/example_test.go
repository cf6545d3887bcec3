package lora_test

import (
	"context"
	"fmt"
	"log"

	"github.com/reprise/reprise/models"
	"github.com/reprise/reprise/models/lora"
)

func ExampleLoad() {
	lm, err := models.LoadLM(context.Background(), "../testdata/gpt2")
	if err != nil {
		log.Fatal(err)
	}
	adapter, err := lora.Load(lm, "testdata/gpt2-peft") // from here on, lm gives the adapted results
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(adapter.Layers["transformer.h.0.attn.c_attn"].B)
	// Output: variable float32[36 3]
}
