package simd

func assembly() []*routines { return nil }
