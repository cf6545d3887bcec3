package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/reprise/reprise/models/finetune"
	"github.com/reprise/reprise/models/tokenizer"
)

const recordForms = `a record has "text", or "messages", or "prompt" and "completion", or "instruction" and "output"`

// The parts that a record, or one of its messages, may have.
const (
	partText     = "text"
	partMessages = "messages"
	partSystem   = "system"
	partPrompt   = "prompt"
	partInput    = "input" // Alpaca's: what the instruction is about
	partReply    = "reply"
	partWeight   = "weight"
	partTools    = "tools"

	partRole    = "role"
	partContent = "content"
	partTrusted = "trusted"
	partCalls   = "calls"
)

// recordKeys and messageKeys have the part that each key gives, in the layouts
// of OpenAI, ShareGPT, Alpaca and their like.
var (
	recordKeys = map[string]string{
		"text":     partText,
		"messages": partMessages, "conversations": partMessages, "conversation": partMessages,
		"system": partSystem, "system_prompt": partSystem,
		"prompt": partPrompt, "instruction": partPrompt, "question": partPrompt,
		"input": partInput, "context": partInput,
		"completion": partReply, "output": partReply, "response": partReply, "answer": partReply,
		"weight": partWeight,
		"tools":  partTools, "functions": partTools,
	}
	messageKeys = map[string]string{
		"role": partRole, "from": partRole,
		"content": partContent, "value": partContent,
		"weight": partWeight, "train": partWeight, "loss": partWeight,
		"trusted":    partTrusted,
		"tool_calls": partCalls, "function_call": partCalls,
	}
	chatRoles = map[string]string{
		"system": "system", "developer": "developer", "tool": "tool", "function": "tool",
		"user": "user", "human": "user",
		"assistant": "assistant", "gpt": "assistant", "chatgpt": "assistant", "model": "assistant", "bot": "assistant",
	}
)

// A recordSource returns each record with its origin, such as "data.csv:12", and then io.EOF.
type recordSource func() (record []field, origin string, err error)

// mostPassedOver bounds the keys that are listed for the user.
const mostPassedOver = 20

// recordReader makes examples of records. Each key is either used, or noted as
// holding nothing to learn, or refused.
type recordReader struct {
	ignored []string // keys that the user has said are not to be read

	records    int
	passedOver []string // the keys of metadata, and of copies
	unanswered []string // the origins of the prompts with an empty reply, which are left out
}

func (r *recordReader) read(records recordSource) (finetune.Example, error) {
	record, origin, err := records()
	if err != nil {
		return finetune.Example{}, err
	}
	r.records++
	example := finetune.Example{Origin: origin}
	if err := r.fill(&example, record); err != nil {
		return example, fmt.Errorf("%s: %w", origin, err)
	}
	return example, nil
}

// sort returns the fields by their parts, and those that have none.
func (r *recordReader) sort(fields []field, keys map[string]string) (parts map[string]field, others []field, err error) {
	parts = make(map[string]field)
	for _, f := range fields {
		name := f.name()
		part := keys[name]
		switch earlier := parts[part]; {
		case slices.ContainsFunc(r.ignored, func(key string) bool { return field{key: key}.name() == name }):
		case part == "":
			others = append(others, f)
		case earlier.empty():
			parts[part] = f
		case !f.empty():
			return nil, nil, fmt.Errorf("%q and %q are two of a kind; remove one, or name it in --ignore-keys", earlier.key, f.key)
		}
	}
	return parts, others, nil
}

// passOver refuses a field that may hold something to learn.
func (r *recordReader) passOver(fields []field) error {
	for _, f := range fields {
		switch {
		case f.empty():
		case f.hasWords() && !isMetadataKey(f.name()):
			return unused(f)
		default:
			r.note(f.key)
		}
	}
	return nil
}

// checkLabel refuses a chat that is marked as a bad example, as in KTO's data.
func checkLabel(fields []field) error {
	for _, f := range fields {
		if f.name() != "label" {
			continue
		}
		if good, err := f.learnt(); err == nil && !good {
			return fmt.Errorf(`"label" is %s, which marks a reply to avoid; remove such records, or give --ignore-keys label`, f.literal())
		}
	}
	return nil
}

func (r *recordReader) note(key string) {
	if len(r.passedOver) < mostPassedOver && !slices.Contains(r.passedOver, key) {
		r.passedOver = append(r.passedOver, key)
	}
}

func unused(f field) error {
	return fmt.Errorf("%.40q would not be learnt, since %s; rename or remove it, or name it in --ignore-keys", f.key, recordForms)
}

func (r *recordReader) fill(e *finetune.Example, record []field) error {
	parts, others, err := r.sort(record, recordKeys)
	if err != nil {
		return err
	}
	learnt, err := parts[partWeight].learnt()
	if err != nil {
		return err
	}

	// A form uses some parts. Of the rest, a record may have only copies of what is used.
	var rest []string
	asks := !parts[partPrompt].empty() || !parts[partInput].empty()
	switch {
	case !parts[partMessages].empty():
		rest, err = []string{partText, partPrompt, partInput, partReply}, r.addMessages(e, parts[partMessages])
	case asks && !parts[partReply].empty():
		rest, err = []string{partText}, r.addExchange(e, parts)
	case asks && parts[partReply].key != "" && (parts[partText].empty() || laysOutPrompt(parts)):
		r.unanswered = append(r.unanswered, e.Origin)
	case !parts[partText].empty():
		rest = []string{partSystem, partPrompt, partInput, partReply, partTools}
		if kindOf(parts[partText].value) != kindString {
			return parts[partText].wrongKind()
		}
		e.Text = parts[partText].literal()
	case asks || !parts[partReply].empty() || parts[partText].key == "" && parts[partReply].key == "":
		return fmt.Errorf("the record has only %s; %s", keysOf(record), recordForms)
	}
	if err == nil && len(e.Messages) > 0 {
		e.Tools, err = functions[tokenizer.Tool](parts[partTools], toolKeys)
		err = cmp.Or(err, setSystem(e, parts[partSystem]))
	}
	for _, part := range rest {
		switch f := parts[part]; {
		case err != nil || f.empty():
		case repeats(f, e.Messages):
			r.note(f.key)
		default:
			err = unused(f)
		}
	}
	if err == nil && learnt && len(e.Messages) > 0 {
		err = checkLabel(others)
	}
	if !learnt {
		e.Text, e.Unlearnt = "", indices(len(e.Messages))
	}
	return cmp.Or(err, r.passOver(others))
}

// keysOf lists the keys that have a value.
func keysOf(record []field) string {
	var keys []string
	for _, f := range record {
		if !f.empty() && len(keys) < mostPassedOver {
			keys = append(keys, f.key)
		}
	}
	return fmt.Sprintf("the keys %.40q", keys)
}

func indices(count int) (all []int) {
	for i := range count {
		all = append(all, i)
	}
	return all
}

// repeats reports whether a field only says again what a chat does. Published data
// sets often have the first message as "prompt" too, or all of them laid out as "text".
func repeats(f field, messages []tokenizer.Message) bool {
	text := strings.TrimSpace(f.literal())
	if slices.ContainsFunc(messages, func(m tokenizer.Message) bool { return strings.TrimSpace(m.Content) == text }) {
		return true
	}
	for _, m := range messages {
		for paragraph := range strings.SplitSeq(m.Content, "\n\n") {
			var found bool
			if _, text, found = strings.Cut(text, strings.TrimSpace(paragraph)); !found {
				return false
			}
		}
	}
	return len(messages) > 0 && f.name() == partText
}

// laysOutPrompt reports whether a record's text repeats its prompt, as Alpaca's does
// even where the reply is empty.
func laysOutPrompt(parts map[string]field) bool {
	return repeats(parts[partText], []tokenizer.Message{{Content: parts[partPrompt].literal()}, {Content: parts[partInput].literal()}})
}

func setSystem(e *finetune.Example, f field) (err error) {
	if e.System, err = content(f); e.System == "" || e.Messages[0].Role != "system" {
		return err
	}
	if e.System != e.Messages[0].Content {
		return fmt.Errorf("it has both %q and a different system message; keep one", f.key)
	}
	e.System = ""
	return nil
}

// addExchange adds a prompt and its reply. Either may be a list of messages, and
// the replies in a prompt are then only context.
func (r *recordReader) addExchange(e *finetune.Example, parts map[string]field) error {
	prompt, reply := parts[partPrompt], parts[partReply]
	if isMessages(prompt) && parts[partInput].empty() {
		if err := r.addMessages(e, prompt); err != nil {
			return err
		}
		e.Unlearnt = indices(len(e.Messages))
	} else {
		instruction, err := content(prompt)
		input, inputErr := content(parts[partInput])
		if err = cmp.Or(err, inputErr); err != nil {
			return err
		}
		if instruction != "" && input != "" {
			instruction += "\n\n"
		}
		e.Messages = []tokenizer.Message{{Role: "user", Content: instruction + input}}
	}
	if isMessages(reply) {
		return r.addMessages(e, reply)
	}
	text, err := content(reply)
	e.Messages = append(e.Messages, tokenizer.Message{Role: "assistant", Content: text})
	return err
}
