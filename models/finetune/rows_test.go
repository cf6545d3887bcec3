package finetune

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/models"
	"github.com/reprise/reprise/models/tokenizer"
	"github.com/reprise/reprise/tensor"
)

// tiny loads a small random model, whose tokens are bytes, <|start|> and <|end|>.
func tiny(t *testing.T, name string) *models.LM {
	t.Helper()
	lm, err := models.LoadLM(t.Context(), "../testdata/"+name)
	require.NoError(t, err)
	return lm
}

// chat has the user and the assistant speak in turn.
func chat(turns ...string) (e Example) {
	for i, content := range turns {
		e.Messages = append(e.Messages, tokenizer.Message{Role: []string{"user", "assistant"}[i%2], Content: content})
	}
	return e
}

// targets returns the text that each row's loss is of.
func targets(lm *models.LM, rows []row) (texts []string) {
	for _, r := range rows {
		var ids []int32
		for i := 1; i < len(r.ids); i++ {
			if r.counts(i) {
				ids = append(ids, r.ids[i])
			}
		}
		texts = append(texts, lm.Tokenizer.Decode(ids))
	}
	return texts
}

func TestATextIsLearntWholeAndAChatByItsReplies(t *testing.T) {
	lm := tiny(t, "llama")
	for name, c := range map[string]struct {
		example Example
		length  int
		want    []string
		cut     []string
	}{
		"text":            {Example{Text: "abc"}, 9, []string{"bc<|end|>"}, nil},
		"long text":       {Example{Text: "abcdefgh"}, 3, []string{"bcd", "efg", "h<|end|>"}, nil},
		"text that ends":  {Example{Text: "abc<|end|>"}, 9, []string{"bc<|end|>"}, nil},
		"chat":            {chat("Q", "yes", "R", "no", "S"), 99, []string{"yes<|end|>no<|end|>"}, nil},
		"chat that fits":  {chat("Q", "yes"), 22, []string{"yes<|end|>"}, nil},
		"chat past limit": {chat("Q", "yes", "R", "no"), 20, []string{"ye"}, []string{"example 0"}},
	} {
		e, err := encode(t.Context(), lm, []Example{c.example, {Text: " \n"}}, c.length)
		require.NoError(t, err, name)
		assert.Equal(t, c.want, targets(lm, e.rows), name)
		assert.Equal(t, c.cut, e.cut, name)
	}
}

func TestRepliesAreFoundWhenATemplateLaysOutTheLastOneDifferently(t *testing.T) {
	const template = `{% for m in messages %}<|start|>{{ m.role }}:{% if loop.last and m.role == "assistant" %}(think){% endif %}` +
		`{{ m.content }}<|end|>{% endfor %}{% if add_generation_prompt %}<|start|>assistant:{% endif %}`
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS("../testdata/qwen3")))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "chat_template.jinja"), []byte(template), 0o600))
	lm, err := models.LoadLM(t.Context(), dir)
	require.NoError(t, err)
	e, err := encode(t.Context(), lm, []Example{chat("Q", "yes", "R", "no")}, 99)
	require.NoError(t, err)
	assert.Equal(t, []string{"yes<|end|>(think)no<|end|>"}, targets(lm, e.rows))
}

func TestAVeryLongLineLosesNothing(t *testing.T) {
	lm, text := tiny(t, "gpt2"), "."+strings.Repeat("é", portion*2/3)
	e, err := encode(t.Context(), lm, []Example{{Text: text}}, 300)
	require.NoError(t, err)
	var ids []int32
	for _, r := range e.rows {
		ids = append(ids, r.ids[1:]...)
	}
	assert.True(t, text[1:]+"<|end|>" == lm.Tokenizer.Decode(ids))
}

func TestExamplesWithNothingToLearnAreRefused(t *testing.T) {
	lm := tiny(t, "gpt2")
	for want, example := range map[string]Example{
		"example 0: the chat has no reply":   chat("Q"),
		"f:3: it has both":                   {Text: "a", Messages: chat("Q", "A").Messages, Origin: "f:3"},
		"within the length of 30 tokens":     chat(strings.Repeat("Q", 40), "A"),
		"the data has no text to learn from": {},
	} {
		_, err := encode(t.Context(), lm, []Example{example}, 30)
		assert.ErrorContains(t, err, want)
	}
}

func TestEachPassHasEveryTrainingRowOnceAndNoHeldOutOne(t *testing.T) {
	var rows []row
	for i := range int32(20) {
		rows = append(rows, row{ids: []int32{i, i}})
	}
	d := newDataset(rows, Settings{Batch: 3, Length: 8})
	require.Len(t, d.heldOut, 2)
	var passes [2][]row
	for step := range 12 {
		passes[step/6] = append(passes[step/6], d.at(step)...)
	}
	assert.NotEqual(t, passes[0], passes[1])
	for _, pass := range passes {
		assert.ElementsMatch(t, rows, slices.Concat(pass, d.heldOut))
	}
}

func TestPaddingHasNoLabelsAndComesInFewLengths(t *testing.T) {
	d := &dataset{settings: Settings{Batch: 3, Length: 3}}
	b, count := d.pad([]row{{ids: []int32{5, 6}}, {[]int32{1, 2, 3, 4}, []bool{false, false, true, true}}}, 0)
	ids, _ := tensor.Values[int](b.IDs)
	labels, _ := tensor.Values[int](b.Labels)
	assert.Equal(t, []any{[]int{5, 0, 0, 1, 2, 3, 0, 0, 0}, []int{6, -1, -1, -1, 3, 4, -1, -1, -1}, 3}, []any{ids, labels, count})

	d.settings.Length = 300
	var lengths []int
	for n := 2; n <= 301; n++ {
		b, _ := d.pad([]row{{ids: make([]int32, n)}}, 0)
		lengths = append(lengths, b.IDs.Dim(1))
	}
	assert.Equal(t, []int{32, 48, 64, 96, 128, 192, 256, 300}, slices.Compact(lengths))
}
