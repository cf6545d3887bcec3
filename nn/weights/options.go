package weights

import (
	"fmt"
	"maps"
	"slices"

	"github.com/reprise/reprise/internal/tree"
	"github.com/reprise/reprise/tensor"
)

// Option is a setting of a load or a save.
type Option func(*options)

type options struct {
	renames  []func(string) string
	ignores  []func(string) bool
	convert  bool
	metadata map[string]string
}

// Rename maps each variable's path to its name in the file. With
// strings.ToLower, a layer's Weight and Bias have PyTorch's names. Several
// apply in order.
func Rename(name func(path string) string) Option {
	return func(o *options) { o.renames = append(o.renames, name) }
}

// Ignore leaves out the names that pass a test, as they are after any [Rename].
// Such a tensor in a file is not unexpected, and such a variable is neither
// loaded nor saved.
func Ignore(test func(name string) bool) Option {
	return func(o *options) { o.ignores = append(o.ignores, test) }
}

// Convert lets a load round or widen floats, float64 included, to each
// variable's type. Without it the types must be the same. To keep weights in
// their stored precision instead, make the variables as [File.Info] says.
func Convert() Option { return func(o *options) { o.convert = true } }

// Metadata adds a string to a file that is saved.
func Metadata(key, value string) Option {
	return func(o *options) { o.metadata[key] = value }
}

func newOptions(opts []Option) *options {
	// transformers 4 refuses a file with metadata unless it says whose layout it has.
	o := &options{metadata: map[string]string{"format": "pt"}}
	for _, opt := range opts {
		opt(o)
	}
	return o
}

func (o *options) ignored(name string) bool {
	return slices.ContainsFunc(o.ignores, func(test func(string) bool) bool { return test(name) })
}

// variables is a model's variables, by their names in a file.
type variables map[string]*tensor.Variable

func (vs variables) names() []string { return slices.Sorted(maps.Keys(vs)) }

func (o *options) variables(model any) (variables, error) {
	found, err := tree.Variables(model)
	if err != nil {
		return nil, err
	}
	if len(found) == 0 {
		return nil, fmt.Errorf("the %T has no variables; make its layers first", model)
	}
	vs, paths := make(variables), make(map[string]string)
	for _, v := range found {
		name := v.Path
		for _, rename := range o.renames {
			name = rename(name)
		}
		if o.ignored(name) {
			continue
		}
		if other, taken := paths[name]; taken {
			return nil, fmt.Errorf("the variables %s and %s are both named %q; tag or rename one", other, v.Path, name)
		}
		vs[name], paths[name] = v.Variable, v.Path
	}
	return vs, nil
}
