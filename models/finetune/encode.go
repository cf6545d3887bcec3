package finetune

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"io"
	"iter"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/reprise/reprise/models"
	"github.com/reprise/reprise/models/tokenizer"
)

// encoder turns examples into rows.
type encoder struct {
	tokens *tokenizer.Tokenizer
	stops  []int32   // stop tokens; the first is added to each plain text
	length int       // the most inputs in a row
	date   time.Time // for a chat template that prints it

	rows []packedRow
	hash hash.Hash // of the rows

	// These are the origins of the chats that were too long. One that is cut loses
	// some of what it would teach, and one that is dropped loses all.
	cut, dropped []string
}

func newEncoder(lm *models.LM, length int, date time.Time) *encoder {
	e := &encoder{tokens: lm.Tokenizer, stops: lm.StopTokens(), length: length, date: date, hash: sha256.New()}
	if end, ok := e.tokens.Special(tokenizer.EOS); ok {
		e.stops = append([]int32{end}, e.stops...)
	}
	return e
}

func (e *encoder) add(r row) {
	hashNumbers(e.hash, int32(len(r.ids)), r.ids, r.learnt)
	e.rows = append(e.rows, r.pack())
}

// encode adds the rows of all the examples, and keeps nothing else of them.
func (e *encoder) encode(ctx context.Context, examples iter.Seq2[Example, error]) error {
	count := 0
	for example, err := range examples {
		if err = cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
		if example.Origin == "" {
			example.Origin = fmt.Sprint("example ", count)
		}
		if count++; len(example.Messages) == 0 && example.System == "" {
			err = e.addText(ctx, example.Text, example.More)
		} else if err = e.addChat(example); err != nil {
			err = fmt.Errorf("%s: %w", example.Origin, err)
		}
		if err != nil {
			return err
		}
	}
	switch {
	case len(e.rows) > 0:
		return nil
	case len(e.dropped) > 0:
		return fmt.Errorf("no reply of the assistant starts within the length of %d tokens, as in %s; raise the length, or shorten the chats",
			e.length, e.dropped[0])
	}
	return errors.New("the data has no text to learn from")
}

// portion is about how much text is encoded at once, so that a large file needs
// little memory beyond its ids, and Ctrl-C is soon noticed.
const portion = 1 << 20

// firstPortion ends before a space, where a word begins, or else before a character.
func firstPortion(text string) string {
	if len(text) <= portion {
		return text
	}
	if i := strings.LastIndexAny(text[:portion], " \n"); i > portion/2 {
		return text[:i]
	}
	for i := range text {
		if i >= portion {
			return text[:i]
		}
	}
	return text
}

// topUp reads from more, if there is one, until the text is longer than a portion.
func topUp(text string, more io.Reader) (string, error) {
	if more == nil {
		return text, nil
	}
	rest, err := io.ReadAll(io.LimitReader(more, int64(portion+utf8.UTFMax-len(text))))
	return text + string(rest), err
}

func (e *encoder) addText(ctx context.Context, text string, more io.Reader) error {
	var ids []int32 // those that are not yet in a row, and the one before them
	for first := true; ; first = false {
		var err error
		if text, err = topUp(text, more); err != nil || ctx.Err() != nil {
			return cmp.Or(err, ctx.Err())
		}
		part := firstPortion(text)
		if first && part == text && strings.TrimSpace(text) == "" {
			return nil
		}
		encoded, _ := e.tokens.EncodeWith(part, tokenizer.EncodeOptions{OmitSpecial: !first})
		ids, text = append(ids, encoded...), text[len(part):]
		ended := text == ""
		if ended && len(e.stops) > 0 && len(ids) > 0 && ids[len(ids)-1] != e.stops[0] {
			ids = append(ids, e.stops[0])
		}
		// Consecutive rows overlap by a token: one's last target is the next one's first input.
		for len(ids) > e.length || ended && len(ids) > 1 {
			size := min(e.length+1, len(ids))
			e.add(row{ids: ids[:size]})
			ids = ids[size-1:]
		}
		if ended {
			return nil
		}
	}
}

func (e *encoder) addChat(example Example) error {
	messages, learnt, err := example.chat()
	if err != nil {
		return err
	}
	if !slices.Contains(learnt, true) {
		return nil // as with an empty text, there is nothing to lose
	}
	ids, turns, err := e.tokens.EncodeReplies(messages, tokenizer.ChatOptions{Tools: example.Tools, Now: e.date})
	if err != nil {
		return err
	}
	counts := make([]bool, len(ids))
	for i, turn := range turns {
		counts[i] = i > 0 && turn >= 0 && learnt[turn]
	}

	size := min(e.length+1, len(ids))
	kept, lost := slices.Contains(counts[:size], true), slices.Contains(counts[size:], true)
	switch {
	case !kept && !lost:
		return errors.New("the model's chat template leaves out every reply of this chat")
	case !kept:
		e.dropped = append(e.dropped, example.Origin)
		return nil
	case lost:
		e.cut = append(e.cut, example.Origin)
	}
	e.add(row{ids[:size], counts[:size]})
	return nil
}
