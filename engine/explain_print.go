package engine

import (
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"
	"unicode"
)

// String returns the explanation as text for people. Its layout may change.
func (x *Explanation) String() string {
	var b strings.Builder
	w := tabwriter.NewWriter(&b, 0, 0, 2, ' ', 0)
	fmt.Fprintf(w, "%s\n\nKernel\t\tFLOPs\tBytes\tOps\n", printable(x.title()))
	for i, k := range x.Kernels {
		row := fmt.Sprintf("%d\t%s\t%s\t%s", i, k.Name, scaled(k.FLOPs, 1000, "", "k", "M", "G", "T"), byteSize(k.Bytes))
		for _, line := range k.lines() {
			fmt.Fprintf(w, "%s\t%s\n", row, printable(line))
			row = "\t\t\t"
		}
	}
	fmt.Fprintf(w, "\n%s\n", strings.Join(x.memory(), "\n"))
	if len(x.AtPeak) > 0 {
		fmt.Fprint(w, "\nAt the peak\tKernels\tMade by\n")
	}
	for _, t := range x.AtPeak {
		madeBy := "(working memory)"
		if t.Op != (Op{}) {
			madeBy = printable(t.Op.String())
		}
		fmt.Fprintf(w, "%s\t%d to %d\t%s\n", byteSize(t.Bytes), t.First, t.Last, madeBy)
	}
	_ = w.Flush() // a Builder does not fail
	return b.String()
}

// DOT returns the explanation as a drawing for Graphviz: a box for each kernel,
// and an arrow from each that it reads. Those of a backward pass are shaded.
func (x *Explanation) DOT() string {
	var b strings.Builder
	fmt.Fprintf(&b, "digraph plan {\n\tlabel=%s;\n\tlabelloc=t;\n\tlabeljust=l;\n\tnode [shape=box];\n", label(append([]string{x.title()}, x.memory()...)))
	for i, k := range x.Kernels {
		style := ""
		if slices.ContainsFunc(k.Ops, func(o Op) bool { return o.Gradient }) {
			style = ", style=filled, fillcolor=gray92"
		}
		fmt.Fprintf(&b, "\tk%d [label=%s%s];\n", i, label(append([]string{fmt.Sprintf("%d: %s", i, k.Name)}, k.lines()...)), style)
		for _, from := range k.Reads {
			fmt.Fprintf(&b, "\tk%d -> k%d;\n", from, i)
		}
	}
	return b.String() + "}\n"
}

func (x *Explanation) title() string { return fmt.Sprintf("%s (%s)", x.Function, x.Signature) }

func (x *Explanation) memory() []string {
	return []string{
		fmt.Sprintf("Inputs %s, results %s, variables %s", byteSize(x.Inputs), byteSize(x.Results), byteSize(x.Variables)),
		fmt.Sprintf("Arena %s, of which at most %s is in use", byteSize(x.Arena), byteSize(x.LargestLive)),
	}
}

// lines returns the kernel's ops, with neighbours from one line of code together.
func (k KernelInfo) lines() []string {
	if len(k.Ops) == 0 {
		return []string{"(no line)"}
	}
	var lines []string
	for i, o := range k.Ops {
		if i > 0 && k.Ops[i-1].Position == o.Position && k.Ops[i-1].Gradient == o.Gradient {
			lines[len(lines)-1] += ", " + o.Name
		} else {
			lines = append(lines, o.String())
		}
	}
	return lines
}

func byteSize(n int64) string { return scaled(n, 1024, " B", " KiB", " MiB", " GiB", " TiB") }

func scaled(n int64, step float64, units ...string) string {
	v, unit := float64(n), 0
	for ; v >= step && unit < len(units)-1; unit++ {
		v /= step
	}
	return fmt.Sprintf("%.*f%s", min(unit, 1), v, units[unit])
}

// printable replaces what would break a line or a table, or steer a terminal.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsGraphic(r) {
			return r
		}
		return unicode.ReplacementChar
	}, text)
}

// labelWidth is the most characters in a line of a drawing. Graphviz refuses a
// long run of them, and a signature may have thousands.
const labelWidth = 160

// Graphviz reads escapes and HTML entities even in a quoted label.
var labelEscapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "&", "&amp;")

// label returns a quoted string that Graphviz shows as these lines, flush left.
func label(lines []string) string {
	var b strings.Builder
	for _, line := range lines {
		text := []rune(printable(line))
		if len(text) > labelWidth {
			text = append(text[:labelWidth-1], '…')
		}
		b.WriteString(labelEscapes.Replace(string(text)) + `\l`)
	}
	return `"` + b.String() + `"`
}
