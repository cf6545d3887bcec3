package tokenizer

import (
	"errors"
	"fmt"
)

// A SpecialToken names a token by the role that it has for a model.
type SpecialToken string

// The roles, under their names in tokenizer_config.json.
const (
	BOS     SpecialToken = "bos_token"  // begins a sequence
	EOS     SpecialToken = "eos_token"  // ends a sequence, or a turn of a chat
	Unknown SpecialToken = "unk_token"  // stands for what the vocabulary lacks
	Sep     SpecialToken = "sep_token"  // separates two texts
	Pad     SpecialToken = "pad_token"  // fills a batch
	CLS     SpecialToken = "cls_token"  // stands for the whole text
	Mask    SpecialToken = "mask_token" // hides a token from the model
)

var allRoles = []SpecialToken{BOS, EOS, Unknown, Sep, Pad, CLS, Mask}

// Special returns the id of the token that tokenizer_config.json or
// special_tokens_map.json names for a role, or else the one that the tokenizer's
// class implies, such as BERT's [PAD].
// Some models name their stop tokens
// only in config.json or generation_config.json, where this package does not look.
func (t *Tokenizer) Special(which SpecialToken) (id int32, ok bool) {
	token, ok := t.roles[which]
	if !ok {
		return 0, false
	}
	return t.ID(token)
}

// ID returns the id of a token as the vocabulary spells it, such as "<|im_end|>".
func (t *Tokenizer) ID(token string) (id int32, ok bool) { return t.lookup(token) }

// Token returns an id's token as the vocabulary spells it, such as "Ġthe" or
// "##ing". [Tokenizer.Decode] gives its text.
func (t *Tokenizer) Token(id int32) (token string, ok bool) {
	if id < 0 || int(id) >= len(t.tokens) {
		return "", false
	}
	return t.tokens[id], t.tokens[id] != ""
}

// Bytes returns what a token adds in the middle of a text, which may be part of
// a character. It is empty for a special token, and for an id that has no token.
func (t *Tokenizer) Bytes(id int32) []byte {
	token, ok := t.Token(id)
	if added := t.added[token]; !ok || added != nil && added.Special {
		return nil
	}
	for _, d := range t.decoders {
		if in := token; d.bytes != nil {
			token = d.bytes(in)
		} else {
			d.start(stage{put: func(out string) { token = out }}, true).put(in)
		}
	}
	return []byte(token)
}

// Size returns one more than the largest id, added tokens included.
func (t *Tokenizer) Size() int { return len(t.tokens) }

// maxGaps is how many ids may have no token, so that a small file cannot ask for a large table.
const maxGaps = 1 << 18

// A vocabulary is the model's tokens and the added ones.
type vocabulary struct {
	ids    map[string]int32 // the model's alone
	added  map[string]*addedToken
	tokens []string // by id; "" in a gap
}

func newVocabulary(saved savedVocabulary) (vocabulary, error) {
	ids := saved.ids
	if len(ids) == 0 {
		return vocabulary{}, errors.New("the vocabulary is empty")
	}
	if saved.pieces != nil {
		return vocabulary{ids: ids, added: map[string]*addedToken{}, tokens: saved.pieces}, nil
	}
	size := int32(0)
	for token, id := range ids {
		if id < 0 || int(id) >= len(ids)+maxGaps {
			return vocabulary{}, fmt.Errorf("token %.40q has id %d, outside 0 to %d", token, id, len(ids)+maxGaps-1)
		}
		size = max(size, id+1)
	}
	tokens := make([]string, size)
	for token, id := range ids {
		if tokens[id] != "" {
			return vocabulary{}, fmt.Errorf("tokens %q and %q both have id %d", tokens[id], token, id)
		}
		tokens[id] = token
	}
	return vocabulary{ids: ids, added: map[string]*addedToken{}, tokens: tokens}, nil
}

func (v *vocabulary) lookup(token string) (int32, bool) {
	if added, ok := v.added[token]; ok {
		return added.ID, true
	}
	id, ok := v.ids[token]
	return id, ok
}

// add enters a token, or changes its flags. As in the tokenizers library, a new
// token takes the next id, whichever id the file gives it.
func (v *vocabulary) add(token addedToken) {
	if token.Content == "" {
		return
	}
	var known bool
	if token.ID, known = v.lookup(token.Content); !known {
		token.ID = int32(len(v.tokens))
		v.tokens = append(v.tokens, token.Content)
	}
	v.added[token.Content] = &token
}
