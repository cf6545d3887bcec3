package serve

import (
	"bytes"
	"encoding/json"
)

// A text is a prompt or an input, which a request gives as a string or as tokens.
type text struct {
	param string // its name in errors
	value string
	ids   []int32 // nil for a string
}

// takeTexts takes one text or an array of them. Tokens must be under the vocabulary's size.
func takeTexts(o *object, name string, most, vocabulary int) []text {
	var value json.RawMessage
	if !o.need(name, &value) {
		return nil
	}
	first := bytes.TrimLeft(value[1:], " \t\r\n")
	if value[0] != '[' || bytes.IndexByte([]byte(`"[]`), first[0]) < 0 {
		return []text{readText(o, name, value, vocabulary)}
	}
	var values []json.RawMessage
	if o.decode(name, value, &values); len(values) == 0 || len(values) > most {
		o.invalid(name, "has %d texts, and must have from 1 to %d", len(values), most)
		return nil
	}
	texts := make([]text, len(values))
	for i, value := range values {
		texts[i] = readText(o, element(name, i), value, vocabulary)
	}
	return texts
}

func readText(o *object, name string, value json.RawMessage, vocabulary int) text {
	t := text{param: name}
	if value[0] != '[' {
		o.decode(name, value, &t.value)
		return t
	}
	if o.decode(name, value, &t.ids); len(t.ids) == 0 || bytes.Contains(value, []byte("null")) {
		o.invalid(name, "must be a string, or an array of one or more tokens")
	}
	for _, id := range t.ids {
		if id < 0 || int(id) >= vocabulary {
			o.invalid(name, "has the token %d, and the model's are from 0 to %d", id, vocabulary-1)
			break
		}
	}
	return t
}

// tooLong rejects a request for a text that does not fit in a model's context.
func tooLong(o *object, name string, limit int) {
	o.blame(name, "context_length_exceeded", "is over the maximum context length of %d tokens; shorten it", limit)
}
