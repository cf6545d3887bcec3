package main

import (
	"bufio"
	"bytes"
	"encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
)

const (
	delimiters = ",;\t|"

	// mostTitles is how many lines with text may stand above the header: a sheet's
	// title, or Excel's "sep=;".
	mostTitles = 10
)

// header is the line of a CSV file that names its columns.
type header struct {
	columns   []string
	delimiter rune
	line      int  // from 1
	first     bool // no text comes before it
	spaced    bool // each delimiter has a space after it, as when a file is typed
}

// findHeader returns the first line whose cells name all that a record needs.
func findHeader(head []byte, complete func(header) bool) (h header, found bool) {
	titles := 0
	for line := range bytes.Lines(head) {
		if h.line++; len(bytes.Trim(line, delimiters+blanks+`"`)) == 0 {
			continue
		}
		for _, h.delimiter = range delimiters {
			h.first, h.spaced = titles == 0, h.delimiter != '\t' && bytes.Contains(line, []byte{byte(h.delimiter), ' '})
			if h.columns, _ = h.reader(bytes.NewReader(line)).Read(); complete(h) {
				return h, true
			}
		}
		if titles++; titles > mostTitles {
			break
		}
	}
	return h, false
}

func (h header) complete() bool {
	return h.has(partText) || h.has(partMessages) || h.has(partReply) && (h.has(partPrompt) || h.has(partInput))
}

func (h header) has(part string) bool {
	return slices.ContainsFunc(h.columns, func(column string) bool { return recordKeys[field{key: column}.name()] == part })
}

func (h header) reader(text io.Reader) *csv.Reader {
	r := csv.NewReader(text)
	r.Comma, r.TrimLeadingSpace, r.FieldsPerRecord = h.delimiter, h.spaced, -1
	return r
}

// looksLikeCSV is stricter than findHeader, since a line of prose may well have
// "text" between two commas, or "Conversation" on its own.
func looksLikeCSV(head []byte) bool {
	h, found := findHeader(head, header.complete)
	if !found || h.has(partReply) {
		return found
	}
	if len(h.columns) == 1 {
		return h.first && slices.Contains([]string{"text", "messages", "conversations"}, h.columns[0])
	}
	return h.first && !h.spaced || !slices.ContainsFunc(h.columns, func(column string) bool {
		name := field{key: column}.name()
		return name != "" && recordKeys[name] == "" && !isMetadataKey(name)
	})
}

// csvRecords reads the records for a language model.
func csvRecords(name string, text *bufio.Reader, head []byte) (recordSource, error) {
	h, found := findHeader(head, header.complete)
	if !found {
		return nil, fmt.Errorf("%w. To learn the file as it is, give --format text", noHeader(name, head, recordForms))
	}
	return h.records(name, text), nil
}

func noHeader(name string, head []byte, forms string) error {
	line, _, _ := bytes.Cut(bytes.TrimSpace(head), []byte("\n"))
	return fmt.Errorf("%s starts with %.80q, and no row names the columns that are needed; %s", name, line, forms)
}

// records reads a record from each row below the header, with its columns for keys.
func (h header) records(name string, text *bufio.Reader) recordSource {
	in := &window{in: text, lines: h.line}
	for range h.line {
		_, _ = text.ReadSlice('\n') // they are in the head
	}
	rows := h.reader(in)
	unquoted := false // a row has shown that the file's quotes are mere text
	return func() ([]field, string, error) {
		for {
			in.advance(rows.InputOffset())
			cells, err := rows.Read()
			origin := fmt.Sprintf("%s:%d", name, in.line("\n"))
			wrong, invalid := errors.AsType[*csv.ParseError](err)
			plain, size := h.plainRow(in.kept.Bytes())
			joined := err == nil && h.joinsRows(in.kept.Bytes()[:rows.InputOffset()-in.offset])
			switch {
			case plain != nil && (invalid || joined && unquoted):
				in.restart(size)
				cells, err, rows, unquoted = plain, nil, h.reader(in), true
			case joined:
				err = errors.New("a quote opens here and closes on a later line, but each of those lines is a whole row; " +
					"remove the quote, or if they are one cell, save the file with commas")
			case invalid:
				err = fmt.Errorf(`the row is not valid CSV (%w); put a cell that has quotes in quotes, and double its own`, wrong.Err)
			}
			switch {
			case errors.Is(err, io.EOF):
				return nil, "", err
			case err != nil:
				return nil, "", in.located(origin, err)
			case areBlank(cells) || slices.Equal(cells, h.columns): // files that have been joined repeat the header
				continue
			case len(cells) > len(h.columns) && !areBlank(cells[len(h.columns):]):
				return nil, "", fmt.Errorf("%s: the row has %d cells, and the header %d; put a cell that has %q in quotes", origin, len(cells), len(h.columns), h.delimiter)
			}
			return h.record(cells), origin, nil
		}
	}
}

// plainRow returns the cells and the size of a text's first line, if that is a whole row with tabs.
// Many programs write those without quoting any cell, since few texts have a tab.
func (h header) plainRow(text []byte) (cells []string, size int) {
	if h.delimiter != '\t' {
		return nil, 0
	}
	line, rest, _ := bytes.Cut(bytes.TrimLeft(text, "\n"), []byte("\n"))
	if cells = strings.Split(string(line), "\t"); len(cells) != len(h.columns) || len(text)-len(rest) >= maxPiece {
		return nil, 0
	}
	return cells, len(text) - len(rest)
}

// joinsRows reports whether a row's text is several lines that would each be a row, and are not merely indented.
func (h header) joinsRows(text []byte) bool {
	lines := 0
	for line := range bytes.FieldsFuncSeq(text, func(r rune) bool { return r == '\n' }) {
		if cells, _ := h.plainRow(line); cells == nil || cells[0] == "" {
			return false
		}
		lines++
	}
	return lines > 1
}

func areBlank(cells []string) bool { return strings.TrimSpace(strings.Join(cells, "")) == "" }

func (h header) record(cells []string) []field {
	record := make([]field, len(h.columns))
	for i, column := range h.columns {
		cell := ""
		if i < len(cells) {
			cell = cells[i]
		}
		record[i].key = column
		record[i].value, _ = json.Marshal(cell) // any string can be
	}
	return record
}
