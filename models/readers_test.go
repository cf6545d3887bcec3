package models_test

import (
	"fmt"
	"log/slog"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/reprise/reprise/internal/test/enginetest"
	"github.com/reprise/reprise/models"
)

func TestAConfigurationPastALimitIsRefused(t *testing.T) {
	for _, c := range []struct {
		model, key string
		limit      int
	}{
		{"gpt2", "vocab_size", 1 << 22}, {"gpt2", "n_positions", 1 << 21}, {"gpt2", "n_layer", 1 << 10},
		{"bert", "hidden_size", 1 << 18}, {"bert", "intermediate_size", 1 << 18},
		{"llama", "num_attention_heads", 1 << 10}, {"llama", "head_dim", 1 << 12},
	} {
		err := loadError(t, c.model, configuring(fmt.Sprintf("%q: %d", c.key, c.limit+1)))
		assert.ErrorContains(t, err, fmt.Sprintf("%s is %d, and must be from 1 to %d", c.key, c.limit+1, c.limit))
	}
	for want, c := range map[string]badModel{
		"must be from 1 to 1048576":              {"llama", configuring(`"head_dim": 128, "max_position_embeddings": 1048577`)},
		"config.json is over the limit of 8 MiB": {"gpt2", writing("config.json", strings.Repeat(" ", 8<<20+1))},
		"selects 7 pooling modes":                {"bert", setting("1_Pooling/config.json", `"pooling_mode": [`+strings.Repeat(`"max", `, 6)+`"max"]`)},
		"config.json: it is a Git LFS pointer":   {"gpt2", writing("config.json", "version https://git-lfs.github.com/spec/v1\n")},
	} {
		assert.ErrorContains(t, loadError(t, c.model, c.edit), want)
	}
}

func TestAModelSavedInUTF16GivesItsLogits(t *testing.T) {
	var edits []edit
	for _, file := range []string{
		"config.json", "generation_config.json", "model.safetensors.index.json", "tokenizer.json", "tokenizer_config.json", "chat_template.jinja",
	} {
		edits = append(edits, rewriting(file, func(text string) string {
			text, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(text, "\n", "\r\n"))
			require.NoError(t, err)
			return text
		}))
	}
	m, c := loadLM(t, edited(t, "llama", edits...)), casesOf(t, "llama")[0]
	assert.Equal(t, c.IDs, m.Tokenizer.Encode(c.Prompt))
	checkLogits(t, enginetest.Open(t, "cpu"), m, c, tinyTolerance)
}

// FuzzConfiguration puts some members at the end of one of a model's files, where
// they outrank its own. A model that loads must then run.
func FuzzConfiguration(f *testing.F) {
	files := []struct {
		model, name string
		seeds       []string
	}{
		{"gpt2", "config.json", []string{`"n_head": 1, "n_inner": null`, `"layer_norm_epsilon": 1e-50, "scale_attn_by_inverse_layer_idx": true`}},
		{"llama", "config.json", []string{
			`"num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 4, "max_position_embeddings": 3`,
			`"rope_theta": 1e-300, "rope_scaling": {"rope_type": "llama3", "factor": 8, "low_freq_factor": 1, "high_freq_factor": 4}`,
		}},
		{"qwen3", "config.json", []string{`"rms_norm_eps": 1e300, "num_hidden_layers": 2, "hidden_act": "relu", "vocab_size": 260`}},
		{"qwen2", "generation_config.json", []string{`"do_sample": true, "top_k": 5, "top_p": 0.1, "temperature": 1e-9, "eos_token_id": [1, -2]`}},
		{"qwen2", "tokenizer_config.json", []string{`"eos_token": {"content": "b"}, "added_tokens_decoder": {"7": {"content": "ab"}}`}},
		{"bert", "config.json", []string{`"num_attention_heads": 16, "layer_norm_eps": 1, "type_vocab_size": 2`}},
		{"bert", "sentence_bert_config.json", []string{`"max_seq_length": 1, "do_lower_case": true`}},
		{"bert", "1_Pooling/config.json", []string{`"pooling_mode": ["cls", "lasttoken"], "pooling_mode_max_tokens": true`}},
	}
	for i, file := range files {
		for _, members := range file.seeds {
			f.Add(uint8(i), members)
		}
	}
	dirs := make([]string, len(files))
	for i, file := range files {
		dirs[i] = f.TempDir()
		require.NoError(f, os.CopyFS(dirs[i], os.DirFS(tiny(file.model))))
	}
	f.Fuzz(func(t *testing.T, which uint8, members string) {
		file, dir := files[int(which)%len(files)], dirs[int(which)%len(files)]
		saved, err := os.ReadFile(filepath.Join(tiny(file.model), file.name))
		require.NoError(t, err)
		writing(file.name, strings.TrimSuffix(strings.TrimSpace(string(saved)), "}")+", "+members+"}")(t, dir)
		if file.model == "bert" {
			err = embedsIfItLoads(t, dir)
		} else {
			err = generatesIfItLoads(t, dir)
		}
		if err != nil && !strings.Contains(members, "Go ") {
			require.NotRegexp(t, `Go (struct|value)`, err.Error(), "the error must be in the terms of the file")
		}
	})
}

func embedsIfItLoads(t *testing.T, dir string) error {
	m, err := models.LoadEncoder(t.Context(), dir)
	if err != nil {
		return err
	}
	embedder := models.NewEmbedder(enginetest.Open(t, "cpu"), m)
	embedder.Logger = slog.New(slog.DiscardHandler)
	embeddings, err := embedder.Embed(t.Context(), []string{"a", "a"})
	require.NoError(t, err)
	require.NotEmpty(t, embeddings[0].Vector)
	require.Equal(t, embeddings[0], embeddings[1])
	require.False(t, math.IsNaN(float64(embeddings[0].Vector[0])))
	return nil
}

func generatesIfItLoads(t *testing.T, dir string) error {
	m, err := models.LoadLM(t.Context(), dir)
	if err != nil {
		return err
	}
	conversation := models.NewGenerator(enginetest.Open(t, "cpu"), m, models.Capacity(4)).NewConversation()
	logits, err := conversation.Feed(t.Context(), []int32{1})
	require.NoError(t, err)
	_, vocabulary := m.Output.Features()
	require.Len(t, logits, vocabulary)

	o, err := m.Defaults()
	if err != nil {
		return err
	}
	out := collect(conversation.Generate(t.Context(), nil, o))
	require.True(t, out.Err != nil || out.End != "")
	for _, id := range out.IDs {
		require.True(t, 0 <= id && int(id) < vocabulary)
	}
	return out.Err
}
