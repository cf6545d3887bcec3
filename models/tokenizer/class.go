package tokenizer

import (
	"errors"
	"io/fs"
	"path/filepath"
	"strings"

	"github.com/reprise/reprise/internal/textfile"
)

// A class is what one of transformers' tokenizer classes assumes where a model's files are silent.
type class struct {
	roles map[SpecialToken]string
	// vocabulary is the file that the class reads if there is no tokenizer.json, or "" if this package cannot.
	vocabulary string
	processor  string // the type of its post-processor
}

var (
	bertRoles    = map[SpecialToken]string{Unknown: "[UNK]", Sep: "[SEP]", Pad: "[PAD]", CLS: "[CLS]", Mask: "[MASK]"}
	mpnetRoles   = map[SpecialToken]string{BOS: "<s>", EOS: "</s>", Unknown: "[UNK]", Sep: "</s>", Pad: "<pad>", CLS: "<s>", Mask: "<mask>"}
	robertaRoles = map[SpecialToken]string{BOS: "<s>", EOS: "</s>", Unknown: "<unk>", Sep: "</s>", Pad: "<pad>", CLS: "<s>", Mask: "<mask>"}
	gpt2Roles    = map[SpecialToken]string{BOS: "<|endoftext|>", EOS: "<|endoftext|>", Unknown: "<|endoftext|>"}
)

// classes are listed by model_type. A tokenizer_class is that, in another case and before "Tokenizer".
var classes = map[string]class{
	"bert":       {bertRoles, wordPieceFile, "BertProcessing"},
	"distilbert": {bertRoles, wordPieceFile, "BertProcessing"},
	"electra":    {bertRoles, wordPieceFile, "BertProcessing"},
	"mpnet":      {mpnetRoles, wordPieceFile, "RobertaProcessing"},
	"roberta":    {robertaRoles, bpeFile, "RobertaProcessing"},
	"bart":       {robertaRoles, bpeFile, "RobertaProcessing"},
	"gpt2":       {gpt2Roles, bpeFile, ""},
	"whisper":    {gpt2Roles, bpeFile, "TemplateProcessing"},
	"xlmroberta": {roles: robertaRoles},
	"t5":         {roles: map[SpecialToken]string{EOS: "</s>", Unknown: "<unk>", Pad: "<pad>"}},
}

// findClass takes the class from the model's config.json, if the tokenizer's own files name none.
func (c *config) findClass(dir string) error {
	name := c.Class
	if name == "" {
		var model struct {
			Class string `json:"tokenizer_class"`
			Type  string `json:"model_type"`
		}
		path := filepath.Join(dir, "config.json")
		data, err := textfile.Read(path, maxConfigSize)
		if err == nil {
			err = textfile.DecodeJSON(path, data, &model)
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		if name = model.Class; name == "" {
			name = model.Type
		}
	}
	key, _, _ := strings.Cut(strings.ToLower(strings.ReplaceAll(name, "-", "")), "tokenizer")
	c.className, c.class = name, classes[key]
	return nil
}

// assumeRoles gives each role that the files do not mention the class's token, if the vocabulary has that.
func (c *config) assumeRoles(has func(token string) bool) {
	for role, token := range c.class.roles {
		if _, stated := c.roles[role]; !stated && has(token) {
			c.roles[role], c.named[string(role)] = namedToken{Content: token, Special: true}, token
		}
	}
}
