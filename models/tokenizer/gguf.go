package tokenizer

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/reprise/reprise/models/internal/gguf"
)

const ggufPrefix = "tokenizer.ggml."

// A ggufSplit is what a GGUF file's name for a pre-tokenizer stands for.
type ggufSplit struct {
	expressions []string // each splits the words of the one before

	// Llama 3 and Tekken take a word that is a token without merging, and begin a text with BOS.
	wholeWords bool
}

const (
	contractions = `(?i:'s|'t|'re|'ve|'m|'ll|'d)`
	beforeWord   = `[^\r\n\p{L}\p{N}]?`
	upper        = `[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]`
	lower        = `[\p{Ll}\p{Lm}\p{Lo}\p{M}]`
	spaceRuns    = `|\s*[\r\n]+|\s+(?!\S)|\s+`
)

func plainWords(digits string) []string {
	return []string{contractions + `|` + beforeWord + `\p{L}+|` + digits + `| ?[^\s\p{L}\p{N}]+[\r\n]*` + spaceRuns}
}

func casedWords(ending, digits string) []string {
	return []string{beforeWord + upper + `*` + lower + `+` + ending + `|` + beforeWord + upper + `+` + lower + `*` + ending +
		`|` + digits + `| ?[^\s\p{L}\p{N}]+[\r\n/]*` + spaceRuns}
}

var ggufSplits = map[string]ggufSplit{
	"gpt-2":            {[]string{gpt2Words}, false},
	"phi-2":            {[]string{gpt2Words}, false},
	"smollm":           {[]string{`\p{N}`, gpt2Words}, false},
	"starcoder":        {[]string{`\p{N}`, gpt2Words}, false},
	"llama-bpe":        {plainWords(`\p{N}{1,3}`), true},
	"llama3":           {plainWords(`\p{N}{1,3}`), true},
	"llama-v3":         {plainWords(`\p{N}{1,3}`), true},
	"falcon3":          {plainWords(`\p{N}{1,3}`), true},
	"dbrx":             {plainWords(`\p{N}{1,3}`), false},
	"smaug-bpe":        {plainWords(`\p{N}{1,3}`), false},
	"qwen2":            {plainWords(`\p{N}`), false},
	"deepseek-r1-qwen": {plainWords(`\p{N}`), false},
	"tekken":           {casedWords("", `\p{N}`), true},
	"gpt-4o":           {casedWords(contractions+"?", `\p{N}{1,3}`), false},
}

func loadGGUF(path string) (*Tokenizer, error) {
	file, err := gguf.Open(path)
	if err != nil {
		return nil, err
	}
	file.Close()
	t, err := fromGGUF(&file.Metadata)
	if err != nil {
		return nil, fmt.Errorf("the tokenizer: %w", err)
	}
	return t, nil
}

// fromGGUF builds the tokenizer.json that a file's keys describe.
func fromGGUF(m *gguf.Metadata) (*Tokenizer, error) {
	kind := gguf.Get(m, ggufPrefix+"model", "")
	if kind != "gpt2" && kind != "llama" {
		m.Refuse(ggufPrefix+"model", "it must be gpt2 or llama")
	}
	v, f := m.Vocabulary(), &tokenizerFile{Model: modelFile{Type: "BPE"}}
	f.addVocabulary(v)
	addBOS, scores := true, gguf.Get(m, ggufPrefix+"scores", make([]float32, len(v.Tokens)))
	if kind == "gpt2" {
		addBOS = f.describeByteLevel(m)
	} else {
		f.describeSentencePiece(m, v)
	}
	addBOS, addEOS := gguf.Get(m, ggufPrefix+"add_bos_token", addBOS), gguf.Get(m, ggufPrefix+"add_eos_token", false)
	for key := range m.Values {
		if strings.HasPrefix(key, ggufPrefix) && strings.HasSuffix(key, "_token_id") {
			m.Has(key) // other roles change no ids
		}
	}
	for _, unheeded := range []string{"pre", "merges", "precompiled_charsmap", "clean_up_tokenization_spaces", "add_sep_token"} {
		m.Has(ggufPrefix + unheeded)
	}
	c := ggufConfig(m, v, addBOS)
	if m.RefuseRest(ggufPrefix); m.Err() != nil {
		return nil, m.Err()
	}

	t, err := f.build(c)
	if err != nil {
		return nil, err
	}
	for _, token := range f.AddedTokens { // so that only its matcher can find it
		if token.Special {
			delete(t.ids, token.Content)
		}
	}
	if addBOS { // llama.cpp adds it to a chat too, so some exporters take it out of the template
		t.chatStart = c.named[string(BOS)]
	}
	if kind == "llama" {
		err = t.model.(*bpe).mergeByScore(v, scores)
	}
	return t, cmp.Or(err, t.setEnd(BOS, &addBOS), t.setEnd(EOS, &addEOS))
}

func (f *tokenizerFile) addVocabulary(v gguf.Vocabulary) {
	f.Model.Vocab.ids = make(map[string]int32, len(v.Tokens))
	for id, token := range v.Tokens {
		kind := v.Types[id]
		if token == "" || kind == gguf.Unused { // padding, up to the size of the embedding
			continue
		}
		f.Model.Vocab.ids[token] = int32(id)
		if kind == gguf.Control || kind == gguf.Unknown || kind == gguf.UserDefined {
			f.AddedTokens = append(f.AddedTokens, addedToken{Content: token, Special: kind != gguf.UserDefined})
		}
	}
}

// describeByteLevel also reports whether a text begins with BOS, if the file does not say.
func (f *tokenizerFile) describeByteLevel(m *gguf.Metadata) bool {
	s, ok := ggufSplits[gguf.Get(m, ggufPrefix+"pre", "")]
	if !ok {
		m.Refuse(ggufPrefix+"pre", "the pre-tokenizer must be one of "+strings.Join(slices.Sorted(maps.Keys(ggufSplits)), ", "))
	}
	var steps []fields
	for _, expression := range s.expressions {
		steps = append(steps, fields{"type": "Split", "pattern": fields{"Regex": expression}})
	}
	f.PreTokenizer = sequenceOf("pretokenizers", append(steps, fields{"type": "ByteLevel", "use_regex": false})...)
	f.Decoder, f.Model.IgnoreMerges = component{kind: "ByteLevel"}, s.wholeWords
	if gguf.Get(m, ggufPrefix+"normalizer.nfc", false) {
		f.Normalizer = component{kind: "NFC"}
	}
	merges := gguf.Get[[]string](m, ggufPrefix+"merges", nil)
	if merges == nil {
		m.Refuse(ggufPrefix+"merges", "convert the model again")
	}
	f.Model.Merges = make([]any, len(merges))
	for i, merge := range merges {
		f.Model.Merges[i] = merge
	}
	return s.wholeWords
}

func (f *tokenizerFile) describeSentencePiece(m *gguf.Metadata, v gguf.Vocabulary) {
	replace := func(old, with string) fields {
		return fields{"type": "Replace", "pattern": fields{"String": old}, "content": with}
	}
	normalizers, decoders := []fields{replace(" ", "▁")}, []fields{replace("▁", " "), {"type": "ByteFallback"}, {"type": "Fuse"}}
	if gguf.Get(m, ggufPrefix+"add_space_prefix", true) {
		normalizers = append(normalizers, fields{"type": "Prepend", "prepend": "▁"})
		decoders = append(decoders, fields{"type": "Strip", "content": " ", "start": 1})
	}
	f.Normalizer, f.Decoder = sequenceOf("normalizers", normalizers...), sequenceOf("decoders", decoders...)
	f.Model.ByteFallback = true
	if v.Unknown > 0 || v.Unknown == 0 && len(v.Tokens) > 0 && v.Types[0] == gguf.Unknown {
		f.Model.Unknown = &v.Tokens[v.Unknown]
	}
	// Phi-3's markers swallow the white space after them. No key says so, and llama.cpp too goes by the name.
	if name := strings.ToLower(gguf.Get(m, "general.name", "")); strings.Contains(name, "phi-3") || strings.Contains(name, "phi3") {
		for i, token := range f.AddedTokens {
			f.AddedTokens[i].RStrip = !slices.Contains([]string{"<unk>", "<s>", "<|endoftext|>"}, token.Content)
		}
	}
}

func sequenceOf(key string, members ...fields) component {
	text, _ := json.Marshal(members) // they have only strings, numbers and bools
	return component{"Sequence", map[string]json.RawMessage{key: text}}
}

// mergeByScore gives m SentencePiece's merges: any two tokens that spell a third, first
// those whose result has the highest score.
func (m *bpe) mergeByScore(v gguf.Vocabulary, scores []float32) error {
	if len(scores) != len(v.Tokens) {
		return fmt.Errorf("it is damaged: it has %d tokens and %d scores", len(v.Tokens), len(scores))
	}
	ascending := slices.Sorted(slices.Values(scores))
	for id, token := range v.Tokens {
		if v.Types[id] != gguf.Normal {
			continue
		} else if len(token) > maxSought {
			return fmt.Errorf("the token %.40q is over the limit of %d bytes", token, maxSought)
		}
		below, _ := slices.BinarySearch(ascending, scores[id])
		for cut := range token {
			left, hasLeft := m.ids[token[:cut]]
			if right, hasRight := m.ids[token[cut:]]; hasLeft && hasRight {
				m.merges[[2]int32{left, right}] = merge{int32(len(scores) - below), int32(id)}
			}
		}
	}
	return nil
}

// ggufConfig returns the roles of tokens, and the chat templates.
func ggufConfig(m *gguf.Metadata, v gguf.Vocabulary, addBOS bool) *config {
	c := &config{roles: map[SpecialToken]namedToken{}, named: map[string]string{}, ChatTemplates: chatSources{}}
	for role, id := range map[SpecialToken]int{BOS: v.Begin, EOS: v.End, Unknown: v.Unknown, Pad: v.Pad} {
		if id < 0 || id >= len(v.Tokens) || v.Types[id] == gguf.Unused {
			continue
		}
		// The converter copies ids from config.json, where an unused one may be that of "!". As a special token, that would vanish from texts.
		if isText := v.Types[id] == gguf.Normal || v.Types[id] == gguf.Byte; !isText || role == EOS || role == BOS && addBOS {
			c.roles[role], c.named[string(role)] = namedToken{Content: v.Tokens[id], Special: true}, v.Tokens[id]
		}
	}
	c.ChatTemplates[defaultTemplate] = gguf.Get(m, "tokenizer.chat_template", "")
	c.ChatTemplates[toolTemplate] = gguf.Get(m, "tokenizer.chat_template."+toolTemplate, "")
	return c
}
