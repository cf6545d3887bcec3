package tokenizer

import "sync"

// FetchToolTemplate is for a tokenizer whose folder may lack the template named
// tool_use, although the model has one. The first chat with tools calls fetch for its
// source, which is empty if there is none. If that fails, so does the chat, and the next
// tries again. Call this before the tokenizer is used; package models does so itself.
func (t *Tokenizer) FetchToolTemplate(fetch func() (source string, err error)) {
	var (
		mu    sync.Mutex
		parse func() (*chatTemplate, error)
	)
	t.chatTemplates[toolTemplate] = func() (*chatTemplate, error) {
		mu.Lock()
		defer mu.Unlock()
		if parse == nil {
			source, err := fetch()
			if err != nil {
				return nil, err
			}
			if parse = t.parseOnce(source); source == "" {
				parse = func() (*chatTemplate, error) { return t.chooseTemplate(false) }
			}
		}
		return parse()
	}
}
