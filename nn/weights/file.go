package weights

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/internal/exec"
	"github.com/reprise/reprise/internal/trace"
	"github.com/reprise/reprise/tensor"
)

// File is a set of named tensors, in one safetensors file or in several shards.
// It is safe for many goroutines.
type File struct {
	path     string
	homes    map[string]*shard
	metadata map[string]string

	mu     sync.RWMutex
	shards []*shard // nil once closed
}

// Info describes a tensor in a file.
type Info struct {
	DType tensor.DType
	Shape []int
}

// Open reads and checks the headers of a safetensors file, of the shards in an
// index whose name ends in ".json", or of whichever of those a folder has.
func Open(path string) (*File, error) {
	stat, err := os.Stat(path)
	if err == nil && stat.IsDir() {
		path, err = weightsIn(path)
	}
	if err != nil {
		return nil, err
	}
	f := &File{path: path, homes: make(map[string]*shard), metadata: make(map[string]string)}
	if hasSuffix(path, ".json") {
		err = f.addIndex(path)
	} else {
		err = f.add(path)
	}
	if err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}

func (f *File) add(path string) error {
	s, err := openShard(path)
	if err != nil {
		return err
	}
	f.shards = append(f.shards, s)
	maps.Copy(f.metadata, s.metadata)
	for name := range s.entries {
		if other := f.homes[name]; other != nil {
			return fmt.Errorf("tensor %q is in both %s and %s", name, other.file.Name(), path)
		}
		f.homes[name] = s
	}
	return nil
}

func (f *File) addIndex(path string) error {
	homes, err := readIndex(path)
	if err != nil {
		return err
	}
	for _, name := range shardsOf(homes) {
		if err := f.add(filepath.Join(filepath.Dir(path), name)); err != nil {
			return fmt.Errorf("a shard of %s: %w", path, err)
		}
	}
	for name, home := range homes {
		if f.homes[name] == nil {
			return fmt.Errorf("%s puts tensor %q in %s, which lacks it", path, name, home)
		}
	}
	return nil
}

// Close gives up the file. What was read from it stays valid.
func (f *File) Close() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, s := range f.shards {
		s.file.Release()
	}
	f.shards = nil
	return nil
}

// Names returns the names of the tensors, sorted.
func (f *File) Names() []string { return slices.Sorted(maps.Keys(f.homes)) }

// Metadata returns the strings that the file has beside its tensors.
func (f *File) Metadata() map[string]string { return maps.Clone(f.metadata) }

// Info describes a tensor. It fails if there is none of that name, or if it is
// of a type that package tensor lacks.
func (f *File) Info(name string) (Info, error) {
	home := f.homes[name]
	if home == nil {
		return Info{}, fmt.Errorf("%s has no tensor %q", f.path, name)
	}
	e := home.entries[name]
	dt, ok := dtypes[e.DType]
	if !ok {
		return Info{}, fmt.Errorf("%s: tensor %q is of type %s, which is not supported; use weights in float32, float16 or bfloat16",
			f.path, name, e.DType)
	}
	return Info{dt, slices.Clone(e.Shape)}, nil
}

// Tensor returns a copy of a tensor in Go memory, in its stored type.
func (f *File) Tensor(name string) (*tensor.Tensor, error) {
	v, err := f.Variable(name)
	if err != nil {
		return nil, err
	}
	defer v.Release()
	return v.Load()
}

// Variable returns a new variable, which is not trained, with a tensor's value
// in its stored type. Unlike one made from [File.Tensor], it goes from the file
// straight to the device.
func (f *File) Variable(name string) (*tensor.Variable, error) {
	info, err := f.Info(name)
	if err != nil {
		return nil, err
	}
	v, err := tensor.Try(func() *tensor.Variable { return tensor.NewVariable(tensor.Full(info.DType, 0, info.Shape...)) })
	if err == nil {
		err = f.store(variables{name: v})
	}
	if err != nil {
		return nil, err
	}
	return v, nil
}

// store gives variables the values of the tensors that they are named for, and fit.
func (f *File) store(vs variables) error {
	f.mu.RLock()
	defer f.mu.RUnlock()
	if f.shards == nil {
		return fmt.Errorf("%s: %w", f.path, os.ErrClosed)
	}
	return trace.Write(vs.all(), func(w exec.Writer) error {
		for _, name := range vs.names() {
			src, err := f.homes[name].source(name, vs[name].DType())
			if err != nil {
				return err
			}
			if err := w.Store((*exec.Variable)(vs[name]), src); err != nil {
				return fmt.Errorf("%s: tensor %q: %w", f.path, name, err)
			}
		}
		return nil
	})
}

// fits reports whether a tensor can be the value of a variable.
func (e entry) fits(v *tensor.Variable, convert bool) bool {
	dt, supported := dtypes[e.DType]
	float := supported && dt.IsFloat() || e.DType == "F64"
	return ir.Shape(e.Shape).Equal(v.Shape()) && (supported && dt == v.DType() || convert && float && v.DType().IsFloat())
}

// String returns the type and the shape, as a variable's are printed.
func (e entry) String() string {
	if dt, ok := dtypes[e.DType]; ok {
		return fmt.Sprint(dt, e.Shape)
	}
	return fmt.Sprint(e.DType, " ", e.Shape)
}
