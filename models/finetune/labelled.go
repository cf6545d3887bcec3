package finetune

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"

	"github.com/reprise/reprise/models"
	"github.com/reprise/reprise/models/tokenizer"
)

// Labelled is a text with the label that a classifier is to give it.
type Labelled struct {
	Text, Label string

	// Origin, such as "data.csv:12", is what an error calls the example.
	Origin string
}

func (e Labelled) origin(index int) string {
	if e.Origin == "" {
		return fmt.Sprint("example ", index)
	}
	return e.Origin
}

// Labels returns the examples' labels, once each and sorted. Whole numbers come first and
// go by their values, so labels that count from 0 are their own ids.
func Labels(examples []Labelled) []string {
	values := make(map[string]int64)
	for _, e := range examples {
		if _, seen := values[e.Label]; seen {
			continue
		}
		value, err := strconv.ParseInt(e.Label, 10, 64)
		if values[e.Label] = value; err != nil {
			values[e.Label] = math.MaxInt64
		}
	}
	return slices.SortedFunc(maps.Keys(values), func(a, b string) int { return cmp.Or(cmp.Compare(values[a], values[b]), cmp.Compare(a, b)) })
}

// LabelSummary is what there is to tell of a classifier's data.
type LabelSummary struct {
	// Texts has, for each of the model's labels, how many different texts are trained on.
	Texts map[string]int

	// Majority is the commonest label in training. MajorityShare is its share of the
	// held-out rows, and so the accuracy of always guessing it.
	Majority      string
	MajorityShare float64

	// Repeats counts the examples that have the text and the label of an earlier one.
	Repeats int

	// Conflicts has the origins of those that give an earlier one's text a new label.
	// Such a text is trained on with each of its labels, and never held out.
	Conflicts []string
}

// A fifth of a classifier's texts is held out, up to as many as give its accuracy within a few points.
const (
	heldOutTextShare = 5
	mostHeldOutTexts = 500
)

// labelledData is a classifier's examples as rows.
type labelledData struct {
	training, heldOut []packedRow
	digest            string
	cut               []string
	summary           LabelSummary
}

// copies is the rows of one text, however it is spaced or capitalised.
type copies struct {
	rows   []packedRow
	labels []int32 // once each
}

func packLabelled(ids []int32, label int32) packedRow { return row{ids: append(ids, label)}.pack() }

func (p packedRow) unpackLabelled() (ids []int32, label int32) {
	ids = p.unpack().ids
	return ids[:len(ids)-1], ids[len(ids)-1]
}

func newLabelledData(ctx context.Context, m *models.Classifier, examples []Labelled, s Settings) (*labelledData, error) {
	if len(examples) == 0 {
		return nil, errors.New("the data has no text to learn from")
	}
	if around := len(m.Encoder.Tokenizer.Encode("")); s.Length <= around {
		return nil, fmt.Errorf("the length is %d, and the model puts %d tokens around each text; raise the length", s.Length, around)
	}
	d := new(labelledData)
	texts, err := d.encode(ctx, m, examples, s.Length)
	if err != nil {
		return nil, err
	}
	digest := sha256.New()
	fmt.Fprintf(digest, "%q", m.Labels)
	for _, text := range texts {
		for _, row := range text.rows {
			fmt.Fprint(digest, len(row), ":", row)
		}
	}
	d.digest = hexSum(digest)
	d.split(texts, m.Labels, rand.New(rand.NewPCG(s.Seed, streamSplit)))
	return d, nil
}

// encode returns the texts in an order that does not depend on the examples'.
func (d *labelledData) encode(ctx context.Context, m *models.Classifier, examples []Labelled, length int) ([]*copies, error) {
	encode := func(text string) ([]int32, bool) {
		return m.Encoder.Tokenizer.EncodeWith(text, tokenizer.EncodeOptions{MaxTokens: length})
	}
	labels := make(map[string]int32)
	for id, label := range m.Labels {
		labels[label] = int32(id)
	}
	rows, groups := make([]packedRow, len(examples)), likeness{first: make(map[packedRow]int)}
	for i, e := range examples {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		label, known := labels[e.Label]
		if !known {
			return nil, fmt.Errorf("%s: the label %.40q is not among the model's; give its head the examples' Labels", e.origin(i), e.Label)
		}
		ids, cut := encode(e.Text)
		if cut {
			d.cut = append(d.cut, e.origin(i))
		}
		// Texts are copies if they are alike to the model, which may see only their start, or to a reader.
		keys := []packedRow{row{ids: ids}.pack()}
		if folded := strings.ToLower(strings.Join(strings.Fields(e.Text), " ")); folded != e.Text {
			plain, _ := encode(folded)
			keys = append(keys, row{ids: plain}.pack())
		}
		groups.add(keys)
		rows[i] = packLabelled(ids, label)
	}

	found := make(map[int]*copies)
	for i, e := range examples {
		text, label := cmp.Or(found[groups.of(i)], new(copies)), labels[e.Label]
		found[groups.of(i)], text.rows = text, append(text.rows, rows[i])
		if slices.Contains(text.labels, label) {
			d.summary.Repeats++
		} else if text.labels = append(text.labels, label); len(text.labels) > 1 {
			d.summary.Conflicts = append(d.summary.Conflicts, e.origin(i))
		}
	}
	for _, text := range found {
		slices.Sort(text.rows)
		slices.Sort(text.labels)
	}
	return slices.SortedFunc(maps.Values(found), func(a, b *copies) int { return cmp.Compare(a.rows[0], b.rows[0]) }), nil
}

// likeness is a union-find of examples, in which those that share a key are in one group.
type likeness struct {
	first   map[packedRow]int // the example that had each key
	parents []int
}

func (l *likeness) add(keys []packedRow) {
	example := len(l.parents)
	l.parents = append(l.parents, example)
	for _, key := range keys {
		if other, seen := l.first[key]; seen {
			a, b := l.of(example), l.of(other)
			l.parents[max(a, b)] = min(a, b)
		} else {
			l.first[key] = example
		}
	}
}

// of returns the first example of an example's group.
func (l *likeness) of(example int) int {
	for l.parents[example] != example {
		l.parents[example] = l.parents[l.parents[example]]
		example = l.parents[example]
	}
	return example
}

// split holds out one row of some of the texts. It takes them at even intervals from a list that is sorted
// by label, so each label gives its share to within one, but never its last text.
func (d *labelledData) split(texts []*copies, labels []string, rng *rand.Rand) {
	rng.Shuffle(len(texts), func(i, j int) { texts[i], texts[j] = texts[j], texts[i] })
	slices.SortStableFunc(texts, func(a, b *copies) int { return cmp.Compare(a.labels[0], b.labels[0]) })
	left, rows, held := make([]int, len(labels)), make([]int, len(labels)), make([]int, len(labels))
	for _, text := range texts {
		for _, label := range text.labels {
			left[label]++
		}
	}
	wanted, due := min(len(texts)/heldOutTextShare, mostHeldOutTexts), 0
	for _, text := range texts {
		label := text.labels[0]
		if due += wanted; due >= len(texts) && len(text.labels) == 1 && left[label] > 1 {
			due -= len(texts)
			left[label]--
			held[label]++
			d.heldOut = append(d.heldOut, text.rows[0])
		} else {
			d.training = append(d.training, text.rows...)
		}
	}
	for _, row := range d.training {
		_, label := row.unpackLabelled()
		rows[label]++
	}
	slices.SortStableFunc(d.heldOut, func(a, b packedRow) int { return cmp.Compare(len(a), len(b)) }) // for less padding

	majority := slices.Index(rows, slices.Max(rows))
	d.summary.Majority, d.summary.MajorityShare = labels[majority], float64(held[majority])/float64(max(len(d.heldOut), 1))
	d.summary.Texts = make(map[string]int)
	for id, label := range labels {
		d.summary.Texts[label] = left[id]
	}
}
