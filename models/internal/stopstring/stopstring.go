// Package stopstring ends a text that arrives in parts, at the first of some strings.
package stopstring

import "strings"

// Filter passes on a text up to its first stop string.
type Filter struct {
	Stops []string
	held  string // the longest end of the text that begins a stop string
}

// Add takes more of the text, and returns what is now sure to come before any stop string.
// After the last of a text, another may begin.
func (f *Filter) Add(more string, last bool) (text string, stopped bool) {
	text = f.held + more
	end := len(text)
	for _, stop := range f.Stops {
		if at := strings.Index(text, stop); at >= 0 {
			end, stopped = min(end, at), true
		}
	}
	if stopped || last {
		f.held = ""
		return text[:end], stopped
	}
	for _, stop := range f.Stops {
		for at := max(len(text)-len(stop)+1, 0); at < end; at++ {
			if strings.HasPrefix(stop, text[at:]) {
				end = at
			}
		}
	}
	f.held = text[end:]
	return text[:end], false
}
