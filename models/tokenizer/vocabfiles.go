package tokenizer

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/reprise/reprise/internal/textfile"
)

// Older models have no tokenizer.json. They have a vocabulary, and their class implies the rest.
const (
	wordPieceFile = "vocab.txt"
	bpeFile       = "vocab.json"
	mergesFile    = "merges.txt"
	addedFile     = "added_tokens.json"
)

// loadVocabulary builds the tokenizer.json that transformers would make of such a folder.
func loadVocabulary(dir string, c *config) (*Tokenizer, error) {
	var (
		f   tokenizerFile
		err error
	)
	switch c.class.vocabulary {
	case wordPieceFile:
		err = f.readWordPiece(dir)
	case bpeFile:
		err = f.readBPE(dir)
	default:
		return nil, c.refuseClass(dir)
	}
	if err != nil {
		return nil, err
	}
	added, err := readAddedIDs(dir)
	if err != nil {
		return nil, err
	}
	t, err := f.complete(c, added)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", filepath.Join(dir, c.class.vocabulary), err)
	}
	return t, nil
}

func (c *config) refuseClass(dir string) error {
	if c.className == "" {
		return fmt.Errorf(`%s has no tokenizer.json, and does not say how to read its vocabulary: add the model's config.json, `+
			`or a tokenizer_config.json such as {"tokenizer_class": "BertTokenizer", "do_lower_case": true}`, dir)
	}
	return fmt.Errorf("%s: %w; %s", dir, unsupported(fmt.Sprintf("the tokenizer of %.40q without a tokenizer.json", c.className)), convertHint)
}

// readLines returns a file's lines, without any blank ones at its end.
func readLines(path string) ([]string, error) {
	data, err := textfile.Read(path, maxConfigSize)
	if err != nil {
		return nil, err
	}
	text := string(data)
	if strings.HasPrefix(text, "version https://git-lfs") {
		return nil, fmt.Errorf("%s is only a pointer to the file: run git lfs pull", path)
	} else if !utf8.ValidString(text) || strings.HasPrefix(text[min(1, len(text)):], "\x00") {
		return nil, fmt.Errorf("%s is not UTF-8: save it so, or download it again", path)
	}
	lines := strings.Split(strings.TrimRight(text, " \t\r\n"), "\n")
	for i, line := range lines {
		lines[i] = strings.TrimRight(line, " \t\r")
	}
	return lines, nil
}

func (f *tokenizerFile) readWordPiece(dir string) error {
	path := filepath.Join(dir, wordPieceFile)
	tokens, err := readLines(path)
	if err != nil {
		return err
	}
	ids := make(map[string]int32, len(tokens))
	for id, token := range tokens {
		if token == "" {
			return fmt.Errorf("%s: line %d is blank, and a token's id is its line: delete it, or if it stands for an id, write [unused] in it", path, id+1)
		}
		ids[token] = int32(id) // the later of two wins, as in transformers
	}
	f.Model = modelFile{Type: "WordPiece", Vocab: savedVocabulary{ids: ids, pieces: tokens}, Prefix: new("##"), MaxWordLength: new(100)}
	f.Normalizer, f.PreTokenizer, f.Decoder = newComponent("BertNormalizer"), newComponent("BertPreTokenizer"), newComponent("WordPiece")
	return nil
}

func (f *tokenizerFile) readBPE(dir string) error {
	path := filepath.Join(dir, bpeFile)
	data, err := textfile.Read(path, maxConfigSize)
	if err != nil {
		return err
	}
	f.Model.Type, f.PreTokenizer, f.Decoder = "BPE", newComponent("ByteLevel"), newComponent("ByteLevel")
	if err := textfile.DecodeJSON(path, data, &f.Model.Vocab.ids); err != nil {
		return err
	}
	path = filepath.Join(dir, mergesFile)
	merges, err := readLines(path)
	if err != nil {
		return err
	}
	for i, merge := range merges {
		if merge == "" || strings.HasPrefix(merge, "#version") {
			continue
		} else if strings.Count(merge, " ") != 1 {
			return fmt.Errorf("%s: line %d is not two tokens with a space between: %.40q", path, i+1, merge)
		}
		f.Model.Merges = append(f.Model.Merges, merge)
	}
	if len(f.Model.Merges) == 0 {
		return fmt.Errorf("%s has no merges: download it again", path)
	}
	return nil
}

func readAddedIDs(dir string) (ids map[string]int, err error) {
	path := filepath.Join(dir, addedFile)
	data, err := textfile.Read(path, maxConfigSize)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	err = textfile.DecodeJSON(path, data, &ids)
	return ids, err
}

// complete builds a tokenizer from a vocabulary, its added tokens and its class.
func (f *tokenizerFile) complete(c *config, added map[string]int) (*Tokenizer, error) {
	if err := c.checkClassSettings(); err != nil {
		return nil, err
	}
	c.assumeRoles(func(string) bool { return true })
	if mask := c.roles[Mask]; c.class.processor == "RobertaProcessing" && mask == (namedToken{Content: mask.Content, Special: true}) {
		mask.LStrip = true // it stands for a word, with the space before it
		c.roles[Mask] = mask
	}
	if f.Model.Type == "WordPiece" {
		f.Model.Unknown = new(c.roles[Unknown].Content)
	}
	if c.AddedTokens == nil {
		c.AddedTokens = c.describeAdded(added)
	}
	t, err := f.build(c)
	if err != nil {
		return nil, err
	}
	for _, id := range slices.Sorted(maps.Keys(c.AddedTokens)) {
		token := c.AddedTokens[id].Content
		if got, _ := t.ID(token); int(got) != id {
			return nil, fmt.Errorf("the added token %.40q is saved with id %d, but this vocabulary gives it %d: the files are cut short, or not one model's", token, id, got)
		}
	}
	return t, c.setClassTemplate(t)
}

// checkClassSettings refuses what only a class's Python code would do.
func (c *config) checkClassSettings() error {
	switch {
	case c.BasicTokenize != nil && !*c.BasicTokenize:
		return unsupported("do_basic_tokenize set to false")
	case len(c.NeverSplit) > 0:
		return unsupported("never_split")
	case c.Language != nil || c.Task != nil || c.Timestamps:
		return unsupported("language, task or predict_timestamps without a tokenizer.json")
	}
	return nil
}

// describeAdded gives the tokens of added_tokens.json their flags: those that the other files name are special.
func (c *config) describeAdded(ids map[string]int) map[int]addedToken {
	named := map[string]addedToken{}
	for _, token := range c.Additional {
		named[token.Content] = addedToken(token)
	}
	for _, role := range allRoles {
		named[c.roles[role].Content] = addedToken(c.roles[role])
	}
	tokens := map[int]addedToken{}
	for _, content := range slices.Sorted(maps.Keys(ids)) {
		tokens[ids[content]] = cmp.Or(named[content], addedToken{Content: content, Normalized: true})
	}
	return tokens
}

// setClassTemplate gives t the class's post-processor, once its special tokens have their ids.
func (c *config) setClassTemplate(t *Tokenizer) (err error) {
	token := func(content string) slot {
		id, ok := t.ID(content)
		if !ok {
			err = fmt.Errorf("%s needs the special token %q, which the tokenizer's files lack", c.className, content)
		}
		return slot{text: noText, id: id}
	}
	switch c.class.processor {
	case "":
		return cmp.Or(t.setEnd(BOS, c.AddBOS), t.setEnd(EOS, c.AddEOS))
	case "TemplateProcessing": // Whisper's
		start, plain, end := token("<|startoftranscript|>"), token("<|notimestamps|>"), token(t.roles[EOS])
		t.template.single = layout{start, plain, {text: 0}, end}
		t.template.pair = layout{start, plain, {text: 0}, {text: 1, typeID: 1}, {noText, end.id, 1}}
		return err
	}
	t.template = bertTemplate(c.class.processor, token(t.roles[CLS]).id, token(t.roles[Sep]).id)
	t.template.trim = t.template.trim && (c.TrimOffsets == nil || *c.TrimOffsets)
	t.template.keepPrefix = string(c.AddPrefixSpace) == "true"
	return err
}

func newComponent(kind string) component { return component{kind, map[string]json.RawMessage{}} }
