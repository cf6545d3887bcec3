package grammar

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/reprise/reprise/models/tokenizer"
)

// CallOptions vary what [CompileCalls] allows. With Optional or Or a call is the model's
// own choice, and only the arguments of a Strict tool are held to its schema.
type CallOptions struct {
	// Parallel lets more calls follow the first, if the model's format has tags around each.
	Parallel bool
	// Optional allows any text in place of a call, or before its tag.
	Optional bool
	// Or is a JSON Schema. A value that satisfies it is allowed in place of the calls, and of Optional's text.
	Or json.RawMessage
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
		return nil, errors.New("there are no tools to call")
	}
	defer catch(&err, "tools")
	c, calls, hasOr := newCompiler(), new(union), len(o.Or) > 0
	for _, tool := range tools {
		if !tool.Strict && (o.Optional || hasOr) {
			tool.Parameters = json.RawMessage("{}")
		}
		calls.nodes = append(calls.nodes, c.call(tool, format))
	}

	root, tagged := sequence(calls), format.Open != ""
	if tagged {
		root = sequence(c.only(format.Open), calls, c.only(format.Close))
		root.repeats = o.Parallel
	}
	if hasOr {
		return c.finish(root, sequence(c.unionOf(c.readDocument(o.Or, "#")))), nil
	}
	if o.Optional {
		prose := c.add(&node{kind: proseKind, opener: format.Open})
		if tagged {
			root.prefix[0].nodes = nil // the prose ends with the tag
		}
		root.prefix[0].nodes = append(root.prefix[0].nodes, prose)
	}
	return c.finish(root), nil
}

func (c *compiler) call(tool tokenizer.Tool, format tokenizer.ToolFormat) *node {
	parameters := cmp.Or(string(tool.Parameters), `{"additionalProperties": false}`)
	document := c.readDocument([]byte(parameters), fmt.Sprintf("%.64s#", tool.Name))
	object := c.newSchema(document.at)
	object.types = objectType
	arguments := c.unionOf(document, object)
	c.needed = append(c.needed, arguments)
	return c.add(&node{kind: objectKind, needs: 2, properties: []property{
		{c.literal(quote("name")), c.only(quote(tool.Name)), true},
		{c.literal(quote(format.ArgumentsKey)), arguments, true},
	}})
}

// scanProse moves a frame over free text, which runs through the tag that opens a call.
// The frame's count is the bytes of that tag so far. With no tag, it is any text that
// does not begin as a call does.
func (f *frame) scanProse(b byte) bool {
	opener := f.node.opener
	switch {
	case opener == "":
		begun := f.count > 0
		f.count = 1
		return begun || b != '{' && b > ' '
	case int(f.count) == len(opener):
		return false
	case b != opener[f.count]:
		f.count = 0 // a tag has its first byte nowhere else
	}
	if b == opener[f.count] {
		f.count++
	}
	return true
}
