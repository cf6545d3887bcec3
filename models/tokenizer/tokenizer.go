// Package tokenizer turns text into a pretrained model's token ids and back.
//
// It reads the tokenizer.json that Hugging Face's tokenizers library writes, and
// gives that library's ids, for byte-level BPE (GPT-2, Llama 3, Qwen), BPE with
// byte fallback (Llama 2) and WordPiece (BERT). [Load] refuses by name any
// component or setting of that file which the package does not implement.
//
// Text passes through the same steps as in that library: added tokens are cut
// out, the rest is normalised and split into words, the model cuts each word into
// tokens, and a template puts special tokens around the result.
package tokenizer

import "strings"

// A Tokenizer converts between text and token ids. It never changes once
// loaded, so any number of goroutines may use it.
type Tokenizer struct {
	raw        matcher // added tokens that are found before normalising
	normalize  normalizer
	normalized matcher // added tokens that are found after it
	split      splitter
	model      model
	template   template
	decoders   []decoder

	vocabulary
	roles        map[SpecialToken]string
	maxLength    int
	truncateLeft bool
	plainText    bool

	chatTemplates map[string]func() (*chatTemplate, error)
	namedTokens   map[string]string // variables of every template, such as eos_token
	chatStart     string            // what a chat begins with, even if its template leaves that out
}

// A model appends the tokens of one word.
type model interface {
	encode(ids []int32, word string, s *scratch) []int32
}

// EncodeOptions vary what [Tokenizer.EncodeWith] does.
type EncodeOptions struct {
	// OmitSpecial leaves out the tokens that the model puts around every text,
	// such as [CLS] and [SEP].
	OmitSpecial bool
	// PlainText encodes a special token that is spelled out in the text, such as
	// "<|im_end|>", as ordinary characters. Set it for text that is not trusted.
	// A chat needs [Tokenizer.EncodeChat] instead.
	PlainText bool
	// MaxTokens, if positive, cuts the text so that the result has at most this
	// many ids. The tokens around the text count, but are never cut. The end of
	// the text is cut, unless the model's truncation_side is "left".
	MaxTokens int
}

// Encode returns the ids of text, with the special tokens that the model puts
// around it. Bytes that are not UTF-8 are read as U+FFFD, as Python reads them
// with errors="replace".
func (t *Tokenizer) Encode(text string) []int32 {
	ids, _ := t.EncodeWith(text, EncodeOptions{})
	return ids
}

// EncodeWith is [Tokenizer.Encode] with options. It also reports whether
// MaxTokens cut anything.
func (t *Tokenizer) EncodeWith(text string, o EncodeOptions) (ids []int32, truncated bool) {
	around := t.template
	if o.OmitSpecial {
		around = template{}
	}
	body := t.encode(repairUTF8(text), o.PlainText || t.plainText)
	room := max(0, o.MaxTokens-len(around.before)-len(around.after))
	if truncated = o.MaxTokens > 0 && len(body) > room; truncated {
		if t.truncateLeft {
			body = body[len(body)-room:]
		}
		body = body[:room]
	}
	ids = make([]int32, 0, len(around.before)+len(body)+len(around.after))
	return append(append(append(ids, around.before...), body...), around.after...), truncated
}

func (t *Tokenizer) encode(text string, plain bool) []int32 {
	var (
		ids []int32
		s   scratch
	)
	token := func(id int32) { ids = append(ids, id) }
	word := func(p piece) { ids = t.model.encode(ids, p.text, &s) }
	t.raw.cut(piece{text: text, first: true}, plain, nil, token, func(p piece) {
		p.text = t.normalize(p.text)
		t.normalized.cut(p, plain, nil, token, func(p piece) { t.split(p, word) })
	})
	return ids
}

// DecodeOptions vary what [Tokenizer.DecodeWith] and a [Stream] do.
type DecodeOptions struct {
	// SkipSpecial leaves special tokens out of the text.
	SkipSpecial bool
	// Continuation says that the ids continue a text, such as a prompt. Some
	// tokenizers otherwise drop the space before the first word.
	Continuation bool
}

// Decode returns the text of ids, special tokens included. It is always valid
// UTF-8: bytes that form no character become U+FFFD. An id that is not in the
// vocabulary gives no text, since many models have more outputs than tokens.
func (t *Tokenizer) Decode(ids []int32) string {
	return t.DecodeWith(ids, DecodeOptions{})
}

// DecodeWith is [Tokenizer.Decode] with options.
func (t *Tokenizer) DecodeWith(ids []int32, o DecodeOptions) string {
	var text strings.Builder
	stream := t.NewStream(o)
	for _, id := range ids {
		text.WriteString(stream.Add(id))
	}
	text.WriteString(stream.Flush())
	return text.String()
}

// MaxLength returns the model_max_length of tokenizer_config.json, or 0 if it
// states none. Encoding does not apply it unasked.
func (t *Tokenizer) MaxLength() int { return t.maxLength }
