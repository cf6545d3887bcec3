package onnx_test

import (
	"cmp"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/internal/test/enginetest"
	"github.com/reprise/reprise/onnx"
	"github.com/reprise/reprise/onnx/internal/model"
	"github.com/reprise/reprise/onnx/internal/ops"
	"github.com/reprise/reprise/tensor"
)

// These run the cases that come with ONNX's Python package. One that is refused at load is skipped, up to so many.
// A wrong result fails, and so does an error in a model that loaded.
func TestNode(t *testing.T)             { runCases(t, "node", 16) }
func TestPyTorchConverted(t *testing.T) { runCases(t, "pytorch-converted", 0) }
func TestSimple(t *testing.T)           { runCases(t, "simple", 2) }
func TestPyTorchOperator(t *testing.T)  { runCases(t, "pytorch-operator", 0) }

// vulkanSample is how many cases there are for each that runs on Vulkan, unless the test is long or -run picks cases.
const vulkanSample = 16

// drawsNumbers matches the cases whose results are random. Only their types and shapes are compared.
var drawsNumbers = regexp.MustCompile(`^test_(bernoulli|training_dropout(_default)?(_mask)?$)`)

// storesNoise matches the cases that expect 1.9e-7, a rounding error of NumPy's, where the exact result is 0.
// They are compared to within that, and are not counted as passed.
var storesNoise = regexp.MustCompile(`^test_dft_inverse(_opset19)?$`)

// storesWrapped matches the cases whose expected bytes wrapped around from below −128. ONNX's text says that they saturate,
// as they do in onnxruntime. Only their other elements are compared, and they are not counted as passed.
var storesWrapped = regexp.MustCompile(`^test_qlinearmatmul_[23]D_int8_`)

// contradictsText matches the cases that align corners otherwise than ONNX's text, onnxruntime and PyTorch. They must be refused when they run.
var contradictsText = regexp.MustCompile(`^test_resize_downsample_scales_(linear|cubic)_align_corners$`)

func runCases(t *testing.T, suite string, mostRefused int) {
	root := os.Getenv("REPRISE_TEST_ONNX")
	if root == "" {
		t.Skip("pip install onnx==1.21.0, and set REPRISE_TEST_ONNX to its folder onnx/backend/test/data")
	}
	folders := eligibleCases(t, filepath.Join(root, suite))
	everything := os.Getenv("REPRISE_TEST_LONG") != "" || strings.Count(flag.Lookup("test.run").Value.String(), "/") >= 2
	enginetest.Devices(t, func(t *testing.T, open func(...engine.Option) *engine.Engine) {
		e := open(engine.TotalCompileLimit(math.MaxInt32))
		results := tally{cases: make(map[outcome][]string), refusals: make(map[string]int)}
		for i, folder := range folders {
			if everything || i%vulkanSample == 0 || strings.HasSuffix(t.Name(), "/cpu") {
				t.Run(filepath.Base(folder), func(t *testing.T) { results.run(t, e, folder) })
			}
		}
		results.print(t, len(folders))
		require.LessOrEqual(t, len(results.cases[refused]), mostRefused, "cases that are refused")
	})
}

// eligibleCases returns those whose inputs and outputs are all tensors of bools, integers of 8 bits or more, or floats of 16 or 32.
func eligibleCases(t *testing.T, suite string) (folders []string) {
	ours := []model.Elem{
		model.Bool, model.Int8, model.Int16, model.Int32, model.Int64, model.Uint8, model.Uint16, model.Uint32, model.Uint64,
		model.Float16, model.BFloat16, model.Float32,
	}
	entries, err := os.ReadDir(suite)
	require.NoError(t, err)
	for _, entry := range entries {
		folder := filepath.Join(suite, entry.Name())
		m, err := model.Parse(fileAt(t, filepath.Join(folder, "model.onnx")))
		require.NoError(t, err, folder)
		if !slices.ContainsFunc(slices.Concat(m.Graph.Inputs, m.Graph.Outputs), func(v model.ValueInfo) bool { return !slices.Contains(ours, v.Type.Elem) }) {
			folders = append(folders, folder)
		}
	}
	require.NotEmpty(t, folders)
	return folders
}

func fileAt(t *testing.T, path string) *model.File {
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return model.InMemory(data)
}

func tensorAt(t *testing.T, folder, kind string, i int) *tensor.Tensor {
	stored, err := model.ParseTensor(fileAt(t, filepath.Join(folder, fmt.Sprintf("%s_%d.pb", kind, i))))
	require.NoError(t, err)
	value, err := new(ops.Facts).Tensor(stored)
	require.NoError(t, err)
	return value
}

type outcome string

const (
	passed  outcome = "passed"
	random  outcome = "random"
	noisy   outcome = "noisy"
	wrapped outcome = "wrapped"
	refused outcome = "refused"
	failed  outcome = "FAILED"
	wrong   outcome = "WRONG"
)

// tally is the outcomes of a suite on one device.
type tally struct {
	cases    map[outcome][]string
	refusals map[string]int // the cases, by reason
}

func (y *tally) run(t *testing.T, e *engine.Engine, folder string) {
	result := failed
	defer func() { y.cases[result] = append(y.cases[result], filepath.Base(folder)) }()
	// No input or output is float64, but some cases pass through it.
	m, err := onnx.Load(t.Context(), filepath.Join(folder, "model.onnx"), onnx.Float32())
	if list, ok := errors.AsType[*onnx.UnsupportedError](err); ok {
		for _, p := range list.Problems {
			y.refusals[strings.TrimSuffix(p.Subject+": "+p.Reason, ": the op is not supported")]++
		}
		result = refused
		t.Skip(err)
	}
	require.NoError(t, err)

	session, limits := onnx.NewSession(e, m), toleranceOf(t, folder)
	sets, err := filepath.Glob(filepath.Join(folder, "test_data_set_*"))
	require.NoError(t, err)
	require.NotEmpty(t, sets)
	for _, set := range sets {
		inputs := make(onnx.Tensors)
		for i, v := range m.Inputs() {
			inputs[v.Name] = tensorAt(t, set, "input", i)
		}
		outputs, err := session.Run(t.Context(), inputs)
		if contradictsText.MatchString(filepath.Base(folder)) {
			require.ErrorContains(t, err, "align_corners is ambiguous")
			y.refusals["Resize: align_corners is ambiguous"]++
			result = refused
			t.Skip(err)
		}
		require.NoError(t, err)
		for i, v := range m.Outputs() {
			if difference := limits.compare(t, outputs[v.Name], tensorAt(t, set, "output", i)); difference != "" {
				result = wrong
				t.Fatalf("WRONG: output %q %s", v.Name, difference)
			}
		}
	}
	if result = passed; limits.random {
		result = random
	} else if storesNoise.MatchString(filepath.Base(folder)) {
		result = noisy
	} else if limits.wrapped {
		result = wrapped
	}
}

func (y *tally) print(t *testing.T, eligible int) {
	if len(y.cases) == 0 {
		return
	}
	var b strings.Builder
	fmt.Fprintf(&b, "%s: of %d eligible", t.Name(), eligible)
	for _, o := range []outcome{passed, random, noisy, wrapped, refused, failed, wrong} {
		fmt.Fprintf(&b, ", %d %s", len(y.cases[o]), o)
	}
	for _, o := range []outcome{failed, wrong} {
		if y.cases[o] != nil {
			fmt.Fprintf(&b, "\n  %s: %s", o, strings.Join(y.cases[o], " "))
		}
	}
	reasons := slices.SortedFunc(maps.Keys(y.refusals), func(a, b string) int { return cmp.Or(y.refusals[b]-y.refusals[a], cmp.Compare(a, b)) })
	for i, reason := range reasons {
		reasons[i] = fmt.Sprintf("%s (%d)", reason, y.refusals[reason])
	}
	if reasons != nil {
		fmt.Fprintf(&b, "\n  refused: %s", strings.Join(reasons, ", "))
	}
	fmt.Println(b.String())
}

// tolerance is how far a float may be from the expected one: Absolute, plus Relative times that one's magnitude.
type tolerance struct {
	Relative float64 `json:"rtol"`
	Absolute float64 `json:"atol"`
	random   bool
	wrapped  bool
}

// toleranceOf returns the tolerance that ONNX's own runner has for a case.
func toleranceOf(t *testing.T, folder string) tolerance {
	limits := tolerance{1e-3, 1e-7, drawsNumbers.MatchString(filepath.Base(folder)), storesWrapped.MatchString(filepath.Base(folder))}
	if data, err := os.ReadFile(filepath.Join(folder, "data.json")); !errors.Is(err, os.ErrNotExist) {
		require.NoError(t, err)
		require.NoError(t, json.Unmarshal(data, &limits))
	}
	if storesNoise.MatchString(filepath.Base(folder)) {
		limits.Absolute = 2e-7
	}
	return limits
}

// compare describes the first difference between two tensors, if there is one.
func (limits tolerance) compare(t *testing.T, gotTensor, wantTensor *tensor.Tensor) string {
	got, err := ops.Evaluate(gotTensor)
	require.NoError(t, err)
	want, err := ops.Evaluate(wantTensor)
	require.NoError(t, err)
	if got.DType != want.DType || !slices.Equal(got.Shape, want.Shape) {
		return fmt.Sprintf("is %v%v, not %v%v", got.DType, got.Shape, want.DType, want.Shape)
	}
	if limits.random || got.Data == want.Data {
		return ""
	}
	a, b := got.Float64s(), want.Float64s()
	for i := range b {
		if limits.wrapped && a[i] == math.MinInt8 {
			continue
		}
		near := math.Abs(a[i]-b[i]) <= limits.Absolute+limits.Relative*math.Abs(b[i]) && !math.IsInf(b[i], 0)
		if a[i] != b[i] && (!want.DType.IsFloat() || !near && (!math.IsNaN(a[i]) || !math.IsNaN(b[i]))) {
			return fmt.Sprintf("has %v at %d, not %v\ngot  %v\nwant %v", a[i], i, b[i], gotTensor, wantTensor)
		}
	}
	if !want.DType.IsFloat() && !limits.wrapped {
		return "differs in the low bits of a large integer"
	}
	return ""
}
