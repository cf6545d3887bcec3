package atomicfile

import (
	"bytes"
	"math"
	"os"
)

// Open is os.Open, for a file that may be replaced or deleted while it is open.
// On Windows, os.Open would both prevent that and fail while it is under way.
func Open(path string) (*os.File, error) { return open(path) }

// ReadFile is os.ReadFile, through [Open].
func ReadFile(path string) ([]byte, error) {
	file, err := open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	var data bytes.Buffer
	if info, err := file.Stat(); err == nil && info.Size() < math.MaxInt32-bytes.MinRead {
		data.Grow(int(info.Size()) + bytes.MinRead)
	}
	_, err = data.ReadFrom(file)
	return data.Bytes(), err
}
