package tokenizer

import (
	"fmt"
	"regexp"
	"strings"
	"sync"

	"github.com/ardanlabs/jinja"
)

// A chatTemplate compiles at its first use, so that a template which the library
// cannot read stops nothing but chat.
type chatTemplate func() (*jinja.Template, error)

func newChatTemplate(source string) chatTemplate {
	return sync.OnceValues(func() (*jinja.Template, error) {
		if source == "" {
			return nil, ErrNoChatTemplate
		}
		compiled, err := compileJinja(source)
		if err != nil {
			return nil, fmt.Errorf("chat template: %w", err)
		}
		return compiled, nil
	})
}

// compileJinja makes up for the ways in which the library differs from Python's.
func compileJinja(source string) (*jinja.Template, error) {
	if len(source) > maxTemplateSize {
		return nil, fmt.Errorf("it is over the limit of %d KiB", maxTemplateSize>>10)
	}
	// Jinja reads every line ending as "\n", and drops the last.
	source = strings.TrimSuffix(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(source), "\n")
	for _, tag := range jinjaTag.FindAllString(source, -1) {
		if !closedTag.MatchString(tag) {
			return nil, fmt.Errorf("%.60s: the tag is unclosed", tag)
		}
		if what := misread(tag); what != "" {
			return nil, fmt.Errorf("%.60s: %w", tag, unsupported(what))
		}
	}
	source, err := addMeter(separateTags(source))
	if err != nil {
		return nil, err
	}
	return jinja.Compile(source)
}

const (
	quoted    = `"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'`
	insideTag = `(?:` + quoted + `|[^"'])*?`
	wholeTag  = `\{#.*?#\}|\{\{` + insideTag + `\}\}|\{%` + insideTag + `%\}`
)

var (
	// An unclosed tag takes the rest of the source, which is then not searched again.
	jinjaTag      = regexp.MustCompile(`(?s)` + wholeTag + `|\{[{%#].*`)
	closedTag     = regexp.MustCompile(`(?s)^(?:` + wholeTag + `)$`)
	jinjaString   = regexp.MustCompile(`(?s)` + quoted)
	numericEscape = regexp.MustCompile(`\\[uUxN0-7]`)
	percentFormat = regexp.MustCompile(`"\s*%`)
)

// misread names anything in a tag that the library accepts but gets wrong.
func misread(tag string) string {
	inside := tag[2 : len(tag)-2]
	switch escape := numericEscape.FindString(strings.ReplaceAll(inside, `\\`, "")); {
	case strings.HasPrefix(tag, "{#"):
		return ""
	case strings.HasPrefix(inside, "+"), strings.HasSuffix(inside, "+"):
		return "a + at the edge of a tag"
	case escape != "":
		return "the escape " + escape
	case percentFormat.MatchString(jinjaString.ReplaceAllString(inside, `"`)):
		return "formatting a string with %"
	}
	return ""
}

// separateTags puts a space, which the tag then trims, before each tag that does
// not follow text. The library trims the nearest text even if another tag stands
// between, and so would take white space that belongs in the prompt.
func separateTags(source string) string {
	var out strings.Builder
	done := 0
	for _, at := range jinjaTag.FindAllStringIndex(source, -1) {
		start, end := at[0], at[1]
		if start == done {
			out.WriteString(" " + source[start:start+2] + "-" + strings.TrimPrefix(source[start+2:end], "-"))
		} else {
			out.WriteString(source[done:end])
		}
		done = end
	}
	return out.String() + source[done:]
}
