// Package tokenizer turns text into a pretrained model's token ids and back.
//
// It reads the tokenizer.json that Hugging Face's tokenizers library writes, and
// gives that library's ids, for byte-level BPE (GPT-2, Llama 3, Qwen), BPE with
// byte fallback (Llama 2), WordPiece (BERT) and Unigram (XLM-R, T5). [Load] refuses
// by name any component or setting of that file which the package does not implement.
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
	normalizer normalizer
	normalized matcher // added tokens that are found after it
	split      splitter
	model      model
	template   template
	decoders   []decoder

	vocabulary
	source       source
	roles        map[SpecialToken]string
	maxLength    int
	truncateLeft bool
	plainText    bool

	chatTemplates map[string]func() (*chatTemplate, error)
	namedTokens   map[string]string // variables of every template, such as eos_token
	chatStart     string            // what a chat begins with, even if its template leaves that out
}

// EncodeOptions vary what [Tokenizer.EncodeWith] and [Tokenizer.Tokenize] do.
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
	// ExactOffsets corrects two faults in the tokenizers library's offsets, and changes
	// no id. That library's are early after a leading control character that XLM-R's
	// normaliser deletes, and leave out an accent that a normaliser strips or composes.
	ExactOffsets bool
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
	all := t.bareIDs(text, o)
	body := keep(all, t.template.single.room(o), t.truncateLeft)
	ids = make([]int32, 0, len(t.template.single)+len(body))
	for _, slot := range t.template.single {
		if slot.text != noText {
			ids = append(ids, body...)
		} else if !o.OmitSpecial {
			ids = append(ids, slot.id)
		}
	}
	return ids, len(body) < len(all)
}

// bareIDs returns all of a text's own ids, before the post-processor.
func (t *Tokenizer) bareIDs(text string, o EncodeOptions) (ids []int32) {
	s := t.newScratch(o)
	t.eachWord(piece{text: repairUTF8(text)}, o,
		func(id int32, _ piece) { ids = append(ids, id) },
		func(p piece) { ids = t.model.encode(ids, p.text, s) })
	return ids
}

func (t *Tokenizer) newScratch(o EncodeOptions) *scratch {
	if !o.PlainText && !t.plainText {
		return new(scratch)
	}
	return &scratch{barred: func(id int32) bool {
		added := t.added[t.tokens[id]]
		return added != nil && added.Special
	}}
}

// eachWord passes on, in order, a text's added tokens and the words between them.
func (t *Tokenizer) eachWord(text piece, o EncodeOptions, added func(int32, piece), word func(piece)) {
	plain := o.PlainText || t.plainText
	t.raw.cut(text, plain, nil, added, func(p piece) {
		if o.ExactOffsets {
			p = t.withoutDeletedStart(p)
		}
		t.normalized.cut(t.normalizer(p), plain, nil, added, func(p piece) { t.split(p, word) })
	})
}

func (t *Tokenizer) normalize(text string) string { return t.normalizer(piece{text: text}).text }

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
