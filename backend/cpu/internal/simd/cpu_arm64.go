//go:build !noasm

package simd

import "golang.org/x/sys/cpu"

// Go requires NEON of every arm64 processor.
func assembly() []*routines { return []*routines{routinesNEON()} }

func integerAssembly() []*integerSet {
	if !cpu.ARM64.HasASIMDDP {
		return nil
	}
	return []*integerSet{routinesSDOT()}
}
