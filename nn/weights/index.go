package weights

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/reprise/reprise/internal/textfile"
)

// Shards returns the names of the files that an index, such as
// model.safetensors.index.json, refers to. They are relative to its folder.
func Shards(index string) ([]string, error) {
	homes, err := readIndex(index)
	return shardsOf(homes), err
}

func shardsOf(homes map[string]string) []string {
	return slices.Compact(slices.Sorted(maps.Values(homes)))
}

// readIndex returns the file that each tensor is in.
func readIndex(path string) (map[string]string, error) {
	text, err := textfile.Read(path, maxHeader)
	if err != nil {
		return nil, err
	}
	var index struct {
		WeightMap map[string]string `json:"weight_map"`
	}
	if err := textfile.DecodeJSON(path, text, &index); err != nil {
		return nil, err
	}
	if len(index.WeightMap) == 0 {
		return nil, fmt.Errorf("%s: it is not an index of shards: it has no weight_map", path)
	}
	for name, home := range index.WeightMap {
		if !filepath.IsLocal(home) {
			return nil, fmt.Errorf("%s: it puts tensor %.200q in %.200q, which is outside its folder", path, name, home)
		}
	}
	return index.WeightMap, nil
}

func hasSuffix(name, suffix string) bool { return strings.HasSuffix(strings.ToLower(name), suffix) }

// weightsIn returns the file or the index that holds a folder's weights. The
// names that transformers uses come first, in its order.
func weightsIn(dir string) (string, error) {
	files, err := os.ReadDir(dir)
	if err != nil {
		return "", err
	}
	var indexes, singles []string
	for _, file := range files {
		switch name := file.Name(); {
		case strings.HasPrefix(name, "."): // such as the "._" twins that macOS leaves
		case hasSuffix(name, ".safetensors.index.json"):
			indexes = append(indexes, name)
		case hasSuffix(name, ".safetensors"):
			singles = append(singles, name)
		}
	}
	all := slices.Concat(singles, indexes)
	for _, usual := range []string{"model.safetensors", "model.safetensors.index.json"} {
		if slices.Contains(all, usual) {
			return filepath.Join(dir, usual), nil
		}
	}
	if len(indexes) > 0 {
		all = indexes
	}
	switch len(all) {
	case 0:
		return "", fmt.Errorf("%s has no .safetensors file: %w", dir, os.ErrNotExist)
	case 1:
		return filepath.Join(dir, all[0]), nil
	}
	return "", fmt.Errorf("%s has several weight files (%s); name one, or add the index if they are shards", dir, list(all))
}
