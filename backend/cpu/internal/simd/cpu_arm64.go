//go:build !noasm

package simd

// Go requires NEON of every arm64 processor.
func assembly() []*routines { return []*routines{routinesNEON()} }
