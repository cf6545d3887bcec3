package models

import (
	"fmt"
	"slices"

	"github.com/reprise/reprise/models/grammar"
	"github.com/reprise/reprise/models/internal/sampling"
	"github.com/reprise/reprise/models/internal/stopstring"
	"github.com/reprise/reprise/models/tokenizer"
)

// tokenLoop chooses the tokens of one request, decodes them, and tells when they end.
// It knows a model only by its predictions.
type tokenLoop struct {
	GenerateOptions
	chooser *sampling.Chooser
	stream  *tokenizer.Stream
	stops   stopstring.Filter
}

// newTokenLoop checks the options of a request that begins with so many tokens.
// It asks for the model's stop tokens and its vocabulary only if the options need them.
func newTokenLoop(o GenerateOptions, length int, stop func() []int32, vocabulary func() *grammar.Vocabulary,
	t *tokenizer.Tokenizer, decode tokenizer.DecodeOptions,
) (*tokenLoop, error) {
	if err := o.check(); err != nil {
		return nil, err
	}
	if o.MaxTokens == 0 && o.MaxLength > 0 {
		if o.MaxTokens = o.MaxLength - length; o.MaxTokens < 1 {
			return nil, fmt.Errorf("%w: it makes %d tokens, and max_length is %d; a limit on new tokens overrides that", ErrTooLong, length, o.MaxLength)
		}
	}
	if o.Stop == nil {
		o.Stop = stop()
	}
	var matcher sampling.Matcher
	if o.Grammar != nil {
		var err error
		if matcher, err = o.Grammar.NewMatcher(vocabulary(), o.Stop); err != nil {
			return nil, err
		}
	}
	decode.SkipSpecial = true
	return &tokenLoop{o, sampling.NewChooser(o.sampling(), matcher), t.NewStream(decode), stopstring.Filter{Stops: o.StopStrings}}, nil
}

// A predictFunc calls use with the prediction of the token after a text, and returns any error of either.
type predictFunc func(o sampling.Options, use func(sampling.Prediction) error) error

// run appends tokens to a text, of which the model can see up to a capacity. It yields
// tokens alone, and returns the error, if there is one. predict and yield may change the text too.
func (l *tokenLoop) run(text *[]int32, capacity int, predict predictFunc, yield func(Token, error) bool) error {
	var token Token
	use := func(p sampling.Prediction) (err error) {
		token, err = l.choose(p, *text)
		return err
	}
	for count := 1; ; count++ {
		if err := predict(l.sampling(), use); err != nil {
			return err
		}
		*text = append(*text, token.ID)
		isStop := slices.Contains(l.Stop, token.ID)
		switch {
		case isStop || len(l.Stop) == 0 && l.chooser.Exhausted(): // there is no stop token to end the grammar's text
			token.End = EndStop
		case count == l.MaxTokens:
			token.End = EndMaxTokens
		case len(*text) > capacity:
			token.End = EndFull
		}
		if !isStop {
			token.Text = l.stream.Add(token.ID)
		}
		if token.End != "" {
			token.Text += l.stream.Flush()
		}
		var stopped bool
		if token.Text, stopped = l.stops.Add(token.Text, token.End != ""); stopped {
			token.End = EndStopString
		}
		if !yield(token, nil) || token.End != "" {
			return nil
		}
	}
}

// choose returns the token to follow a text, with its ID and its LogProbs.
func (l *tokenLoop) choose(p sampling.Prediction, text []int32) (Token, error) {
	id, err := l.chooser.Choose(p, text)
	if err != nil || !l.LogProbs && l.TopLogProbs == 0 {
		return Token{ID: id}, err
	}
	logits, err := p.Logits()
	if err != nil {
		return Token{}, err
	}
	return Token{ID: id, LogProbs: newLogProbs(logits, id, l.TopLogProbs)}, nil
}
