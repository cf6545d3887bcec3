package speech

import (
	"fmt"
	"math"
	"slices"
)

// pieceBytes is the most that is read at once.
const pieceBytes = 1 << 16

// pieceFrames returns how many samples of each channel a piece has.
func (w *wavFile) pieceFrames() int { return pieceBytes / (w.channels * w.width) }

// interleaved returns up to a piece of the samples of all channels, from a frame on.
func (w *wavFile) interleaved(start int64, frames int) ([]float32, error) {
	samples := make([]float32, min(frames, w.pieceFrames())*w.channels)
	data := make([]byte, len(samples)*w.width)
	if read, err := w.file.ReadAt(data, w.data+start*int64(w.channels*w.width)); read < len(data) {
		return nil, fmt.Errorf("reading the sound's samples: %w", err)
	}
	for i := range samples {
		samples[i] = w.decode(data[i*w.width:])
	}
	return samples, nil
}

func (w *wavFile) mono(into []float32, start int64) error {
	signs, err := w.signs()
	if err != nil {
		return err
	}
	for done := 0; done < len(into); {
		samples, err := w.interleaved(start+int64(done), len(into)-done)
		if err != nil {
			return err
		}
		for frame := range slices.Chunk(samples, w.channels) {
			var sum float32
			for c, x := range frame {
				sum += signs[c] * x
			}
			into[done] = sum / float32(w.channels)
			done++
		}
	}
	return nil
}

// findSigns returns −1 for each channel that is the loudest one upside down, and 1 for the others.
// A balanced microphone on a stereo input gives such a pair, whose plain mean is silence.
func (w *wavFile) findSigns() ([]float32, error) {
	const inverted = -0.5 // a correlation that stereo for listening does not reach
	signs := slices.Repeat([]float32{1}, w.channels)
	if w.channels == 1 {
		return signs, nil
	}
	powers, products, err := w.covariances(0)
	loudest := slices.Index(powers, slices.Max(powers)) // or −1 for a NaN, which reading refuses
	if loudest > 0 {
		powers, products, err = w.covariances(loudest)
	}
	for c := range signs {
		if loudest >= 0 && products[c] < inverted*math.Sqrt(powers[c]*powers[loudest]) {
			signs[c] = -1
		}
	}
	return signs, err
}

// covariances returns each channel's with itself and with one of them, summed over pieces from all through the sound.
func (w *wavFile) covariances(with int) (powers, products []float64, _ error) {
	const mostPieces = 128
	powers, products = make([]float64, w.channels), make([]float64, w.channels)
	for start := int64(0); start < w.frames; start += max(int64(w.pieceFrames()), w.frames/mostPieces) {
		samples, err := w.interleaved(start, int(min(w.frames-start, pieceBytes)))
		if err != nil {
			return powers, products, err
		}
		for c := range w.channels {
			var n, x, y, xx, xy float64
			for frame := range slices.Chunk(samples, w.channels) {
				a, b := float64(frame[c]), float64(frame[with])
				n, x, y, xx, xy = n+1, x+a, y+b, xx+a*a, xy+a*b
			}
			powers[c], products[c] = powers[c]+xx-x*x/n, products[c]+xy-x*y/n
		}
	}
	return powers, products, nil
}
