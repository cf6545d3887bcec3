package tokenizer

import (
	"fmt"
	"slices"
)

// A template is what the post-processor puts around one text. Pairs of texts,
// type ids and offsets are not offered, so their settings have no effect.
type template struct{ before, after []int32 }

// maxAround is the most tokens on each side. Models have one or two.
const maxAround = 64

func newTemplate(c component) (template, error) {
	switch c.kind {
	case "":
		return template{}, nil
	case "ByteLevel":
		_, _, err := readByteLevel(c)
		return template{}, err
	case "TemplateProcessing":
		return readTemplate(c)
	case "BertProcessing", "RobertaProcessing":
		var cls, sep int32
		err := c.read(fields{
			"cls": &[2]any{new(string), &cls}, "sep": &[2]any{new(string), &sep},
			"trim_offsets": ignored(), "add_prefix_space": ignored(),
		})
		return template{[]int32{cls}, []int32{sep}}, err
	case "Sequence":
		steps, err := sequence(c, "processors", newTemplate)
		steps = slices.DeleteFunc(steps, func(t template) bool { return len(t.before)+len(t.after) == 0 })
		switch len(steps) {
		case 0:
			return template{}, err
		case 1:
			return steps[0], err
		}
		return template{}, c.refuse("more than one template")
	}
	return template{}, unsupported(c.kind)
}

func readTemplate(c component) (template, error) {
	type slot struct {
		ID     string `json:"id"`
		TypeID int    `json:"type_id"`
	}
	var (
		single  []struct{ SpecialToken, Sequence *slot }
		special map[string]struct {
			ID     string
			IDs    []int32
			Tokens []string
		}
		t     template
		texts int
	)
	if err := c.read(fields{"single": &single, "special_tokens": &special, "pair": ignored()}); err != nil {
		return t, err
	}
	side := &t.before
	for _, part := range single {
		if part.SpecialToken == nil {
			side = &t.after
			texts++
			continue
		}
		token, ok := special[part.SpecialToken.ID]
		if !ok {
			return t, fmt.Errorf("%s: %q is not among its special_tokens", c.kind, part.SpecialToken.ID)
		}
		if *side = append(*side, token.IDs...); len(*side) > maxAround {
			return t, fmt.Errorf("%s: it puts more than the limit of %d tokens beside a text", c.kind, maxAround)
		}
	}
	if texts != 1 {
		return t, c.refuse("a template that does not hold the text exactly once")
	}
	return t, nil
}
