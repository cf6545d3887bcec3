//go:build noasm || !(amd64 || arm64)

package simd

func assembly() []*routines { return nil }

func integerAssembly() []*integerSet { return nil }
