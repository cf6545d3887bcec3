package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/models"
	"github.com/reprise/reprise/models/finetune"
)

// plainLength is the default length for plain text. It is short so that a step is
// quick on a CPU; records get a longer one, since they are better left whole.
const plainLength = 128

// languageLesson is texts or chats for a language model.
type languageLesson struct {
	flags *finetuneCommand
	data  *trainingData
}

func (l languageLesson) open(ctx context.Context, c *console, eng *engine.Engine) (*finetune.Run, error) {
	f, settings := l.flags, l.flags.settings(c)
	lm, err := loadModel(ctx, c, eng, f.Model, append(f.loadOptions(), models.ContextLength(f.Length)), models.LoadLM)
	if err != nil {
		return nil, err
	}
	if l.data.format == formatText {
		settings.Length = cmp.Or(settings.Length, plainLength)
	}
	training, err := finetune.OpenSeq(ctx, eng, lm, l.data.examples, f.Out, settings)
	return training, l.withHint(err)
}

// withHint says how to resume a run that read the same data in another way.
func (l languageLesson) withHint(err error) error {
	switch {
	case !errors.Is(err, finetune.ErrDifferentRun):
	case slices.Contains(l.data.passedOver, partText):
		return fmt.Errorf(`%w. If it was started on "text" alone, name the other keys in --ignore-keys`, err)
	case l.flags.Format == formatAuto && l.data.format != formatText && formatByName(l.flags.Data) != formatJSON:
		return fmt.Errorf("%w. If it was started on this data as plain text, give --format text", err)
	}
	return err
}

func (l languageLesson) kind() string {
	if l.data.format == formatText {
		return "plain text"
	}
	return fmt.Sprint(l.data.records, " records")
}

func (l languageLesson) warn(c *console, s finetune.Status) {
	if len(l.data.passedOver) > 0 {
		c.notef("The keys %.40q add nothing to learn, and are passed over.", l.data.passedOver)
	}
	if len(l.data.unanswered) > 0 {
		c.notef("warning: %d of the prompts have an empty reply and are dropped, the first at %s.", len(l.data.unanswered), l.data.unanswered[0])
	}
	if len(s.Cut) > 0 {
		c.notef("warning: %d of the chats have more than %d tokens and lose their end, the first at %s. Raise --length, or shorten them.",
			len(s.Cut), s.Settings.Length, s.Cut[0])
	}
	if len(s.Dropped) > 0 {
		c.notef("warning: %d of the chats have no reply within %d tokens and are dropped, the first at %s. Raise --length, or shorten them.",
			len(s.Dropped), s.Settings.Length, s.Dropped[0])
	}
	if s.Reencoded {
		c.notef("warning: an earlier release began this run, and picked other tokens of these chats to learn. The steps that are left learn the right ones; " +
			"for a run that has only those, choose another folder.")
	}
	if s.HeldOutRows == 0 {
		c.notef("warning: the data is a single row, so none is held out.")
	}
}

func (languageLesson) conclude(r *finetuneResult, _ finetune.Status) {
	r.ending = fmt.Sprintf("The adapter is in %s; give it to reprise generate as --adapter.", r.Out)
}
