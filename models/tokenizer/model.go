package tokenizer

import "fmt"

// modelFile is the "model" of tokenizer.json. Unlike the other components it is
// most of the file, so it is decoded in one pass, with the fields of both kinds.
type modelFile struct {
	Type    string           `json:"type"`
	Vocab   map[string]int32 `json:"vocab"`
	Unknown *string          `json:"unk_token"`
	Prefix  *string          `json:"continuing_subword_prefix"`

	Merges       []any   `json:"merges"` // each "a b" or ["a", "b"]
	Dropout      float64 `json:"dropout"`
	Suffix       string  `json:"end_of_word_suffix"`
	FuseUnknown  bool    `json:"fuse_unk"`
	ByteFallback bool    `json:"byte_fallback"`
	IgnoreMerges bool    `json:"ignore_merges"`

	MaxWordLength *int `json:"max_input_chars_per_word"`

	UnknownID *int `json:"unk_id"` // marks a Unigram in a file that gives no type
}

func newModel(f *modelFile) (model, error) {
	unknown := none
	if f.Unknown != nil {
		var ok bool
		if unknown, ok = f.Vocab[*f.Unknown]; !ok {
			return nil, fmt.Errorf("the unk_token %q is not in the vocabulary", *f.Unknown)
		}
	}
	// Old files give no type.
	switch {
	case f.Type == "BPE", f.Type == "" && f.Merges != nil:
		return newBPE(f, unknown)
	case f.Type == "WordPiece", f.Type == "" && f.MaxWordLength != nil:
		return newWordPiece(f, unknown)
	}
	return nil, unsupported("a model that is neither BPE nor WordPiece")
}

// none is in place of an id or a position.
const none int32 = -1
