package onnx_test

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/internal/test/enginetest"
	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/onnx"
	"github.com/reprise/reprise/tensor"
)

func namesIn(t *testing.T, dir string) (names []string) {
	entries, err := os.ReadDir(dir)
	require.NoError(t, err)
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

func contentOf(tb testing.TB, path string) []byte {
	data, err := os.ReadFile(path)
	require.NoError(tb, err)
	return data
}

func TestSavingChangesOnlyTheWeights(t *testing.T) {
	file := func(w ...float32) []byte {
		tensor := message(1, 2, 2, 1, 8, "w", 12, "a note", 9, packed(w))
		// What follows is a field that no version has, and makes the file one that is mapped.
		return append(adding(5, tensor), message(999, make([]byte, 2<<20))...)
	}
	path := put(t, t.TempDir(), "m.onnx", file(1, 2))
	m, other := mustLoad(t, path), mustLoad(t, path)
	for _, w := range [][]float32{{3, 4}, {5, 6}} {
		require.NoError(t, m.Weights["w"].Store(tensor.From(w)))
		require.NoError(t, m.Save(path))
		assert.True(t, slices.Equal(file(w...), contentOf(t, path)))
	}
	assert.Equal(t, []float32{1, 2}, atZero(t, other))
}

func TestSavedExternalDataIsNeverWrittenOver(t *testing.T) {
	dir := t.TempDir()
	put(t, dir, "linear.data", contentOf(t, "testdata/linear.data"))
	path := put(t, dir, "m.onnx", contentOf(t, "testdata/linear.onnx"))
	save := func(bias float32, files int) {
		m := mustLoad(t, path)
		require.NoError(t, m.Weights["bias"].Store(tensor.From([]float32{bias, 0})))
		require.NoError(t, m.Save(path))
		assert.Equal(t, []float32{bias, 0}, atZero(t, mustLoad(t, path)))
		assert.Len(t, namesIn(t, dir), files)
	}
	save(1, 3)
	save(2, 3)
	best := put(t, dir, "best.onnx", contentOf(t, path))
	save(3, 5)
	save(4, 5)
	assert.Equal(t, []float32{2, 0}, atZero(t, mustLoad(t, best)))
	assert.Equal(t, contentOf(t, "testdata/linear.data"), contentOf(t, filepath.Join(dir, "linear.data")))

	m := mustLoad(t, path)
	assert.Equal(t, map[string]string{"licence": "none"}, m.Metadata())
	weight, err := m.Weights["weight"].Load()
	require.NoError(t, err)
	assert.Equal(t, []float32{1, 2, 3, 4}, enginetest.Floats(t, weight))

	m.Weights["bias"].Release()
	assert.ErrorContains(t, m.Save(path), "released")
	assert.Equal(t, []float32{4, 0}, atZero(t, mustLoad(t, path)))
	assert.Len(t, namesIn(t, dir), 5)
}

func TestEveryFormOfWeightIsSaved(t *testing.T) {
	floats := message(1, 2, 1, 2, 2, 1, 8, "w", 4, packed([]float32{0, 0}), 4, packed([]float32{0, 0}))
	branch := message(1, message(1, "x", 1, "w", 2, "z", 4, "Add"), 5, floats, 12, message(1, "z"))
	for name, file := range map[string][]byte{
		"sparse":     sparse(1, 2),
		"listed":     adding(5, floats),
		"a Constant": adding(1, message(2, "w", 4, "Constant", 5, message(1, "value", 20, 4, 5, floats))),
		"in a subgraph": ofGraph(5, message(2, 9, 8, "yes", 5, 1), 1, message(1, "yes", 2, "y", 4, "If",
			5, message(1, "then_branch", 20, 5, 6, branch), 5, message(1, "else_branch", 20, 5, 6, message(12, message(1, "x"))))),
	} {
		t.Run(name, func(t *testing.T) {
			path := put(t, t.TempDir(), "m.onnx", file)
			m := mustLoad(t, path)
			require.NoError(t, m.Weights["w"].Store(tensor.From([]float32{1, 2, 3, 4}, 2, 2)))
			require.NoError(t, m.Save(path))
			assert.Equal(t, []float32{1, 2, 3, 4}, atZero(t, mustLoad(t, path)))
		})
	}
}

func TestAFloat64ThatDidNotChangeKeepsItsPrecision(t *testing.T) {
	file := func(w ...float64) []byte { return adding(5, message(1, 2, 2, 11, 8, "w", 9, packed(w))) }
	path := put(t, t.TempDir(), "m.onnx", file(0.1, 0.2))
	m := mustLoad(t, path, onnx.Float32())
	require.NoError(t, m.Weights["w"].Store(tensor.From([]float32{0.1, 0.5})))
	require.NoError(t, m.Save(path))
	assert.Equal(t, file(0.1, 0.5), contentOf(t, path))
}

func TestACopyOfAModelHasItsOwnWeights(t *testing.T) {
	m := mustLoad(t, "testdata/linear.onnx")
	clone, err := nn.Clone(m)
	require.NoError(t, err)
	require.NoError(t, clone.Weights["bias"].Store(tensor.Ones(2)))
	assert.Equal(t, []float32{10, 20}, atZero(t, m))
	assert.Equal(t, []float32{1, 1}, atZero(t, clone))

	clone.Weights["bias"] = tensor.NewParam(tensor.Ones(3))
	_, err = onnx.NewSession(enginetest.Open(t, "cpu"), clone).Run(t.Context(), onnx.Tensors{"x": tensor.Zeros(1, 2)})
	assert.ErrorContains(t, err, `weight "bias" must be a variable float32[2]`)
	assert.ErrorContains(t, clone.Save(filepath.Join(t.TempDir(), "m.onnx")), `weight "bias" must be`)
}

func TestTrainableMustPickAWeight(t *testing.T) {
	_, err := onnx.Load(t.Context(), "testdata/linear.onnx", onnx.Trainable(func(name string) bool { return name == "fc.weight" }))
	assert.ErrorContains(t, err, `picks no weight that can be trained; the model's include ["bias" "weight"]`)
}

func TestABatchNormsStatisticsAreNotTrained(t *testing.T) {
	fields := []any{1, message(1, "x", 1, "scale", 1, "shift", 1, "mean", 1, "variance", 2, "y", 4, "BatchNormalization")}
	for _, name := range []string{"scale", "shift", "mean", "variance"} {
		fields = append(fields, 5, message(1, 2, 2, 1, 8, name, 9, oneTwo))
	}
	m := mustLoad(t, put(t, t.TempDir(), "m.onnx", ofGraph(fields...)), onnx.Trainable(func(string) bool { return true }))
	assert.ElementsMatch(t, []*tensor.Variable{m.Weights["scale"], m.Weights["shift"]}, nn.Params(m))
}
