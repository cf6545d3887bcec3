package models

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/reprise/reprise/internal/atomicfile"
	"github.com/reprise/reprise/models/internal/setting"
	"github.com/reprise/reprise/models/tokenizer"
	"github.com/reprise/reprise/nn/weights"
)

const weightsFile = "model.safetensors"

// A modelFolder is the text of each of a model's files but its weights, by its path with slashes.
type modelFolder map[string][]byte

// loadedFiles are those that we or transformers would take for part of a model that is beside them.
var loadedFiles = []string{
	weightsFile + ".index.json", "pytorch_model.bin", "adapter_config.json", modulesFile, sentencesFile, promptsFile,
	"tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json", "vocab.txt", "vocab.json", "merges.txt", templateFile,
}

// tokenizerFolder returns the files that a tokenizer saves.
func tokenizerFolder(t *tokenizer.Tokenizer) (modelFolder, error) {
	dir, err := os.MkdirTemp("", "reprise-tokenizer-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	if err := t.Save(dir); err != nil {
		return nil, err
	}
	folder, saved := make(modelFolder), os.DirFS(dir)
	return folder, fs.WalkDir(saved, ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			folder[name], err = fs.ReadFile(saved, name)
		}
		return err
	})
}

// check refuses a folder in which saving would change anything but weights that were saved from here.
func (f modelFolder) check(dir string) error {
	for _, name := range slices.Concat([]string{weightsFile}, slices.Sorted(maps.Keys(f)), loadedFiles) {
		if !filepath.IsLocal(name) {
			return fmt.Errorf("the model's file %q cannot be saved, since it is outside the model's folder", name)
		}
		path := filepath.Join(dir, name)
		if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return fmt.Errorf("%s cannot be a model's folder: %w", dir, errors.Unwrap(err))
		}
		if name == weightsFile && isOurs(path) || f[name] != nil && hasText(path, f[name]) {
			continue
		}
		return fmt.Errorf("%s has a file that is not this model's (%s); choose another folder", dir, name)
	}
	return nil
}

func isOurs(path string) bool {
	f, err := weights.Open(path)
	if err != nil {
		return false
	}
	defer f.Close()
	return f.Metadata()["reprise.model"] != ""
}

func hasText(path string, text []byte) bool {
	if info, err := os.Stat(path); err != nil || info.Size() != int64(len(text)) {
		return false
	}
	found, err := os.ReadFile(path)
	return err == nil && bytes.Equal(found, text)
}

// save writes config.json last, since nothing loads without it. If it is there already,
// so are the others, and the save is the replacement of one file.
func (f modelFolder) save(dir string, variables func() (savedWeights, error)) error {
	if err := f.check(dir); err != nil {
		return err
	}
	w, err := variables()
	if err != nil {
		return err
	}
	for name := range f {
		if name != setting.ConfigFile {
			if err := f.write(dir, name); err != nil {
				return err
			}
		}
	}
	if err := weights.Save(filepath.Join(dir, weightsFile), w, weights.Metadata("reprise.model", "1")); err != nil {
		return err
	}
	return f.write(dir, setting.ConfigFile)
}

// write leaves a file that is there, which a loaded tokenizer may be watching.
func (f modelFolder) write(dir, name string) error {
	path := filepath.Join(dir, name)
	if hasText(path, f[name]) {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	return atomicfile.WriteFile(path, f[name])
}
