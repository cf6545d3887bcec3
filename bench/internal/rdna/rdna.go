// Package rdna counts what a shader does on AMD's RDNA GPUs, from its assembly.
//
// It interprets the first wave of the first workgroup, so every loop makes its
// real trips. Only the integer arithmetic that can decide a branch is computed;
// all other results are unknown. Every word of a storage buffer reads as a large
// positive number, so that masks are true and lengths reach their limits.
package rdna

import (
	"errors"
	"math/bits"
	"slices"
)

// A Shader is a compute shader as RADV compiled it, with the arguments of one dispatch.
type Shader struct {
	Assembly string
	Lanes    int      // of a wave: 32 or 64
	Size     int      // the invocations of a workgroup
	Storage  []int    // the bytes of each storage buffer; the uniform buffer follows them
	Uniform  []uint32 // that buffer's contents
	Large    int      // Fetched leaves out buffers of fewer bytes
}

// Counts is what one wave executes. Bytes and MACs (multiply-adds) are one lane's.
type Counts struct {
	Ops     int // vector instructions, but for WMMAs; a dual-issued pair is two
	MainOps int // those from the first global load to the last MAC
	MACs    int // of FMAs, dot products and WMMAs
	WMMAs   int

	SharedReads int // instructions
	SharedBytes int // read and written
	Barriers    int

	Loads     int // vector instructions that read global memory
	LoadBytes int
	Fetched   int // the bytes that those read, over all active lanes
	Rounds    int // the longest chain of loads, each issued after the wait for another
	Cover     int // the MACs between the median load and the wait for it

	// Guesses is the number of branches whose condition was unknown. They are
	// not taken, so code under a condition on data is counted.
	Guesses int
}

// maxSteps is many times what a wave runs in the largest kernel that is measured.
const maxSteps = 20 << 20

// A load is one that has not been waited for.
type load struct{ round, macs int }

// A tally keeps the counts as a wave runs.
type tally struct {
	Counts
	pending   []load // oldest first, which is the order in which they return
	arrived   int    // the latest round that has been waited for
	covers    []int
	firstLoad int // Ops, when it was issued
}

// Count runs the shader's first wave.
func Count(s Shader) (Counts, error) {
	code, err := parse(s.Assembly)
	if err != nil {
		return Counts{}, err
	}
	w := newWave(s)
	for range maxSteps {
		if w.next >= len(code) || code[w.next].name == "s_setpc_b64" {
			return Counts{}, errors.New("the assembly has no end, or a jump that cannot be followed")
		}
		in := &code[w.next]
		if in.name == "s_endpgm" {
			if slices.Sort(w.covers); len(w.covers) > 0 {
				w.Cover = w.covers[len(w.covers)/2]
			}
			return w.Counts, nil
		}
		w.next++
		w.charge(in)
		in.run(w, in)
	}
	return Counts{}, errors.New("a loop does not end, perhaps because its trips depend on data")
}

func (w *wave) charge(in *instruction) {
	c := in.cost
	switch {
	case c.matrix:
		w.WMMAs++
		c.macs = matrixMACs / w.Lanes
	case c.op:
		w.Ops++
	case c.barrier:
		w.Barriers++
	case c.sharedRead:
		w.SharedReads++
	case c.loadBytes > 0:
		if w.Loads == 0 {
			w.firstLoad = w.Ops
		}
		w.Loads++
		w.LoadBytes += c.loadBytes
		if !w.isSmall(in.operands[2]) {
			w.Fetched += c.loadBytes * bits.OnesCount64(w.active())
		}
		w.Rounds = w.arrived + 1
		w.pending = append(w.pending, load{w.Rounds, w.MACs})
	}
	w.SharedBytes += c.sharedBytes
	if c.macs > 0 {
		w.MACs += c.macs
		w.MainOps = w.Ops - w.firstLoad
	}
}

// await waits until at most n loads are pending.
func (t *tally) await(n int) {
	for ; len(t.pending) > n; t.pending = t.pending[1:] {
		t.arrived = t.pending[0].round
		t.covers = append(t.covers, t.MACs-t.pending[0].macs)
	}
}
