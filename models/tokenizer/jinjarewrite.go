package tokenizer

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// The library has no limits and no hooks, and Go cannot recover from a stack
// overflow or from running out of memory. So a template is rewritten to report
// all that it does to a meter:
//
//	{{ a.b ~ f(c) }}text
//	{{ a|__index.b|__use ~ f|__call('f')(c|__use)|__use }}{{ __text(20, 0) }}text
const (
	maxTemplateSize = 256 << 10 // ten times the largest published
	maxTagTokens    = 1024
)

const (
	identifier = `[A-Za-z_]\w*`
	openers    = "([{"
	closers    = ")]}:"
	signs      = openers + closers + ",.|~+-*/%<>="
)

var (
	// jinjaToken cuts an expression as the library does.
	jinjaToken = regexp.MustCompile(`(?s)` + quoted + `|\d+(?:\.\d+(?:[eE][+-]?\d*)?)?|` + identifier + `|\*\*|//|[=!<>]=|\S`)
	jinjaName  = regexp.MustCompile(`^` + identifier + `$`)
	tagParts   = regexp.MustCompile(`(?s)^(\{.-?)(.*?)(-?.\})$`)
	tagKeyword = regexp.MustCompile(`^\s*([A-Za-z_]*)`)

	// statementHeads match what comes before a statement's expression.
	statementHeads = map[string]*regexp.Regexp{
		"if":     regexp.MustCompile(`^\s*if`),
		"elif":   regexp.MustCompile(`^\s*elif`),
		"for":    regexp.MustCompile(`^[\w\s,]*?\bin\b`),
		"set":    regexp.MustCompile(`^\s*set\s*([\w.]+)\s*(=|$)`),
		"call":   regexp.MustCompile(`^\s*call\s*(\([\w\s,]*\))?`),
		"filter": regexp.MustCompile(`^\s*filter\s+(trim|lower|upper)\s*$`),
		"macro":  regexp.MustCompile(`^[\w\s]*\(`),
	}
)

// addMeter rewrites a template whose tags are all closed. The tags that it adds
// do not change what is trimmed, since the library trims across them.
func addMeter(source string) (string, error) {
	var (
		out              strings.Builder
		raw              bool
		charged, nesting int
	)
	tags := jinjaTag.FindAllStringIndex(source, -1)
	tags = append(tags, []int{len(source)})
	out.WriteString(source[:tags[0][0]])
	for i, at := range tags[:len(tags)-1] {
		tag, next := source[at[0]:at[1]], tags[i+1][0]
		parts := tagParts.FindStringSubmatch(tag)
		inside, keyword, assigned := parts[2], "", "0"
		if tag[1] == '%' {
			keyword = tagKeyword.FindStringSubmatch(inside)[1]
		}
		var err error
		switch {
		case raw || keyword == "raw":
			raw = keyword != "endraw"
		case tag[1] == '#':
		case strings.Contains(jinjaString.ReplaceAllString(inside, ""), "__"):
			err = unsupported("a name with two underscores")
		case tag[1] == '{':
			inside, err = meterExpression(inside)
		default:
			nesting += opens(keyword, inside)
			if nesting > maxTemplateDepth {
				return "", fmt.Errorf("its blocks nest more than the limit of %d deep", maxTemplateDepth)
			}
			// A namespace that is assigned to may now hold itself.
			if set := statementHeads["set"].FindStringSubmatch(inside); set != nil && strings.Contains(set[1], ".") {
				assigned = set[1]
			}
			inside, err = meterStatement(keyword, inside)
		}
		if err != nil {
			return "", fmt.Errorf("%.60s: %w", tag, err)
		}
		out.WriteString(parts[1] + inside + parts[3])
		if !raw {
			fmt.Fprintf(&out, "{{ __text(%d, %s) }}", next-charged, assigned)
			charged = next
		}
		out.WriteString(source[at[1]:next])
	}
	return out.String(), nil
}

// opens returns 1 for a statement that opens a block, and -1 for one that closes it.
func opens(keyword, statement string) int {
	switch {
	case strings.HasPrefix(keyword, "end"):
		return -1
	case slices.Contains([]string{"elif", "else", "break", "continue"}, keyword), keyword == "set" && strings.Contains(statement, "="):
		return 0
	}
	return 1
}

func meterStatement(keyword, statement string) (string, error) {
	pattern := statementHeads[keyword]
	if pattern == nil {
		return statement, nil // it has no expression, or the library refuses it
	}
	head := pattern.FindString(statement)
	if head == "" {
		return "", unsupported("this form of " + keyword)
	}
	rest := statement[len(head):]
	if keyword != "macro" {
		rest, err := meterExpression(rest)
		if keyword == "call" {
			rest = strings.TrimSuffix(rest, "|__use ") // it must remain a call
		}
		return head + rest, err
	}
	parameters := strings.Split(strings.TrimSuffix(strings.TrimSpace(rest), ")"), ",")
	for i, parameter := range parameters {
		if name, value, ok := strings.Cut(parameter, "="); ok {
			value, err := meterExpression(value)
			if err != nil {
				return "", err
			}
			parameters[i] = name + "=" + value
		}
	}
	return head + strings.Join(parameters, ",") + ") ", nil
}

func meterExpression(expression string) (string, error) {
	r := rewriter{tokens: jinjaToken.FindAllString(expression, maxTagTokens+1)}
	if len(r.tokens) > maxTagTokens {
		return "", fmt.Errorf("the tag has more than the limit of %d words and signs", maxTagTokens)
	}
	for _, token := range r.tokens {
		if len(token) == 1 && !isAtom(token) && !strings.Contains(signs, token) || token[0] > '~' {
			return "", fmt.Errorf("%q has no meaning there", token) // and the library would pass over it
		}
	}
	out := r.run()
	if len(r.tokens) > 0 {
		return "", errors.New("its brackets do not match")
	}
	return " " + out + " ", nil
}

// A rewriter tells operands from operators, and leaves the rest of the grammar to the library.
type rewriter struct{ tokens []string }

func (r *rewriter) peek(i int) string {
	if i >= len(r.tokens) {
		return ""
	}
	return r.tokens[i]
}

func (r *rewriter) next() string {
	token := r.peek(0)
	r.tokens = r.tokens[min(1, len(r.tokens)):]
	return token
}

func isAtom(token string) bool {
	return jinjaName.MatchString(token) || token != "" && '0' <= token[0] && token[0] <= '9' || len(token) > 1 && strings.ContainsAny(token[:1], `"'`)
}

// run rewrites up to a closing bracket or a colon.
func (r *rewriter) run() string {
	var out []string
	for times := false; !strings.Contains(closers, r.peek(0)); {
		token := r.peek(0)
		if token == "not" && !times || r.peek(1) == "=" || !isAtom(token) && !strings.Contains(openers, token) {
			out = append(out, r.next())
			continue
		}
		operand, more := r.operand(), r.peek(0) == "*"
		if times {
			operand += fmt.Sprintf("|__times(%t)", more)
		} else if more {
			operand += "|__repeat"
		}
		out, times = append(append(out, operand), r.keywords()...), more
	}
	return strings.Join(out, " ")
}

// keywords passes over the words after an operand, such as "is not none and".
func (r *rewriter) keywords() (out []string) {
	for jinjaName.MatchString(r.peek(0)) {
		word := r.next()
		out = append(out, word)
		if word == "is" {
			if r.peek(0) == "not" {
				out = append(out, r.next())
			}
			if out = append(out, r.next()); r.peek(0) == "(" {
				out = append(out, r.brackets(false))
			}
		} else if word != "not" {
			break
		}
	}
	return out
}

// operand rewrites an atom with its attributes, subscripts, calls and filters.
func (r *rewriter) operand() string {
	var out, name string
	if isAtom(r.peek(0)) {
		out = r.next()
		name = out
	} else {
		out = r.brackets(false)
	}
	for {
		switch r.peek(0) {
		case ".":
			out += "|__index" + r.next()
			name = r.next()
			out += name
		case "[":
			out += "|__index" + r.brackets(true)
		case "(":
			out += fmt.Sprintf("|__call('%s')%s", jinjaName.FindString(name), r.brackets(false))
		case "|":
			r.next()
			name = jinjaName.FindString(r.next())
			arguments := ")"
			if r.peek(0) == "(" {
				arguments = ", " + r.brackets(false)[1:]
			}
			// The library keeps each filter in a variable.
			out += fmt.Sprintf("|__apply('%s', __filter_%[1]s%s", name, arguments)
		default:
			return out + "|__use"
		}
	}
}

// brackets rewrites from an opening bracket through its closing one.
func (r *rewriter) brackets(subscript bool) string {
	open, parts := r.next(), []string{r.run()}
	for r.peek(0) == ":" {
		r.next()
		parts = append(parts, r.run())
	}
	// The library counts its way between the bounds of a slice that has a step.
	for i, part := range parts {
		if subscript && len(parts) > 2 && part != "" {
			parts[i] = "(" + part + ")|__count"
		}
	}
	return open + strings.Join(parts, ":") + r.next() + " "
}
