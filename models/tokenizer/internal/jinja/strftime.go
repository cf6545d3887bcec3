package jinja

import (
	"fmt"
	"regexp"
	"time"
)

var timeField = regexp.MustCompile(`(?s)%(-?)(.?)|\x00`)

// timeLayouts has Go's layout for each of C's directives that is not one number.
// Python's datetime.now has no zone.
var timeLayouts = map[string]string{
	"a": "Mon", "A": "Monday", "b": "Jan", "h": "Jan", "B": "January", "p": "PM", "c": time.ANSIC,
	"D": "01/02/06", "x": "01/02/06", "F": time.DateOnly, "T": time.TimeOnly, "X": time.TimeOnly, "R": "15:04",
	"z": "", "Z": "", "%": "%", "n": "\n", "t": "\t",
}

// strftimeNow formats the time as glibc does in the C locale.
func strftimeNow(r *renderer, a arguments) Value {
	now := r.now
	numbers := map[string]struct {
		padded string
		value  int
	}{
		"Y": {"%d", now.Year()}, "y": {"%02d", now.Year() % 100}, "m": {"%02d", int(now.Month())},
		"d": {"%02d", now.Day()}, "e": {"%2d", now.Day()}, "j": {"%03d", now.YearDay()},
		"H": {"%02d", now.Hour()}, "I": {"%02d", (now.Hour()+11)%12 + 1}, "M": {"%02d", now.Minute()}, "S": {"%02d", now.Second()},
		"w": {"%d", int(now.Weekday())}, "u": {"%d", int(now.Weekday()+6)%7 + 1},
	}
	return r.substitute(asText(a.bind("format", required{})[0]), timeField, func(match Text, groups []string) Text {
		unpadded := groups[1] == "-"
		if n, ok := numbers[groups[2]]; ok && unpadded {
			return plain(fmt.Sprint(n.value))
		} else if ok {
			return plain(fmt.Sprintf(n.padded, n.value))
		} else if layout, ok := timeLayouts[groups[2]]; ok && !unpadded {
			return plain(now.Format(layout))
		}
		panic(unsupported("%q in strftime_now", match.s))
	})
}
