package tokenizer

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/reprise/reprise/internal/textfile"
	"github.com/reprise/reprise/models/internal/gguf"
)

// Load reads the tokenizer in a model's folder: tokenizer.json or else, for an older
// model, vocab.txt, or vocab.json and merges.txt. It also reads tokenizer_config.json,
// special_tokens_map.json and the chat templates, where those exist. Given a GGUF file,
// it reads the tokenizer in that. For a name on the Hugging Face hub, use models.LoadTokenizer.
// An error for something that is not implemented matches [errors.ErrUnsupported].
func Load(dir string) (*Tokenizer, error) {
	if gguf.Is(dir) {
		return loadGGUF(dir)
	}
	if info, err := os.Stat(dir); errors.Is(err, fs.ErrNotExist) && dir != "" {
		return nil, fmt.Errorf("%w; give a model's folder, or give its name on the hub to models.LoadTokenizer", err)
	} else if err == nil && !info.IsDir() {
		return nil, fmt.Errorf("%s is a file, and not GGUF: give the model's folder, %s", dir, filepath.Dir(dir))
	}
	files, path := survey(dir), filepath.Join(dir, "tokenizer.json")
	data, err := textfile.Read(path, maxFileSize)
	older := errors.Is(err, fs.ErrNotExist)
	if older && !files.has(wordPieceFile) && !files.has(bpeFile) {
		return nil, fmt.Errorf("%w, nor vocab.txt or vocab.json (give the model's folder; if that has only SentencePiece's file, %s)", err, convertHint)
	} else if err != nil && !older {
		return nil, err
	}
	config, err := readConfig(dir)
	if err != nil {
		return nil, err
	}
	var t *Tokenizer
	if older {
		t, err = loadVocabulary(dir, config)
	} else {
		t, err = build(data, config)
		err = textfile.Explain(path, data, err)
	}
	if err != nil {
		return nil, err
	}
	t.source = files
	return t, nil
}

const convertHint = "transformers writes a tokenizer.json with AutoTokenizer.from_pretrained(dir).save_pretrained(dir)"

// The limits on files are several times the largest in use.
const (
	maxFileSize   = 256 << 20 // of tokenizer.json
	maxConfigSize = 64 << 20  // of each of the others, which may list every added token
)

// tokenizerFile is tokenizer.json.
type tokenizerFile struct {
	Version       string       `json:"version"`
	AddedTokens   []addedToken `json:"added_tokens"`
	Normalizer    component    `json:"normalizer"`
	PreTokenizer  component    `json:"pre_tokenizer"`
	Model         modelFile    `json:"model"`
	PostProcessor component    `json:"post_processor"`
	Decoder       component    `json:"decoder"`

	// These two record the last call before the file was saved. Each call
	// states its own, here as in transformers.
	Truncation json.RawMessage `json:"truncation"`
	Padding    json.RawMessage `json:"padding"`
}

func parse(data []byte) (*tokenizerFile, error) {
	var f tokenizerFile
	err := decodeStrictly(data, &f)
	// Another kind of model also fails to decode, but its name says more.
	switch kind := f.Model.Type; {
	case kind != "" && kind != "BPE" && kind != "WordPiece" && kind != "Unigram":
		return nil, fmt.Errorf("model: %w", unsupported(kind))
	case err != nil:
		return nil, err
	case f.Version != "" && f.Version != "1.0":
		return nil, unsupported("version " + f.Version)
	}
	return &f, nil
}

func build(data []byte, config *config) (*Tokenizer, error) {
	f, err := parse(data)
	if err != nil {
		return nil, err
	}
	return f.build(config)
}

func (f *tokenizerFile) build(config *config) (_ *Tokenizer, err error) {
	config.override(f)
	if err := f.checkSteps(); err != nil {
		return nil, err
	}

	t := new(Tokenizer)
	if t.vocabulary, err = newVocabulary(f.Model.Vocab); err != nil {
		return nil, fmt.Errorf("model: %w", err)
	}
	if t.model, err = newModel(&f.Model); err != nil {
		return nil, fmt.Errorf("model: %w", err)
	}
	if t.normalizer, err = newNormalizer(f.Normalizer); err != nil {
		return nil, fmt.Errorf("normalizer: %w", err)
	}
	if t.split, err = newSplitter(f.PreTokenizer); err != nil {
		return nil, fmt.Errorf("pre_tokenizer: %w", err)
	}
	if t.template, err = newTemplate(f.PostProcessor); err != nil {
		return nil, fmt.Errorf("post_processor: %w", err)
	}
	if t.decoders, err = newDecoders(nil, f.Decoder); err != nil {
		return nil, fmt.Errorf("decoder: %w", err)
	}
	for _, token := range f.AddedTokens {
		t.add(token)
	}
	if err := config.apply(t); err != nil {
		return nil, err
	}
	for _, s := range slices.Concat(t.template.single, t.template.pair) {
		if _, ok := t.Token(s.id); !ok && s.text == noText {
			return nil, fmt.Errorf("post_processor: id %d is not in the vocabulary", s.id)
		}
	}
	if err := t.indexAdded(); err != nil {
		return nil, err
	}
	return t, nil
}

// indexAdded enters each added token in the matcher that is to find it.
func (t *Tokenizer) indexAdded() error {
	total := 0
	for _, spelling := range t.tokens {
		token, in := t.added[spelling], &t.raw
		if token == nil {
			continue
		}
		if token.Normalized && len(spelling) <= maxSought {
			spelling, in = t.normalize(spelling), &t.normalized
		}
		if len(spelling) > maxSought {
			return fmt.Errorf("the added token %.40q is over the limit of %d bytes", token.Content, maxSought)
		}
		if total += len(spelling); total > maxAddedBytes {
			return fmt.Errorf("the added tokens are together over the limit of %d MiB", maxAddedBytes>>20)
		}
		in.insert(spelling, token)
	}
	return nil
}
