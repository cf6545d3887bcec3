package conformance_test

import (
	"flag"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"maps"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/internal/test/enginetest"
	"github.com/reprise/reprise/internal/test/fixture"
	"github.com/reprise/reprise/tensor"
)

// tolerances allow float32 some tens of roundings, since an op and its
// derivatives are chains of primitives, and a 16-bit type two.
var tolerances = map[tensor.DType]fixture.Tolerance{
	tensor.Float32:  {Rel: 4e-6, Abs: 1e-6},
	tensor.Float16:  {Rel: 0x1p-10, Abs: 0x1p-10},
	tensor.BFloat16: {Rel: 0x1p-7, Abs: 0x1p-7},
}

// cancellations has the absolute error of the second derivatives that are small
// differences of large terms, and so cannot be better than a rounding of those.
var cancellations = map[string]float64{
	"GELUTanh(float32[13])":  200 * 0x1p-23, // at 4.5, 1 − sigmoid is scaled by about 200
	"Std(float32[3,2,3],-2)": 128 * 0x1p-23, // for two close elements, terms above 64 sum to 0
}

var allEager = flag.Bool("all-eager", false, "run every case eagerly on Vulkan, not one of each op; it compiles many more shaders")

// functions are the ops that are not methods.
var functions = map[string]any{
	"Arange": tensor.Arange, "Concat": tensor.Concat, "Eye": tensor.Eye, "Full": tensor.Full,
	"FullLike": tensor.FullLike, "Linspace": tensor.Linspace, "Ones": tensor.Ones, "Stack": tensor.Stack,
	"Einsum": tensor.Einsum, "Where": tensor.Where, "Zeros": tensor.Zeros,
	"AffineGrid": affineGrid, "GridSample": gridSample, "Resize": resize,
}

// operands are a case's tensors. All are inputs of the compiled function, so
// that the planner cannot fold them away from the device.
type operands struct {
	Args       []*tensor.Tensor // nil for an argument that is not a tensor
	Seeds      []*tensor.Tensor // the gradient of each float result
	Directions []*tensor.Tensor // the gradient of each first derivative
}

// outcome has the results of an op, their derivatives by its float arguments,
// and the derivatives of those by the same arguments and then by the seeds.
type outcome struct{ Out, Grad, Second []*tensor.Tensor }

// opCase is one call that reference/ops.py made.
type opCase struct {
	name string
	op   reflect.Value
	args []reflect.Value // the tensors among them are in operands
	in   operands
	want outcome
}

// loadCases returns the cases of each op.
func loadCases(t *testing.T) map[string][]opCase {
	file := fixture.Load(t, "testdata/ops.json.gz")
	cases := make(map[string][]opCase)
	for _, key := range file.Names() {
		name, ok := strings.CutSuffix(key, "/out0")
		if !ok {
			continue
		}
		list := func(kind string) (tensors []*tensor.Tensor) {
			for i := 0; file.Has(fmt.Sprint(name, "/", kind, i)); i++ {
				tensors = append(tensors, file.Tensor(t, fmt.Sprint(name, "/", kind, i)))
			}
			return tensors
		}
		op, _, _ := strings.Cut(name, "(")
		c := opCase{
			name: name,
			op:   reflect.ValueOf(functions[op]),
			in:   operands{list("arg"), list("seed"), list("direction")},
			want: outcome{list("out"), list("grad"), list("second")},
		}
		if method, ok := reflect.TypeFor[*tensor.Tensor]().MethodByName(op); ok {
			c.op = method.Func
		}
		require.True(t, c.op.IsValid(), "there is no op %s", op)
		c.args = make([]reflect.Value, len(c.in.Args))
		for i, arg := range c.in.Args {
			if to := parameter(c.op.Type(), i); to != reflect.TypeOf(arg) {
				c.args[i], c.in.Args[i] = plainValue(t, arg, to), nil
			}
		}
		cases[op] = append(cases[op], c)
	}
	return cases
}

// parameter returns the type of a function's argument i.
func parameter(fn reflect.Type, i int) reflect.Type {
	if last := fn.NumIn() - 1; fn.IsVariadic() && i >= last {
		return fn.In(last).Elem()
	}
	return fn.In(i)
}

// plainValue returns the argument that a tensor in the file stands for.
func plainValue(t *testing.T, arg *tensor.Tensor, to reflect.Type) reflect.Value {
	if to == reflect.TypeFor[tensor.DType]() {
		return reflect.ValueOf(arg.DType())
	}
	if to.Kind() == reflect.String {
		text, err := tensor.Values[uint8](arg)
		require.NoError(t, err)
		return reflect.ValueOf(string(text))
	}
	v, err := arg.Item()
	require.NoError(t, err)
	if to.Kind() == reflect.Bool {
		return reflect.ValueOf(v != 0)
	}
	return reflect.ValueOf(v).Convert(to)
}

func (c opCase) run(in operands) (got outcome) {
	args := slices.Clone(c.args)
	for i, arg := range in.Args {
		if arg != nil {
			args[i] = reflect.ValueOf(arg)
		}
	}
	for _, result := range c.op.Call(args) {
		switch result := result.Interface().(type) {
		case *tensor.Tensor:
			got.Out = append(got.Out, result)
		case []*tensor.Tensor:
			got.Out = append(got.Out, result...)
		}
	}
	if len(in.Seeds) > 0 {
		got.Grad = gradients(floatsOf(got.Out), in.Seeds, floatsOf(in.Args))
	}
	if len(in.Directions) > 0 {
		got.Second = gradients(got.Grad, in.Directions, slices.Concat(floatsOf(in.Args), in.Seeds))
	}
	return got
}

func floatsOf(tensors []*tensor.Tensor) []*tensor.Tensor {
	return slices.DeleteFunc(slices.Clone(tensors), func(x *tensor.Tensor) bool { return x == nil || !x.DType().IsFloat() })
}

// gradients is Grad of a weighted sum of tensors, with zeros where that gives nil.
func gradients(of, weights, by []*tensor.Tensor) []*tensor.Tensor {
	loss := tensor.Zeros()
	for i, x := range of {
		loss = loss.Add(x.Mul(weights[i]).Sum().Cast(tensor.Float32))
	}
	grads := tensor.Grad(loss, by...)
	for i, g := range grads {
		if g == nil {
			grads[i] = tensor.FullLike(by[i], 0)
		}
	}
	return grads
}

func (c opCase) check(t *testing.T, got outcome) {
	compare := func(kind string, want, got []*tensor.Tensor, cancellation float64) {
		require.Len(t, got, len(want), "%s: %s", c.name, kind)
		for i := range want {
			tol := tolerances[want[i].DType()]
			tol.Abs = max(tol.Abs, cancellation)
			fixture.Equal(t, want[i], got[i], tol, "%s: %s %d", c.name, kind, i)
		}
	}
	compare("result", c.want.Out, got.Out, 0)
	compare("gradient", c.want.Grad, got.Grad, 0)
	compare("second derivative", c.want.Second, got.Second, cancellations[c.name])
}

// checkTogether runs cases as one function, in some modes.
func checkTogether(t *testing.T, e *engine.Engine, cases []opCase, modes ...engine.Mode) {
	fn := engine.Compile(e, func(_ *tensor.Scope, in []operands) (got []outcome) {
		for i, c := range cases {
			got = append(got, c.run(in[i]))
		}
		return got
	})
	defer fn.Reset()
	var in []operands
	for _, c := range cases {
		in = append(in, c.in)
	}
	for _, mode := range modes {
		t.Run(mode.String(), func(t *testing.T) {
			got, err := fn.Call(engine.WithMode(t.Context(), mode), in)
			require.NoError(t, err)
			for i, c := range cases {
				c.check(t, got[i])
			}
		})
	}
}

func TestOpsAndTheirDerivativesMatchPyTorch(t *testing.T) {
	cases := loadCases(t)
	enginetest.Devices(t, func(t *testing.T, open func(...engine.Option) *engine.Engine) {
		e := open()
		for _, op := range slices.Sorted(maps.Keys(cases)) {
			t.Run(op, func(t *testing.T) {
				checkTogether(t, e, cases[op], engine.Compiled, engine.Captured)
				eager := cases[op]
				if e.Device().Spec != "cpu" && !*allEager {
					eager = []opCase{slices.MaxFunc(eager, func(a, b opCase) int { return a.depth() - b.depth() })}
				}
				checkTogether(t, e, eager, engine.Eager)
			})
		}
	})
}

// depth ranks cases: by how many derivatives they take, then by their first result's size.
func (c opCase) depth() int {
	return min(len(c.want.Second), 1)<<21 + min(len(c.want.Grad), 1)<<20 + c.want.Out[0].Len()
}

func TestOpsOnFreeTensorsMatchPyTorch(t *testing.T) {
	for op, cases := range loadCases(t) {
		t.Run(op, func(t *testing.T) {
			for _, c := range cases {
				c.check(t, c.run(c.in))
			}
		})
	}
}

func TestEveryOpHasACase(t *testing.T) {
	// These move data or take a Go function, and package tensor tests them.
	others := []string{"From", "FromMatrix", "Grad", "Normal", "Scalar", "Uniform", "WithGrad"}
	cases := loadCases(t)
	ops := exportedOps(t)
	require.Subset(t, ops, []string{"Add", "Concat", "Sort", "Split"})
	for _, op := range ops {
		if slices.Contains(others, op) {
			continue
		}
		if !assert.NotEmpty(t, cases[op], "add a case of %s to reference/ops.py", op) {
			continue
		}
		differentiable := slices.ContainsFunc(cases[op], func(c opCase) bool {
			return len(floatsOf(c.in.Args)) > 0 && len(floatsOf(c.want.Out)) > 0
		})
		twice := slices.ContainsFunc(cases[op], func(c opCase) bool { return len(c.want.Second) > 0 })
		assert.Equal(t, differentiable, twice, "%s needs a case with second derivatives", op)
	}
}

// exportedOps lists the functions, and the methods of Tensor, that return tensors.
func exportedOps(t *testing.T) (ops []string) {
	isTensor := func(fields *ast.FieldList) bool {
		return strings.HasSuffix(types.ExprString(fields.List[0].Type), "*Tensor")
	}
	paths, err := filepath.Glob("../../../tensor/*.go")
	require.NoError(t, err)
	for _, path := range paths {
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
		require.NoError(t, err)
		for _, decl := range file.Decls {
			fn, ok := decl.(*ast.FuncDecl)
			if ok && fn.Name.IsExported() && fn.Type.Results != nil && isTensor(fn.Type.Results) && (fn.Recv == nil || isTensor(fn.Recv)) {
				ops = append(ops, fn.Name.Name)
			}
		}
	}
	return ops
}
