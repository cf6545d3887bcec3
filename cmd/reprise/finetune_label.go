package main

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"

	"github.com/reprise/reprise/models/finetune"
)

var (
	// missingLabel matches nothing, a spreadsheet's errors, and a missing number. "None" or "N/A" may well be a class.
	missingLabel = regexp.MustCompile(`^(|#N/A|#[A-Z/0]+[!?]|NaN|nan)$`)

	// wholeNumber matches what a column of numbers becomes once one of them is missing. "1,000" is not among those.
	wholeNumber = regexp.MustCompile(`^(-?\d+)[.,]00?$`)
)

func isMissingLabel(label string) bool { return missingLabel.MatchString(label) }

// tidyLabel undoes what programs do to a label.
func tidyLabel(label string) string {
	if strings.EqualFold(label, "true") || strings.EqualFold(label, "false") {
		return strings.ToLower(label)
	}
	return wholeNumber.ReplaceAllString(norm.NFC.String(strings.Join(strings.Fields(label), " ")), "$1")
}

// unifyLabels gives the labels that differ only in letter case or spaces their commonest
// spelling. It returns the first label that it changed in that way, and what it became.
func unifyLabels(examples []finetune.Labelled) (respelled []string) {
	uses := make(map[string]int)
	for i := range examples {
		examples[i].Label = tidyLabel(examples[i].Label)
		uses[examples[i].Label]++
	}
	chosen := make(map[string]string)
	// Of spellings that are as common, small letters win.
	for _, label := range slices.SortedFunc(maps.Keys(uses), func(a, b string) int { return cmp.Or(uses[a]-uses[b], cmp.Compare(a, b)) }) {
		chosen[strings.ToLower(label)] = label
	}
	for i, e := range examples {
		if examples[i].Label = chosen[strings.ToLower(e.Label)]; respelled == nil && examples[i].Label != e.Label {
			respelled = []string{e.Label, examples[i].Label}
		}
	}
	return respelled
}
