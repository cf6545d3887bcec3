package serve

import (
	"encoding/json"
	"slices"

	"github.com/reprise/reprise/models/grammar"
	"github.com/reprise/reprise/models/tokenizer"
)

var anyObject = json.RawMessage(`{"type": "object"}`)

// takeResponseFormat returns the JSON Schema that a reply must satisfy, or nil for any text.
func takeResponseFormat(o *object) json.RawMessage {
	format := o.child("response_format")
	defer format.end()
	var kind string
	if !format.present() || !format.need("type", &kind) {
		return nil
	}
	switch kind {
	case "text":
	case "json_object":
		return anyObject
	case "json_schema":
		described := format.child("json_schema")
		defer described.end()
		described.ignore("name", "description", "strict") // a schema is always enforced
		var schema json.RawMessage
		if described.need("schema", &schema); len(schema) > maxSchemaBytes {
			described.invalid("schema", "has %d bytes, and the limit is %d", len(schema), maxSchemaBytes)
		}
		return schema
	default:
		format.invalid("type", "is %.40q, and must be text, json_object or json_schema", kind)
	}
	return nil
}

// compileGrammar returns what a reply must keep to, or nil. A schema is for the
// content, so it does not apply to a reply that must be a call.
func compileGrammar(o *object, t *tokenizer.Tokenizer, tools toolUse, schema json.RawMessage) (g *grammar.Grammar) {
	if o.failed() {
		return nil
	}
	var err error
	calls := grammar.CallOptions{Parallel: tools.parallel, Optional: !tools.required}
	if schema != nil && !tools.required {
		if g, err = grammar.Compile(schema); err != nil {
			o.invalid("response_format", "cannot be enforced: %v", err)
			return nil
		}
		calls.Or = schema
	}
	strict := slices.ContainsFunc(tools.offered, func(t tokenizer.Tool) bool { return t.Strict })
	if tools.required || strict || schema != nil && tools.offered != nil {
		if g, err = grammar.CompileCalls(t, tools.offered, calls); err != nil {
			o.invalid("tools", "cannot be enforced: %v", err)
		}
	}
	return g
}
