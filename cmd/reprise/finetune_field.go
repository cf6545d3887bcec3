package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// field is a key of a record with its value. A cell of CSV is a JSON string.
type field struct {
	key   string // as it is spelled
	value json.RawMessage
}

// name is the key however it was typed: "System Prompt" is "system_prompt".
func (f field) name() string {
	return strings.Join(strings.FieldsFunc(strings.ToLower(f.key), func(r rune) bool { return unicode.IsSpace(r) || r == '-' }), "_")
}

// literal returns a string's text, and any other value as it is written, but for null.
func (f field) literal() (text string) {
	switch kindOf(f.value) {
	case kindNull:
		return ""
	case kindString:
		_ = json.Unmarshal(f.value, &text) // it is valid
		return text
	}
	return string(f.value)
}

// text returns a string, or a number, which may well be an answer.
func (f field) text() (string, error) {
	if kind := kindOf(f.value); kind == kindArray || kind == kindObject {
		return "", f.wrongKind()
	}
	return f.literal(), nil
}

func (f field) wrongKind() error {
	return fmt.Errorf("%.40q cannot be a JSON %s; %s", f.key, kindOf(f.value), recordForms)
}

// empty reports whether there is nothing to lose, as in a table's column for another kind of row.
func (f field) empty() bool {
	switch kindOf(f.value) {
	case kindNull:
		return true
	case kindString, kindArray, kindObject:
		return len(bytes.TrimSpace(f.value[1:len(f.value)-1])) == 0
	}
	return false
}

// learnt reads a weight, which is 1 unless it is given.
func (f field) learnt() (bool, error) {
	if f.empty() {
		return true, nil
	}
	text := strings.TrimSpace(f.literal())
	if weight, err := strconv.ParseFloat(strings.Replace(text, ",", ".", 1), 64); err == nil && (weight == 0 || weight == 1) {
		return weight == 1, nil
	}
	if learnt, err := strconv.ParseBool(text); err == nil {
		return learnt, nil
	}
	return false, fmt.Errorf("%.40q is %.40s; it must be 1 to learn, or 0 not to", f.key, f.value)
}

// hasWords reports whether a value is more than numbers, dates and switches.
func (f field) hasWords() bool {
	switch kindOf(f.value) {
	case kindArray, kindObject:
		return bytes.ContainsRune(f.value, '"')
	case kindString:
		text := f.literal()
		return strings.ContainsFunc(text, unicode.IsLetter) && !strings.EqualFold(text, "true") && !strings.EqualFold(text, "false")
	}
	return false
}

// metadataKeys say where a record is from, or what kind it is, and so hold nothing to learn.
var metadataKeys = []string{
	"author", "categories", "category", "created", "dataset", "date", "domain", "file", "filename", "guid", "hash", "id", "idx",
	"index", "lang", "language", "licence", "license", "meta", "metadata", "model", "model_name", "name", "origin", "path", "source",
	"split", "subset", "tag", "tags", "time", "timestamp", "title", "topic", "type", "uid", "url", "uuid", "version",
}

var metadataEnding = regexp.MustCompile(`_(id|uuid|hash|url|at|date|time)$`)

func isMetadataKey(name string) bool {
	return slices.Contains(metadataKeys, name) || metadataEnding.MatchString(name)
}
