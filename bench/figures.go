package main

import (
	"fmt"
	"strconv"
)

// figure writes x with three digits, or all those of its whole part.
func figure(x float64) string {
	decimals := 0
	for limit := 99.95; x < limit && decimals < 4; limit /= 10 {
		decimals++
	}
	return strconv.FormatFloat(x, 'f', decimals, 64)
}

// scaled writes x in the largest unit that it is at least one of. Each is step times the one before.
func scaled(x, step float64, units ...string) string {
	for ; x >= step && len(units) > 1; units = units[1:] {
		x /= step
	}
	return figure(x) + " " + units[0]
}

func duration(seconds float64) string { return scaled(seconds*1e6, 1000, "µs", "ms", "s") }

func size(bytes int64) string {
	if bytes < 1024 {
		return fmt.Sprintf("%d B", bytes)
	}
	return scaled(float64(bytes)/1024, 1024, "KiB", "MiB", "GiB")
}

func ratio(x float64, of string) string { return optional("%.2f× "+of, x) }

// optional formats x, or gives nothing for 0.
func optional(format string, x float64) string {
	if x == 0 {
		return ""
	}
	return fmt.Sprintf(format, x)
}
