package gguf

import (
	"errors"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
)

// Pick returns the parts of the one model among some files that a tag matches. A tag is the end of
// a name, in any case. Some repositories have a model both whole and split.
func Pick(names []string, tag string) ([]string, error) {
	ending := regexp.MustCompile(`(?i)(^|[-._/])` + regexp.QuoteMeta(tag) + `(\.gguf)?$`)
	all, found := map[string]bool{}, map[string][]string{}
	for _, name := range names {
		// An mmproj file is the vision half of a model.
		if base := strings.ToLower(path.Base(name)); !strings.HasSuffix(base, ".gguf") || strings.Contains(base, "mmproj") {
			continue
		}
		stem, parts := Parts(name)
		if strings.TrimSuffix(tag, ".gguf") == stem && len(parts) == 1 || tag == name {
			return parts, nil
		}
		if all[stem] = true; ending.MatchString(stem+".gguf") && (found[stem] == nil || len(parts) == 1) {
			found[stem] = parts
		}
	}
	switch stems := slices.Sorted(maps.Keys(found)); {
	case len(stems) == 1:
		return found[stems[0]], nil
	case len(stems) > 1:
		return nil, fmt.Errorf("%s matches several GGUF files; give more of the name of one: %.2000q", tag, stems)
	case len(all) == 0:
		return nil, errors.New("the model has no GGUF files; for its safetensors, give its name alone")
	}
	return nil, fmt.Errorf("no GGUF file's name ends in %s; the model has %.2000q", tag, slices.Sorted(maps.Keys(all)))
}
