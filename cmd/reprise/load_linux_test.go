package main

import (
	"encoding/binary"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/nn/weights"
)

// hollowModel returns the tiny Qwen2 with 4 Mi tokens, in a sparse file: 256 MiB of float32.
func hollowModel(t *testing.T) string {
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS(tinyModels+"qwen2")))
	config, path := filepath.Join(dir, "config.json"), filepath.Join(dir, "model.safetensors")
	text, err := os.ReadFile(config)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(config, []byte(strings.Replace(string(text), `"vocab_size": 260`, `"vocab_size": 4194304`, 1)), 0o600))

	file, err := weights.Open(tinyModels + "qwen2")
	require.NoError(t, err)
	defer file.Close()
	header, end := make(map[string]any), 0
	for _, name := range file.Names() {
		info, err := file.Info(name)
		require.NoError(t, err)
		shape, size := []int(nil), 4
		for _, n := range info.Shape {
			if n == 260 {
				n = 1 << 22
			}
			shape, size = append(shape, n), size*n
		}
		header[name] = map[string]any{"dtype": "F32", "shape": shape, "data_offsets": []int{end, end + size}}
		end += size
	}
	text, err = json.Marshal(header)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(path, append(binary.LittleEndian.AppendUint64(nil, uint64(len(text))), text...), 0o600))
	require.NoError(t, os.Truncate(path, int64(8+len(text)+end)))
	return dir
}

func TestEachCommandRefusesAModelOverTheProcesssLimit(t *testing.T) {
	model, out := hollowModel(t), filepath.Join(t.TempDir(), "adapter")
	for _, args := range [][]string{
		{"generate", "--prompt=a"},
		{"serve", "--addr=127.0.0.1:0"},
		{"finetune", "--data", fileOf(t, "some text\n"), "--out", out},
	} {
		shell := []string{"-c", `ulimit -d 256000; exec "$0" "$@"`, os.Args[0], "--device=cpu"}
		command := exec.CommandContext(t.Context(), "sh", append(append(shell, args...), "--model", model)...)
		command.Env = append(os.Environ(), asCommand+"=1", "GOMAXPROCS=2")
		output, err := command.CombinedOutput()
		require.Error(t, err, args[0])
		assert.Regexp(t, `weights take 256\.0 MiB, and cpu .* has 250\.0 MiB of memory`, string(output))
	}
	assert.NoDirExists(t, out)
}
