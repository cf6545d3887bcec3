package engine

import (
	"context"
	"errors"
	"fmt"
	"io"
	"reflect"
	"slices"

	"github.com/reprise/reprise/backend"
	"github.com/reprise/reprise/engine/internal/archive"
	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/internal/atomicfile"
	"github.com/reprise/reprise/internal/exec"
	"github.com/reprise/reprise/internal/trace"
	"github.com/reprise/reprise/internal/tree"
	"github.com/reprise/reprise/tensor"
	"github.com/reprise/reprise/vkshaders"
)

// Export writes functions, and the values that their variables now have, to one
// file. After [LoadArchive], any program can call them, on any device, with none of
// their code. Functions that share a variable share it there too.
//
// The variables in named, which is a model or any struct or map of such, are
// stored under the names that nn.Variables gives them. Others that a function
// writes are named after its entry, as "train.LossScale" and "train.State.0" are,
// so that [Archive.Variables] has all that can change. The rest have no name.
// named may be nil, but not a model that the functions do not use.
//
// Export traces each function, but runs nothing and changes no variable. Calls
// in other goroutines wait while it writes. If it fails, a file that was at path stays.
func Export(ctx context.Context, path string, named any, entries ...Entry) error {
	if err := atomicfile.Check(path); err != nil {
		return err
	}
	if err := export(ctx, path, named, entries); err != nil {
		return fmt.Errorf("export %s: %w", path, err)
	}
	return nil
}

func export(ctx context.Context, path string, named any, entries []Entry) error {
	if len(entries) == 0 {
		return errors.New("there is nothing to export; pass a function's Entry")
	}
	variables, err := tree.Variables(named)
	if err != nil {
		return err
	}
	b, err := archive.NewBuilder(variables)
	if err != nil {
		return err
	}
	x := &exporter{Builder: b, named: make(map[*exec.Variable]bool), used: make(map[*exec.Variable]bool)}
	for _, v := range b.Named {
		x.named[v] = true
	}
	for _, entry := range entries {
		if len(entry.examples) == 0 {
			return fmt.Errorf("the entry %q has no example of an input", entry.name)
		}
		for i, add := range entry.examples {
			if err := add(ctx, x, entry); err != nil {
				return fmt.Errorf("entry %q, example %d: %w", entry.name, i, err)
			}
		}
	}
	used := func(n tree.Named) bool { return x.used[(*exec.Variable)(n.Variable)] }
	if len(variables) > 0 && !slices.ContainsFunc(variables, used) {
		return fmt.Errorf("no function uses %q or any other variable that is named; pass the model that they close over, not a copy", variables[0].Path)
	}
	return atomicfile.Write(path, func(w io.Writer) error { return b.Write(ctx, w) })
}

// exporter is a file that is being gathered.
type exporter struct {
	*archive.Builder
	named, used map[*exec.Variable]bool
	states      int // names that have been tried for written variables
}

func lossScaleName(function string) string { return function + ".LossScale" }

// note records the variables of a signature that has been added, and names those
// that it writes. Without a name, a program could not save one to resume from.
func (x *exporter) note(s *archive.Signature, passed []*exec.Variable, lossScale *exec.Variable) {
	for _, v := range passed {
		x.used[v] = true
	}
	written := make(map[*ir.Node]bool)
	for _, w := range s.Writes {
		written[w.Param] = true
	}
	for _, state := range s.State {
		v := state.Variable
		if x.used[v] = true; x.named[v] || !written[state.Param] {
			continue
		}
		var name string
		if v == lossScale {
			name = lossScaleName(s.Function)
		}
		for ; name == "" || x.Named[name] != nil; x.states++ {
			name = fmt.Sprintf("%s.State.%d", s.Function, x.states)
		}
		x.Named[name], x.named[v] = v, true
	}
}

// Entry is a function to [Export], and the signatures to export it for. Entries
// of one name make one function, with the signatures of them all.
type Entry struct {
	name              string
	training, kernels bool
	examples          []func(context.Context, *exporter, Entry) error
}

// Entry returns f under a name, for the signature of each example. No tensor's
// value is read, so [tensor.Full] will do for each; nor is that of a variable
// in an example stored.
func (f *Func[In, Out]) Entry(name string, examples ...In) Entry {
	e := Entry{name: name}
	for _, in := range examples {
		e.examples = append(e.examples, func(ctx context.Context, x *exporter, e Entry) error { return f.export(ctx, x, e, in) })
	}
	return e
}

// WithTraining returns the entry for scopes whose training flag is on, as
// [Func.Apply] may find it. A function that sets the flag itself needs none.
func (e Entry) WithTraining() Entry {
	e.training = true
	return e
}

// WithKernels returns the entry with the kernels that its function's device
// compiles for it, for [Archive.TrustKernels]. The CPU has none.
func (e Entry) WithKernels() Entry {
	e.kernels = true
	return e
}

// export adds one signature to a file.
func (f *Func[In, Out]) export(ctx context.Context, x *exporter, e Entry, in In) error {
	r, err := f.beginReady(ctx, &in)
	defer r.end()
	if err != nil {
		return err
	}
	defer f.f.engine.rt.Events.Flush()
	if e.training {
		r.training = trace.TrainingOn
	}
	p, err := f.f.trace(ctx, r, "it is being exported")
	if err != nil {
		return err
	}
	defer p.trace.Release()
	if p.trace.HasCollectives() {
		return errors.New("the function has collectives, which only the ranks of a job can run; export it from a single process, or export one without them")
	}
	s, err := signatureOf(p, in, r.signature.Variables)
	if err != nil {
		return err
	}
	s.Function, s.Training = e.name, e.training
	if s, err = x.Add(s); err != nil {
		return err
	}
	x.note(s, r.signature.Variables, (*exec.Variable)(f.LossScale()))
	if !e.kernels {
		return nil
	}
	// The kernels are those of the stored graph, which is what will be planned.
	r.fn = &Func[In, Out]{fn: replaying[In, Out]([]*archive.Signature{s}), f: f.f}
	return f.f.collectKernels(ctx, r, x.Builder)
}

// signatureOf returns the trace of an input as a file has it.
func signatureOf[In any](p *cachedPlan, in In, passed []*exec.Variable) (*archive.Signature, error) {
	inputs, variables, stream := p.trace.Parameters(passed)
	s := &archive.Signature{Stream: stream}
	params := make(map[int]*ir.Node)
	for _, v := range variables {
		params[v.Variable.ID()] = v.Old
		if v.ClosedOver {
			if slices.Contains(passed, v.Variable) {
				return nil, errors.New("it has a variable that the function also closes over; pass another of that shape")
			}
			s.State = append(s.State, archive.State{Param: v.Old, Variable: v.Variable})
		}
		if v.New != nil {
			s.Writes = append(s.Writes, archive.Write{Param: v.Old, Value: v.New})
		}
	}
	tensors := make([]*trace.Tensor, len(inputs))
	for i, n := range inputs {
		tensors[i] = trace.NewTensor(n, nil)
	}
	err := tree.Replace(tree.Mapper{Tensor: inTurn(tensors)}, &in)
	if err == nil {
		s.In, err = tree.ValueOf(tree.Root(&in), params)
	}
	if err != nil {
		return nil, fmt.Errorf("in the input, %w", err)
	}
	out := p.template
	if s.Out, err = tree.ValueOf(out, nil); err == nil {
		err = s.Out.Fill(reflect.New(out.Type()).Elem(), noTensor) // what this type cannot get back, none can
	}
	if err != nil {
		return nil, fmt.Errorf("in the result, %w", err)
	}
	return s, nil
}

func noTensor(*ir.Node) *tensor.Tensor { return nil }

// collectKernels compiles a request, and adds its kernels to a file.
func (f *function) collectKernels(ctx context.Context, r request, b *archive.Builder) error {
	carrier, ok := f.engine.rt.Device.(backend.Carrier)
	if !ok {
		return nil
	}
	p, err := f.trace(ctx, r, "its kernels are being exported")
	if err != nil {
		return err
	}
	defer p.trace.Release()
	if err := p.compile(ctx); err != nil {
		return err
	}
	b.Generator = vkshaders.Digest()
	return f.engine.rt.Use(func() error { return carrier.Collect(p.trace.Planned(), b.Kernels) })
}
