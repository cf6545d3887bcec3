package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"regexp"
	"slices"
)

// startOfRecord allows the quotes of Python too, so that its dicts are refused and not learnt as text.
var startOfRecord = regexp.MustCompile(`^[\s\[]*\{\s*["']`)

// looksLikeJSON reports whether a text starts with a record. Only an object with no
// key of ours, and with something other than JSON after it, is the start of a plain text.
func looksLikeJSON(head []byte) bool {
	if !startOfRecord.Match(head) {
		return false
	}
	head = bytes.TrimLeft(head, "["+blanks)
	d := json.NewDecoder(bytes.NewReader(head))
	var first json.RawMessage
	if d.Decode(&first) != nil {
		return true
	}
	rest := bytes.TrimLeft(head[d.InputOffset():], blanks)
	return len(rest) == 0 || bytes.ContainsAny(rest[:1], "{,]") ||
		slices.ContainsFunc(fieldsOf(first), func(f field) bool { return recordKeys[f.name()] != "" })
}

// jsonRecords reads one record after another, with or without an array around them.
// Its errors end with the forms that a record may have.
func jsonRecords(name string, text *bufio.Reader, head []byte, forms string) recordSource {
	in := &window{in: text}
	d := json.NewDecoder(in)
	array := bytes.HasPrefix(bytes.TrimSpace(head), []byte("["))
	if array {
		_, _ = d.Token() // the bracket
	}
	origin := func() string { return fmt.Sprintf("%s:%d", name, in.line(","+blanks)) }

	end := func() error {
		if array {
			if _, err := d.Token(); err != nil {
				return in.located(origin(), errors.New("the array of records is not closed"))
			}
			in.advance(d.InputOffset())
		}
		if _, err := d.Token(); !errors.Is(err, io.EOF) {
			return in.located(origin(), fmt.Errorf("something follows the records; %s", forms))
		}
		return io.EOF
	}
	return func() ([]field, string, error) {
		if in.advance(d.InputOffset()); !d.More() {
			return nil, "", end()
		}
		var record json.RawMessage
		switch err := d.Decode(&record); {
		case errors.Is(err, errLongPiece):
			return nil, "", in.located(origin(), err)
		case err != nil: // not wrapped, since it may be an io.EOF
			return nil, "", in.located(origin(), fmt.Errorf("the record is not valid JSON (%s); %s", err.Error(), forms))
		case kindOf(record) != kindObject:
			return nil, "", fmt.Errorf("%s: the record is a JSON %s; %s", origin(), kindOf(record), forms)
		}
		return fieldsOf(record), origin(), nil
	}
}

// fieldsOf returns the fields of a valid object in order, a key that is repeated included.
func fieldsOf(object json.RawMessage) (fields []field) {
	d := json.NewDecoder(bytes.NewReader(object))
	_, _ = d.Token() // the brace
	for d.More() {
		var f field
		key, _ := d.Token()
		f.key, _ = key.(string)
		_ = d.Decode(&f.value)
		fields = append(fields, f)
	}
	return fields
}

// elementsOf goes over a valid array.
func elementsOf(array json.RawMessage) iter.Seq2[int, json.RawMessage] {
	return func(yield func(int, json.RawMessage) bool) {
		d := json.NewDecoder(bytes.NewReader(array))
		_, _ = d.Token() // the bracket
		for i := 0; d.More(); i++ {
			var element json.RawMessage
			if d.Decode(&element) != nil || !yield(i, element) {
				return
			}
		}
	}
}

// The kinds of JSON value, as errors name them.
const (
	kindNull    = "null"
	kindBoolean = "boolean"
	kindNumber  = "number"
	kindString  = "string"
	kindArray   = "array"
	kindObject  = "object"
)

// kindOf takes a value that is absent for null.
func kindOf(value json.RawMessage) string {
	if len(value) == 0 {
		return kindNull
	}
	switch value[0] {
	case 'n':
		return kindNull
	case 't', 'f':
		return kindBoolean
	case '"':
		return kindString
	case '[':
		return kindArray
	case '{':
		return kindObject
	}
	return kindNumber
}
