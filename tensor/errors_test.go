package tensor_test

import (
	"errors"
	"fmt"
	"math"
	"path"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/internal/test/enginetest"
	"github.com/reprise/reprise/tensor"
)

// misuse is a wrong use, written on one line, and its message without the position.
type misuse struct {
	do   func()
	want string
}

// check makes sure that err is the misuse's, and names its line.
func (m misuse) check(t *testing.T, err error) {
	t.Helper()
	fn := runtime.FuncForPC(reflect.ValueOf(m.do).Pointer())
	file, line := fn.FileLine(fn.Entry())
	assert.IsType(t, &tensor.Error{}, err, m.want)
	assert.EqualError(t, err, fmt.Sprintf("%s:%d: %s", path.Base(file), line, m.want))
}

func try(do func()) error {
	_, err := tensor.Try(func() bool { do(); return true })
	return err
}

// raise panics with the error of a read, so that tables treat it as an op's.
func raise[T any](_ T, err error) {
	if err != nil {
		panic(err)
	}
}

func TestWrongUseNamesTheLineTheOpTheCauseAndTheFix(t *testing.T) {
	const most = math.MaxInt32
	x, row, one, empty := tensor.Ones(2, 3), tensor.Ones(3), tensor.Ones(), tensor.Ones(2, 0)
	ids, mask := tensor.From([]int{0, 1}), tensor.From([]bool{true, false})
	column, start := ids.Unsqueeze(1), tensor.Scalar(0)
	released := tensor.From([]float32{1})
	released.Release()
	gives := func(grads ...*tensor.Tensor) tensor.GradRule {
		return func(_, _ *tensor.Tensor, _ []*tensor.Tensor) []*tensor.Tensor { return grads }
	}

	for _, m := range []misuse{
		// Making and reading.
		{func() { tensor.From([]float32{1, 2, 3}, 2, 2) }, "From: 3 elements do not make the shape [2 2]; its sizes must multiply to 3"},
		{func() { tensor.From([]float32{1}, most, most) }, "From: the shape [2147483647 2147483647] is too large; the limit is 2147483647 elements, so work in parts"},
		{func() { tensor.Zeros(2, -1) }, "Zeros: the shape [2 -1] has a negative size"},
		{func() { tensor.Ones(make([]int, 17)...) }, "Ones: 17 axes are too many; the limit is 16"},
		{func() { tensor.Full(99, 0) }, "Full: 99 is not a DType; use a constant such as Float32"},
		{func() { tensor.Full(tensor.Uint8, 256) }, "Full: 256 is not a value of uint8; use a type that holds it"},
		{func() { tensor.Full(tensor.Int64, 1<<63) }, "Full: 9.223372036854776e+18 is not a value of int64; use a type that holds it"},
		{func() { tensor.Eye(1 << 16) }, "Eye: the shape [65536 65536] is too large; the limit is 2147483647 elements, so work in parts"},
		{func() { tensor.Arange(-1) }, "Arange: the shape [-1] has a negative size"},
		{func() { tensor.Linspace(0, 1, -1) }, "Linspace: the shape [-1] has a negative size"},
		{func() { tensor.FromMatrix(nil) }, "FromMatrix: the matrix is nil"},
		{func() { raise(tensor.Values[int](x)) }, "Values: int cannot hold every float32; ask for a wider type, or convert with Cast"},
		{func() { raise(tensor.Values[float32](nil)) }, "Values: the tensor is nil, as Grad gives if the loss does not depend on its argument, or a map for a name that it lacks"},
		{func() { raise(x.Item()) }, "Item [2 3]: the tensor has 6 elements, not one; use Values"},
		{func() { raise(row.Matrix()) }, "Matrix [3]: a gonum matrix has two axes, and neither is empty; use Reshape or Values"},
		{func() { released.Exp() }, "Exp: the tensor was released"},

		// Types.
		{func() { x.Add(ids) }, "Add [2 3], [2]: the types float32 and int32 differ; convert one with Cast"},
		{func() { ids.Exp() }, "Exp [2]: it takes floats, not int32; convert with Cast"},
		{func() { ids.GELU() }, "GELU [2]: it takes floats, not int32; convert with Cast"},
		{func() { ids.Mean() }, "Mean [2]: it takes floats, not int32; convert with Cast"},
		{func() { mask.Max() }, "Max [2]: it takes numbers, not bool; convert with Cast"},
		{func() { x.And(x) }, "And [2 3], [2 3]: it takes bools or integers, not float32; convert with Cast"},
		{func() { x.Not() }, "Not [2 3]: it takes bools or integers, not float32; convert with Cast"},
		{func() { x.ShiftLeft(x) }, "ShiftLeft [2 3], [2 3]: it takes integers, not float32; convert with Cast"},
		{func() { x.Bitcast(tensor.Int8) }, "Bitcast [2 3]: float32 has 32 bits and int8 has 8; choose a type of the same size, or convert the values with Cast"},
		{func() { tensor.Full(tensor.Uint64, 1<<64) }, "Full: 1.8446744073709552e+19 is not a value of uint64; use a type that holds it"},
		{func() { x.Any() }, "Any [2 3]: it takes bools, not float32; convert with Cast"},
		{func() { ids.Scale(0.5) }, "Scale [2]: 0.5 is not a value of int32; use a type that holds it"},
		{func() { x.Clamp(1, 0) }, "Clamp [2 3]: the lower limit 1 is not at most the upper limit 0"},
		{func() { tensor.Where(x, x, x) }, "Where [2 3], [2 3], [2 3]: the condition must be bool, not float32; make one with a comparison"},

		// Shapes and axes.
		{func() { tensor.Einsum("ij,jk", x) }, `Einsum [2 3]: "ij,jk" is for 2 operands, not 1`},
		{func() { tensor.Einsum("ijk", x) }, `Einsum [2 3]: "ijk" does not fit operand 0, which has 2 axes`},
		{func() { tensor.Einsum("i1", x) }, `Einsum [2 3]: "i1" has '1'; an axis is a letter from a to z or A to Z, and "..." may stand once`},
		{func() { tensor.Einsum("ii", x) }, `Einsum [2 3]: the diagonal along "i" has the sizes 2 and 3`},
		{func() { tensor.Einsum("ij,jk", x, x) }, `Einsum [2 3], [2 3]: the axes that "j" stands for have the sizes 3 and 2`},
		{func() { tensor.Einsum("ij->k", x) }, `Einsum [2 3]: "k" must be in an operand, and in the result only once`},
		{func() { tensor.Einsum("ij->ii", x) }, `Einsum [2 3]: "i" must be in an operand, and in the result only once`},
		{func() { tensor.Normal(nil, 2) }, "Normal: the generator is nil; make one with rand.New(rand.NewPCG(seed, 0))"},
		{func() { x.Add(nil) }, "Add: the tensor is nil, as Grad gives if the loss does not depend on its argument, or a map for a name that it lacks"},
		{func() { x.Greater(tensor.Ones(2)) }, "Greater [2 3], [2]: sizes 2 and 3 do not broadcast; they must be equal, or one must be 1"},
		{func() { x.MatMul(x) }, "MatMul [2 3] × [2 3]: inner sizes 3 and 2 differ"},
		{func() { x.MatMul(one) }, "MatMul [2 3] × []: a scalar is not a matrix; use Mul"},
		{func() { row.BroadcastTo(3, 1) }, "BroadcastTo [3]: [3] does not broadcast to [3 1]"},
		{func() { x.Sum(2) }, "Sum [2 3]: there is no axis 2; it must be from -2 to 1"},
		{func() { x.StdKeep(1, -1) }, "StdKeep [2 3]: axis 1 is given twice"},
		{func() { one.Softmax(0) }, "Softmax []: a scalar has no axis 0"},
		{func() { empty.ArgMax(1) }, "ArgMax [2 0]: axis 1 is empty, so it has no extreme; it needs at least one element"},
		{func() { x.TopK(4, 1) }, "TopK [2 3]: k is 4; it must be from 0 to the axis's size, 3"},
		{func() { x.Reshape(4, -1) }, "Reshape [2 3]: 6 elements do not make the shape [4 -1]; its sizes must multiply to 6"},
		{func() { x.Reshape(-1, -1) }, "Reshape [2 3]: only one size of [-1 -1] may be -1"},
		{func() { empty.Reshape(0, -1) }, "Reshape [2 0]: the -1 in [0 -1] could be anything, since another size is 0; give the size"},
		{func() { x.Squeeze(0) }, "Squeeze [2 3]: axis 0 has size 2, not 1; Select picks one position"},
		{func() { x.Permute(0) }, "Permute [2 3]: [0] does not list all 2 axes"},
		{func() { row.Tril(0) }, "Tril [3]: the tensor must have at least two axes; Unsqueeze adds one"},
		{func() { x.Tile(0, -1) }, "Tile [2 3]: the number of copies is -1; it must be at least 0"},
		{func() { x.Repeat(0, most) }, "Repeat [2 3]: the shape [2 2147483647 3] is too large; the limit is 2147483647 elements, so work in parts"},
		{func() { x.Slice(1, 2, 4) }, "Slice [2 3]: 2 to 4 is not a range within axis 1; both must be from -3 to 3, and in order"},
		{func() { x.SliceStep(1, 0, 3, -1) }, "SliceStep [2 3]: the step is -1; it must be at least 1, and Flip reverses"},
		{func() { x.Select(0, 2) }, "Select [2 3]: there is no position 2 along an axis of size 2; positions count from 0, or back from -1"},
		{func() { x.Unfold(1, 4, 1) }, "Unfold [2 3]: the size is 4 and the step 1; both must be at least 1, and the size at most 3"},
		{func() { x.Pad(0, -1, 0) }, "Pad [2 3]: the padding is -1 and 0; each must be from 0 to 2147483647, and Slice removes elements"},

		// Joining and cutting.
		{func() { tensor.Concat(0) }, "Concat: there is nothing to join; give at least one tensor"},
		{func() { tensor.Concat(0, x, row) }, "Concat [2 3], [3]: part 1 is [3] and part 0 is [2 3]; they may differ only along axis 0"},
		{func() { tensor.Stack(0, x, empty) }, "Stack [2 3], [2 0]: part 1 is [2 0] and part 0 is [2 3]; they must be the same"},
		{func() { x.Split(1, 1, 1) }, "Split [2 3]: the sizes [1 1] do not add up to the axis's, 3"},
		{func() { x.Chunk(1, 2) }, "Chunk [2 3]: a size of 3 does not divide into 2 equal parts; Split takes unequal ones"},

		// Indices.
		{func() { x.Take(0, row) }, "Take [2 3], [3]: the index must be an integer, not float32; convert it with Cast"},
		{func() { empty.Take(1, ids) }, "Take [2 0], [2]: every index is out of range, since the axis is empty"},
		{func() { x.Gather(0, ids) }, "Gather [2 3], [2]: the indices must have as many axes as the tensor; Take picks whole slices"},
		{func() { x.Scatter(1, column, row) }, "Scatter [2 3], [2 1], [3]: [3] does not broadcast to [2 1]"},
		{func() { x.SliceAt(0, ids, 1) }, "SliceAt [2 3], [2]: the start must be one integer"},
		{func() { x.SliceAt(0, start, 3) }, "SliceAt [2 3], []: 3 positions do not fit along an axis of size 2"},
		{func() { x.UpdateSlice(0, start, row) }, "UpdateSlice [2 3], [], [3]: the update may differ from the tensor only along axis 0"},
		{func() { ids.OneHot(0) }, "OneHot [2]: there are 0 classes; there must be at least 1"},

		// Gradients and variables.
		{func() { tensor.Grad(x, x) }, "Grad [2 3]: the loss must have one element; reduce it with Sum or Mean"},
		{func() { tensor.Grad(start, x) }, "Grad []: it takes floats, not int32; convert with Cast"},
		{func() { tensor.WithGrad(x, nil, x) }, "WithGrad [2 3], [2 3]: the rule is nil; StopGrad gives no gradient"},
		{func() { tensor.Grad(tensor.WithGrad(one, gives(), x), x) }, "WithGrad: the rule returned 0 gradients for 1 inputs"},
		{func() { tensor.Grad(tensor.WithGrad(one, gives(row), x), x) }, "WithGrad: the rule returned float32[3] for input 0, which is float32[2 3]"},
		{func() { tensor.NewParam(ids) }, "NewParam [2]: it takes floats, not int32; convert with Cast"},
		{func() { tensor.NewVariable(nil) }, "NewVariable: the tensor is nil, as Grad gives if the loss does not depend on its argument, or a map for a name that it lacks"},
		{func() { raise(0, tensor.NewVariable(x).Store(row)) }, "Store: the variable is float32[2 3] for good, and the value is float32[3]"},
		{func() { raise((*tensor.Variable)(nil).Load()) }, "Load: the variable is nil or zero; make one with NewParam or NewVariable"},
		{func() { tensor.NewVariable(x).Get(nil) }, "Get: the scope is nil; use the one that engine.Run or a compiled function was given"},
	} {
		m.check(t, try(m.do))
	}
}

func TestWrongUseOfAScopeIsReturnedByTheCall(t *testing.T) {
	e := enginetest.Open(t, "cpu")
	v, x := tensor.NewParam(tensor.Ones(2)), tensor.Ones(2)
	var s, old *tensor.Scope
	var stale *tensor.Tensor
	require.NoError(t, engine.Run(t.Context(), e, func(s *tensor.Scope) error {
		old, stale = s, v.Get(s)
		return nil
	}))

	for _, m := range []misuse{
		{func() { v.Set(s, tensor.Ones(3)) }, "Set: the variable is float32[2] for good, and the value is float32[3]"},
		{func() { v.Get(old) }, "Get: the scope belongs to a function that has returned; to keep a value, return it or Set it in a variable"},
		{func() { stale.Exp() }, "Exp: the tensor belongs to a function that has returned; to keep a value, return it or Set it in a variable"},
		{func() { raise(v.Get(s).Sum().Item()) }, "Item: a value cannot be read while its function is traced; return it as a result, choose with tensor.Where, or run the function in Eager mode"},
		{func() { raise(0, v.Store(v.Get(s))) }, "Store: the tensor belongs to a function that is running; inside a function, use Set"},
		{func() { s.Grad(v.Get(s).Sum(), nil) }, "Grad: the variable is nil or zero; make one with NewParam or NewVariable"},
		{func() { new(tensor.Variable).Get(s) }, "Get: the variable is nil or zero; make one with NewParam or NewVariable"},
		{func() { s.WithKey(x) }, "WithKey [2]: a key is one or two integers, not 2 of float32"},
		{func() { s.Normal(-1) }, "Normal: the shape [-1] has a negative size"},
		{func() { s.RandInt(0) }, "RandInt: n is 0; it must be from 1 to 2147483647"},
		{func() { s.Categorical(tensor.Ones(2, 0)) }, "Categorical [2 0]: the last axis is empty; there must be at least one class"},
	} {
		fn := engine.Compile(e, func(given *tensor.Scope, x *tensor.Tensor) *tensor.Tensor {
			s = given
			m.do()
			return x
		})
		_, err := fn.Call(t.Context(), x)
		m.check(t, err)
	}
}

func TestABadIndexIsBlamedOnTheLineThatUsedIt(t *testing.T) {
	x, one := tensor.Ones(3), tensor.Ones(1)
	three, negative := tensor.From([]int{3}), tensor.From([]int{-1})
	wraps := tensor.From([]int64{1 << 32})
	var y *tensor.Tensor
	for _, m := range []misuse{
		{func() { y = x.Take(0, three) }, "Take: index 3 is out of range: it must be at least 0 and less than 3"},
		{func() { y = x.Take(0, wraps) }, "Take: index 4294967296 is out of range: it must be at least 0 and less than 3"},
		{func() { y = x.Gather(0, negative) }, "Gather: index -1 is out of range: it must be at least 0 and less than 3"},
		{func() { y = x.Scatter(0, three, one) }, "Scatter: index 3 is out of range: it must be at least 0 and less than 3"},
		{func() { y = x.ScatterAdd(0, negative, one) }, "ScatterAdd: index -1 is out of range: it must be at least 0 and less than 3"},
		{func() { y = x.SliceAt(0, three, 1) }, "SliceAt: start 3 is out of range: it must be at least 0 and less than 3"},
		{func() { y = x.UpdateSlice(0, three, one) }, "UpdateSlice: start 3 is out of range: it must be at least 0 and less than 3"},
		{func() { y = three.OneHot(3) }, "OneHot: class 3 is out of range: it must be at least 0 and less than 3"},
	} {
		m.do()
		_, err := tensor.Values[float32](y)
		m.check(t, err)
	}
}

func TestTryLetsOtherPanicsGoOn(t *testing.T) {
	assert.PanicsWithValue(t, "other", func() { _ = try(func() { panic("other") }) })
}

// awkward has values of each type that a method takes, many of them wrong.
func awkward() map[reflect.Type][]any {
	return map[reflect.Type][]any{
		reflect.TypeFor[*tensor.Tensor](): {
			(*tensor.Tensor)(nil), new(tensor.Tensor), tensor.Ones(), tensor.Ones(2, 3), tensor.Ones(2, 0),
			tensor.Ones(slices.Repeat([]int{1}, 16)...), tensor.Scalar(1), tensor.Full(tensor.Int64, 0, 2, 1),
			tensor.Full(tensor.Bool, 1, 3),
		},
		reflect.TypeFor[int]():          {math.MinInt, -1, 0, 1, 3, math.MaxInt32, math.MaxInt},
		reflect.TypeFor[float64]():      {-0.5, math.Inf(1), math.NaN()},
		reflect.TypeFor[bool]():         {true},
		reflect.TypeFor[tensor.DType](): {tensor.Bool, tensor.DType(200)},
	}
}

// eachCall yields every list of n more arguments for a function.
func eachCall(fn reflect.Type, choices map[reflect.Type][]any, args []reflect.Value, n int, yield func([]reflect.Value)) {
	if n == 0 {
		yield(args)
		return
	}
	next := fn.In(min(len(args), fn.NumIn()-1))
	if fn.IsVariadic() && len(args) >= fn.NumIn()-1 {
		next = next.Elem()
	}
	for _, choice := range choices[next] {
		eachCall(fn, choices, append(args, reflect.ValueOf(choice)), n-1, yield)
	}
}

func TestEveryMethodEitherWorksOrFailsUnderItsOwnName(t *testing.T) {
	choices := awkward()
	for method := range reflect.TypeFor[*tensor.Tensor]().Methods() {
		if method.Name == "Release" {
			continue
		}
		t.Run(method.Name, func(t *testing.T) {
			n := method.Type.NumIn()
			if method.Type.IsVariadic() {
				n++
			}
			eachCall(method.Type, choices, nil, n, func(args []reflect.Value) {
				var err error
				require.NotPanics(t, func() { err = try(func() { evaluateSmall(method.Func.Call(args)) }) }, "%v", described(args))
				if failure, ok := errors.AsType[*tensor.Error](err); ok {
					op, _, _ := strings.Cut(failure.Op, " ")
					require.Equal(t, method.Name, op, "%v: %v", described(args), err)
				}
			})
		})
	}
}

func evaluateSmall(results []reflect.Value) {
	for _, result := range results {
		if x, ok := result.Interface().(*tensor.Tensor); ok && x.Len() < 100 {
			raise(tensor.Values[float32](x.Cast(tensor.Float32)))
		}
	}
}

// described prints arguments, and evaluates them only if it is asked to.
type described []reflect.Value

func (d described) String() string {
	var parts []string
	for _, arg := range d {
		parts = append(parts, fmt.Sprint(arg))
	}
	return strings.Join(parts, ", ")
}
