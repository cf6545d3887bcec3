package vision_test

import (
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/internal/test/enginetest"
	"github.com/reprise/reprise/internal/test/fixture"
	"github.com/reprise/reprise/models"
	"github.com/reprise/reprise/models/vision"
	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/nn/optim"
	"github.com/reprise/reprise/nn/weights"
	"github.com/reprise/reprise/tensor"
)

var tinyModels = []string{"basic", "bottleneck", "bottleneck-variant", "vit", "vit-variant"}

// eachModel runs a test for each tiny model on each device. Shaders are slow to compile,
// so on Vulkan only some run unless REPRISE_TEST_LONG is set.
func eachModel(t *testing.T, alwaysOnVulkan []string, test func(t *testing.T, e *engine.Engine, name string)) {
	enginetest.Devices(t, func(t *testing.T, open func(...engine.Option) *engine.Engine) {
		e := open()
		for _, name := range tinyModels {
			t.Run(name, func(t *testing.T) {
				if e.Device().Spec != "cpu" && !slices.Contains(alwaysOnVulkan, name) && os.Getenv("REPRISE_TEST_LONG") != "1" {
					t.Skip("set REPRISE_TEST_LONG=1 to run it on Vulkan too")
				}
				test(t, e, name)
			})
		}
	})
}

func TestLogitsMatchTransformers(t *testing.T) {
	want := fixture.Load(t, "testdata/results.json.gz")
	eachModel(t, []string{"basic", "vit"}, func(t *testing.T, e *engine.Engine, name string) {
		m := load(t, name)
		assert.Empty(t, nn.Params(m), "it was not loaded to be trained")
		logits, err := engine.Compile(e, m.Forward).Call(t.Context(), want.Tensor(t, name+"/pixels"))
		require.NoError(t, err)
		want.Check(t, name+"/logits", logits, fixture.Tolerance{Abs: 1e-5})
	})
}

var (
	resNetBlock = regexp.MustCompile(`^Backbone\.Stages\.(\d+)\.(\d+)`)
	fieldNames  = strings.NewReplacer(
		"Backbone.Stem", "resnet.embedder.embedder", ".Layers", ".layer", ".Conv", ".convolution",
		".RunningMean", ".running_mean", ".RunningVar", ".running_var",
		"Backbone.Patches", "vit.embeddings.patch_embeddings.projection", "Backbone.Class", "vit.embeddings.cls_token",
		"Backbone.Positions", "vit.embeddings.position_embeddings", "Backbone.Blocks", "vit.layers", "Backbone.Norm", "vit.layernorm",
		".AttendNorm", ".layernorm_before", ".FeedNorm", ".layernorm_after", ".Norm", ".normalization",
		".Q", ".attention.q_proj", ".K", ".attention.k_proj", ".V", ".attention.v_proj", ".Out", ".attention.o_proj",
		".Up", ".mlp.fc1", ".Down", ".mlp.fc2",
	)
)

// inPyTorch returns what transformers' module calls a variable.
func inPyTorch(m *vision.Model, path string) string {
	path = resNetBlock.ReplaceAllString(path, "resnet.encoder.stages.$1.layers.$2")
	return strings.ToLower(strings.Replace(fieldNames.Replace(path), "Head", m.Head.Name, 1))
}

func TestATrainingStepHasTransformersGradientsAndRunningAverages(t *testing.T) {
	want, tolerance := fixture.Load(t, "testdata/results.json.gz"), fixture.Tolerance{Rel: 1e-4, Abs: 1e-5}
	eachModel(t, nil, func(t *testing.T, e *engine.Engine, name string) {
		m := load(t, name, models.Trainable())
		params := nn.Params(m)
		results, err := engine.Compile(e, func(s *tensor.Scope, in [2]*tensor.Tensor) []*tensor.Tensor {
			loss := nn.CrossEntropy(m.Forward(s.WithTraining(true), in[0]), in[1])
			return append(s.Grad(loss, params...), loss)
		}).Call(t.Context(), [2]*tensor.Tensor{want.Tensor(t, name+"/pixels"), want.Tensor(t, name+"/labels")})
		require.NoError(t, err)
		want.Check(t, name+"/loss", results[len(params)], tolerance)
		for path, v := range nn.Variables(m) {
			got, err := v.Load()
			require.NoError(t, err)
			if !strings.Contains(path, "Running") {
				require.True(t, v.Trainable(), path)
				got = results[slices.Index(params, v)]
			}
			want.Check(t, name+"/"+inPyTorch(m, path), got, tolerance)
		}
	})
}

func TestAViTsDropoutActsOnlyInTraining(t *testing.T) {
	want := fixture.Load(t, "testdata/results.json.gz")
	for _, key := range []string{"hidden_dropout_prob", "attention_probs_dropout_prob"} {
		folder := copyOf(t, "vit")
		edit(t, filepath.Join(folder, configFile), settings{key: 0.5})
		m, err := vision.Load(t.Context(), folder)
		require.NoError(t, err)
		logits, err := engine.Compile(enginetest.Open(t, "cpu"), func(s *tensor.Scope, x *tensor.Tensor) [2]*tensor.Tensor {
			return [2]*tensor.Tensor{m.Forward(s, x), m.Forward(s.WithTraining(true), x)}
		}).Call(t.Context(), want.Tensor(t, "vit/pixels"))
		require.NoError(t, err)
		want.Check(t, "vit/logits", logits[0], fixture.Tolerance{Abs: 1e-5})
		assert.Greater(t, enginetest.Floats(t, logits[0].Sub(logits[1]).Abs().Max())[0], float32(1e-2), key)
	}
}

func TestAViTRefusesPixelsOfAnotherShape(t *testing.T) {
	_, err := engine.Compile(enginetest.Open(t, "cpu"), load(t, "vit").Forward).Call(t.Context(), tensor.Zeros(1, 3, 4, 36))
	assert.ErrorContains(t, err, "must be [batch 3 12 12]")
}

func TestBadSettingsAreRefusedByName(t *testing.T) {
	for _, c := range []struct {
		model, file string
		changes     settings
		want        string
		unsupported bool
	}{
		{"basic", configFile, settings{"model_type": "bert"}, "must be resnet or vit", true},
		{"basic", configFile, settings{"architectures": []string{"ResNetModel"}}, "must be ResNetForImageClassification", true},
		{"basic", configFile, settings{"num_channels": 1}, "num_channels is 1", true},
		{"basic", configFile, settings{"problem_type": "regression"}, "problem_type", true},
		{"basic", configFile, settings{"layer_type": "wide"}, "layer_type", true},
		{"basic", configFile, settings{"hidden_act": "mish"}, "hidden_act", true},
		{"basic", configFile, settings{"depths": []int{1}}, "depths has 1 stages, and hidden_sizes has 2", false},
		{"basic", configFile, settings{"depths": []int{1, 1 << 30}}, "depths[1] is 1073741824", false},
		{"basic", configFile, settings{"depths": []int{1, 2}}, "stages.1.layers.1", false},
		{"vit", configFile, settings{"patch_size": 0}, "patch_size is 0", false},
		{"vit", configFile, settings{"patch_size": "big"}, `patch_size is "big"`, false},
		{"vit", configFile, settings{"image_size": 1 << 20}, "image_size is 1048576", false},
		{"vit", configFile, settings{"num_attention_heads": 3}, "num_attention_heads", false},
		{"vit", configFile, settings{"hidden_dropout_prob": 2}, "hidden_dropout_prob is 2", false},
		{"vit", configFile, settings{"pruned_heads": settings{"0": []int{1}}}, "pruned_heads", true},
		{"vit", preprocessorFile, settings{"size": 16}, "makes pictures of 16×16, but image_size in config.json is 12×12", false},
		{"vit", preprocessorFile, settings{"size": settings{"shortest_edge": 12}}, "do_center_crop", true},
		{"vit", preprocessorFile, settings{"do_center_crop": true, "crop_size": 13}, "crop_size is 13", false},
		{"vit", preprocessorFile, settings{"do_center_crop": true}, "crop_size is not given", false},
		{"basic", preprocessorFile, settings{"image_processor_type": "CLIPImageProcessor"}, "CLIPImageProcessor", true},
		{"basic", preprocessorFile, settings{"resample": 1}, "resample is 1", true},
		{"basic", preprocessorFile, settings{"do_resize": false}, "do_resize", true},
		{"basic", preprocessorFile, settings{"do_pad": true}, "do_pad", true},
		{"basic", preprocessorFile, settings{"size": settings{"shortest_edge": 32, "longest_edge": 64}}, "longest_edge", false},
		{"basic", preprocessorFile, settings{"size": settings{"height": 32, "width": 32}}, "takes a shortest_edge", true},
		{"basic", preprocessorFile, settings{"crop_pct": 1e-9}, "crop_pct", false},
		{"basic", preprocessorFile, settings{"image_mean": []int{0}}, "image_mean has 1 numbers", false},
		{"basic", preprocessorFile, settings{"image_std": 0}, "not finite", false},
	} {
		t.Run(c.want, func(t *testing.T) {
			folder := copyOf(t, c.model)
			edit(t, filepath.Join(folder, c.file), c.changes)
			_, err := vision.Load(t.Context(), folder)
			require.ErrorContains(t, err, c.want)
			assert.Equal(t, c.unsupported, errors.Is(err, errors.ErrUnsupported))
		})
	}
}

func TestAModelWithoutItsPreprocessingIsRefused(t *testing.T) {
	folder := copyOf(t, "basic")
	require.NoError(t, os.Remove(filepath.Join(folder, preprocessorFile)))
	_, err := vision.Load(t.Context(), folder)
	assert.ErrorContains(t, err, preprocessorFile)
}

func TestANewHeadLearnsAndIsSaved(t *testing.T) {
	withHead := func() *vision.Model {
		m := load(t, "basic", models.Trainable())
		width, _ := m.Head.Features()
		m.Labels = []string{"first", "second"}
		m.Head = &models.Projection{Weight: tensor.NewParam(tensor.Zeros(2, width)), Bias: tensor.NewParam(tensor.Zeros(2))}
		return m
	}
	e, m, pictures := enginetest.Open(t, "cpu"), withHead(), drawn(t)[:2]
	pixels, err := m.Preprocess(pictures...)
	require.NoError(t, err)
	optimizer := optim.NewSGD(nn.Params(m), 0.1, optim.Momentum(0.9))
	step := engine.Compile(e, func(s *tensor.Scope, x *tensor.Tensor) *tensor.Tensor {
		loss := nn.CrossEntropy(m.Forward(s.WithTraining(true), x), tensor.Arange(2))
		optimizer.Minimize(s, loss)
		return loss
	})
	for range 50 {
		_, err := step.Call(t.Context(), pixels)
		require.NoError(t, err)
	}
	path, restored := filepath.Join(t.TempDir(), "trained.safetensors"), withHead()
	require.NoError(t, weights.Save(path, m))
	require.NoError(t, weights.Load(path, restored))
	got, err := vision.NewClassifier(e, restored).Classify(t.Context(), pictures...)
	require.NoError(t, err)
	for i, label := range m.Labels {
		assert.Equal(t, label, got[i][0].Label)
		assert.Greater(t, got[i][0].Score, float32(0.9))
	}
}
