package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/reprise/reprise/models/finetune"
)

const labelledForm = `a record for a classifier has "text" and "label", or the keys that --text-key and --label-key name`

// The first of each is the usual key. Another stands in for it if the data has only that one.
var (
	textKeys  = []string{"text", "sentence", "review", "comment", "content", "message", "body", "document", "tweet", "utterance", "query", "question", "input", "prompt"}
	labelKeys = []string{"label", "labels", "class", "category", "target", "sentiment", "intent", "topic", "tag"}
)

// labelledKeys is what the user has said of the keys. Any of it may be empty.
type labelledKeys struct {
	text, label string
	ignored     []string
}

// candidates returns the names that the text and the label may have.
func (k labelledKeys) candidates() (texts, labels []string) {
	names := func(given, other string, usual []string) []string {
		if given != "" {
			return []string{field{key: given}.name()}
		}
		return slices.DeleteFunc(slices.Clone(usual), func(name string) bool { return k.ignores(name) || name == field{key: other}.name() })
	}
	return names(k.text, k.label, textKeys), names(k.label, k.text, labelKeys)
}

func (k labelledKeys) ignores(name string) bool {
	return slices.ContainsFunc(k.ignored, func(key string) bool { return field{key: key}.name() == name })
}

// labelledData is a file's examples for a classifier, and what was left out of them.
type labelledData struct {
	examples []finetune.Labelled

	textKey, labelKey string   // as they are spelled
	unread            []string // the other keys
	respelled         []string // two spellings of a label, if any has several
	empty, unlabelled []string // the origins of the records with no text, or no label
}

// readLabelled reads all the records before it picks their keys, since the first may lack its label.
func readLabelled(name string, file io.Reader, format string, keys labelledKeys) (*labelledData, error) {
	texts, labels := keys.candidates()
	if slices.Equal(texts, labels) {
		return nil, errors.New("--text-key and --label-key are the same; name a column for each")
	}
	records, err := labelledRecords(name, file, format, texts, labels)
	if err != nil {
		return nil, err
	}
	type record struct {
		fields []field
		origin string
	}
	var all []record
	var found keySet
	for {
		fields, origin, err := records()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}
		var kept []field
		for _, f := range fields {
			key := f.name()
			candidate := slices.Contains(texts, key) || slices.Contains(labels, key)
			if candidate {
				kept = append(kept, f)
			}
			if !f.empty() && key != "" && (candidate || !keys.ignores(key) && len(found) < mostPassedOver) {
				found.add(f.key)
			}
		}
		all = append(all, record{kept, origin})
	}
	if len(all) == 0 {
		return nil, fmt.Errorf("%s has no records; %s", name, labelledForm)
	}

	d := new(labelledData)
	var noText, noLabel error
	d.textKey, noText = found.pick(texts, "text")
	d.labelKey, noLabel = found.pick(labels, "label")
	if err := cmp.Or(noText, noLabel); err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	d.unread = slices.DeleteFunc(found, func(key string) bool { return key == d.textKey || key == d.labelKey })
	for _, r := range all {
		if err := d.add(r.fields, r.origin); err != nil {
			return nil, fmt.Errorf("%s: %w", r.origin, err)
		}
	}
	if len(d.examples) == 0 {
		return nil, fmt.Errorf("%s: no record has both %.40q and %.40q", name, d.textKey, d.labelKey)
	}
	d.respelled = unifyLabels(d.examples)
	return d, nil
}

// labelledRecords takes what is not JSON for CSV.
func labelledRecords(name string, file io.Reader, format string, texts, labels []string) (recordSource, error) {
	if format == formatText {
		return nil, fmt.Errorf("an encoder learns to classify, and plain text has no labels; %s", labelledForm)
	}
	text, head, err := peekText(name, file)
	if err != nil {
		return nil, err
	}
	if format == formatJSON || format == formatAuto && formatOf(name, head) == formatJSON {
		return jsonRecords(name, text, head, labelledForm), nil
	}
	h, found := findHeader(head, func(h header) bool {
		has := func(names []string) bool {
			return slices.ContainsFunc(h.columns, func(column string) bool { return slices.Contains(names, field{key: column}.name()) })
		}
		return has(texts) && has(labels)
	})
	if !found {
		return nil, noHeader(name, head, labelledForm)
	}
	return h.records(name, text), nil
}

func (d *labelledData) add(fields []field, origin string) error {
	text, errText := valueOf(fields, d.textKey)
	label, errLabel := valueOf(fields, d.labelKey)
	switch {
	case errText != nil || errLabel != nil:
		return cmp.Or(errText, errLabel)
	case text == "":
		d.empty = append(d.empty, origin)
	case isMissingLabel(label):
		d.unlabelled = append(d.unlabelled, origin)
	default:
		d.examples = append(d.examples, finetune.Labelled{Text: text, Label: label, Origin: origin})
	}
	return nil
}

// valueOf returns what a record has for a key, without the blanks at its ends.
func valueOf(fields []field, key string) (value string, _ error) {
	name := field{key: key}.name()
	for _, f := range fields {
		if f.name() != name || f.empty() {
			continue
		}
		if kind := kindOf(f.value); kind == kindArray || kind == kindObject {
			return "", fmt.Errorf("%.40q is a JSON %s; a record has one text and one label", f.key, kind)
		}
		next := strings.TrimSpace(f.literal())
		if value != "" && next != value {
			return "", fmt.Errorf("the record has %.40q twice, with different values; rename one", key)
		}
		value = next
	}
	return value, nil
}

// keySet is the keys that have a value in some record, each in its first spelling.
type keySet []string

func (s keySet) spelling(name string) string {
	if i := slices.IndexFunc(s, func(key string) bool { return field{key: key}.name() == name }); i >= 0 {
		return s[i]
	}
	return ""
}

func (s *keySet) add(key string) {
	if !slices.Contains(*s, key) && s.spelling(field{key: key}.name()) == "" {
		*s = append(*s, key)
	}
}

// pick returns the key of a record's part, "text" or "label": that one itself, or else the only candidate.
func (s keySet) pick(candidates []string, part string) (string, error) {
	var present []string
	for _, name := range candidates {
		if key := s.spelling(name); key != "" && name == part {
			return key, nil
		} else if key != "" {
			present = append(present, key)
		}
	}
	switch len(present) {
	case 0:
		return "", fmt.Errorf("no record has a %s, only %.40q; %s", part, []string(s), labelledForm)
	case 1:
		return present[0], nil
	}
	return "", fmt.Errorf("the %s may be any of %.40q; name it in --%[1]s-key", part, present)
}
