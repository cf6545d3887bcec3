package tokenizer

// A Stream decodes ids one at a time, as a model generates them. Each string it
// returns is valid UTF-8, and together they are what [Tokenizer.DecodeWith] gives
// for the same ids. A Stream serves one text, on one goroutine at a time.
type Stream struct {
	tokenizer   *Tokenizer
	skipSpecial bool
	first       stage
	text        []byte
}

// NewStream returns a Stream at the start of a text.
func (t *Tokenizer) NewStream(o DecodeOptions) *Stream {
	s := &Stream{tokenizer: t, skipSpecial: o.SkipSpecial}
	s.first = stage{
		put:   func(text string) { s.text = append(s.text, text...) },
		flush: func() {},
	}
	for i := len(t.decoders) - 1; i >= 0; i-- {
		s.first = t.decoders[i].start(s.first, o.Continuation)
	}
	return s
}

// Add returns the text that id completes, which may be none.
func (s *Stream) Add(id int32) string {
	token, ok := s.tokenizer.Token(id)
	if added := s.tokenizer.added[token]; !ok || s.skipSpecial && added != nil && added.Special {
		return ""
	}
	s.first.put(token)
	return s.take()
}

// Flush returns the text that is still held back. Call it after the last id.
func (s *Stream) Flush() string {
	s.first.flush()
	return s.take()
}

func (s *Stream) take() string {
	text := string(s.text)
	s.text = s.text[:0]
	return text
}
