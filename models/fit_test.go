package models_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/internal/test/enginetest"
	"github.com/reprise/reprise/models"
	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/tensor"
)

func card(memory int64) engine.DeviceInfo {
	return engine.DeviceInfo{Spec: "vulkan:0", Name: "a card", Kind: "discrete GPU", Memory: memory}
}

func TestAModelTooLargeForTheDeviceIsRefusedWithWhatWouldFit(t *testing.T) {
	dir, sizes := tiny("qwen3_moe"), make(map[int]int64)
	for _, bits := range []int{0, 8, 4} {
		for _, v := range nn.Variables(loadLM(t, dir, models.Quantize(bits))) {
			sizes[bits] += int64(tensor.Zeros(v.Shape()...).Len() * v.DType().Size())
		}
		loadLM(t, dir, models.Quantize(bits), models.ForDevice(card(sizes[bits])))
	}
	kib := func(bytes int64) string { return fmt.Sprintf("%.1f KiB", float64(bytes)/1024) }
	for _, c := range []struct {
		bits   int
		memory int64
		advice string
	}{
		{0, sizes[0] - 1, "in 8 bits they would take " + kib(sizes[8]) + ", so give --quantize 8"},
		{0, sizes[8], "in 4 bits they would take " + kib(sizes[4]) + ", so give --quantize 4"},
		{8, sizes[8] - 1, "in 4 bits they would take " + kib(sizes[4])},
		{0, sizes[4] / 2, "use a model of up to " + kib(sizes[4]/2-sizes[4]/20)},
		{4, sizes[4] / 2, "use a model of up to"},
	} {
		_, err := models.LoadLM(t.Context(), dir, models.Quantize(c.bits), models.ForDevice(card(c.memory)))
		require.ErrorIs(t, err, engine.ErrOutOfMemory)
		assert.ErrorContains(t, err, fmt.Sprintf("weights take %s, and vulkan:0 (a card) has %s of memory; %s", kib(sizes[c.bits]), kib(c.memory), c.advice))
	}

	_, err := models.LoadEncoder(t.Context(), tiny("bert"), models.ForDevice(card(1000)))
	require.ErrorIs(t, err, engine.ErrOutOfMemory)
	m := loadLM(t, dir)
	assert.NoError(t, m.CheckFit(card(0)), "its memory is unknown")
	assert.NoError(t, m.CheckFit(engine.DeviceInfo{Kind: "integrated GPU", Memory: 1000}), "it has the host's too")
}

func TestAGGUFTooLargeForTheDeviceIsRefusedWithAFileThatWouldFit(t *testing.T) {
	size := int64(variableBytes(loadLM(t, tinyGGUF("qwen3moe"))))
	loadLM(t, tinyGGUF("qwen3moe"), models.ForDevice(card(size)))
	_, err := models.LoadLM(t.Context(), tinyGGUF("qwen3moe"), models.ForDevice(card(size-1)))
	require.ErrorIs(t, err, engine.ErrOutOfMemory)
	assert.Regexp(t, `; a Q\w+ file of it in GGUF would take about`, err.Error())
}

// ballast adds weights that are never allocated.
type ballast struct {
	models.Decoder
	Weights []*tensor.Variable
}

func TestAGeneratorRefusesAModelTooLargeForItsDevice(t *testing.T) {
	enginetest.Devices(t, func(t *testing.T, open func(...engine.Option) *engine.Engine) {
		e, m := open(), loadLM(t, tiny("llama"))
		heavy := &ballast{Decoder: m.Decoder}
		for range 1 << 13 {
			heavy.Weights = append(heavy.Weights, tensor.NewVariable(tensor.Zeros(1<<28)))
		}
		m.Decoder = heavy
		err := collect(models.NewGenerator(e, m).Generate(t.Context(), "Hi", greedy(1))).Err
		require.ErrorIs(t, err, engine.ErrOutOfMemory)
		assert.ErrorContains(t, err, "the model's weights take 8192.0 GiB")
	})
}
