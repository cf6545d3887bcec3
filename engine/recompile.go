package engine

import (
	"fmt"
	"slices"
	"strings"

	"github.com/reprise/reprise/internal/tree"
)

const (
	maxEarlier = 64 // signatures that a new one is compared with
	maxShown   = 3  // differences that are spelt out
)

// remember notes a signature that has been admitted. The function is locked.
func (f *function) remember(fields []tree.Field) {
	f.forget(fields)
	f.earlier = append(f.earlier[max(0, len(f.earlier)+1-maxEarlier):], fields)
}

func (f *function) forget(fields []tree.Field) {
	f.earlier = slices.DeleteFunc(f.earlier, func(old []tree.Field) bool { return slices.EqualFunc(old, fields, sameField) })
}

func sameField(a, b tree.Field) bool { return a.Path == b.Path && a.Text == b.Text }

// earlierFamilies returns the earlier signatures without their dynamic axes.
func (f *function) earlierFamilies() [][]tree.Field {
	families := make([][]tree.Field, len(f.earlier))
	for i, fields := range f.earlier {
		families[i], _ = f.family(fields) // it did not fail when it was admitted
	}
	return families
}

// cause says why no plan serves a signature. The function is locked.
func (f *function) cause(fields []tree.Field) string {
	if len(f.earlier) == 0 {
		text := summary(fields)
		if strings.HasPrefix(text, "of length ") { // the input itself is a slice or a map
			text = "an input " + text
		}
		return "the first signature is " + text
	}
	if changed := differences(nearest(f.earlier, fields), fields); changed != "" {
		return changed
	}
	for _, element := range f.plans {
		if slices.EqualFunc(element.Value.(*cacheEntry).fields, fields, sameField) {
			return "a variable that the function closes over is passed in another place, or not at all"
		}
	}
	return "the plan for this signature was evicted"
}

// nearest returns the signature with the fewest differences from another: the
// last, if several have as few.
func nearest(signatures [][]tree.Field, to []tree.Field) []tree.Field {
	var best []tree.Field
	fewest := -1
	for _, s := range signatures {
		n := 0
		for _, c := range changes(s, to) {
			n += c.fields
		}
		if fewest < 0 || n <= fewest {
			best, fewest = s, n
		}
	}
	return best
}

// differences says how two signatures differ, or is empty.
func differences(was, now []tree.Field) string {
	all := changes(was, now)
	var parts []string
	for _, c := range all[:min(len(all), maxShown)] {
		parts = append(parts, fmt.Sprintf("%s was %s and is now %s", tree.Subject(c.path), c.was, c.now))
	}
	if len(all) > maxShown {
		parts = append(parts, fmt.Sprintf("%d more changed", len(all)-maxShown))
	}
	return strings.Join(parts, "; ")
}

// change is a difference between two signatures.
type change struct {
	path, was, now string
	fields         int // that it covers
}

// changes lists the fields that differ. A signature lists its fields depth first,
// so where one has a nil, all that the other has in its place is one change.
func changes(was, now []tree.Field) []change {
	var all []change
	for len(was) > 0 || len(now) > 0 {
		switch {
		case len(was) > 0 && len(now) > 0 && was[0].Path == now[0].Path && (was[0].Text == "nil") == (now[0].Text == "nil"):
			if was[0].Text != now[0].Text {
				all = append(all, change{now[0].Path, was[0].Text, now[0].Text, 1})
			}
			was, now = was[1:], now[1:]
		case fills(now, was):
			text, count := at(was[0].Path, now)
			all = append(all, change{was[0].Path, "nil", text, count})
			was, now = was[1:], now[count:]
		case fills(was, now):
			text, count := at(now[0].Path, was)
			all = append(all, change{now[0].Path, text, "nil", count})
			was, now = was[count:], now[1:]
		case len(was) > len(now):
			all, was = append(all, change{was[0].Path, was[0].Text, "absent", 1}), was[1:]
		default:
			all, now = append(all, change{now[0].Path, "absent", now[0].Text, 1}), now[1:]
		}
	}
	return all
}

// fills reports whether one signature goes on with what the other has as nil.
func fills(full, empty []tree.Field) bool {
	return len(full) > 0 && len(empty) > 0 && empty[0].Text == "nil" && under(full[0].Path, empty[0].Path)
}

// at describes what some fields start with, which is in a path, and counts its fields.
func at(path string, fields []tree.Field) (text string, count int) {
	for count < len(fields) && under(fields[count].Path, path) {
		count++
	}
	if fields[0].Path == path {
		return fields[0].Text, count
	}
	return "not nil", count
}
