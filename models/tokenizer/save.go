package tokenizer

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/reprise/reprise/internal/atomicfile"
	"github.com/reprise/reprise/internal/textfile"
)

// tokenizerFiles are all that Load reads from a folder, but for the model's own config.json.
var tokenizerFiles = []string{
	wordPieceFile, bpeFile, mergesFile, addedFile, "tokenizer_config.json", "special_tokens_map.json", "chat_template.jinja",
	"additional_chat_templates/default.jinja", "additional_chat_templates/tool_use.jinja", "tokenizer.json",
}

// A source is the folder that a tokenizer was loaded from, and the state of its files then.
type source struct {
	dir   string
	files map[string]fs.FileInfo
}

func survey(dir string) source {
	if absolute, err := filepath.Abs(dir); err == nil {
		dir = absolute
	}
	s := source{dir, map[string]fs.FileInfo{}}
	for _, name := range tokenizerFiles {
		if info, err := os.Stat(filepath.Join(dir, name)); err == nil {
			s.files[name] = info
		}
	}
	return s
}

func (s source) has(name string) bool { return s.files[name] != nil }

// Save copies the files that the tokenizer was loaded from into a folder, which it makes
// if need be, so that [Load] and transformers find it beside the model's config.json.
// They replace any tokenizer that was there, and its other files are deleted.
// It fails if the originals have changed since, or were a GGUF file.
func (t *Tokenizer) Save(dir string) error {
	if t.source.dir == "" {
		return unsupported("saving the tokenizer of a GGUF file")
	}
	texts, now := map[string][]byte{}, survey(t.source.dir).files
	for name, then := range t.source.files {
		path := filepath.Join(t.source.dir, name)
		if info := now[name]; info == nil || info.Size() != then.Size() || !info.ModTime().Equal(then.ModTime()) {
			return fmt.Errorf("save the tokenizer: %s has been changed or removed since it was loaded: load it again", path)
		}
		var err error
		if texts[name], err = textfile.Read(path, maxFileSize); err != nil {
			return fmt.Errorf("save the tokenizer: %w", err)
		}
	}
	there := survey(dir)
	for _, name := range tokenizerFiles {
		var err error
		switch path := filepath.Join(dir, name); {
		case !t.source.has(name):
			if err = os.Remove(path); errors.Is(err, fs.ErrNotExist) {
				continue
			}
		case there.has(name) && os.SameFile(there.files[name], now[name]):
		default:
			if err = os.MkdirAll(filepath.Dir(path), 0o777); err == nil {
				err = atomicfile.WriteFile(path, texts[name])
			}
		}
		if err != nil {
			return fmt.Errorf("save the tokenizer: %w", err)
		}
	}
	return nil
}
