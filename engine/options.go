package engine

import (
	"errors"
	"fmt"

	"github.com/reprise/reprise/tensor"
)

// FuncOption is a setting of a compiled function. A wrong one is reported by
// the function's first call.
type FuncOption func(*funcOptions)

type funcOptions struct {
	name         string
	mode         Mode
	maxPlans     int
	maxBytes     int64
	compileLimit int
	warmUp       int
	budget       int64
	dynamic      []dynamicAxis
	strict       bool
	retrace      retracing
	borrow       bool
	piece        bool             // see trace.Piece
	lossScale    *tensor.Variable // under MixedPrecision
	err          error
}

type dynamicAxis struct {
	field string
	axis  int
}

// The defaults leave room for every shape that a well-behaved server sees, and
// stop one that never repeats a shape from compiling for ever.
var defaultFuncOptions = funcOptions{maxPlans: 64, maxBytes: 1 << 30, compileLimit: 256}

func atLeast[T int | int64](o *funcOptions, name string, n, least T) T {
	if n < least {
		o.err = errors.Join(o.err, fmt.Errorf("%s is %d; it must be at least %d", name, n, least))
	}
	return n
}

// Name sets what warnings and errors call the function. The default is the file
// and line of its Compile.
func Name(name string) FuncOption { return func(o *funcOptions) { o.name = name } }

// DefaultMode sets the function's mode, for calls whose context sets none.
func DefaultMode(m Mode) FuncOption {
	return func(o *funcOptions) {
		if o.mode = m; !m.valid() {
			o.err = errors.Join(o.err, fmt.Errorf("there is no %v", m))
		}
	}
}

// MaxPlans sets how many plans are kept; the least recently used goes first.
// The default is 64.
func MaxPlans(n int) FuncOption {
	return func(o *funcOptions) { o.maxPlans = atLeast(o, "MaxPlans", n, 1) }
}

// MaxPlanBytes is as MaxPlans, for the memory that the plans hold: their graphs,
// commands and folded constants. Temporaries are not theirs, but the engine's.
// The newest plan is always kept. The default is 1 GiB.
func MaxPlanBytes(n int64) FuncOption {
	return func(o *funcOptions) { o.maxBytes = atLeast(o, "MaxPlanBytes", n, 1) }
}

// CompileLimit sets how many plans are ever built, until a Reset. After that,
// new signatures run eagerly, with one warning, and the plans that exist go on
// replaying. The default is 256.
func CompileLimit(n int) FuncOption {
	return func(o *funcOptions) { o.compileLimit = atLeast(o, "CompileLimit", n, 0) }
}

// DynamicAxis says that the length of an axis of an input varies. Each length
// is still traced, and counts against MaxPlans; but its kernels take their
// sizes when they run, so it does not count against CompileLimit, and compiles
// no shader unless it is the first of its magnitude to be tuned (see [Tune]).
//
// The field is a path such as "Tokens" or "Text.IDs", or "" for the input itself. If the input
// is a map, it may be a key. It covers every tensor under that path.
func DynamicAxis(field string, axis int) FuncOption {
	return func(o *funcOptions) { o.dynamic = append(o.dynamic, dynamicAxis{field, axis}) }
}

// WarmUp runs the first n calls of each signature eagerly, so that a shape that
// is seen only once or twice is never compiled.
func WarmUp(n int) FuncOption {
	return func(o *funcOptions) { o.warmUp = atLeast(o, "WarmUp", n, 0) }
}

// Strict makes a second signature an error, until a Reset. Dynamic axes may
// still vary, and Prepare still adds signatures.
func Strict() FuncOption { return func(o *funcOptions) { o.strict = true } }

// TraceOnce traces each signature once. By default it is traced again at its
// 2nd, 4th, 8th … 256th call and at every 256th after that, and the call fails
// if the function no longer does what was compiled. This is for a function that
// depends on nothing but its input and its variables.
func TraceOnce() FuncOption { return func(o *funcOptions) { o.retrace = never } }

// Verify traces the function again on every call, rather than on some. It is
// slow, and meant for tests.
func Verify() FuncOption { return func(o *funcOptions) { o.retrace = always } }

// BorrowResults leaves each call's results where the plan wrote them, with no
// copy and no allocation on the device. They last until the function's next
// call; using one after that is an error.
func BorrowResults() FuncOption { return func(o *funcOptions) { o.borrow = true } }

// MemoryBudget limits the temporaries of each of the function's plans, which in
// training are chiefly its activations. The engine drops values and computes
// them again, the cheapest first, as far as it must. Results do not change. If
// no choice fits, the call fails with a [*BudgetError].
func MemoryBudget(bytes int64) FuncOption {
	return func(o *funcOptions) { o.budget = atLeast(o, "MemoryBudget", bytes, 1) }
}
