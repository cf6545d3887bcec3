package weights_test

import (
	"encoding/binary"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/nn/weights"
)

// FuzzHeader gives each header its true length, so that mutations get past that check.
// The tensors of a file that opens must be as described, and account for all its bytes.
func FuzzHeader(f *testing.F) {
	for _, name := range []string{"python", "others", "version1", "sharded/model-00002-of-00002"} {
		file, err := os.ReadFile("testdata/" + name + ".safetensors")
		require.NoError(f, err)
		end := 8 + binary.LittleEndian.Uint64(file)
		f.Add(string(file[8:end]), file[end:])
	}
	f.Add(`{"a":{"dtype":"BOOL","shape":[2,0],"data_offsets":[0,0]},"b":{"dtype":"F16","shape":[],"data_offsets":[0,2]}}`, []byte{1, 2})
	path := filepath.Join(f.TempDir(), "model.safetensors")
	f.Fuzz(func(t *testing.T, header string, data []byte) {
		require.NoError(t, os.WriteFile(path, append([]byte(raw(header, 0)), data...), 0o600))
		file, err := weights.Open(path)
		if err != nil {
			require.ErrorContains(t, err, path)
			return
		}
		defer file.Close()
		left, all := len(data), true
		for _, name := range file.Names() {
			info, err := file.Info(name)
			if err != nil {
				require.ErrorContains(t, err, "not supported")
				all = false
				continue
			}
			value, err := file.Tensor(name)
			require.NoError(t, err)
			require.Equal(t, info, weights.Info{DType: value.DType(), Shape: append([]int{}, value.Shape()...)})
			bytes := info.DType.Size()
			for _, size := range info.Shape {
				bytes *= size
			}
			left -= bytes
		}
		require.True(t, left == 0 || left > 0 && !all, "the tensors must fill the file, and leave %d bytes", left)
	})
}
