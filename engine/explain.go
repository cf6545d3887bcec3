package engine

import (
	"context"
	"runtime"
	"slices"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/plan"
)

// Op is a call of an op in a program. Those inside packages tensor and nn are
// known by the call that the program made.
type Op struct {
	Name     string // such as "MatMul" or "Linear.Forward"
	Position string // the file and line, such as "model.go:18", and any name from Scope.Named; it may be empty
	Gradient bool   // this is the op's backward pass
}

// String returns the op as in "model.go:18: gradient of MatMul".
func (o Op) String() string {
	return (&ir.Site{Op: o.Name, Place: o.Position, Gradient: o.Gradient}).String()
}

func opAt(s *ir.Site) Op {
	if s == nil {
		return Op{}
	}
	return Op{Name: s.Op, Position: s.Position(), Gradient: s.Gradient}
}

// Explanation says what a function does on its device, for one signature.
type Explanation struct {
	Function  string
	Signature string
	Kernels   []KernelInfo // in the order that they run

	// The memory of a call, in bytes.
	Inputs, Results int64
	Variables       int64 // those that it uses, and its constants
	Arena           int64 // temporaries, as they are placed
	LargestLive     int64 // the most of them that is needed at one time

	// AtPeak has the ten largest temporaries of that time, the largest first.
	AtPeak []Temporary
}

// KernelInfo describes a kernel of a plan.
type KernelInfo struct {
	Name         string // its kind and sizes, as in an [Event]
	Ops          []Op   // all that were fused into it; an op may be spread over several kernels
	FLOPs, Bytes int64  // as in an Event
	Reads        []int  // the earlier kernels whose results it reads
}

// Temporary is a value that passes between a plan's kernels.
type Temporary struct {
	Op          Op // that made it; zero for a kernel's working memory
	Bytes       int64
	First, Last int // the kernels between which it is kept
}

// Explain describes the plan for an input's signature. As with [Func.Prepare],
// no tensor's value is read and nothing runs. If the function has no such plan,
// one is built and dropped, and counts against no limit.
func (f *Func[In, Out]) Explain(ctx context.Context, in In) (*Explanation, error) {
	defer runtime.KeepAlive(f)
	r, err := f.beginReady(ctx, &in)
	defer r.end()
	if err != nil {
		return nil, err
	}
	return f.f.explain(ctx, r)
}

func (f *function) explain(ctx context.Context, r request) (_ *Explanation, err error) {
	defer f.engine.rt.Events.Flush()
	f.mu.Lock()
	p := f.find(r)
	f.mu.Unlock()
	if p == nil {
		if p, err = f.trace(ctx, r, "Explain"); err != nil {
			return nil, err
		}
	}
	defer p.trace.Release()
	if err := p.compile(ctx); err != nil {
		return nil, err
	}
	built := p.trace.Planned()
	x := memoryOf(built, len(r.signature.Tensors))
	x.Function, x.Signature, x.Kernels = f.options.name, summary(describeInput(r)), kernelsOf(built)
	return x, nil
}

// memoryOf explains the memory of a plan whose first parameters are inputs.
func memoryOf(p *plan.Plan, inputs int) *Explanation {
	x := &Explanation{Arena: int64(p.ArenaBytes()), LargestLive: int64(p.Live)}
	for i, param := range p.Params {
		if i < inputs {
			x.Inputs += int64(param.Bytes)
		} else {
			x.Variables += int64(param.Bytes)
		}
	}
	for _, bytes := range p.Results {
		x.Results += int64(bytes)
	}
	for _, t := range p.AtPeak {
		x.AtPeak = append(x.AtPeak, Temporary{Op: opAt(t.Site), Bytes: int64(t.Bytes), First: t.First, Last: t.Last})
	}
	return x
}

func kernelsOf(p *plan.Plan) []KernelInfo {
	kernels := make([]KernelInfo, len(p.Steps))
	writer := make(map[plan.Place]int) // the last so far
	for i, step := range p.Steps {
		k := KernelInfo{Name: step.Kernel.Name(), FLOPs: step.Kernel.FLOPs(), Bytes: step.Kernel.Traffic()}
		for _, site := range step.Sites {
			k.Ops = append(k.Ops, opAt(site))
		}
		for j, place := range step.Operands {
			if from, ok := writer[place]; ok && step.Kernel.Operands[j].Read {
				k.Reads = append(k.Reads, from)
			}
			if step.Kernel.Operands[j].Write {
				writer[place] = i
			}
		}
		slices.Sort(k.Reads)
		k.Reads = slices.Compact(k.Reads)
		kernels[i] = k
	}
	return kernels
}
