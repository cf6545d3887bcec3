package gguf

import (
	"fmt"
	"slices"
)

// The types of tokens.
const (
	Normal int32 = 1 + iota
	Unknown
	Control
	UserDefined // found in a text as a whole, but not special
	Unused
	Byte
)

// turnEnds end a turn or a text wherever a vocabulary has them. A file can name only three
// such tokens, and most name one, so llama.cpp too goes by their spelling.
var turnEnds = []string{"<|eot_id|>", "<|eom_id|>", "<|im_end|>", "<|end|>", "<end_of_turn>", "<|endoftext|>", "<|end_of_text|>"}

// controlEnds do so only as control tokens, since other vocabularies have some of them as text.
// The last three end a file, for models that fill in the middle of one.
var controlEnds = []string{"</s>", "<eos>", "<EOT>", "<｜end▁of▁sentence｜>", "<|fim_pad|>", "<|repo_name|>", "<|file_sep|>"}

// Vocabulary is the part of a tokenizer that does not depend on its algorithm.
type Vocabulary struct {
	Tokens []string
	Types  []int32

	Begin, End, Unknown, Pad int   // ids, or −1
	Stop                     []int // End, and the others that end a turn
}

// Vocabulary reads the tokens, their types and their roles.
func (m *Metadata) Vocabulary() Vocabulary {
	const prefix = "tokenizer.ggml."
	v := Vocabulary{Tokens: Get[[]string](m, prefix+"tokens", nil), Begin: -1, End: -1, Unknown: -1}
	if v.Types = slices.Clone(Get[[]int32](m, prefix+"token_type", nil)); v.Types == nil {
		v.Types = slices.Repeat([]int32{Normal}, len(v.Tokens))
	}
	if len(v.Tokens) == 0 || len(v.Types) != len(v.Tokens) {
		m.Fail(fmt.Errorf("it has %d tokens and %d types of tokens; convert the model again, with its tokenizer", len(v.Tokens), len(v.Types)))
		return Vocabulary{}
	}
	if Get(m, prefix+"model", "") == "llama" { // SentencePiece's defaults
		v.Unknown, v.Begin, v.End = 0, 1, 2
	}
	id := func(role string, otherwise int) int {
		if id := m.Int(prefix+role+"_token_id", otherwise); 0 <= id && id < len(v.Tokens) {
			return id
		}
		return -1
	}
	v.Begin, v.End, v.Unknown, v.Pad = id("bos", v.Begin), id("eos", v.End), id("unknown", v.Unknown), id("padding", -1)
	v.Stop = []int{v.End, id("eot", -1), id("eom", -1), id("fim_pad", -1), id("fim_rep", -1), id("fim_sep", -1)}
	for _, more := range Get[[]int32](m, prefix+"eos_token_ids", nil) { // Ollama's
		v.Stop = append(v.Stop, int(more))
	}
	for i, token := range v.Tokens {
		if slices.Contains(turnEnds, token) || v.Types[i] == Control && slices.Contains(controlEnds, token) {
			v.Types[i], v.Stop = Control, append(v.Stop, i)
		}
	}
	slices.Sort(v.Stop)
	v.Stop = slices.DeleteFunc(slices.Compact(v.Stop), func(id int) bool { return id < 0 || id >= len(v.Tokens) })
	return v
}
