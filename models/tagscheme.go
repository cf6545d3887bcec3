package models

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
)

// A tagScheme has the meaning of each of a model's labels, but for the one of words that are in no entity.
type tagScheme map[string]tagMeaning

type tagMeaning struct {
	kind         string
	begins, ends bool // its word is an entity's first, or its last
}

// tagForms are the ways to write a word's place in an entity, in the BIO, BIOES, BMES and BILOU schemes: B-PER, PER-B and B.
var tagForms = []*regexp.Regexp{
	regexp.MustCompile(`(?i)^(?P<place>[BIMELSU])[-_](?P<kind>.+)$`),
	regexp.MustCompile(`(?i)^(?P<kind>.+)[-_](?P<place>[BIMELSU])$`),
	regexp.MustCompile(`(?i)^(?P<place>[BIMELSU])(?P<kind>)$`),
}

// onlyKind is the label of entities whose model tells only where they are.
const onlyKind = "ENTITY"

// readTagScheme goes by all the labels, since one alone may mislead: E-MAIL is a kind, and so is the part of speech S.
// A form counts only if a B or an I is in it. All labels must be in a rare form, but the usual one may have others, such as PAD, beside it.
func readTagScheme(labels []string) tagScheme {
	labels = slices.DeleteFunc(slices.Clone(labels), func(label string) bool { return strings.EqualFold(label, "O") })
	scheme := make(tagScheme)
	for i, form := range tagForms {
		placed := false
		for _, label := range labels {
			if parts := form.FindStringSubmatch(label); parts != nil {
				place, kind := strings.ToUpper(parts[form.SubexpIndex("place")]), cmp.Or(parts[form.SubexpIndex("kind")], onlyKind)
				scheme[label] = tagMeaning{kind, strings.Contains("BSU", place), strings.Contains("ELSU", place)} //nolint:gocritic // place is one letter
				placed = placed || place == "B" || place == "I"
			}
		}
		if placed && (i == 0 || len(scheme) == len(labels)) {
			break
		}
		clear(scheme)
	}
	for _, label := range labels {
		if _, known := scheme[label]; !known {
			scheme[label] = tagMeaning{kind: label}
		}
	}
	return scheme
}
