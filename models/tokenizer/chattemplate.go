package tokenizer

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"sync"

	"github.com/reprise/reprise/internal/textfile"
	"github.com/reprise/reprise/models/tokenizer/internal/jinja"
)

// ErrNoChatTemplate is returned for a chat with a model that was not trained to chat.
var ErrNoChatTemplate = errors.New("the model has no chat template: use its instruction-tuned version, or give it plain text")

// transformers chooses between the templates of these two names.
const (
	defaultTemplate = "default"
	toolTemplate    = "tool_use"
)

// chatSources are a model's templates, by name. tokenizer_config.json has one as a
// string, or several as a list or an object.
type chatSources map[string]string

func (s *chatSources) UnmarshalJSON(data []byte) error {
	var (
		only  string
		named []struct{ Name, Template string }
	)
	switch {
	case json.Unmarshal(data, &only) == nil:
		*s = chatSources{defaultTemplate: only}
	case json.Unmarshal(data, &named) == nil:
		*s = chatSources{}
		for _, t := range named {
			(*s)[t.Name] = t.Template
		}
	default:
		return json.Unmarshal(data, (*map[string]string)(s))
	}
	return nil
}

// readFiles replaces all of s with the templates that have files of their own, if any has.
func (s *chatSources) readFiles(dir string) error {
	found := chatSources{}
	for _, file := range [][2]string{
		{defaultTemplate, "chat_template.jinja"},
		{defaultTemplate, "additional_chat_templates/default.jinja"},
		{toolTemplate, "additional_chat_templates/tool_use.jinja"},
	} {
		source, err := textfile.Read(filepath.Join(dir, file[1]), maxConfigSize)
		if err == nil {
			found[file[0]], *s = string(source), found
		} else if !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

// A chatTemplate is a template, with what it shows about the added tokens.
type chatTemplate struct {
	*jinja.Template
	spellings matcher // all added tokens, as a template would write them
	markup    map[*addedToken]markup
}

// setTemplates has each template parsed at its first use, so that a bad one stops nothing but chat.
func (t *Tokenizer) setTemplates(sources chatSources) {
	t.chatTemplates = map[string]func() (*chatTemplate, error){}
	for name, source := range sources {
		if source != "" {
			t.chatTemplates[name] = t.parseOnce(source)
		}
	}
}

func (t *Tokenizer) parseOnce(source string) func() (*chatTemplate, error) {
	return sync.OnceValues(func() (*chatTemplate, error) {
		parsed, err := jinja.Parse(repairUTF8(source))
		if err != nil {
			return nil, fmt.Errorf("chat template: %w", err)
		}
		template := &chatTemplate{Template: parsed}
		template.findMarkup(t, source)
		return template, nil
	})
}

func (t *Tokenizer) chooseTemplate(tools bool) (*chatTemplate, error) {
	if parse := t.chatTemplates[toolTemplate]; parse != nil && tools {
		return parse()
	} else if parse := t.chatTemplates[defaultTemplate]; parse != nil {
		return parse()
	} else if len(t.chatTemplates) > 0 {
		return nil, errors.New(`none of the model's chat templates is named "default": save the one to use as chat_template.jinja`)
	}
	return nil, ErrNoChatTemplate
}
