package tokenizer

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math"
	"path/filepath"
	"slices"
	"strings"

	"github.com/reprise/reprise/internal/textfile"
)

// config is what transformers keeps beside tokenizer.json. These files are open
// to any key, so unknown ones are not refused.
type config struct {
	Class          string             `json:"tokenizer_class"`
	MaxLength      float64            `json:"model_max_length"`
	OldMaxLength   float64            `json:"max_len"`
	TruncationSide string             `json:"truncation_side"`
	SplitSpecial   bool               `json:"split_special_tokens"`
	AddedTokens    map[int]addedToken `json:"added_tokens_decoder"`
	Additional     []namedToken       `json:"additional_special_tokens"`
	ChatTemplates  chatSources        `json:"chat_template"`

	AddBOS         *bool           `json:"add_bos_token"`
	AddEOS         *bool           `json:"add_eos_token"`
	AddPrefixSpace json.RawMessage `json:"add_prefix_space"`
	Lowercase      json.RawMessage `json:"do_lower_case"`
	StripAccents   json.RawMessage `json:"strip_accents"`
	ChineseChars   json.RawMessage `json:"tokenize_chinese_chars"`

	// These matter only where there is no tokenizer.json.
	TrimOffsets   *bool `json:"trim_offsets"`
	BasicTokenize *bool `json:"do_basic_tokenize"`
	NeverSplit    []any `json:"never_split"`
	Language      any   `json:"language"`
	Task          any   `json:"task"`
	Timestamps    bool  `json:"predict_timestamps"`

	class     class
	className string // or the model's type

	roles map[SpecialToken]namedToken
	named map[string]string // the roles' tokens, and a model's own, such as image_token
}

// A namedToken is a special token, saved as a string or as an object.
type namedToken addedToken

func (n *namedToken) UnmarshalJSON(data []byte) error {
	n.Special = true
	if json.Unmarshal(data, &n.Content) == nil {
		return nil
	}
	return json.Unmarshal(data, (*addedToken)(n))
}

func readConfig(dir string) (*config, error) {
	c := &config{roles: map[SpecialToken]namedToken{}, named: map[string]string{}}
	if err := c.merge(filepath.Join(dir, "tokenizer_config.json")); err != nil {
		return nil, err
	}
	// transformers reads this file only for a folder of the older kind.
	if c.AddedTokens == nil {
		if err := c.merge(filepath.Join(dir, "special_tokens_map.json")); err != nil {
			return nil, err
		}
	}
	return c, cmp.Or(c.findClass(dir), c.ChatTemplates.readFiles(dir))
}

// merge reads a file, if it exists, over what c holds.
func (c *config) merge(path string) error {
	data, err := textfile.Read(path, maxConfigSize)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	var keys map[SpecialToken]json.RawMessage
	if err := cmp.Or(textfile.DecodeJSON(path, data, &keys), textfile.DecodeJSON(path, data, c)); err != nil {
		return err
	}
	for _, role := range allRoles {
		if saved, ok := keys[role]; ok {
			var token namedToken
			if err := json.Unmarshal(saved, &token); err != nil {
				return textfile.Explain(fmt.Sprint(path, ": ", role), saved, err)
			}
			c.roles[role] = token
		}
	}
	var extra map[SpecialToken]json.RawMessage
	if json.Unmarshal(keys["extra_special_tokens"], &extra) == nil {
		maps.Copy(keys, extra)
	}
	var list []namedToken // transformers 5's name for additional_special_tokens
	if json.Unmarshal(keys["extra_special_tokens"], &list) == nil {
		c.Additional = append(c.Additional, list...)
	}
	for name, saved := range keys {
		var token namedToken
		if (strings.HasSuffix(string(name), "_token") || extra[name] != nil) && json.Unmarshal(saved, &token) == nil {
			if c.named[string(name)] = token.Content; token.Content == "" {
				delete(c.named, string(name))
			}
		}
	}
	return nil
}

// override changes the settings of tokenizer.json that transformers lets the
// configuration outrank.
func (c *config) override(f *tokenizerFile) {
	set := func(in component, kind, name string, value json.RawMessage) {
		if in.kind == kind && value != nil && string(value) != "null" {
			in.settings[name] = value
		}
	}
	set(f.PreTokenizer, "ByteLevel", "add_prefix_space", c.AddPrefixSpace)
	set(f.PostProcessor, "RobertaProcessing", "add_prefix_space", c.AddPrefixSpace)
	set(f.Normalizer, "BertNormalizer", "lowercase", c.Lowercase)
	set(f.Normalizer, "BertNormalizer", "strip_accents", c.StripAccents)
	set(f.Normalizer, "BertNormalizer", "handle_chinese_chars", c.ChineseChars)
}

// apply adds the rest of the configuration to a tokenizer.
func (c *config) apply(t *Tokenizer) error {
	for _, id := range slices.Sorted(maps.Keys(c.AddedTokens)) {
		t.add(c.AddedTokens[id])
	}
	c.assumeRoles(func(token string) bool {
		_, ok := t.lookup(token)
		return ok
	})
	var named []namedToken
	t.roles = map[SpecialToken]string{}
	for _, role := range allRoles {
		if token := c.roles[role]; token.Content != "" {
			t.roles[role] = token.Content
			named = append(named, token)
		}
	}
	for _, token := range append(named, c.Additional...) {
		if added := t.added[token.Content]; added != nil {
			added.Special = true
		} else {
			t.add(addedToken(token))
		}
	}

	// A model without a limit is saved with 1e30.
	if limit := cmp.Or(c.MaxLength, c.OldMaxLength); 0 < limit && limit < math.MaxInt32 {
		t.maxLength = int(limit)
	}
	t.truncateLeft = c.TruncationSide == "left"
	t.plainText = c.SplitSpecial
	t.setTemplates(c.ChatTemplates)
	t.namedTokens = c.named

	// Only this class builds its template from the two flags.
	if !strings.HasPrefix(c.Class, "LlamaTokenizer") {
		return nil
	}
	return cmp.Or(
		t.setEnd(BOS, c.AddBOS),
		t.setEnd(EOS, c.AddEOS),
	)
}

// setEnd makes one end of the template a role's token or nothing, if add is given.
func (t *Tokenizer) setEnd(role SpecialToken, add *bool) error {
	id, ok := t.Special(role)
	switch {
	case add == nil:
	case !*add:
		t.template.setEnd(role)
	case !ok:
		return fmt.Errorf("the tokenizer's configuration sets add_%s but names no %[1]s", role)
	default:
		t.template.setEnd(role, id)
	}
	return nil
}
