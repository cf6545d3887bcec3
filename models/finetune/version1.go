package finetune

// A folder of version 1 identifies its model by a digest of a sample of the weights,
// and its data by a digest of rows as that release encoded them, faults included.
// This file computes both again, only to recognise such a run, and never trains on those rows.

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/reprise/reprise/models"
	"github.com/reprise/reprise/models/internal/prefix"
	"github.com/reprise/reprise/models/lora"
	"github.com/reprise/reprise/models/tokenizer"
	"github.com/reprise/reprise/tensor"
)

// migrate checks that the model and the examples are those of a run of version 1,
// and carries it over to the present rows. The next save is of the present version.
func (r *Run) migrate(ctx context.Context, lm *models.LM, seq iter.Seq2[Example, error], saved progress) error {
	if digest, err := sampledDigest(lm, r.state.Adapter); err != nil {
		return err
	} else if digest != saved.Identity.Model {
		return r.different(anotherModel)
	}
	examples, err := collect(seq)
	if err != nil {
		return err
	}
	old, err := r.findOldRows(ctx, lm, examples, saved.Identity.Data)
	if err != nil {
		return err
	}
	// The loss depends on the weights that the sample leaves out.
	r.data = newDataset(old.rows, r.settings)
	if err := r.checkFirstLoss(ctx, saved); err != nil {
		return err
	}

	r.progress.Date = old.date.Format(time.DateOnly)
	if err := (language{lm, each(examples)}).read(ctx, r); err != nil {
		return err
	}
	if r.reencoded = r.progress.Identity.Data != saved.Identity.Data; r.reencoded {
		r.progress.After = nil
		r.progress.Before, err = r.evaluate(ctx)
	}
	return err
}

// sampledDigest covers a model's vectors, and its first and last projection.
func sampledDigest(lm *models.LM, adapter *lora.Adapter) (string, error) {
	all := lm.Projections()
	var samples []*tensor.Variable
	for _, p := range []*models.Projection{all[0], all[len(all)-1]} {
		if p.Quantized != nil {
			samples = append(samples, p.Quantized.Scales)
		} else {
			samples = append(samples, p.Weight)
		}
	}
	digest := sha256.New()
	for _, v := range ownVariables(lm, adapter) {
		fmt.Fprint(digest, v.Shape())
		if len(v.Shape()) > 1 && !slices.Contains(samples, v) {
			continue
		}
		value, err := v.Load()
		if err != nil {
			return "", err
		}
		elements, err := tensor.Values[float32](value)
		if err != nil {
			return "", err
		}
		hashNumbers(digest, elements)
	}
	return hexSum(digest), nil
}

// collect returns examples that can be gone over more than once.
func collect(seq iter.Seq2[Example, error]) (examples []Example, _ error) {
	for example, err := range seq {
		if err == nil && example.More != nil {
			var text strings.Builder
			_, err = io.Copy(&text, io.MultiReader(strings.NewReader(example.Text), example.More))
			example.Text, example.More = text.String(), nil
		}
		if err != nil {
			return nil, err
		}
		examples = append(examples, example)
	}
	return examples, nil
}

// Version 1 did not keep its date. The search for it encodes the examples once for
// each day, so beyond the likeliest days it is bounded by the examples encoded.
const (
	fewestDays, mostDays = 4, 400
	mostExamples         = 1 << 17
)

// findOldRows returns the rows of version 1 that have a digest.
func (r *Run) findOldRows(ctx context.Context, lm *models.LM, examples []Example, digest string) (*encoder, error) {
	days, searched := []time.Time{time.Now()}, 0
	if printsDate(ctx, lm.Tokenizer, examples) {
		days = r.likelyDays()
	}
	for i, day := range days {
		e := newEncoder(lm, r.settings.Length, day)
		for _, example := range examples {
			if err := e.addOld(ctx, example); err != nil {
				return nil, err
			}
		}
		if hexSum(e.hash) == digest {
			return e, nil
		}
		if searched += len(examples); i >= fewestDays && searched > mostExamples {
			break
		}
	}
	err := r.different(otherData)
	if slices.ContainsFunc(examples, func(e Example) bool { return len(e.Messages) > 0 }) {
		// The digest is of tokens, so other data and another layout of the same look alike.
		err = fmt.Errorf("%w. If the data is the same, the release that began the run laid out its chats differently; "+
			"the adapter still loads, and that release can finish it", err)
	}
	return nil, err
}

// printsDate reports whether the layout of any chat depends on the date.
func printsDate(ctx context.Context, tokens *tokenizer.Tokenizer, examples []Example) bool {
	return slices.ContainsFunc(examples, func(e Example) bool {
		if len(e.Messages) == 0 || ctx.Err() != nil {
			return false
		}
		today, _ := tokens.RenderChat(trusted(e.Messages), tokenizer.ChatOptions{Now: time.Now()})
		later, _ := tokens.RenderChat(trusted(e.Messages), tokenizer.ChatOptions{Now: time.Now().AddDate(1, 1, 1)})
		return today != later
	})
}

// likelyDays returns the days on which the run may have begun, the likeliest first:
// when its lock was made, and then back from its last save. That starts a day late,
// in case the folder comes from another time zone.
func (r *Run) likelyDays() []time.Time {
	changed := func(name string) time.Time {
		if info, err := os.Stat(filepath.Join(r.dir, name)); err == nil {
			return info.ModTime()
		}
		return time.Now()
	}
	days, last := []time.Time{changed(lockFile)}, changed(stateFile)
	for back := range mostDays {
		days = append(days, last.AddDate(0, 0, 1-back))
	}
	return days
}

// addOld adds an example's rows as version 1 made them. It knew nothing of System
// and Unlearnt, trusted every message, and found a reply by laying out the chat
// up to its start and up to its end.
func (e *encoder) addOld(ctx context.Context, example Example) (err error) {
	messages := trusted(example.Messages)
	if len(messages) == 0 {
		return e.addText(ctx, example.Text, nil)
	}
	render := func(count int, prompt bool) (string, []int32) {
		text, failure := e.tokens.RenderChat(messages[:count], tokenizer.ChatOptions{GenerationPrompt: prompt, Now: e.date})
		ids, _ := e.tokens.EncodeWith(text, tokenizer.EncodeOptions{OmitSpecial: true})
		err = cmp.Or(err, failure, ctx.Err())
		return text, ids
	}
	whole, ids := render(len(messages), false)
	ids = ids[:min(e.length+1, len(ids))]
	r := row{ids, make([]bool, len(ids))}
	for i := 1; i < len(messages) && err == nil; i++ {
		if !isReply(messages[i]) {
			continue
		}
		_, prompt := render(i, true)
		if len(prompt) > e.length {
			break
		}
		text, through := render(i+1, false)
		end, toStop := prefix.Shared(through, ids), !strings.HasPrefix(whole, text)
		for j := max(prefix.Shared(prompt, ids), 1); j < len(ids) && (toStop || j < end); j++ {
			if r.learnt[j] = true; toStop && slices.Contains(e.stops, ids[j]) {
				break
			}
		}
	}
	if slices.Contains(r.learnt, true) {
		e.add(r)
	}
	return err
}

func trusted(messages []tokenizer.Message) []tokenizer.Message {
	messages = slices.Clone(messages)
	for i := range messages {
		messages[i].Trusted = true
	}
	return messages
}
