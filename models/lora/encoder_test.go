package lora_test

import (
	"encoding/json"
	"errors"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/internal/test/enginetest"
	"github.com/reprise/reprise/internal/test/fixture"
	"github.com/reprise/reprise/models"
	"github.com/reprise/reprise/models/lora"
	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/tensor"
)

const tinyEncoders = "../testdata/encoders/"

// encoderCases is what reference/classifiers.py writes.
type encoderCases struct {
	Text  string
	Cases map[string]struct {
		Base   string
		Output []float32
	}
}

func readEncoderCases(t *testing.T) (c encoderCases) {
	require.NoError(t, json.Unmarshal([]byte(read(t, "testdata/encoders/expected.json")), &c))
	return c
}

// An encoder is a models.Encoder or a models.Classifier.
type encoder interface {
	lora.Model
	Save(dir string) error
}

func loadEncoder(t *testing.T, dir string, headless bool) (m encoder) {
	t.Helper()
	var err error
	if headless {
		m, err = models.LoadEncoder(t.Context(), dir)
	} else {
		m, err = models.LoadClassifier(t.Context(), dir)
	}
	require.NoError(t, err)
	return m
}

// output returns a text's logits, or its hidden states.
func output(t *testing.T, e *engine.Engine, m encoder, text string) []float32 {
	t.Helper()
	base, _ := m.(*models.Encoder)
	forward := base.Hidden
	if classifier, ok := m.(*models.Classifier); ok {
		base, forward = classifier.Encoder, classifier.Forward
	}
	ids := base.Tokenizer.Encode(text)
	out, err := engine.Compile(e, func(s *tensor.Scope, b models.TextBatch) *tensor.Tensor { return forward(s, b) }).
		Call(t.Context(), models.TextBatch{IDs: tensor.From(ids, 1, -1), Lengths: tensor.From([]int32{int32(len(ids))})})
	require.NoError(t, err)
	return enginetest.Floats(t, out)
}

func assertClose(t *testing.T, want, got []float32, name string) {
	t.Helper()
	fixture.Equal(t, tensor.From(want), tensor.From(got), tolerance, name)
}

func TestAnEncodersAdapterMatchesPEFTAndSoDoesTheModelThatIsSavedWithIt(t *testing.T) {
	e, expected := enginetest.Open(t, "cpu"), readEncoderCases(t)
	require.Len(t, expected.Cases, 8)
	for name, c := range expected.Cases {
		headless, dir := strings.HasSuffix(c.Base, "/base"), t.TempDir()
		m := loadEncoder(t, tinyEncoders+c.Base, headless)
		_, err := lora.Load(m, "testdata/encoders/"+name)
		require.NoError(t, err, name)
		require.NoError(t, m.Save(dir))
		assertClose(t, c.Output, output(t, e, m, expected.Text), name)
		assertClose(t, c.Output, output(t, e, loadEncoder(t, dir, headless), expected.Text), name+", saved")
	}
}

func TestMergingKeepsALanguageModelsLogits(t *testing.T) {
	e, expected := enginetest.Open(t, "cpu"), fixture.Load(t, "testdata/expected.json.gz")
	for _, name := range []string{"gpt2-peft", "llama-peft"} {
		lm, _ := loaded(t, name)
		require.NoError(t, lora.Merge(lm))
		for _, p := range lm.Projections() {
			assert.Nil(t, p.Adapter)
		}
		expected.Check(t, name+"/logits", logits(t, e, lm, expected.Tensor(t, "ids")), tolerance)
	}
}

func TestAnAdapterForAnotherHeadIsRefusedAndChangesNothing(t *testing.T) {
	m, err := models.NewClassifier(t.Context(), tinyEncoders+"bert/base", models.Head{Labels: []string{"a", "b"}})
	require.NoError(t, err)
	output := *m.Output
	_, err = lora.Load(m, "testdata/encoders/bert")
	require.ErrorContains(t, err, "classifier.weight")
	_, err = lora.Load(m, "testdata/encoders/tokens")
	require.ErrorIs(t, err, errors.ErrUnsupported)
	require.ErrorContains(t, err, `it must be "SEQ_CLS"`)
	assert.True(t, output == *m.Output)
	assert.Nil(t, m.Encoder.Blocks[0].Q.Adapter)
}

func TestTheRealTransformersAndPEFTLoadTheEncodersThatAreSaved(t *testing.T) {
	python := os.Getenv("REPRISE_TEST_PYTHON")
	if os.Getenv("REPRISE_TEST_MODELS") != "1" {
		t.Skip("set REPRISE_TEST_MODELS=1 to run transformers and PEFT")
	} else if python == "" {
		const need = "set REPRISE_TEST_PYTHON to a Python with torch, transformers and peft"
		require.NotEqual(t, "true", os.Getenv("CI"), need)
		t.Skip(need)
	}
	e, root, text, rng := enginetest.Open(t, "cpu"), t.TempDir(), readEncoderCases(t).Text, rand.New(rand.NewPCG(1, 2))
	labels, ours := []string{"sí", "no", "<3"}, make(map[string][]float32)
	for _, family := range []string{"bert", "distilbert", "roberta", "xlm-roberta", "mpnet"} {
		base := tinyEncoders + family + "/base"
		headed := func(task models.Task) encoder {
			m, err := models.NewClassifier(t.Context(), base, models.Head{Task: task, Labels: labels})
			require.NoError(t, err)
			return m
		}
		for kind, m := range map[string]encoder{"base": loadEncoder(t, base, true), "texts": headed(models.SingleLabel), "tokens": headed(models.TokenLabels)} {
			config, name := lora.Config{Rank: 2, Base: base}, family+"-"+kind
			if family == "bert" {
				config.Targets = []string{"dense"} // as the pooler's name ends too
			}
			a, err := lora.New(m, rng, config)
			require.NoError(t, err)
			for _, p := range nn.Params(a) {
				require.NoError(t, p.Store(tensor.Normal(rng, p.Shape()...).Scale(0.3)))
			}
			require.NoError(t, errors.Join(m.Save(filepath.Join(root, name)), a.Save(filepath.Join(root, name, "adapter"))))
			ours[name] = output(t, e, m, text)
		}
	}
	log, err := exec.CommandContext(t.Context(), python, "../../reference/classifiers.py", "read", root).CombinedOutput()
	require.NoError(t, err, "%s", log)
	var theirs map[string]struct {
		Merged, Adapted []float32
		Labels          []string
	}
	require.NoError(t, json.Unmarshal([]byte(read(t, root, "results.json")), &theirs))
	for name, got := range ours {
		assertClose(t, theirs[name].Merged, got, name+" in transformers")
		assertClose(t, theirs[name].Adapted, got, name+" in PEFT")
		if !strings.HasSuffix(name, "-base") {
			assert.Equal(t, labels, theirs[name].Labels)
		}
	}
}
