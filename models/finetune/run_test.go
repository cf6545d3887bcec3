package finetune

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/internal/test/enginetest"
	"github.com/reprise/reprise/models"
	"github.com/reprise/reprise/models/lora"
	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/tensor"
)

var quick = Settings{Steps: 12, Batch: 2, Rate: 0.02, Adapter: lora.Config{Rank: 2, Dropout: 0.1}}

func sums(n int) (examples []Example) {
	for i := range n {
		examples = append(examples, chat(fmt.Sprint(i, "+1"), fmt.Sprint("It is ", i+1)))
	}
	return examples
}

// train opens a run, and trains until it ends or has taken some steps more.
func train(t *testing.T, e *engine.Engine, model, dir string, steps int) (*Run, error) {
	t.Helper()
	r, err := openOn(t.Context(), march(1), e, tiny(t, model), each(sums(9)), dir, quick)
	require.NoError(t, err)
	defer r.Close()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	return r, r.Train(ctx, func(float64, int) {
		if steps--; steps == 0 {
			cancel()
		}
	})
}

func contents(t *testing.T, dir string) map[string]string {
	t.Helper()
	files, err := os.ReadDir(dir)
	require.NoError(t, err)
	found := make(map[string]string)
	for _, file := range files {
		content, err := os.ReadFile(filepath.Join(dir, file.Name()))
		require.NoError(t, err)
		found[file.Name()] = string(content)
	}
	return found
}

// march returns a time late on a day of that month.
func march(day int) time.Time { return time.Date(2026, time.March, day, 23, 59, 0, 0, time.Local) }

func TestARunLowersHeldOutLossAndResumesBitForBit(t *testing.T) {
	enginetest.Devices(t, func(t *testing.T, open func(...engine.Option) *engine.Engine) {
		e, names := open(), []string{"llama", "gpt2"}
		if e.Device().Spec != "cpu" {
			names = names[:1] // a software driver is slow to compile; package lora has GPT-2's gradients there
		}
		for _, model := range names {
			whole, resumed := t.TempDir(), t.TempDir()
			r, err := train(t, e, model, whole, -1)
			require.NoError(t, err)
			s := r.Status()
			assert.Less(t, s.After.HeldOut, s.Before.HeldOut-0.3)
			assert.Less(t, s.After.Training, s.Before.Training-0.3)
			assert.EqualValues(t, 1, r.step.Stats().Compiles)

			// This stops within the second pass, and then between the last step and its evaluation.
			for _, steps := range []int{5, 7} {
				_, err = train(t, e, model, resumed, steps)
				require.ErrorIs(t, err, context.Canceled)
			}
			_, err = lora.Load(tiny(t, model), resumed)
			require.NoError(t, err)
			r, err = train(t, e, model, resumed, -1)
			require.NoError(t, err)
			assert.Equal(t, s, r.Status())
			assert.True(t, assert.ObjectsAreEqual(contents(t, whole), contents(t, resumed)), model)
		}
	})
}

func TestTheModelsWeightsStayAsStored(t *testing.T) {
	lm := tiny(t, "llama")
	r, err := Open(t.Context(), enginetest.Open(t, "cpu"), lm, sums(3), t.TempDir(), quick)
	require.NoError(t, err)
	defer r.Close()
	require.NoError(t, r.Train(t.Context(), nil))
	for i, fresh := range tiny(t, "llama").Projections() {
		want, err := fresh.Weight.Load()
		require.NoError(t, err)
		got, err := lm.Projections()[i].Weight.Load()
		require.NoError(t, err)
		assert.Equal(t, tensor.BFloat16, got.DType())
		assert.Equal(t, enginetest.Floats(t, want), enginetest.Floats(t, got))
	}
}

func TestADifferentRunIsRefusedAndLosesNothing(t *testing.T) {
	e, dir := enginetest.Open(t, "cpu"), t.TempDir()
	_, err := train(t, e, "qwen2", dir, 2)
	require.ErrorIs(t, err, context.Canceled)
	before := contents(t, dir)

	lm, longer, wider := tiny(t, "qwen2"), quick, quick
	longer.Steps, wider.Adapter.Rank = 20, 4
	retouched := tiny(t, "qwen2")
	weight := retouched.Projections()[0].Weight
	require.NoError(t, weight.Store(tensor.Full(weight.DType(), 0, weight.Shape()...)))
	open := func(_ *Run, err error) error { return err }
	assert.ErrorContains(t, open(Open(t.Context(), e, lm, sums(9), dir, longer)), "with steps 12, not 20;")
	assert.ErrorContains(t, open(Open(t.Context(), e, lm, sums(9), dir, wider)), "rank 2, not 4;")
	assert.ErrorContains(t, open(Open(t.Context(), e, lm, sums(8), dir, quick)), "with other data;")
	assert.ErrorContains(t, open(Open(t.Context(), e, retouched, sums(9), dir, quick)), "with another model or quantisation;")

	r, err := Open(t.Context(), e, lm, sums(9), dir, quick)
	require.NoError(t, err)
	assert.ErrorContains(t, open(Open(t.Context(), e, tiny(t, "qwen2"), sums(9), dir, quick)), "another run is using")
	require.NoError(t, r.Close())
	assert.Equal(t, before, contents(t, dir))

	state := filepath.Join(dir, stateFile)
	require.NoError(t, os.Truncate(state, int64(len(before[stateFile])-1)))
	assert.ErrorContains(t, open(Open(t.Context(), e, retouched, sums(9), dir, quick)), "cannot be resumed")
	require.NoError(t, os.Remove(state))
	assert.ErrorContains(t, open(Open(t.Context(), e, retouched, sums(9), dir, quick)), "an adapter already")
	delete(before, stateFile)
	assert.Equal(t, before, contents(t, dir))
}

func TestAModelThatDiffersInAnyWeightOrSettingIsRefused(t *testing.T) {
	e, dir := enginetest.Open(t, "cpu"), t.TempDir()
	_, err := train(t, e, "llama", dir, 2)
	require.ErrorIs(t, err, context.Canceled)

	lm := tiny(t, "llama")
	for name, v := range nn.Variables(lm) {
		was, err := v.Load()
		require.NoError(t, err)
		elements := enginetest.Floats(t, was)
		elements[len(elements)-1] += 0.125
		require.NoError(t, v.Store(tensor.From(elements, was.Shape()...).Cast(was.DType())))
		_, err = Open(t.Context(), e, lm, sums(9), dir, quick)
		require.ErrorIs(t, err, ErrDifferentRun, name)
		require.ErrorContains(t, err, "another model", name)
		require.NoError(t, v.Store(was))
	}

	relu := edited(t, "config.json", func(config string) string { return strings.Replace(config, "silu", "relu", 1) })
	_, err = Open(t.Context(), e, relu, sums(9), dir, quick)
	assert.ErrorContains(t, err, "another model")

	wide, err := models.LoadLM(t.Context(), "../testdata/llama", models.Float32())
	require.NoError(t, err)
	for _, same := range []*models.LM{lm, wide} {
		r, err := Open(t.Context(), e, same, sums(9), dir, quick)
		require.NoError(t, err)
		assert.Equal(t, 2, r.Status().Steps)
		require.NoError(t, r.Close())
	}
}

func TestARunKeepsItsDateForATemplateThatPrintsIt(t *testing.T) {
	const template = `{{ strftime_now("%d %b %Y") }}{% for m in messages %}<|start|>{{ m.role }}:{{ m.content }}<|end|>{% endfor %}` +
		`{% if add_generation_prompt %}<|start|>assistant:{% endif %}`
	e, dir := enginetest.Open(t, "cpu"), t.TempDir()
	for day, steps := range []int{0, quick.Steps} {
		lm := withTemplate(t, template)
		r, err := openOn(t.Context(), march(7+day), e, lm, each(sums(9)), dir, quick)
		require.NoError(t, err)
		assert.Equal(t, steps, r.Status().Steps)
		assert.Regexp(t, "^07 Mar 2026<", lm.Tokenizer.Decode(r.data.heldOut[0].unpack().ids))
		require.NoError(t, errors.Join(r.Train(t.Context(), nil), r.Close()))
	}
}

// impatient ends once it has been asked whether it has, some number of times.
type impatient struct {
	context.Context
	cancel   func()
	patience atomic.Int64
}

func (c *impatient) asked() {
	if c.patience.Add(-1) == 0 {
		c.cancel()
	}
}

func (c *impatient) Err() error            { c.asked(); return c.Context.Err() }
func (c *impatient) Done() <-chan struct{} { c.asked(); return c.Context.Done() }

func TestAStepThatIsCancelledAtAnyPointChangesNothing(t *testing.T) {
	e, whole, stopped := enginetest.Open(t, "cpu"), t.TempDir(), t.TempDir()
	_, err := train(t, e, "llama", whole, -1)
	require.NoError(t, err)

	r, err := openOn(t.Context(), march(1), e, tiny(t, "llama"), each(sums(9)), stopped, quick)
	require.NoError(t, err)
	defer r.Close()
	stops := int64(0)
	for err = context.Canceled; err != nil; stops++ {
		require.ErrorIs(t, err, context.Canceled)
		ctx := new(impatient)
		ctx.Context, ctx.cancel = context.WithCancel(t.Context())
		ctx.patience.Store(1 + stops + stops*stops/8)
		err = r.Train(ctx, nil)
		ctx.cancel()
	}
	t.Log(stops)
	assert.Greater(t, stops, int64(5))
	assert.True(t, assert.ObjectsAreEqual(contents(t, whole), contents(t, stopped)))
}

func TestAStateAtAnImpossibleStepIsRefused(t *testing.T) {
	e, losses := enginetest.Open(t, "cpu"), new(Losses)
	for _, p := range []progress{{Steps: -1, Before: losses}, {Steps: 13, Before: losses}, {Steps: 2}, {Steps: 2, Before: losses, After: losses}} {
		dir := t.TempDir()
		r, err := Open(t.Context(), e, tiny(t, "qwen2"), sums(2), dir, quick)
		require.NoError(t, err)
		p.Version, p.Identity = version, r.progress.Identity
		r.progress = p
		require.NoError(t, errors.Join(r.save(true), r.Close()))
		_, err = Open(t.Context(), e, tiny(t, "qwen2"), sums(2), dir, quick)
		assert.ErrorContains(t, err, fmt.Sprintf("is damaged at step %d of 12", p.Steps))
	}
}

func TestALossThatIsNotFiniteStopsTheRunAndIsNotSaved(t *testing.T) {
	dir, lm := t.TempDir(), tiny(t, "gpt2")
	r, err := Open(t.Context(), enginetest.Open(t, "cpu"), lm, sums(9), dir, quick)
	require.NoError(t, err)
	defer r.Close()
	err = r.Train(t.Context(), func(float64, int) {
		bias := lm.Projections()[0].Bias
		require.NoError(t, bias.Store(tensor.Full(bias.DType(), math.NaN(), bias.Shape()...)))
	})
	assert.ErrorContains(t, err, "the loss is NaN after 1 steps")
	assert.NoFileExists(t, filepath.Join(dir, stateFile))
}

func TestAMixedPrecisionRunLearnsAndKeepsItsLossScale(t *testing.T) {
	e, dir, mixed := enginetest.Open(t, "cpu"), t.TempDir(), quick
	mixed.MixedPrecision = true
	r, err := Open(t.Context(), e, tiny(t, "llama"), sums(9), dir, mixed)
	require.NoError(t, err)
	require.NoError(t, r.step.LossScale().Store(tensor.Scalar(float32(256))))
	require.NoError(t, r.Train(t.Context(), nil))
	require.NoError(t, r.Close())
	assert.Less(t, r.Status().After.HeldOut, r.Status().Before.HeldOut-0.3)

	r, err = Open(t.Context(), e, tiny(t, "llama"), sums(9), dir, mixed)
	require.NoError(t, err)
	require.NoError(t, r.Close())
	scale, err := r.step.LossScale().Load()
	require.NoError(t, err)
	assert.InDelta(t, 256, enginetest.Floats(t, scale)[0], 8, "it grows a little with each step")

	_, err = Open(t.Context(), e, tiny(t, "llama"), sums(9), dir, quick)
	assert.ErrorContains(t, err, "mixed precision true, not false")
}
