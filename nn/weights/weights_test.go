package weights_test

import (
	"encoding/binary"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/internal/test/enginetest"
	"github.com/reprise/reprise/internal/test/fixture"
	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/nn/weights"
	"github.com/reprise/reprise/tensor"
)

type named = map[string]*tensor.Variable

func filled(dt tensor.DType, v float64, dims ...int) *tensor.Variable {
	return tensor.NewVariable(tensor.Full(dt, v, dims...))
}

func value(t *testing.T, v *tensor.Variable) *tensor.Tensor {
	t.Helper()
	x, err := v.Load()
	require.NoError(t, err)
	return x
}

func floats(t *testing.T, v *tensor.Variable) []float32 { return enginetest.Floats(t, value(t, v)) }

func saved(t *testing.T, model any, opts ...weights.Option) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "model.safetensors")
	require.NoError(t, weights.Save(path, model, opts...))
	return path
}

func opened(t *testing.T, path string) *weights.File {
	t.Helper()
	f, err := weights.Open(path)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, f.Close()) })
	return f
}

// raw returns a file with a header, and some zeros after it.
func raw(header string, zeros int) string {
	return string(binary.LittleEndian.AppendUint64(nil, uint64(len(header)))) + header + strings.Repeat("\x00", zeros)
}

func folderOf(t *testing.T, files map[string]string) string {
	t.Helper()
	dir := t.TempDir()
	for name, content := range files {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
	}
	return dir
}

// everyType has the values that reference/adapters.py writes and expects.
func everyType() named {
	numbers := tensor.From([]float32{-2.5, 0, 0.125, 1, 3, 200}, 2, 3)
	return named{
		"float32":  tensor.NewVariable(numbers),
		"float16":  tensor.NewVariable(numbers.Cast(tensor.Float16)),
		"bfloat16": tensor.NewVariable(numbers.Cast(tensor.BFloat16)),
		"int32":    tensor.NewVariable(tensor.From([]int32{-7, 1 << 30, 5})),
		"int64":    tensor.NewVariable(tensor.Scalar(int64(-1) << 40)),
		"uint8":    tensor.NewVariable(tensor.From([]uint8{0, 1, 255})),
		"bool":     tensor.NewVariable(tensor.From([]bool{true, false, true})),
		"empty":    filled(tensor.Float32, 0, 2, 0),
	}
}

func TestFilesOfPythonAndOfVersion1Load(t *testing.T) {
	for _, path := range []string{"testdata/python.safetensors", "testdata/sharded", "testdata/version1.safetensors"} {
		f, model := opened(t, path), named{}
		for name, want := range everyType() {
			info, err := f.Info(name)
			require.NoError(t, err)
			assert.Equal(t, weights.Info{DType: want.DType(), Shape: want.Shape()}, info)
			model[name] = filled(info.DType, 1, info.Shape...)

			got, err := f.Tensor(name)
			require.NoError(t, err)
			fixture.Equal(t, value(t, want), got, fixture.Tolerance{}, path, name)
		}
		require.NoError(t, weights.Load(path, model))
		for name, want := range everyType() {
			fixture.Equal(t, value(t, want), value(t, model[name]), fixture.Tolerance{}, path, name)
		}
	}
}

func TestPythonsIntegersLoadAndAreSavedAgain(t *testing.T) {
	limits := named{
		"int8":   tensor.NewVariable(tensor.From([]int8{-1 << 7, 1, 1<<7 - 1})),
		"int16":  tensor.NewVariable(tensor.From([]int16{-1 << 15, 1, 1<<15 - 1})),
		"uint16": tensor.NewVariable(tensor.From([]uint16{0, 1, 1<<16 - 1})),
		"uint32": tensor.NewVariable(tensor.From([]uint32{0, 1, 1<<32 - 1})),
		"uint64": tensor.NewVariable(tensor.From([]uint64{0, 1, 1<<64 - 1})),
	}
	for _, path := range []string{"testdata/integers.safetensors", saved(t, limits)} {
		f := opened(t, path)
		for name, want := range limits {
			got, err := f.Tensor(name)
			require.NoError(t, err)
			fixture.Equal(t, value(t, want), got, fixture.Tolerance{}, name)
		}
	}
}

// reference/adapters.py checks that Python reads version1.safetensors, and so what is saved today.
func TestSaveWritesTheBytesThatPythonWasShownToRead(t *testing.T) {
	path := filepath.Join(t.TempDir(), "state")
	require.NoError(t, weights.SaveState(path, everyType(), map[string]int{"Step": 7}))
	got, err := os.ReadFile(path)
	require.NoError(t, err)
	want, err := os.ReadFile("testdata/version1.safetensors")
	require.NoError(t, err)
	assert.Equal(t, want, got)

	var progress struct{ Step int }
	require.NoError(t, weights.LoadState("testdata/version1.safetensors", everyType(), &progress))
	assert.Equal(t, 7, progress.Step)
}

func TestNamesArePathsOrTagsAndCanBeRenamedOrIgnored(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	shared := nn.NewLinear(rng, 2, 2)
	model := struct {
		Blocks []*nn.Linear `nn:"model.layers"`
		Head   *nn.Linear
		Cache  *tensor.Variable `nn:"-"`
	}{[]*nn.Linear{nn.NewLinear(rng, 2, 2), shared}, shared, filled(tensor.Float32, 0)}

	assert.Equal(t, []string{"model.layers.0.Bias", "model.layers.0.Weight", "model.layers.1.Bias", "model.layers.1.Weight"},
		opened(t, saved(t, model)).Names())

	lower, noBias := weights.Rename(strings.ToLower), weights.Ignore(func(name string) bool { return strings.HasSuffix(name, "bias") })
	f := opened(t, saved(t, model, lower, noBias, weights.Metadata("note", "é")))
	assert.Equal(t, []string{"model.layers.0.weight", "model.layers.1.weight"}, f.Names())
	assert.Equal(t, map[string]string{"format": "pt", "note": "é", "reprise.version": "1"}, f.Metadata())
	assert.NoError(t, f.Load(model, lower, noBias))
	assert.NoError(t, weights.Load(saved(t, model, lower), model, lower, noBias))

	err := f.Load(model, weights.Rename(func(string) string { return "w" }))
	assert.ErrorContains(t, err, `model.layers.0.Weight and model.layers.0.Bias are both named "w"`)
	assert.ErrorContains(t, f.Load(struct{ Up *nn.Linear }{}), "has no variables")
}

func TestAMismatchListsEveryNameAndChangesNothing(t *testing.T) {
	path := saved(t, named{
		"fits": filled(tensor.Float32, 1, 2), "extra": filled(tensor.Float32, 1),
		"shape": filled(tensor.Float32, 1, 2, 3), "type": filled(tensor.BFloat16, 1, 2), "whole": filled(tensor.Int32, 1),
	})
	model := named{
		"fits": filled(tensor.Float32, 5, 2), "absent": filled(tensor.Float32, 5),
		"shape": filled(tensor.Float32, 5, 3, 2), "type": filled(tensor.Float32, 5, 2), "whole": filled(tensor.Float32, 5),
	}
	var mismatch *weights.MismatchError
	require.ErrorAs(t, weights.Load(path, model), &mismatch)
	assert.Equal(t, [][]string{{"absent"}, {"extra"}, {"shape", "type", "whole"}},
		[][]string{mismatch.Missing, mismatch.Unexpected, mismatch.Misshapen})
	assert.ErrorContains(t, mismatch, "shape is float32 [2 3] in the file and float32 [3 2] in the model")
	assert.ErrorContains(t, mismatch, "weights.Convert")

	require.ErrorAs(t, weights.Load(path, model, weights.Convert()), &mismatch)
	assert.Equal(t, []string{"shape", "whole"}, mismatch.Misshapen)
	assert.Equal(t, []float32{5, 5}, floats(t, model["fits"]))
}

func TestConvertRoundsToEachVariablesType(t *testing.T) {
	// 1 + 3/256 is halfway between two bfloat16s, and rounds to the even one.
	path := saved(t, named{"narrowed": filled(tensor.Float32, 1+3.0/256, 1), "widened": filled(tensor.Float16, 0.1, 1)})
	model := named{"narrowed": filled(tensor.BFloat16, 0, 1), "widened": filled(tensor.Float32, 0, 1)}
	require.NoError(t, weights.Load(path, model, weights.Convert()))
	assert.Equal(t, []float32{1 + 4.0/256}, floats(t, model["narrowed"]))
	assert.Equal(t, []float32{1638.0 / 16384}, floats(t, model["widened"]))

	f, double := opened(t, "testdata/others.safetensors"), named{"float64": filled(tensor.Float32, 0, 2)}
	require.NoError(t, f.Load(double, weights.Convert(), weights.Ignore(func(name string) bool { return name == "float8" })))
	assert.Equal(t, []float32{0.1, -3}, floats(t, double["float64"]))
	_, err := f.Variable("float8")
	assert.ErrorContains(t, err, `tensor "float8" is of type F8_E5M2, which is not supported`)
}

// large returns a model whose file is past the size that is read at once. Its
// tensors start and end at no round offset.
func large() named {
	return named{"a": filled(tensor.Float32, 1, 3), "b": tensor.NewVariable(tensor.Arange(2_200_001).Cast(tensor.Float32))}
}

func TestALargeFileReachesTheDeviceOnFirstUseAndCapturedPlansOnReload(t *testing.T) {
	model := large()
	want, path := value(t, model["b"]), saved(t, model)
	zeros := saved(t, named{"a": filled(tensor.Float32, 0, 3), "b": filled(tensor.Float32, 0, want.Len())})
	enginetest.Devices(t, func(t *testing.T, open func(...engine.Option) *engine.Engine) {
		for _, dt := range []tensor.DType{tensor.Float32, tensor.BFloat16} {
			model := named{"a": filled(dt, 0, 3), "b": filled(dt, 0, want.Len())}
			last := engine.Compile(open(), func(s *tensor.Scope, _ struct{}) *tensor.Tensor {
				return model["b"].Get(s).Select(0, -1).Add(model["a"].Get(s).Sum().Scale(0))
			})
			for path, want := range map[string]*tensor.Tensor{path: want.Cast(dt), zeros: tensor.Full(dt, 0, want.Len())} {
				require.NoError(t, weights.Load(path, model, weights.Convert()))
				got, err := last.Call(t.Context(), struct{}{})
				require.NoError(t, err)
				fixture.Equal(t, want.Select(0, -1), got, fixture.Tolerance{})
				differ, err := value(t, model["b"]).NotEqual(want).Any().Item()
				require.NoError(t, err)
				assert.Zero(t, differ)
			}
			assert.EqualValues(t, 1, last.Stats().Compiles)
		}
	})
}

func TestALargeFileMayBeReplacedBeforeFirstUseButNotWrittenInto(t *testing.T) {
	path, model := saved(t, large()), large()
	require.NoError(t, weights.Load(path, model))
	require.NoError(t, weights.Save(path, model))
	assert.Equal(t, []float32{1, 1, 1}, floats(t, model["a"]))

	require.NoError(t, weights.Load(path, model))
	require.NoError(t, os.Truncate(path, 100))
	_, err := model["b"].Load()
	assert.ErrorContains(t, err, `tensor "b": `+path+" was changed after it was opened")
}

func TestAFolderOrAnIndexThatIsWrongSaysWhy(t *testing.T) {
	const index = "model.safetensors.index.json"
	a := raw(`{"a":{"dtype":"U8","shape":[1],"data_offsets":[0,1]}}`, 1)
	for want, files := range map[string]map[string]string{
		"has no .safetensors file":  {"pytorch_model.bin": ""},
		"several weight files":      {"1.safetensors": a, "2.safetensors": a},
		"2.safetensors":             {index: `{"weight_map":{"a":"1.safetensors","b":"2.safetensors"}}`, "1.safetensors": a},
		`"b" in x, which lacks it`:  {index: `{"weight_map":{"a":"x","b":"x"}}`, "x": a},
		`tensor "a" is in both`:     {index: `{"weight_map":{"a":"x","b":"y"}}`, "x": a, "y": a},
		"outside its folder":        {index: `{"weight_map":{"a":"../x"}}`},
		"no weight_map":             {index: `{}`},
		"malformed at line 1":       {index: `{"weight_map":`},
		"it is a Git LFS pointer, ": {index: lfsPointer},
	} {
		_, err := weights.Open(folderOf(t, files))
		assert.ErrorContains(t, err, want)
	}
	for _, files := range []map[string]string{
		{"Weights.SafeTensors": a, "._Weights.SafeTensors": "junk"},
		{"model.safetensors": a, "adapter_model.safetensors": "junk"},
		{"W.SAFETENSORS.INDEX.JSON": "\ufeff{\r\n\"weight_map\": {\"a\": \"1.safetensors\"}}\r\n", "1.safetensors": a},
	} {
		assert.Equal(t, []string{"a"}, opened(t, folderOf(t, files)).Names())
	}
}

func TestAClosedFileSaysSo(t *testing.T) {
	f := opened(t, "testdata/python.safetensors")
	f.Close()
	_, err := f.Tensor("bool")
	assert.ErrorIs(t, err, fs.ErrClosed)
}
