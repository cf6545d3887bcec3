//go:build !unix

package simd

import "testing"

// fenced returns n bytes. Only on Unix does a stray access after them fault.
func fenced(_ testing.TB, n int) []byte { return make([]byte, n) }
