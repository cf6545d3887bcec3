package engine

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"reflect"
	"slices"
	"strings"

	"github.com/reprise/reprise/backend"
	"github.com/reprise/reprise/engine/internal/archive"
	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/inspect"
	"github.com/reprise/reprise/internal/atomicfile"
	"github.com/reprise/reprise/internal/trace"
	"github.com/reprise/reprise/internal/tree"
	"github.com/reprise/reprise/tensor"
	"github.com/reprise/reprise/vkshaders"
)

// Archive is the functions and variables of a file that [Export] wrote. Like
// any variables, its own belong to the first engine that uses them; for another
// engine, load the file again.
type Archive struct {
	path string
	file *archive.File
}

// LoadArchive reads a file that [Export] wrote, and verifies its checksum and its
// graphs. It does not keep the file open.
func LoadArchive(path string) (*Archive, error) {
	file, err := atomicfile.Open(path)
	if err != nil {
		return nil, err
	}
	return load(path, file)
}

// LoadArchiveFS is as [LoadArchive], for a file in a file system such as an embed.FS.
func LoadArchiveFS(fsys fs.FS, path string) (*Archive, error) {
	file, err := fsys.Open(path)
	if err != nil {
		return nil, err
	}
	return load(path, file)
}

// InspectArchive describes a file that [Export] wrote: its variables, and the inputs and outputs of
// each signature. It reads only the header, so unlike [LoadArchive] it does not verify the checksum.
func InspectArchive(path string) (*inspect.Report, error) {
	file, err := atomicfile.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	r, err := archive.Inspect(file, info.Size())
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return r, nil
}

func load(path string, file fs.File) (*Archive, error) {
	defer file.Close()
	a := &Archive{path: path}
	info, err := file.Stat()
	switch {
	case err != nil:
	case !info.Mode().IsRegular():
		err = errors.New("it is not a regular file")
	default:
		a.file, err = archive.Read(file, info.Size())
	}
	if err != nil {
		return nil, fmt.Errorf("load %s: %w", path, err)
	}
	return a, nil
}

// String lists the functions, with a line for each signature, for people to read.
func (a *Archive) String() string {
	var lines []string
	for _, s := range a.file.Signatures {
		lines = append(lines, fmt.Sprintf("%.100q: %v", s.Function, s))
	}
	return strings.Join(lines, "\n")
}

// Variables returns the variables that have names, as do all that a function
// writes. They are the ones that the imported functions use. The map is the
// caller's, and serves wherever a model does, as in weights.Save and [Export].
func (a *Archive) Variables() map[string]*tensor.Variable {
	variables := make(map[string]*tensor.Variable, len(a.file.Named))
	for name, v := range a.file.Named {
		variables[name] = (*tensor.Variable)(v)
	}
	return variables
}

// TrustKernels lets an engine use the kernels that the file carries, in place of
// generating and tuning its own. It ignores those of another device, driver or
// Reprise. Kernels are code that the driver runs, and cannot be verified: trust
// the file as you would a program.
func (a *Archive) TrustKernels(e *Engine) {
	if carrier, ok := e.rt.Device.(backend.Carrier); ok && len(a.file.Kernels) > 0 && a.file.Generator == vkshaders.Digest() {
		_ = e.rt.Use(func() error { // a closed engine has no use for them
			carrier.Seed(a.file.Kernels)
			return nil
		})
	}
}

// Import is as [Compile], for a function in an archive. In and Out need not be
// the types that it was exported with, but must have the same fields, by name.
//
// An input that fits none of the exported signatures is an error that lists
// them. So is a gradient through the function, since a file has no gradient
// rules; a training step that took its gradients before it was exported works.
//
// A function keeps the precision that it was exported with, so [MixedPrecision]
// is an error. [Func.LossScale] is the archive's variable "NAME.LossScale", if any.
func Import[In, Out any](e *Engine, a *Archive, name string, opts ...FuncOption) (*Func[In, Out], error) {
	var signatures []*archive.Signature
	var names []string
	for _, s := range a.file.Signatures {
		if names = append(names, s.Function); s.Function == name {
			signatures = append(signatures, s)
		}
	}
	if signatures == nil {
		slices.Sort(names)
		return nil, fmt.Errorf("%s has no function %q; it has %.100q", a.path, name, slices.Compact(names))
	}
	var given funcOptions
	for _, opt := range opts {
		opt(&given)
	}
	if given.lossScale != nil {
		return nil, fmt.Errorf("%s: function %s: its precision was fixed when it was exported; give MixedPrecision to Compile, not to Import", a.path, name)
	}
	stored := func(o *funcOptions) { o.lossScale = (*tensor.Variable)(a.file.Named[lossScaleName(name)]) }
	var first error
	for _, s := range signatures {
		err := admits[In, Out](s)
		if err == nil {
			return Compile(e, replaying[In, Out](signatures), append([]FuncOption{Name(name), TraceOnce(), stored}, opts...)...), nil
		}
		first = cmp.Or(first, err)
	}
	return nil, fmt.Errorf("%s: function %s: %w", a.path, name, first)
}

// admits says why no call with these types can have a signature, if none can.
func admits[In, Out any](s *archive.Signature) error {
	if err := s.In.Admits(reflect.TypeFor[In]()); err != nil {
		return fmt.Errorf("in the input, %w", err)
	}
	if err := s.Out.Fill(tree.Root(new(Out)), noTensor); err != nil {
		return fmt.Errorf("in the result, %w", err)
	}
	return nil
}

// replaying returns a function that records the graph for its input's signature.
func replaying[In, Out any](signatures []*archive.Signature) func(*tensor.Scope, In) Out {
	name := signatures[0].Function
	return func(scope *tensor.Scope, in In) (out Out) {
		given, err := tree.ValueOf(tree.Root(&in), make(map[int]*ir.Node))
		trace.Must(name, err)
		s, err := fitting(signatures, &archive.Signature{In: given, Training: scope.Training()})
		trace.Must(name, err)
		if err := s.Out.Fill(tree.Root(&out), s.Replay((*trace.Scope)(scope), &given)); err != nil {
			trace.Failf(name, "in the result, %w", err)
		}
		return out
	}
}

// fitting returns the signature that has a call's input and training flag.
func fitting(signatures []*archive.Signature, call *archive.Signature) (*archive.Signature, error) {
	var nearest error
	best := -1
	for _, s := range signatures {
		matched, err := s.In.Match(&call.In)
		if err == nil && s.Training == call.Training {
			return s, nil
		}
		if matched > best {
			best, nearest = matched, cmp.Or(err, otherFlag(call.Training))
		}
	}
	var list strings.Builder
	for _, s := range signatures {
		fmt.Fprintf(&list, "\n\t%v", s)
	}
	return nil, fmt.Errorf("the input fits no exported signature: %w; the function was exported for:%s", nearest, &list)
}

// otherFlag is the error for an input that was exported, but with the other training flag.
func otherFlag(training bool) error {
	if training {
		return errors.New("the scope's training flag is true (apply it in s.WithTraining(false), or export it with Entry.WithTraining)")
	}
	return errors.New("the scope's training flag is false (apply it in s.WithTraining(true), or export it without Entry.WithTraining too)")
}
