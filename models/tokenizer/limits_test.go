package tokenizer

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestFilesPastALimitAreRefused(t *testing.T) {
	repeated := func(part, members, step string, n int) string {
		return fmt.Sprintf(`%q: {"type": "Sequence", %q: [%s]}`, part, members, strings.Repeat(step+",", n-1)+step)
	}
	const doubling = `{"type": "Replace", "pattern": {"String": "a"}, "content": "aa"}`
	long := strings.Repeat("a", maxSought+1)
	added := make([]string, maxAddedBytes/maxSought+1)
	for i := range added {
		added[i] = fmt.Sprintf(`{"content": "%0*d"}`, maxSought, i)
	}
	for i, c := range [][2]string{
		{repeated("normalizer", "normalizers", `{"type": "NFC"}`, 64), "normalizer: it has more than the limit of 64 steps"},
		{`"decoder": ` + strings.Repeat(`{"type": "Sequence", "decoders": [`, 200) + strings.Repeat("]}", 200), "decoder: it has more than the limit of 64 steps"},
		{repeated("normalizer", "normalizers", doubling, 9), "256 times as long"},
		{repeated("decoder", "decoders", doubling, 9), "256 times as long"},
		{repeated("normalizer", "normalizers", `{"type": "Replace", "pattern": {"Regex": "x?"}, "content": "a"}`, 9), "256 times as long"},
		{repeated("pre_tokenizer", "pretokenizers", `{"type": "ByteLevel"}`, 40), "256 times as long"},
		{`"normalizer": {"type": "Prepend", "prepend": "` + strings.Repeat("a", maxComponentSize) + `"}`, "limit of 1 MiB"},
		{`"pre_tokenizer": {"type": "Split", "pattern": {"Regex": "` + strings.Repeat("a", maxRegexSize+1) + `"}}`, "limit of 16 KiB"},
		{`"added_tokens": [{"content": "` + long + `"}]`, "limit of 1024 bytes"},
		{`"added_tokens": [` + strings.Join(added, ",") + `]`, "together over the limit of 4 MiB"},
		{`"model": {"type": "WordPiece", "unk_token": "a", "continuing_subword_prefix": "##", "max_input_chars_per_word": 9,
			"vocab": {"a": 0, "` + long + `": 1}}`, "limit of 1024 bytes"},
		{`"model": {"type": "Unigram", "unk_id": 0, "vocab": [["` + long + `", 0]]}`, "limit of 1024 bytes"},
		{`"model": {"vocab": {"a": 262145}}`, "outside 0 to 262144"},
		{`"post_processor": {"type": "TemplateProcessing", "single": [{"SpecialToken": {"id": "X"}}],
			"special_tokens": {"X": {"ids": [` + strings.Repeat("0,", maxAround) + `0]}}}`, "limit of 64 tokens"},
		{`"decoder": {"type": "Strip", "content": "", "start": 65535}`, "not one character"},
	} {
		assert.ErrorContains(t, loadPatched(t, c[0]), c[1], "case %d", i)
	}
	assert.NoError(t, loadPatched(t, repeated("normalizer", "normalizers", `{"type": "Replace", "pattern": {"Regex": " +"}, "content": " "}`, 63)))

	for _, name := range []string{"tokenizer_config.json", "chat_template.jinja"} {
		dir := variant(t, "gpt2", nil, nil)
		writeFile(t, dir, name, "")
		require.NoError(t, os.Truncate(filepath.Join(dir, name), maxConfigSize+1))
		_, err := Load(dir)
		assert.ErrorContains(t, err, name+" is over the limit of 64 MiB")
	}
}

func TestAPatternThatCouldBacktrackForLongIsRefused(t *testing.T) {
	for _, expr := range []string{
		`(a+)+b`, `(a|aa)*b`, `(?:\s*,)*x`, `.*a.*b.*c`, `\s*\S*\s*x`, `(?=(a+)+b)`, `(a*)\1b`, `(?:a?b?){40}c`,
		strings.Repeat(`[ab]?[bc]?`, 20) + "d",
	} {
		_, err := findRegex(expr)
		assert.ErrorIs(t, err, errors.ErrUnsupported, expr)
		assert.ErrorContains(t, err, "backtrack", expr)
	}
	// These have the constructs that vocabularies are split by.
	const upper, lower, suffix = `[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]`, `[\p{Ll}\p{Lm}\p{Lo}\p{M}]`, `(?i:'s|'t|'re|'ve|'m|'ll|'d)?`
	for _, expr := range []string{
		gpt2Words, ` {2,}`, `\s+$`, `(?:\r?\n)+`, `\p{N}{1,3}(?=(?:\p{N}{3})+(?!\p{N}))`, `(?:\p{L}\p{M}*(?: \p{L}\p{M}*)*)+`,
		`[^\r\n\p{L}\p{N}]?` + upper + `*` + lower + `+` + suffix + `|[^\r\n\p{L}\p{N}]?` + upper + `+` + lower + `*` + suffix +
			`|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+`,
	} {
		_, err := findRegex(expr)
		assert.NoError(t, err, expr)
	}
}
