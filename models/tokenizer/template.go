package tokenizer

import (
	"fmt"
	"math"
	"slices"
)

// A template is the post-processor: what goes around one text, and around a pair.
type template struct {
	single, pair layout
	trim         bool // offsets leave out the spaces at each end of a token
	keepPrefix   bool // but for one that the pre-tokenizer put before the text
}

// A layout is the parts of a model's input, in order.
type layout []slot

// A slot holds a text, or one special token.
type slot struct {
	text       int // 0, 1 for the second of a pair, or noText
	id, typeID int32
}

const noText = -1

// maxAround is the most tokens on each side of a text. Models have one or two.
const maxAround = 64

func bareTemplate() template {
	return template{single: layout{{text: 0}}, pair: layout{{text: 0}, {text: 1, typeID: 1}}}
}

// holds reports whether l has each of n texts exactly once, and no other.
func (l layout) holds(n int) bool {
	var counts [2]int
	for _, s := range l {
		if s.text != noText {
			counts[s.text]++
		}
	}
	return counts == [2]int{1, n - 1}
}

// room returns how many tokens of text the options allow beside the special ones.
func (l layout) room(o EncodeOptions) int {
	if o.MaxTokens <= 0 {
		return math.MaxInt
	}
	room := o.MaxTokens
	for _, s := range l {
		if s.text == noText && !o.OmitSpecial {
			room--
		}
	}
	return max(room, 0)
}

// setEnd puts tokens in place of those before each text, for BOS, or else after it.
// A pair is then two such texts.
func (t *template) setEnd(role SpecialToken, ids ...int32) {
	var end layout
	for _, id := range ids {
		end = append(end, slot{text: noText, id: id})
	}
	if at := slices.IndexFunc(t.single, func(s slot) bool { return s.text == 0 }); role == BOS {
		t.single = slices.Concat(end, t.single[at:])
	} else {
		t.single = slices.Concat(t.single[:at+1], end)
	}
	t.pair = slices.Clone(t.single)
	for _, s := range t.single {
		if s.typeID = 1; s.text == 0 {
			s.text = 1
		}
		t.pair = append(t.pair, s)
	}
}

func newTemplate(c component) (template, error) {
	t := bareTemplate()
	switch c.kind {
	case "":
		return t, nil
	case "ByteLevel":
		t.trim, t.keepPrefix = true, true
		err := c.read(fields{"trim_offsets": &t.trim, "add_prefix_space": &t.keepPrefix, "use_regex": ignored()})
		return t, err
	case "TemplateProcessing":
		return readTemplate(c)
	case "BertProcessing", "RobertaProcessing":
		return readBertTemplate(c)
	case "Sequence":
		steps, err := sequence(c, "processors", newTemplate)
		for _, step := range steps {
			if step.trim {
				t.trim, t.keepPrefix = true, step.keepPrefix
			}
			if bare := bareTemplate(); slices.Equal(step.single, bare.single) && slices.Equal(step.pair, bare.pair) {
				continue
			} else if len(t.single) == 1 {
				t.single, t.pair = step.single, step.pair
			} else if len(step.single) > 1 {
				return t, c.refuse("more than one template")
			}
		}
		return t, err
	}
	return t, unsupported(c.kind)
}

func readBertTemplate(c component) (template, error) {
	var cls, sep int32
	trim, keepPrefix := true, true
	err := c.read(fields{
		"cls": &[2]any{new(string), &cls}, "sep": &[2]any{new(string), &sep},
		"trim_offsets": &trim, "add_prefix_space": &keepPrefix,
	})
	t := bertTemplate(c.kind, cls, sep)
	t.trim, t.keepPrefix = t.trim && trim, keepPrefix
	return t, err
}

// bertTemplate returns a BertProcessing, or a RobertaProcessing, which has no second type.
func bertTemplate(kind string, clsID, sepID int32) template {
	cls, sep := slot{text: noText, id: clsID}, slot{text: noText, id: sepID}
	single := layout{cls, {text: 0}, sep}
	if kind == "RobertaProcessing" {
		return template{single: single, pair: layout{cls, {text: 0}, sep, sep, {text: 1}, sep}, trim: true}
	}
	return template{single: single, pair: layout{cls, {text: 0}, sep, {text: 1, typeID: 1}, {noText, sepID, 1}}}
}

type (
	savedSlot struct {
		ID     string `json:"id"`
		TypeID uint16 `json:"type_id"`
	}
	savedLayout   []struct{ SpecialToken, Sequence *savedSlot }
	savedSpecials map[string]struct {
		ID     string
		IDs    []int32
		Tokens []string
	}
)

func readTemplate(c component) (t template, err error) {
	var (
		single, pair savedLayout
		special      savedSpecials
	)
	if err := c.read(fields{"single": &single, "pair": &pair, "special_tokens": &special}); err != nil {
		return t, err
	}
	if t.single, err = single.resolve(special); err != nil {
		return t, fmt.Errorf("%s: %w", c.kind, err)
	}
	if !t.single.holds(1) {
		return t, c.refuse("a template that does not hold the text exactly once")
	}
	t.pair, _ = pair.resolve(special) // most models never see a pair, so a bad template fails only one
	return t, nil
}

func (saved savedLayout) resolve(special savedSpecials) (l layout, err error) {
	run := 0
	for _, part := range saved {
		if part.SpecialToken == nil {
			if part.Sequence == nil || part.Sequence.ID != "A" && part.Sequence.ID != "B" {
				return nil, unsupported("a part of a template that is neither a SpecialToken nor the Sequence A or B")
			}
			l, run = append(l, slot{text: int(part.Sequence.ID[0] - 'A'), typeID: int32(part.Sequence.TypeID)}), 0
			continue
		}
		token, ok := special[part.SpecialToken.ID]
		if !ok {
			return nil, fmt.Errorf("%q is not among its special_tokens", part.SpecialToken.ID)
		}
		if run += len(token.IDs); run > maxAround || len(l) > 3*maxAround {
			return nil, fmt.Errorf("it puts more than the limit of %d tokens beside a text", maxAround)
		}
		for _, id := range token.IDs {
			l = append(l, slot{noText, id, int32(part.SpecialToken.TypeID)})
		}
	}
	return l, nil
}
