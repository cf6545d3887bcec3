package models_test

import (
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/internal/test/enginetest"
	"github.com/reprise/reprise/models"
	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/tensor"
)

// These folders in testdata/encoders are written by reference/encoders.py.
var encoderFamilies = []string{"bert", "distilbert", "roberta", "xlm-roberta", "mpnet"}

func tinyEncoder(family, head string) string { return tiny(filepath.Join("encoders", family, head)) }

// familyCases is what transformers makes of some texts with each of a family's tiny models.
type familyCases struct {
	Base     encoderCases
	Texts    textCases
	Tokens   tokenCases
	Training struct {
		IDs, Types [][]int32
		Lengths    []int32
		Gradients  []float64 // the norm of each parameter's, sorted
		Dropped    map[string][][]float32
	}
}

func casesOfFamily(t testing.TB, family string) familyCases {
	return readJSON[familyCases](t, tinyEncoder(family, "expected.json"))
}

func (c familyCases) batch() models.TextBatch {
	matrix := func(rows [][]int32) *tensor.Tensor { return tensor.From(slices.Concat(rows...), len(rows), -1) }
	return models.TextBatch{IDs: matrix(c.Training.IDs), Types: matrix(c.Training.Types), Lengths: tensor.From(c.Training.Lengths)}
}

func loadClassifier(t testing.TB, model string, opts ...models.LoadOption) *models.Classifier {
	t.Helper()
	m, err := models.LoadClassifier(t.Context(), model, opts...)
	require.NoError(t, err)
	return m
}

func computed[In any](t *testing.T, e *engine.Engine, in In, fn func(*tensor.Scope, In) *tensor.Tensor) []float32 {
	t.Helper()
	result, err := engine.Compile(e, fn).Call(t.Context(), in)
	require.NoError(t, err)
	return enginetest.Floats(t, result)
}

func TestEveryEncoderAndHeadMatchesTransformers(t *testing.T) {
	enginetest.Devices(t, func(t *testing.T, open func(...engine.Option) *engine.Engine) {
		e := open()
		for _, family := range encoderFamilies {
			t.Run(family, func(t *testing.T) {
				if e.Device().Spec != "cpu" && family != "mpnet" && os.Getenv("REPRISE_TEST_LONG") != "1" {
					t.Skip("set REPRISE_TEST_LONG=1 to run this family on Vulkan")
				}
				c := casesOfFamily(t, family)
				checkEmbeddings(t, quietEmbedder(t, e, tinyEncoder(family, "base")), c.Base.Texts, c.Base.Embeddings["saved"])
				checkTexts(t, e, tinyEncoder(family, "texts"), c.Texts, tinyTolerance)
				checkTags(t, e, tinyEncoder(family, "tokens"), c.Tokens)
			})
		}
	})
}

func TestAPaddedBatchHasTheGradientsOfTransformers(t *testing.T) {
	e := enginetest.Open(t, "cpu")
	for _, family := range encoderFamilies {
		c, m := casesOfFamily(t, family), loadClassifier(t, tinyEncoder(family, "texts"), models.Trainable())
		norms := computed(t, e, c.batch(), func(s *tensor.Scope, b models.TextBatch) *tensor.Tensor {
			logits := m.Forward(s.WithTraining(false), b)
			var norms []*tensor.Tensor
			for _, g := range s.Grad(logits.Mul(logits).Sum(), nn.Params(m)...) {
				norms = append(norms, g.Norm())
			}
			return tensor.Stack(0, norms...)
		})
		slices.Sort(norms)
		require.Len(t, norms, len(c.Training.Gradients), family)
		for i, want := range c.Training.Gradients {
			assert.InDelta(t, want, norms[i], 1e-4*max(want, 1), family)
		}
	}
}

// At a rate of 1, dropout is not random.
func TestDropoutIsWhereTransformersHasIt(t *testing.T) {
	e, keys := enginetest.Open(t, "cpu"), map[string]string{
		"hidden":    `"hidden_dropout_prob": %[1]d, "dropout": %[1]d`,
		"attention": `"attention_probs_dropout_prob": %[1]d, "attention_dropout": %[1]d`,
		"head":      `"classifier_dropout": %[1]d, "seq_classif_dropout": %[1]d`,
	}
	for _, family := range encoderFamilies {
		c := casesOfFamily(t, family)
		for kind := range keys {
			var edits []edit
			for _, members := range keys {
				edits = append(edits, configuring(fmt.Sprintf(members, 0)))
			}
			m := loadClassifier(t, edited(t, "encoders/"+family+"/texts", append(edits, configuring(fmt.Sprintf(keys[kind], 1)))...))
			got := computed(t, e, c.batch(), func(s *tensor.Scope, b models.TextBatch) *tensor.Tensor { return m.Forward(s.WithTraining(true), b) })
			assert.InDeltaSlice(t, slices.Concat(c.Training.Dropped[kind]...), got, tinyTolerance, "%s, %s", family, kind)
		}
	}
}

func TestANewHeadIsSeededAndIsAllThatTrains(t *testing.T) {
	labels := []string{"a", "b", "c", "d"}
	for _, c := range []struct {
		family, model string
		task          models.Task
		want          []string // the layers that are parameters
	}{
		{"bert", "base", models.SingleLabel, []string{"bert.pooler.dense", "classifier"}},
		{"bert", "texts", models.MultiLabel, []string{"classifier"}},
		{"bert", "texts", models.TokenLabels, []string{"classifier"}},
		{"distilbert", "base", models.SingleLabel, []string{"pre_classifier", "classifier"}},
		{"distilbert", "texts", models.TokenLabels, []string{"classifier"}},
		{"roberta", "tokens", models.Regression, []string{"classifier.dense", "classifier.out_proj"}},
		{"xlm-roberta", "texts", models.SingleLabel, []string{"classifier.out_proj"}},
		{"mpnet", "base", models.SingleLabel, []string{"classifier.dense", "classifier.out_proj"}},
	} {
		drawn := func(seed uint64) []float32 {
			m, err := models.NewClassifier(t.Context(), tinyEncoder(c.family, c.model), models.Head{Task: c.task, Labels: labels, Seed: seed})
			require.NoError(t, err, c)
			var trained []string
			for _, p := range m.Projections() {
				if p.Weight.Trainable() {
					trained = append(trained, p.Name)
				}
			}
			assert.Equal(t, c.want, trained)
			assert.Len(t, nn.Params(m), 2*len(c.want))
			weight, err := m.Output.Weight.Load()
			require.NoError(t, err)
			return enginetest.Floats(t, weight)
		}
		first := drawn(1)
		assert.Equal(t, first, drawn(1))
		assert.NotEqual(t, first, drawn(2))
		assert.InDelta(t, 0.02, math.Sqrt(dot(first, first)/float64(len(first))), 0.008)
	}
}

func TestAWrongHeadOrConfigurationIsNamed(t *testing.T) {
	load := func(model string, edits ...edit) error {
		_, err := models.LoadClassifier(t.Context(), edited(t, "encoders/"+model, edits...))
		return err
	}
	create := func(head models.Head, opts ...models.LoadOption) error {
		_, err := models.NewClassifier(t.Context(), tinyEncoder("bert", "base"), head, opts...)
		return err
	}
	for want, err := range map[string]error{
		"a model with no head needs fine-tuning first": load("roberta/base"),
		`"BertForQuestionAnswering"`:                   load("bert/tokens", configuring(`"architectures": ["BertForQuestionAnswering"]`)),
		`problem_type is "ranking"`:                    load("bert/texts", configuring(`"problem_type": "ranking"`)),
		"relative_attention_num_buckets is 64":         load("mpnet/texts", configuring(`"relative_attention_num_buckets": 64`)),
		`config.json: activation is "mish"`:            load("distilbert/texts", configuring(`"activation": "mish"`)),
	} {
		assert.ErrorContains(t, err, want)
		assert.ErrorIs(t, err, errors.ErrUnsupported, want)
	}
	for want, err := range map[string]error{
		"has no architectures":                 load("bert/texts", configuring(`"architectures": null`)),
		"none for the id 1":                    load("bert/texts", configuring(`"id2label": {"0": "a", "2": "b", "3": "c"}`)),
		"classifier.weight is":                 load("bert/texts", configuring(`"id2label": null`)),
		"pad_token_id is 49":                   load("roberta/texts", configuring(`"pad_token_id": 49`)),
		"seq_classif_dropout is 2":             load("distilbert/texts", configuring(`"seq_classif_dropout": 2`)),
		"dim is 8, and must be a multiple of ": load("distilbert/texts", configuring(`"n_heads": 3`)),
		"has 0 labels":                         create(models.Head{}),
		"needs at least two":                   create(models.Head{Labels: []string{"a"}}),
		"a label twice":                        create(models.Head{Labels: []string{"a", "b", "a"}}),
		"quantised weights cannot be trained":  create(models.Head{Labels: []string{"a", "b"}}, models.Trainable(), models.Quantize(8)),
	} {
		assert.ErrorContains(t, err, want)
	}
}
