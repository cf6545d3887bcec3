package tokenizer_test

import (
	"fmt"
	"log"

	"github.com/reprise/reprise/models/tokenizer"
)

func ExampleLoad() {
	tok, err := tokenizer.Load("testdata/bert")
	if err != nil {
		log.Fatal(err)
	}
	ids := tok.Encode("The Ferry left at dawn.")
	fmt.Println(tok.Decode(ids))
	// Output: [CLS] the ferry left at dawn. [SEP]
}

func ExampleStream() {
	tok, err := tokenizer.Load("testdata/gpt2")
	if err != nil {
		log.Fatal(err)
	}
	stream := tok.NewStream(tokenizer.DecodeOptions{})
	for _, id := range tok.Encode("Sail ⛵") {
		fmt.Print(stream.Add(id))
	}
	fmt.Println(stream.Flush())
	// Output: Sail ⛵
}

func ExampleTokenizer_EncodeChat() {
	tok, err := tokenizer.Load("testdata/smollm")
	if err != nil {
		log.Fatal(err)
	}
	chat := []tokenizer.Message{{Role: "user", Content: "Hello"}}
	ids, err := tok.EncodeChat(chat, tokenizer.ChatOptions{GenerationPrompt: true})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Print(tok.Decode(ids))
	// Output:
	// <|im_start|>user
	// Hello<|im_end|>
	// <|im_start|>assistant
}

func ExampleTokenizer_Tokenize() {
	tok, err := tokenizer.Load("testdata/bert")
	if err != nil {
		log.Fatal(err)
	}
	const text = "The  Café"
	e := tok.Tokenize(text, tokenizer.EncodeOptions{})
	words := make([]string, 2)
	for _, span := range e.Spans {
		if !span.Special {
			words[span.Word] += text[span.Start:span.End]
		}
	}
	fmt.Printf("%q\n", words)
	// Output: ["The" "Café"]
}
