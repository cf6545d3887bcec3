package fashionmnist

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const testLabels = "t10k-labels-idx1-ubyte.gz"

var twoImages = slices.Concat(bytes.Repeat([]byte{1}, Pixels), bytes.Repeat([]byte{255}, Pixels))

func idx(t *testing.T, data []byte, header ...uint32) []byte {
	var b bytes.Buffer
	z := gzip.NewWriter(&b)
	require.NoError(t, binary.Write(z, binary.BigEndian, header))
	require.NoError(t, binary.Write(z, binary.BigEndian, data))
	require.NoError(t, z.Close())
	return b.Bytes()
}

// folder returns a data set of two pictures, with some file as its test labels.
func folder(t *testing.T, labels []byte) string {
	dir, images := t.TempDir(), idx(t, twoImages, 2051, 2, 28, 28)
	for name, data := range map[string][]byte{
		"train-images-idx3-ubyte.gz": images, "train-labels-idx1-ubyte.gz": idx(t, []byte{9, 0}, 2049, 2),
		"t10k-images-idx3-ubyte.gz": images, testLabels: labels,
	} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), data, 0o600))
	}
	return dir
}

func TestLoadReadsBothSets(t *testing.T) {
	train, test, err := Load(folder(t, idx(t, []byte{3, 4}, 2049, 2)))
	require.NoError(t, err)
	assert.Equal(t, Set{twoImages, []uint8{9, 0}}, train)
	assert.Equal(t, Set{twoImages[Pixels:], []uint8{4}}, test.Pick([]int{1}))
}

func TestABadFileIsNamed(t *testing.T) {
	good := idx(t, []byte{3, 4}, 2049, 2)
	for want, labels := range map[string][]byte{
		testLabels + ": gzip: invalid header":      []byte("<html>Not found</html>"),
		testLabels + ": unexpected EOF":            good[:len(good)-4],
		testLabels + ": it is not an IDX file":     idx(t, twoImages, 2051, 2, 28, 28),
		testLabels + ": it has 4000000000 items":   idx(t, nil, 2049, 4e9),
		"does not match the 3 items in its header": idx(t, []byte{3, 4}, 2049, 3),
		"have 2 pictures but 1 labels":             idx(t, []byte{3}, 2049, 1),
	} {
		_, _, err := Load(folder(t, labels))
		assert.ErrorContains(t, err, want)
	}
	_, _, err := Load(t.TempDir())
	assert.ErrorContains(t, err, "install Debian's dataset-fashion-mnist")
}
