package tokenizer

import (
	"bytes"
	"encoding/json"
	"slices"
)

// A ToolParser splits a reply into content and calls as it is generated. How the
// text is cut into pieces makes no difference. Nothing is lost but the separators
// around calls: a call that is malformed, cut short, of an unknown tool, or inside the
// reply's <think> block comes back as content. A ToolParser serves one reply.
type ToolParser struct {
	format ToolFormat
	tools  []string

	held      []byte // separators, and then what may be a call
	start     int    // where those separators end
	afterCall bool   // a call came just before what is held

	inCall, inString, escaped bool
	depth                     int // of braces

	recent   []byte // the end of the content so far; empty until that has begun
	thinking bool

	content []byte // what Add is about to return
	calls   []ToolCall
}

// NewToolParser returns a parser of calls of the tools, in the model's [ToolFormat].
func (t *Tokenizer) NewToolParser(tools []Tool) (*ToolParser, error) {
	format, err := t.ToolFormat()
	if err != nil {
		return nil, err
	}
	p := &ToolParser{format: format}
	for _, tool := range tools {
		p.tools = append(p.tools, tool.Name)
	}
	return p, nil
}

// Add takes more of the reply. It returns what is now sure to be content, and the
// calls that are now complete. Those have no ID.
func (p *ToolParser) Add(text string) (content string, calls []ToolCall) {
	for _, b := range []byte(text) {
		if p.inCall {
			p.addToCall(b)
		} else {
			p.addToText(b)
		}
	}
	content, calls = string(p.content), p.calls
	p.content, p.calls = p.content[:0], nil
	return content, calls
}

// Flush returns what is still held back. Call it at the end of the reply.
func (p *ToolParser) Flush() (content string, calls []ToolCall) {
	if !p.afterCall || p.start < len(p.held) {
		p.release()
	}
	return p.Add("")
}

func (p *ToolParser) addToText(b byte) {
	tagged := p.format.Open != ""
	opener := p.format.Open
	if !tagged {
		opener = "{"
	}
	matched := len(p.held) - p.start
	possible := !p.thinking && (tagged || len(p.recent) == 0)
	switch {
	case possible && b == opener[matched]:
		p.held = append(p.held, b)
		p.inCall, p.inString, p.escaped, p.depth = matched+1 == len(opener), false, false, 1
	case matched > 0:
		p.release()
		p.addToText(b)
	case possible && (isJSONSpace(b) || b == ';' && p.afterCall && !tagged):
		p.held = append(p.held, b)
		p.start++
	default:
		p.held = append(p.held, b)
		p.release()
	}
}

func isJSONSpace(b byte) bool { return b == ' ' || b == '\n' || b == '\t' || b == '\r' }

// addToCall follows JSON's strings, since an argument may spell a brace or the closing tag.
func (p *ToolParser) addToCall(b byte) {
	p.held = append(p.held, b)
	switch {
	case p.inString && b == '\n': // no string has one, and waiting for its end would hide later calls
		p.release()
	case p.escaped:
		p.escaped = false
	case b == '"':
		p.inString = !p.inString
	case p.inString:
		p.escaped = b == '\\'
	case p.format.Close != "":
		if bytes.HasSuffix(p.held, []byte(p.format.Close)) {
			p.endCall()
		}
	case b == '{':
		p.depth++
	case b == '}':
		if p.depth--; p.depth == 0 {
			p.endCall()
		}
	}
}

func (p *ToolParser) endCall() {
	call, ok := p.parse(p.held[p.start+len(p.format.Open) : len(p.held)-len(p.format.Close)])
	if !ok {
		p.release()
		return
	}
	p.calls = append(p.calls, call)
	p.held, p.start, p.inCall, p.afterCall = p.held[:0], 0, false, true
}

// parse accepts either key for the arguments, since models mix them up, and no key that it would drop.
func (p *ToolParser) parse(object []byte) (call ToolCall, ok bool) {
	var keys map[string]json.RawMessage
	if json.Unmarshal(object, &keys) != nil {
		return call, false
	}
	for key, value := range keys {
		switch {
		case key == "name" && json.Unmarshal(value, &call.Name) == nil:
		case (key == "arguments" || key == "parameters") && call.Arguments == "" && isObject(value):
			call.Arguments = string(value)
		case key != "type" || string(value) != `"function"`:
			return call, false
		}
	}
	if call.Arguments == "" {
		call.Arguments = "{}"
	}
	return call, slices.Contains(p.tools, call.Name)
}

// release makes content of all that is held.
func (p *ToolParser) release() {
	const begin, end = "<think>", "</think>"
	for _, b := range p.held {
		if len(p.recent) == 0 && isJSONSpace(b) {
			continue
		}
		if p.recent = append(p.recent, b); len(p.recent) > len(end) {
			p.recent = slices.Delete(p.recent, 0, 1)
		}
		p.thinking = string(p.recent) == begin || p.thinking && string(p.recent) != end
	}
	p.content = append(p.content, p.held...)
	p.held, p.start, p.inCall, p.afterCall = p.held[:0], 0, false, false
}
