// Package grammar constrains what a language model generates: to JSON that
// satisfies a JSON Schema, or to calls of tools.
//
// A [Matcher] says which tokens may come next. Its contract is that whatever it lets
// end is valid UTF-8 JSON that satisfies the schema, with no repeated key and no special
// token, and that until then it always allows some token. A keyword that it cannot
// enforce is refused by [Compile].
//
// A schema goes through value.go (JSON, with keys in order), schema.go (keywords) and
// compile.go (nodes, each one kind of value). state.go runs the nodes a byte at a time,
// as a pushdown automaton that is made deterministic on demand, and matcher.go runs
// that over the trie of vocabulary.go.
package grammar

import (
	"errors"
	"fmt"
)

// The limits on a schema, or on all the tools' together. docs/tools.md states them.
const (
	maxSchemaBytes  = 1 << 20
	maxSchemaDepth  = 128     // of its JSON, and of references that lead straight to others
	maxNodes        = 1 << 15 // once references and alternatives are expanded
	maxAlternatives = 1 << 10 // for one value
	maxRules        = 32      // of those, strings and numbers with different limits; a mask takes time for each
	maxWork         = 1 << 23 // in steps of a few nanoseconds and bytes
)

// A Grammar is a set of texts that a model may generate. It never changes, so any
// number of requests may share it, on any model.
type Grammar struct {
	roots   []*node   // sequences; two that differ in length differ from their first value on
	spells  [256]bool // the bytes of its literals, which have no other spelling
	anyKeys bool      // some object takes keys that the schema does not name
}

// Compile returns the grammar of the JSON that satisfies a JSON Schema, as of draft
// 2020-12. The schema {"type": "object"} gives any object, and {} any value.
//
// An object's properties come in the schema's order, and any others after them.
// An error names the place in the schema. One for a keyword or a form that is not
// supported matches [errors.ErrUnsupported].
func Compile(schema []byte) (g *Grammar, err error) {
	defer catch(&err, "JSON Schema")
	c := newCompiler()
	return c.finish(sequence(c.unionOf(c.readDocument(schema, "#")))), nil
}

// A failure is an error on its way out of the compiler, as a panic.
type failure struct{ error }

func fail(at *value, format string, args ...any) failure {
	return failure{fmt.Errorf("at %s: %w", at.path(), fmt.Errorf(format, args...))}
}

type unsupportedError string

func (e unsupportedError) Error() string { return string(e) }
func (unsupportedError) Unwrap() error   { return errors.ErrUnsupported }

func unsupported(at *value, format string, args ...any) failure {
	return fail(at, "%w", unsupportedError(fmt.Sprintf(format, args...)))
}

// catch turns a failure into an error. Any other panic is a bug, and goes on.
func catch(err *error, what string) {
	switch cause := recover().(type) {
	case nil:
	case failure:
		*err = fmt.Errorf("%s: %w", what, cause.error)
	default:
		panic(cause)
	}
}

// A budget counts the work of compiling, which bounds its memory too.
type budget struct{ steps int }

func (b *budget) spend(at *value, steps int) {
	if b.steps += steps; b.steps > maxWork {
		panic(fail(at, "the schema expands past the limit; use fewer alternatives, or simpler patterns"))
	}
}
