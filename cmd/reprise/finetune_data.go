package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/reprise/reprise/models/finetune"
	"github.com/reprise/reprise/models/tokenizer"
)

const recordForms = `each record must be {"text": "..."} or {"messages": [{"role": "user", "content": "..."}, ...]}`

var (
	jsonExtensions = []string{".jsonl", ".ndjson", ".jsonlines", ".json"}
	chatRoles      = []string{"system", "developer", "user", "assistant", "tool"}
)

// parseExamples takes the text of a file as one example, or as JSON records.
// It is JSON if its name says so, or if it starts with a record that has a known key.
func parseExamples(path string, text []byte) (examples []finetune.Example, isJSON bool, err error) {
	if line := firstInvalidLine(text); line > 0 {
		return nil, false, fmt.Errorf("%s:%d: it is not UTF-8; save the file in that encoding", path, line)
	}
	if !slices.Contains(jsonExtensions, strings.ToLower(filepath.Ext(path))) && !startsWithRecord(text) {
		text = bytes.Trim(text, " \t\n") // how a file begins and ends is its editor's doing
		return []finetune.Example{{Text: string(text), Origin: path}}, false, nil
	}
	examples, err = parseRecords(path, text)
	return examples, true, err
}

func startsWithRecord(text []byte) bool {
	var r struct{ Text, Messages json.RawMessage }
	err := json.NewDecoder(bytes.NewReader(bytes.TrimLeft(text, "[ \t\n"))).Decode(&r)
	return err == nil && (r.Text != nil || r.Messages != nil)
}

// parseRecords takes one record after another, with or without an array around them.
func parseRecords(path string, text []byte) ([]finetune.Example, error) {
	// Files that have been joined may each have had a byte order mark.
	if mark := []byte("\n\ufeff"); bytes.Contains(text, mark) {
		text = bytes.ReplaceAll(text, mark, []byte("\n"))
	}
	in := &window{text: text, end: len(text)}
	d := json.NewDecoder(in)
	line, counted := 1, 0
	next := func() string { // names the line of what the decoder comes to next
		start := len(text) - len(bytes.TrimLeft(text[d.InputOffset():], ", \t\n"))
		line, counted = line+bytes.Count(text[counted:start], []byte("\n")), start
		in.end = start + maxPiece
		return fmt.Sprintf("%s:%d", path, line)
	}
	array := bytes.HasPrefix(bytes.TrimSpace(text), []byte("["))
	if array {
		_, _ = d.Token() // the bracket
	}

	var examples []finetune.Example
	for d.More() {
		origin := next()
		var r record
		err := d.Decode(&r)
		if err == nil {
			err = r.check()
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", origin, plainly(err))
		}
		examples, in.end = append(examples, r.example(origin)), len(text)
	}
	if array {
		if _, err := d.Token(); err != nil {
			return nil, fmt.Errorf("%s: the array of records is not closed", next())
		}
	}
	origin := next()
	if _, err := d.Token(); !errors.Is(err, io.EOF) {
		return nil, fmt.Errorf("%s: something follows the records; %s", origin, recordForms)
	}
	return examples, nil
}

// A window reads a text no further than its end, which is moved on for each record.
type window struct {
	text      []byte
	read, end int
}

func (w *window) Read(p []byte) (int, error) {
	switch {
	case w.read == len(w.text):
		return 0, io.EOF
	case w.read >= w.end:
		return 0, fmt.Errorf("the record %w", errLongPiece)
	}
	n := copy(p, w.text[w.read:min(w.end, len(w.text))])
	w.read += n
	return n, nil
}

// plainly puts the decoder's complaints in the terms of the file, not those of Go.
func plainly(err error) error {
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		if wrong.Field == "" {
			return fmt.Errorf("the record is a JSON %s; %s", wrong.Value, recordForms)
		}
		return fmt.Errorf("%q cannot be a JSON %s; %s", wrong.Field, wrong.Value, recordForms)
	}
	if _, syntax := errors.AsType[*json.SyntaxError](err); syntax || errors.Is(err, io.ErrUnexpectedEOF) {
		return fmt.Errorf("the record is not valid JSON (%w); %s", err, recordForms)
	}
	return err
}

// record is one example in JSON. Other keys, such as an id, are the user's own.
type record struct {
	Text     *string  `json:"text"`
	Tools    []unread `json:"tools"`
	Messages []struct {
		Role      string   `json:"role"`
		Content   *string  `json:"content"`
		ToolCalls []unread `json:"tool_calls"`
	} `json:"messages"`
}

// unread is any JSON value, and takes no memory.
type unread struct{}

func (*unread) UnmarshalJSON([]byte) error { return nil }

func (r *record) check() error {
	if r.Text == nil && len(r.Messages) == 0 {
		return fmt.Errorf("the record has no text and no messages; %s", recordForms)
	}
	for i, m := range r.Messages {
		switch {
		case len(r.Tools)+len(m.ToolCalls) > 0:
			return errors.New(`"tools" and "tool_calls" are not supported; write them into the messages' content`)
		case !slices.Contains(chatRoles, strings.ToLower(m.Role)):
			return fmt.Errorf("message %d has the role %.40q; it must be one of %s", i+1, m.Role, strings.Join(chatRoles, ", "))
		case m.Content == nil:
			return fmt.Errorf(`message %d has no "content"`, i+1)
		}
	}
	return nil
}

func (r *record) example(origin string) finetune.Example {
	e := finetune.Example{Origin: origin}
	if r.Text != nil {
		e.Text = *r.Text
	}
	for _, m := range r.Messages {
		e.Messages = append(e.Messages, tokenizer.Message{Role: strings.ToLower(m.Role), Content: *m.Content})
	}
	return e
}
