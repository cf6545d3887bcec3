package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/models"
	"github.com/reprise/reprise/models/finetune"
)

// fewTexts is how many texts a label needs to have much chance of being learnt.
const fewTexts = 5

// classifierLesson is labelled texts for an encoder.
type classifierLesson struct {
	flags  *finetuneCommand
	data   *labelledData
	labels []string
}

func (f *finetuneCommand) newClassifierLesson(name string, file io.Reader) (lesson, error) {
	if f.Quantize != 0 {
		return nil, errors.New("a classifier is saved whole, so it is trained without --quantize; give that to reprise classify afterwards")
	}
	data, err := readLabelled(name, file, f.Format, labelledKeys{f.TextKey, f.LabelKey, f.IgnoreKeys})
	if err != nil {
		return nil, err
	}
	labels := finetune.Labels(data.examples)
	switch {
	case len(labels) == 1:
		return nil, fmt.Errorf("%s: every text has the label %.40q, and a classifier needs at least two to choose from", name, labels[0])
	case len(labels) > max(len(data.examples)/2, 2):
		return nil, fmt.Errorf("%s: %.40q has %d different values in %d records, such as %.40q, so they are not classes to learn; "+
			"give each label several texts, or name another column in --label-key", name, data.labelKey, len(labels), len(data.examples), labels[:3])
	}
	return classifierLesson{f, data, labels}, nil
}

func (l classifierLesson) open(ctx context.Context, c *console, eng *engine.Engine) (*finetune.Run, error) {
	f := l.flags
	model, err := loadModel(ctx, c, eng, f.Model, f.loadOptions(), func(ctx context.Context, name string, opts ...models.LoadOption) (*models.Classifier, error) {
		return models.NewClassifier(ctx, name, models.Head{Labels: l.labels, Seed: f.Seed}, opts...)
	})
	if err != nil {
		return nil, err
	}
	return finetune.OpenClassifier(ctx, eng, model, l.data.examples, f.Out, f.settings(c))
}

func (l classifierLesson) kind() string {
	return fmt.Sprintf("%d texts with %d labels", len(l.data.examples), len(l.labels))
}

func (l classifierLesson) warn(c *console, s finetune.Status) {
	d := l.data
	if len(d.unread) > 0 {
		c.notef("The text is %.40q and the label is %.40q; %.40q are not read.", d.textKey, d.labelKey, d.unread)
	}
	if len(d.respelled) > 0 {
		c.notef("Labels that differ only in how they are typed count as one, as do %.40q and %.40q.", d.respelled[0], d.respelled[1])
	}
	if s.Labels.Repeats > 0 {
		c.notef("%d of the records repeat an earlier one. No copy of a text that is held out is trained on.", s.Labels.Repeats)
	}
	for _, w := range []struct {
		origins []string
		fault   string
	}{
		{d.unlabelled, "have no label and are dropped"},
		{d.empty, "have no text and are dropped"},
		{s.Labels.Conflicts, "give an earlier one's text another label"},
		{s.Cut, fmt.Sprintf("have more than %d tokens and are cut", s.Settings.Length)},
	} {
		if len(w.origins) > 0 {
			c.notef("warning: %d of the records %s, the first at %s.", len(w.origins), w.fault, w.origins[0])
		}
	}
	if rare := slices.DeleteFunc(slices.Clone(l.labels), func(label string) bool { return s.Labels.Texts[label] >= fewTexts }); len(rare) > 0 {
		c.notef("warning: %d of the labels have fewer than %d texts to learn from, such as %.40q. Add more, or mend them if they are slips.",
			len(rare), fewTexts, rare[:min(len(rare), mostPassedOver)])
	}
	if s.HeldOutRows == 0 {
		c.notef("warning: there are too few different texts to hold any out, so the accuracy is not measured.")
	}
}

func (l classifierLesson) conclude(r *finetuneResult, end finetune.Status) {
	r.Labels = l.labels
	if end.After != nil && end.HeldOutRows > 0 {
		r.HeldOutAccuracy, r.MajorityShare, r.HeldOutRows = &end.After.Accuracy, &end.Labels.MajorityShare, end.HeldOutRows
		r.ending = fmt.Sprintf("Held-out accuracy %.1f%% of %d texts; always guessing %.40q would get %.1f%%.\n",
			100*end.After.Accuracy, end.HeldOutRows, end.Labels.Majority, 100*end.Labels.MajorityShare)
	}
	r.ending += fmt.Sprintf("The classifier is in %s; give it to reprise classify as --model.", r.Out)
}
