// Package plan describes a graph that is ready to run: kernels in order, and
// where each operand lives. A plan holds no addresses.
package plan

import (
	"fmt"
	"strings"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/kernel"
	"github.com/reprise/reprise/internal/event"
)

// Plan is a sequence of steps which, run in order, compute a graph's results
// and update its parameters. It is not changed once built.
type Plan struct {
	Params  []Param
	Results []int // the size of each, in bytes; it may be 0
	Steps   []Step

	// A plan that exchanges values with other ranks has pauses between its steps, in order.
	Pauses      []Pause
	Collectives []Collective

	// Arena is the size of each chunk of temporary memory. Nothing there
	// outlives a run, so all of a device's plans share one arena.
	Arena []int

	// Live is the most bytes of temporaries that are needed at one time: what
	// a perfect placement would make the arena.
	Live int

	// AtPeak is the largest of the temporaries that make up Live, largest first.
	AtPeak []Temporary

	// Generic asks for kernels that take sizes, strides and constants when
	// they run, so that plans which differ only in those share their code.
	Generic bool

	// Unfused says that each op has its own kernel, as in eager mode. Such a plan is
	// not worth tuning.
	Unfused bool

	// The graph's own parameters and results come first. These say what the
	// rest are, and are for whoever runs the plan, not for the backend.
	Constants []ir.Stored
	Checks    []Check
}

// Temporary is a value in the arena.
type Temporary struct {
	Bytes       int
	First, Last int      // the steps that use it
	Site        *ir.Site // nil if it is unknown
}

// Check is a result that holds one Int64: an index that is outside [0, Limit)
// if any of those checked was.
type Check struct {
	Limit int
	Site  *ir.Site
}

// Param is a buffer that exists before a run: an input, a constant or a
// variable. Two may be the same buffer, unless one is written.
type Param struct {
	Bytes   int // may be 0
	Written bool
}

// Step is one kernel, and the place of each of its operands.
type Step struct {
	Kernel   *kernel.Kernel
	Operands []Place
	Scratch  Place // in the arena, if Target.Scratch asked for any

	// Sites is the user's ops that the kernel does, as far as they are known.
	Sites []*ir.Site
}

// Event returns the event of a run of the step, but for its times.
func (s *Step) Event() event.Event {
	ops := make([]string, len(s.Sites))
	for i, site := range s.Sites {
		ops[i] = site.String()
	}
	return event.Event{Kind: event.Kernel, Name: s.Kernel.Name(), Detail: strings.Join(ops, "; "), FLOPs: s.Kernel.FLOPs(), Bytes: s.Kernel.Traffic()}
}

// Space is a kind of memory.
type Space uint8

// The spaces. A Place's Index counts within the plan's field of the same name.
const (
	Params Space = iota
	Results
	Arena
)

// Place is a range of bytes. Outside the arena it is a whole buffer; inside,
// Offset is a multiple of the target's Align.
type Place struct {
	Space         Space
	Index         int
	Offset, Bytes int
}

// Target is what the planner must know of a device.
type Target struct {
	MaxOperands int // of one kernel; at least 4
	MaxValues   int // of one kernel, beyond which fusion stops
	MaxRow      int // the longest K over which a Reduce kernel may make several passes
	Align       int // of offsets in the arena; a power of two, at least 8
	MaxChunk    int // the most bytes in a chunk of the arena, unless one temporary is larger

	// Overlap is how many steps apart two may be and still gain from being
	// independent. Where the arena has room, such steps do not reuse memory.
	Overlap int

	// IntegerMatMul says that a matmul with quantised weights is faster if its other
	// operand is rounded to blocks of bytes, and HalfMatMul that a large one of floats
	// is faster in Float16.
	IntegerMatMul, HalfMatMul bool

	// MinRoundedK is the shortest K for which IntegerMatMul gains with up to ir.FewRows rows.
	// A smaller layer takes less time than the kernel that would round its input.
	MinRoundedK int

	// TwoTermRows is the most rows for which such a matmul is faster even with two
	// terms for each activation.
	TwoTermRows int

	// Attention reports whether the device has kernels for attention of this
	// size, forward and backward. The spec's views are not set. If not, or if
	// it is nil, the planner uses the definition in primitives.
	Attention func(*kernel.AttentionSpec) bool

	// Convolves reports whether the device has an algorithm of its own for such a
	// convolution. If not, or if it is nil, the convolution stays a matmul by windows.
	Convolves func(ir.Convolution) bool

	// Composite reports whether the device has a kernel for a CumProd, a ScatterLast or a
	// Fourier. If not, or if it is nil, the op stays its definition in primitives.
	Composite func(*ir.Node) bool

	// Scratch returns the bytes of working memory that a kernel needs while it
	// runs. It may be nil.
	Scratch func(k *kernel.Kernel, generic bool) int
}

// FirstWrite returns the index of the first step that writes a parameter, or
// len(p.Steps) if none does. A run that stops before it has changed nothing.
func (p *Plan) FirstWrite() int {
	for i, s := range p.Steps {
		for j, at := range s.Operands {
			if at.Space == Params && p.Params[at.Index].Written && s.Kernel.Operands[j].Write {
				return i
			}
		}
	}
	return len(p.Steps)
}

// ArenaBytes returns the size of all the arena's chunks.
func (p *Plan) ArenaBytes() int {
	total := 0
	for _, size := range p.Arena {
		total += size
	}
	return total
}

func (p Place) String() string {
	if p.Space == Arena {
		return fmt.Sprintf("arena%d[%d:%d]", p.Index, p.Offset, p.Offset+p.Bytes)
	}
	return fmt.Sprintf("%s%d", [...]string{"param", "result"}[p.Space], p.Index)
}

// String prints every step: its places, then its kernel.
func (p *Plan) String() string {
	var b strings.Builder
	for i, s := range p.Steps {
		fmt.Fprintf(&b, "step %d %v\n%v\n", i, s.Operands, s.Kernel)
	}
	return b.String()
}
