package vision

import (
	"cmp"
	"encoding/json"
	"fmt"
	"image"
)

// maxSide limits each side of the pictures that a model takes.
const maxSide = 4096

// extent is a size in a model's settings: a number, a list of a height and a width, or an
// object with those or with the shortest edge.
type extent struct {
	image.Point       // zero if the text has another form
	number, edge bool // it was a lone number; it was the shortest edge
	text         string
}

func square(side int) extent {
	return extent{Point: image.Pt(side, side), number: true, text: fmt.Sprint(side)}
}

func (e *extent) UnmarshalJSON(text []byte) error {
	var (
		side   int
		pair   []int
		fields map[string]*int
	)
	switch {
	case string(text) == "null":
		return nil
	case json.Unmarshal(text, &side) == nil:
		*e = square(side)
	case json.Unmarshal(text, &pair) == nil && len(pair) == 2:
		*e = extent{Point: image.Pt(pair[1], pair[0])}
	case json.Unmarshal(text, &fields) == nil:
		*e = extentOf(fields)
	default:
		*e = extent{} // for check to refuse by its key
	}
	e.text = string(text)
	return nil
}

func extentOf(fields map[string]*int) extent {
	given := make(map[string]int)
	for key, value := range fields {
		if value != nil {
			given[key] = *value
		}
	}
	switch side := given["shortest_edge"]; len(given) {
	case 1:
		return extent{Point: image.Pt(side, side), edge: true}
	case 2:
		return extent{Point: image.Pt(given["width"], given["height"])}
	}
	return extent{}
}

// check fails unless each side is from 1 to the limit's.
func (e extent) check(file, key string, limit image.Point) error {
	if e.X < 1 || e.Y < 1 || e.X > limit.X || e.Y > limit.Y {
		return fmt.Errorf("%s: %s is %.200s, and must be a side, or a height and a width, from 1×1 to %s", file, key, cmp.Or(e.text, "not given"), spell(limit))
	}
	return nil
}

// spell writes a size as the width by the height.
func spell(size image.Point) string { return fmt.Sprintf("%d×%d", size.X, size.Y) }
