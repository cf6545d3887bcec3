package main

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"iter"
	"path/filepath"
	"strings"

	"github.com/reprise/reprise/models/finetune"
)

// The formats of training data, as --format has them.
const (
	formatAuto = "auto"
	formatText = "text"
	formatJSON = "json"
	formatCSV  = "csv"
)

var formatsByExtension = map[string]string{
	".jsonl": formatJSON, ".ndjson": formatJSON, ".jsonlines": formatJSON, ".json": formatJSON,
	".csv": formatCSV, ".tsv": formatCSV,
}

// headSize is how much of its start a file's format is told from.
const headSize = 64 << 10

// trainingData is the examples in a text. They are read one at a time, and only once.
type trainingData struct {
	format   string
	examples iter.Seq2[finetune.Example, error]
	recordReader
}

// newTrainingData takes the format, unless it is given, from the text and its name.
// A record's ignored keys are not read.
func newTrainingData(name string, file io.Reader, format string, ignored []string) (*trainingData, error) {
	buffered, head, err := peekText(name, file)
	if err != nil {
		return nil, err
	}
	if format == formatAuto {
		format = formatOf(name, head)
	}
	d := &trainingData{format: format, recordReader: recordReader{ignored: ignored}}
	var records recordSource
	switch format {
	case formatText:
		d.examples = func(yield func(finetune.Example, error) bool) {
			yield(finetune.Example{More: &trimmed{in: buffered}, Origin: name}, nil)
		}
		return d, nil
	case formatJSON:
		records = jsonRecords(name, buffered, head, recordForms)
	default:
		if records, err = csvRecords(name, buffered, head); err != nil {
			return nil, err
		}
	}

	// The first record is read now, so that a file of the wrong kind is refused before a model is loaded.
	example, err := d.read(records)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	d.examples = func(yield func(finetune.Example, error) bool) {
		for !errors.Is(err, io.EOF) && yield(example, err) && err == nil {
			example, err = d.read(records)
		}
	}
	return d, nil
}

// peekText returns a reader that checks a file's text, and the start of that, which is yet to be read.
func peekText(name string, file io.Reader) (text *bufio.Reader, head []byte, err error) {
	text = bufio.NewReaderSize(checked(file, &textChecker{name: name, limit: maxText}), headSize)
	if head, err = text.Peek(headSize); errors.Is(err, io.EOF) {
		err = nil
	}
	return text, head, err
}

func formatByName(name string) string { return formatsByExtension[strings.ToLower(filepath.Ext(name))] }

func formatOf(name string, head []byte) string {
	switch format := formatByName(name); {
	case len(head) == 0:
		return formatText
	case looksLikeJSON(head):
		return formatJSON
	case format != "":
		return format
	case looksLikeCSV(head):
		return formatCSV
	}
	return formatText
}

const blanks = " \t\n"

// trimmed reads a text without the blanks at its ends, which are its editor's doing.
type trimmed struct {
	in    io.Reader
	begun bool
	held  bytes.Buffer // what has been read and not passed on
	ready int          // how much of that has something other than blanks after it
}

func (t *trimmed) Read(p []byte) (int, error) {
	for t.ready == 0 && len(p) > 0 {
		n, err := t.in.Read(p)
		if n == 0 {
			return 0, err
		}
		part := p[:n]
		if !t.begun {
			part = bytes.TrimLeft(part, blanks)
		}
		if end := len(bytes.TrimRight(part, blanks)); end > 0 {
			t.begun, t.ready = true, t.held.Len()+end
		}
		t.held.Write(part)
	}
	n, err := t.held.Read(p[:min(len(p), t.ready)])
	t.ready -= n
	return n, err
}
