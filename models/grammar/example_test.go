package grammar_test

import (
	"fmt"
	"log"

	"github.com/reprise/reprise/models/grammar"
	"github.com/reprise/reprise/models/tokenizer"
)

func ExampleMatcher() {
	tok, err := tokenizer.Load("../tokenizer/testdata/qwen")
	if err != nil {
		log.Fatal(err)
	}
	g, err := grammar.Compile([]byte(`{"type": "array", "items": {"enum": ["yes", "no"]}}`))
	if err != nil {
		log.Fatal(err)
	}
	vocabulary := grammar.NewVocabulary(tok) // once for a model

	for _, text := range []string{`["yes", "no"]`, `["yes"`, `["maybe"]`} {
		m, err := g.NewMatcher(vocabulary, nil) // once for a text
		if err != nil {
			log.Fatal(err)
		}
		allowed := true
		for _, id := range tok.Encode(text) {
			allowed = allowed && m.Advance(id) == nil
		}
		fmt.Println(text, allowed, m.CanEnd())
	}
	// Output:
	// ["yes", "no"] true true
	// ["yes" true false
	// ["maybe"] false false
}
