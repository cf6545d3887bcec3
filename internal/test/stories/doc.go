// Package stories has only tests. Each is a small program of a kind that the
// examples lack, written against the public API alone, and must learn its task.
package stories
