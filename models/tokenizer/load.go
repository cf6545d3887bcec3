package tokenizer

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
)

// Load reads the tokenizer in a model's folder: tokenizer.json and, where they
// exist, tokenizer_config.json, special_tokens_map.json and chat_template.jinja.
// An error for something that is not implemented matches [errors.ErrUnsupported].
func Load(dir string) (*Tokenizer, error) {
	path := filepath.Join(dir, "tokenizer.json")
	data, err := readText(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%w (give the model's folder; if that has only vocab.txt, vocab.json or tokenizer.model, "+
			"transformers writes the file with AutoTokenizer.from_pretrained(dir).save_pretrained(dir))", err)
	} else if err != nil {
		return nil, err
	}
	config, err := readConfig(dir)
	if err != nil {
		return nil, err
	}
	t, err := build(data, config)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return t, nil
}

// maxFileSize is several times the largest tokenizer.json in use.
const maxFileSize = 256 << 20

// readText returns a file's content without any byte order mark.
func readText(path string) ([]byte, error) {
	if info, err := os.Stat(path); err == nil && info.Size() > maxFileSize {
		return nil, fmt.Errorf("%s is over the limit of %d MiB for a tokenizer's file", path, maxFileSize>>20)
	}
	data, err := os.ReadFile(path)
	switch {
	case bytes.HasPrefix(data, []byte("version https://git-lfs")):
		return nil, fmt.Errorf("%s is a Git LFS pointer: run `git lfs pull` in its folder", path)
	case bytes.HasPrefix(data, []byte("\xff\xfe")), bytes.HasPrefix(data, []byte("\xfe\xff")):
		return nil, fmt.Errorf("%s is in UTF-16: save it as UTF-8", path)
	}
	return bytes.TrimPrefix(data, []byte("\ufeff")), err
}

// explainJSON adds the remedy to an error from decoding a file.
func explainJSON(err error) error {
	var syntax *json.SyntaxError
	if errors.As(err, &syntax) || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return fmt.Errorf("the file is damaged or cut short; download it again: %w", err)
	}
	return err
}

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
	case f.Model.UnknownID != nil:
		return nil, fmt.Errorf("model: %w", unsupported("Unigram"))
	case kind != "" && kind != "BPE" && kind != "WordPiece":
		return nil, fmt.Errorf("model: %w", unsupported(kind))
	case err != nil:
		return nil, explainJSON(err)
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
	config.override(f)

	t := new(Tokenizer)
	if t.vocabulary, err = newVocabulary(f.Model.Vocab); err != nil {
		return nil, fmt.Errorf("model: %w", err)
	}
	if t.model, err = newModel(&f.Model); err != nil {
		return nil, fmt.Errorf("model: %w", err)
	}
	if t.normalize, err = newNormalizer(f.Normalizer); err != nil {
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
	for _, id := range slices.Concat(t.template.before, t.template.after) {
		if _, ok := t.Token(id); !ok {
			return nil, fmt.Errorf("post_processor: id %d is not in the vocabulary", id)
		}
	}
	for _, content := range t.tokens {
		if token := t.added[content]; token != nil && token.Normalized {
			t.normalized.insert(t.normalize(content), token)
		} else if token != nil {
			t.raw.insert(content, token)
		}
	}
	return t, nil
}
