// Package jinja renders chat templates as Python's jinja2 does inside
// transformers: in an immutable sandbox, with trim_blocks, lstrip_blocks, loop
// controls, the generation tag, and transformers' own tojson, raise_exception and
// strftime_now.
//
// The contract is that a template gives jinja2's text or an error. An error for
// something that jinja2 has and this package lacks matches [errors.ErrUnsupported].
//
// Every string remembers where each of its bytes came from (see [Text]), so the
// caller can tell the template's words from a message's.
//
// A template goes through lexer.go, parser.go and parseexpr.go to the tree of
// ast.go, which exec.go and eval.go walk. All work is counted by limits.go. Within
// the package an error is a panic with a [failure], which [Parse] and
// [Template.Render] recover.
package jinja

import (
	"errors"
	"fmt"
	"time"
)

// A Template is parsed source. Any number of goroutines may render it at once.
type Template struct{ root *block }

// Parse reads a template's source, which must be valid UTF-8.
func Parse(source string) (t *Template, err error) {
	if len(source) > maxSource {
		return nil, fmt.Errorf("it is over the limit of %d KiB", maxSource>>10)
	}
	p := new(parser)
	defer catch(&err, &p.line)
	p.tokens = lex(source, &p.line)
	return &Template{p.template()}, nil
}

// Render returns the template's text for some variables, which it does not change.
// now is the time that strftime_now gives.
func (t *Template) Render(variables map[string]Value, now time.Time) (text Text, err error) {
	r := &renderer{variables: variables, now: now}
	defer catch(&err, &r.line)
	r.setLimits()
	text, _ = r.capture(t.root, r.newScope(t.root))
	return text, nil
}

// A renderer is the state of one rendering.
type renderer struct {
	budget
	variables map[string]Value
	now       time.Time

	scope *scope
	out   *builder
	turn  int // of the message that the innermost loop over messages is at, or 0
	line  int // of the statement that is running
}

// A failure is an error on its way out of the package.
type failure struct{ error }

func fail(format string, args ...any) failure { return failure{fmt.Errorf(format, args...)} }

type unsupportedError string

func (e unsupportedError) Error() string { return string(e) + " is not supported" }
func (unsupportedError) Unwrap() error   { return errors.ErrUnsupported }

func unsupported(format string, args ...any) failure {
	return failure{unsupportedError(fmt.Sprintf(format, args...))}
}

// catch turns a failure into an error, with the line if there is one. Any other
// panic is a bug, and goes on.
func catch(err *error, line *int) {
	switch cause := recover().(type) {
	case nil:
	case failure:
		if *err = cause.error; *line > 0 {
			*err = fmt.Errorf("line %d: %w", *line, cause.error)
		}
	default:
		panic(cause)
	}
}
