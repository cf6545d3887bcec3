// Package inspect describes what a model's file holds. A [Report] comes from the package that reads
// the format: onnx.Inspect, weights.Inspect, models.InspectGGUF or engine.InspectArchive.
// Those read no weights, and also describe a file that would be refused.
package inspect

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
)

// Report is the contents of a file. Its names are the file's own, and may have any bytes.
type Report struct {
	Format   string            `json:"format"`   // "onnx", "gguf", "safetensors" or "reprise"
	Metadata map[string]string `json:"metadata"` // a long list is given by its length

	Inputs  []Tensor       `json:"inputs"`
	Outputs []Tensor       `json:"outputs"`
	Tensors []Tensor       `json:"tensors"` // those that are stored
	Ops     map[string]int `json:"ops"`     // how many nodes have each

	Unsupported []string `json:"unsupported"` // the reasons why the file would be refused
}

// Tensor is an input, an output or a stored tensor.
type Tensor struct {
	Name  string   `json:"name"`
	DType string   `json:"dtype"`          // such as "float32" or "Q4_K"
	Shape []int64  `json:"shape"`          // −1 for a size that varies; nil if even the rank does
	Axes  []string `json:"axes,omitempty"` // the name of each axis, if any has one

	// Node names the first node that uses a stored tensor of an ONNX graph. It often tells the layer of a weight that an exporter renamed.
	Node string `json:"node,omitempty"`

	// An exported file's inputs and outputs belong to a function, and to one of its signatures, from 1.
	Function  string `json:"function,omitempty"`
	Signature int    `json:"signature,omitempty"`
}

// NewReport returns an empty report, none of whose lists and maps is nil.
func NewReport(format string) *Report {
	return &Report{format, map[string]string{}, []Tensor{}, []Tensor{}, []Tensor{}, map[string]int{}, []string{}}
}

// NewTensor describes a tensor whose sizes are fixed.
func NewTensor[Size int | int64](name, dtype string, shape []Size) Tensor {
	t := Tensor{Name: name, DType: dtype, Shape: make([]int64, len(shape))}
	for i, size := range shape {
		t.Shape[i] = int64(size)
	}
	return t
}

// String returns the report for people. Whatever could drive a terminal is escaped, and long values are cut short.
func (r *Report) String() string {
	var b strings.Builder
	w := tabwriter.NewWriter(&b, 0, 0, 2, ' ', 0)
	section := func(title string, lines []string) {
		if len(lines) > 0 {
			fmt.Fprintf(w, "\n%s (%d):\n  %s\n", title, len(lines), strings.Join(lines, "\n  "))
		}
	}
	fmt.Fprintf(w, "Format: %s\n", r.Format)
	section("Metadata", each(slices.Sorted(maps.Keys(r.Metadata)), func(key string) string { return brief(key) + "\t" + brief(r.Metadata[key]) }))
	section("Tensors", each(r.Tensors, Tensor.line))
	section("Ops", each(slices.Sorted(maps.Keys(r.Ops)), func(op string) string { return fmt.Sprint(brief(op), "\t", r.Ops[op]) }))
	section("Inputs", each(r.Inputs, Tensor.line))
	section("Outputs", each(r.Outputs, Tensor.line))
	if section("Unsupported", each(r.Unsupported, escaped)); len(r.Unsupported) == 0 {
		fmt.Fprintln(w, "\nNothing is unsupported.")
	}
	_ = w.Flush() // a Builder does not fail
	return strings.TrimSuffix(b.String(), "\n")
}

func (t Tensor) line() string {
	sizes := make([]string, len(t.Shape))
	for i, size := range t.Shape {
		switch {
		case size >= 0:
			sizes[i] = strconv.FormatInt(size, 10)
		case i < len(t.Axes):
			sizes[i] = brief(t.Axes[i])
		}
		sizes[i] = cmp.Or(sizes[i], "?")
	}
	if t.Shape == nil {
		sizes = []string{"…"}
	}
	line := fmt.Sprintf("%s\t%s\t[%s]", brief(t.Name), brief(t.DType), strings.Join(sizes, " "))
	if t.Node != "" {
		line += "\t" + brief(t.Node)
	}
	if t.Signature > 0 {
		return fmt.Sprintf("%s #%d\t%s", brief(t.Function), t.Signature, line)
	}
	return line
}

func each[T any](list []T, line func(T) string) []string {
	lines := make([]string, len(list))
	for i, v := range list {
		lines[i] = line(v)
	}
	return lines
}

// brief is escaped, for a name or a value.
func brief(text string) string {
	if start := fmt.Sprintf("%.120s", text); start != text {
		text = start + "…"
	}
	return escaped(text)
}

// escaped spells what is not printable as Go does.
func escaped(text string) string {
	quoted := strconv.Quote(text)
	return strings.NewReplacer(`\\`, `\`, `\"`, `"`).Replace(quoted[1 : len(quoted)-1])
}
