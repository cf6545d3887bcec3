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
	"cmp"
	"errors"
	"fmt"

	"github.com/reprise/reprise/models/tokenizer"
)

// The limits on a schema, or on all the tools' together. docs/tools.md states them.
const (
	maxSchemaBytes  = 1 << 20
	maxSchemaDepth  = 128     // of its JSON, and of references that lead straight to others
	maxNodes        = 1 << 15 // once references and alternatives are expanded
	maxAlternatives = 1 << 10 // for one value
	maxWork         = 1 << 23 // in steps of a few nanoseconds and bytes
)

// A Grammar is a set of texts that a model may generate. It never changes, so any
// number of requests may share it, on any model.
type Grammar struct {
	root    *node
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
	return c.finish(&node{kind: sequenceKind, prefix: []*union{c.unionOf(c.readDocument(schema, "#"))}}), nil
}

// CallOptions vary what [CompileCalls] allows.
type CallOptions struct {
	// Parallel lets more calls follow the first, if the model's format has tags around each.
	Parallel bool
}

// CompileCalls returns the grammar of a reply that is only a call of one of the tools,
// in the model's [tokenizer.ToolFormat], with arguments that satisfy that tool's schema.
// To force a certain tool, pass it alone. A [tokenizer.ToolParser] reads the reply.
func CompileCalls(t *tokenizer.Tokenizer, tools []tokenizer.Tool, o CallOptions) (g *Grammar, err error) {
	format, err := t.ToolFormat()
	if err != nil {
		return nil, err
	}
	if len(tools) == 0 {
		return nil, errors.New("a call is required, but there are no tools")
	}
	defer catch(&err, "tools")
	c, calls := newCompiler(), new(union)
	for _, tool := range tools {
		parameters := cmp.Or(string(tool.Parameters), `{"additionalProperties": false}`)
		document := c.readDocument([]byte(parameters), fmt.Sprintf("%.64s#", tool.Name))
		object := c.newSchema(document.at)
		object.types = objectType
		arguments := c.unionOf(document, object)
		c.needed = append(c.needed, arguments)
		calls.nodes = append(calls.nodes, c.add(&node{kind: objectKind, needs: 2, properties: []property{
			{c.literal(quote("name")), c.only(quote(tool.Name)), true},
			{c.literal(quote(format.ArgumentsKey)), arguments, true},
		}}))
	}
	root := &node{kind: sequenceKind, prefix: []*union{calls}}
	if format.Open != "" {
		root.prefix, root.repeats = []*union{c.only(format.Open), calls, c.only(format.Close)}, o.Parallel
	}
	return c.finish(root), nil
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
