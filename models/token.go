package models

import "github.com/reprise/reprise/models/internal/sampling"

// Token is one generated token.
type Token struct {
	ID int32
	// Text is what the token adds to the text. It is always whole characters, so it is empty
	// for the first part of one; and for a special or a stop token. What may be the start of
	// a stop string comes with a later token.
	Text string
	// End is set in the last token, and says why it is the last.
	End End
	// LogProbs is nil unless the options ask for it.
	LogProbs *LogProbs
}

// End is a reason that generation ended.
type End string

// The reasons.
const (
	EndStop       End = "stop"        // at a stop token, or if there are none at the end of a grammar
	EndStopString End = "stop_string" // at one of the options' StopStrings
	EndMaxTokens  End = "max_tokens"  // at the limit in the options
	EndFull       End = "full"        // at the conversation's capacity
)

// LogProbs has the natural logarithms of the model's own probabilities at one
// position, which no option changes.
type LogProbs struct {
	Chosen float64       // of the token that was generated
	Top    []Alternative // the likeliest first
}

// Alternative is a token that might have been generated.
type Alternative struct {
	ID      int32
	LogProb float64
}

// newLogProbs returns those of a row of logits, with the top so many.
func newLogProbs(logits []float32, chosen int32, top int) *LogProbs {
	likeliest, total := sampling.Likeliest(logits, top)
	logProb := func(id int32) float64 { return min(float64(logits[id])-total, 0) }
	p := &LogProbs{Chosen: logProb(chosen)}
	for _, id := range likeliest {
		p.Top = append(p.Top, Alternative{id, logProb(id)})
	}
	return p
}
