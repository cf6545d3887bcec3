package main

import (
	"encoding/json"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"text/tabwriter"
)

// A document takes text, which it shows as it is.
type document interface {
	paragraph(text string)
	list(items []string)
	table(rows [][]string) // the first has the titles
}

// write writes rows as JSON Lines, or else as text that show lays out.
func write[Row any](out io.Writer, asJSON bool, rows []Row, show func(document, []Row)) error {
	if !asJSON {
		var d plainText
		show(&d, rows)
		_, err := io.WriteString(out, d.String())
		return err
	}
	for _, row := range rows {
		if err := json.NewEncoder(out).Encode(row); err != nil {
			return err
		}
	}
	return nil
}

// readLines decodes JSON Lines. With an error, it returns the rows before it.
func readLines[Row any](in io.Reader) ([]Row, error) {
	var rows []Row
	for decoder := json.NewDecoder(in); ; {
		var row Row
		if err := decoder.Decode(&row); err == io.EOF {
			return rows, nil
		} else if err != nil {
			return rows, err
		}
		rows = append(rows, row)
	}
}

// A column is left out of a table in which all of its cells are empty.
type column[Row any] struct {
	title string
	cell  func(Row) string
}

// writeTable writes a table under its caption, unless it has no rows.
func writeTable[Row any](d document, caption string, columns []column[Row], rows []Row) {
	if len(rows) == 0 {
		return
	}
	lines := make([][]string, 1+len(rows))
	for _, c := range columns {
		if !slices.ContainsFunc(rows, func(r Row) bool { return c.cell(r) != "" }) {
			continue
		}
		lines[0] = append(lines[0], c.title)
		for i, r := range rows {
			lines[1+i] = append(lines[1+i], c.cell(r))
		}
	}
	d.paragraph(caption)
	d.table(lines)
}

// plainText is a document for a terminal.
type plainText struct{ strings.Builder }

func (d *plainText) paragraph(text string) { fmt.Fprintf(d, "\n%s\n", text) }

func (d *plainText) list(items []string) {
	for _, item := range items {
		fmt.Fprintln(d, item)
	}
}

func (d *plainText) table(rows [][]string) {
	w := tabwriter.NewWriter(d, 0, 0, 2, ' ', 0)
	for _, cells := range rows {
		fmt.Fprintln(w, strings.Join(cells, "\t"))
	}
	w.Flush()
}

// markdown is a document in GitHub's Markdown.
type markdown struct{ strings.Builder }

func (d *markdown) heading(level int, text string) {
	fmt.Fprintf(d, "%s %s\n\n", strings.Repeat("#", level), escape(text))
}

func (d *markdown) paragraph(text string) { fmt.Fprintf(d, "%s\n\n", escape(text)) }

func (d *markdown) list(items []string) {
	for _, item := range items {
		fmt.Fprintf(d, "- %s\n", escape(item))
	}
	d.WriteString("\n")
}

func (d *markdown) table(rows [][]string) {
	for i, cells := range rows {
		for _, cell := range cells {
			fmt.Fprintf(d, "| %s ", escape(cell))
		}
		d.WriteString("|\n")
		if i == 0 {
			fmt.Fprintf(d, "%s|\n", strings.Repeat("|---", len(cells)))
		}
	}
	d.WriteString("\n")
}

var (
	controls = regexp.MustCompile(`[\p{Cc}\p{Cf}]+`)
	markup   = regexp.MustCompile("[\\\\`*_\\[\\]<>|&~#$]|://")
)

// escape makes text one line with no markup, whatever a driver has put in it.
func escape(text string) string {
	return markup.ReplaceAllString(controls.ReplaceAllString(text, " "), `\$0`)
}
