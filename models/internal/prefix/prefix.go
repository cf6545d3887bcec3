// Package prefix compares the starts of sequences.
package prefix

// Shared returns the length of the start that a and b have in common.
func Shared[T comparable](a, b []T) (n int) {
	for n < min(len(a), len(b)) && a[n] == b[n] {
		n++
	}
	return n
}
