//go:build !noasm

package simd

import "golang.org/x/sys/cpu"

func assembly() []*routines {
	x := &cpu.X86
	switch {
	case !x.HasAVX2 || !x.HasFMA: // every processor with these has F16C too
		return nil
	case x.HasAVX512F && x.HasAVX512BW && x.HasAVX512DQ && x.HasAVX512VL && x.HasBMI2:
		return []*routines{routinesAVX512(), routinesAVX2()}
	}
	return []*routines{routinesAVX2()}
}

func integerAssembly() (sets []*integerSet) {
	for _, r := range assembly() {
		vnni, with, without := cpu.X86.HasAVXVNNI, routinesAVXVNNI, routinesAVX2Int
		if r.name == "avx512" {
			vnni, with, without = cpu.X86.HasAVX512VNNI, routinesAVX512VNNI, routinesAVX512Int
		}
		if vnni {
			sets = append(sets, with())
		}
		sets = append(sets, without())
	}
	return sets
}
