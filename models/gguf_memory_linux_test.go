package models_test

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/internal/test/enginetest"
	"github.com/reprise/reprise/models"
	"github.com/reprise/reprise/models/internal/gguf/gguftest"
)

// The peak is a whole process's, so the test runs itself again in a new one. With
// REPRISE_TEST_LOAD set to any GGUF file, it measures that.
func TestAGGUFLoadsAndGeneratesInLittleMoreThanItsSize(t *testing.T) {
	const variable = "REPRISE_TEST_LOAD"
	path := os.Getenv(variable)
	if path == "" {
		child := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.run", "^"+t.Name()+"$")
		child.Env = append(os.Environ(), variable+"="+wideGGUF(t), "GOGC=100", "GOMAXPROCS=2")
		out, err := child.CombinedOutput()
		require.NoError(t, err, "%s", out)
		t.Logf("%s", out)
		return
	}
	peak := func() float64 {
		kib, err := strconv.ParseFloat(string(peakKiB(t)), 64)
		require.NoError(t, err)
		return 1024 * kib
	}
	e := enginetest.Open(t, "cpu")
	generate := func(path string) {
		g := models.NewGenerator(e, loadLM(t, path), models.Capacity(16))
		require.NoError(t, collect(g.Generate(t.Context(), "Hello", greedy(2))).Err)
	}
	generate(tinyGGUF("llama")) // pages the program in
	before := peak()
	generate(path)
	file, err := os.Stat(path)
	require.NoError(t, err)
	ratio := (peak() - before) / float64(file.Size())
	t.Logf("the process grows from %.0f to %.0f MB, by %.3f times the file's %d MB", before/1e6, peak()/1e6, ratio, file.Size()/1e6)
	assert.Greater(t, ratio, 0.9)
	assert.LessOrEqual(t, ratio, 1.15)
}

// wideGGUF writes a Llama of 150 MB, in Q4_K.
func wideGGUF(t *testing.T) string {
	const q4K, width, feed, layers, keys = 12, 2048, 8192, 4, 512
	m := gguftest.Read(t, tinyGGUF("llama"), gguftest.Keys{
		"llama.embedding_length": uint32(width), "llama.feed_forward_length": uint32(feed), "llama.block_count": uint32(layers),
		"llama.attention.head_count": uint32(32), "llama.attention.head_count_kv": uint32(8),
		"llama.attention.key_length": nil, "llama.attention.value_length": nil,
	})
	clear(m.Tensors)
	blocks := bytes.Repeat([]byte{1}, width*feed/256*144)
	matrix := func(name string, rows, columns int) {
		m.Tensors[name+".weight"] = gguftest.Tensor{Type: q4K, Shape: []int{rows, columns}, Data: blocks[:rows*columns/256*144]}
	}
	norms := []string{"output_norm"}
	matrix("token_embd", 8192, width)
	for i := range layers {
		at := fmt.Sprintf("blk.%d.", i)
		for name, rows := range map[string]int{"attn_q": width, "attn_k": keys, "attn_v": keys, "attn_output": width, "ffn_gate": feed, "ffn_up": feed} {
			matrix(at+name, rows, width)
		}
		matrix(at+"ffn_down", width, feed)
		norms = append(norms, at+"attn_norm", at+"ffn_norm")
	}
	for _, name := range norms {
		m.Tensors[name+".weight"] = gguftest.Tensor{Shape: []int{width}, Data: []byte(strings.Repeat("\x00\x00\x80\x3f", width))}
	}
	return m.Write(t)
}
