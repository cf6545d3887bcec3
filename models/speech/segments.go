package speech

import (
	"bytes"
	"compress/zlib"
	"slices"
	"time"

	"github.com/reprise/reprise/models/tokenizer"
)

const (
	frameDuration   = hop * time.Second / sampleRate
	tokensPerSecond = 10 // the most that anyone speaks; fast English has 5
)

// split makes segments of a window's tokens, with times from the window's start, and returns how many of
// its frames they settle. A last segment that was left open is dropped: the next window starts with it.
func (m *Model) split(tokens []int32, frames int) (segments []Segment, settled int) {
	first := m.generation.firstTimestamp()
	frameOf := func(timestamp int32) int { return int(timestamp-first) * framesPerPosition }
	add := func(tokens []int32, start, end int) {
		text := slices.DeleteFunc(slices.Clone(tokens), func(id int32) bool { return id >= m.generation.End })
		segments = append(segments, Segment{
			Start: time.Duration(start) * frameDuration, End: time.Duration(end) * frameDuration,
			Text: m.tokenizer.DecodeWith(text, tokenizer.DecodeOptions{SkipSpecial: true}), Tokens: text,
		})
	}
	open := 0 // where the segment starts that has not ended
	for i := 1; i < len(tokens); i++ {
		if tokens[i] >= first && (i == len(tokens)-1 && tokens[i-1] < first || i+1 < len(tokens) && tokens[i+1] >= first) {
			add(tokens[open:i], frameOf(tokens[open]), frameOf(tokens[i]))
			open, settled = i+1, frameOf(tokens[i])
		}
	}
	switch {
	case open == 0: // the speech fills the window
		add(tokens, 0, frames)
	case open < len(tokens):
		return segments, settled
	}
	return segments, frames
}

// runaway reports whether segments repeat themselves, and have more tokens than could be spoken in
// so many frames. Repetition alone is no fault: people do repeat themselves.
func runaway(segments []Segment, frames int) bool {
	const (
		spareTokens      = 20
		compressionRatio = 2.4 // the paper's
	)
	var text []byte
	tokens := 0
	for _, s := range segments {
		text, tokens = append(text, s.Text...), tokens+len(s.Tokens)
	}
	if tokens <= spareTokens+tokensPerSecond*frames*hop/sampleRate {
		return false
	}
	var compressed bytes.Buffer
	w := zlib.NewWriter(&compressed)
	_, _ = w.Write(text) // a buffer takes all
	_ = w.Close()
	return float64(len(text)) > compressionRatio*float64(compressed.Len())
}
