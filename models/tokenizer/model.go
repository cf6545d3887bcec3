package tokenizer

import (
	"encoding/json"
	"fmt"
)

// A model appends the tokens of one word.
type model interface {
	encode(ids []int32, word string, s *scratch) []int32
}

// scratch is what one call of Encode keeps from word to word.
type scratch struct {
	// If measure is set, a model appends to parts the range of the word that each token spells.
	measure bool
	parts   []origin
	// barred, unless it is nil, names the tokens that Unigram may not choose. Its vocabulary
	// has the special tokens among its pieces, so it would find them in plain text.
	barred func(id int32) bool

	links []link // BPE's
	queue queue
	paths []path // Unigram's
}

// spelled notes the next token's part of the word.
func (s *scratch) spelled(start, end int) {
	if s.measure {
		s.parts = append(s.parts, origin{start, end})
	}
}

// modelFile is the "model" of tokenizer.json. Unlike the other components it is
// most of the file, so it is decoded in one pass, with the fields of every kind.
type modelFile struct {
	Type    string          `json:"type"`
	Vocab   savedVocabulary `json:"vocab"`
	Unknown *string         `json:"unk_token"`
	Prefix  *string         `json:"continuing_subword_prefix"`

	Merges       []any   `json:"merges"` // each "a b" or ["a", "b"]
	Dropout      float64 `json:"dropout"`
	Suffix       string  `json:"end_of_word_suffix"`
	FuseUnknown  bool    `json:"fuse_unk"`
	ByteFallback bool    `json:"byte_fallback"`
	IgnoreMerges bool    `json:"ignore_merges"`

	MaxWordLength *int `json:"max_input_chars_per_word"`

	UnknownID *int32 `json:"unk_id"`
}

// A savedVocabulary is an object of tokens and ids, or Unigram's list of pieces and scores.
type savedVocabulary struct {
	ids    map[string]int32
	pieces []string // by id, if they were saved in order
	scores []float64
}

func (v *savedVocabulary) UnmarshalJSON(data []byte) error {
	if *v = (savedVocabulary{}); data[0] == '[' {
		return v.readPieces(string(data))
	}
	return json.Unmarshal(data, &v.ids)
}

func newModel(f *modelFile) (model, error) {
	unknown := none
	if f.Unknown != nil {
		var ok bool
		if unknown, ok = f.Vocab.ids[*f.Unknown]; !ok {
			return nil, fmt.Errorf("the unk_token %q is not in the vocabulary", *f.Unknown)
		}
	}
	// Old files give no type.
	switch {
	case f.Type == "BPE", f.Type == "" && f.Merges != nil:
		return newBPE(f, unknown)
	case f.Type == "WordPiece", f.Type == "" && f.MaxWordLength != nil:
		return newWordPiece(f, unknown)
	case f.Type == "Unigram", f.Type == "" && f.Vocab.pieces != nil:
		return newUnigram(f)
	}
	return nil, unsupported("a model that is not BPE, WordPiece or Unigram")
}

// byteTokens are the ids of <0x00> to <0xFF>, where those are a fallback.
type byteTokens [256]int32

func newByteTokens(f *modelFile) (ids byteTokens) {
	for b := range ids {
		ids[b] = none
		if id, ok := f.Vocab.ids[fmt.Sprintf("<0x%02X>", b)]; ok && f.ByteFallback {
			ids[b] = id
		}
	}
	return ids
}

func (ids *byteTokens) canSpell(text string) bool {
	for i := range len(text) {
		if ids[text[i]] == none {
			return false
		}
	}
	return true
}

// none is in place of an id or a position.
const none int32 = -1
