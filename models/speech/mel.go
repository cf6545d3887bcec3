package speech

import (
	"math"

	"github.com/reprise/reprise/tensor"
)

// A frame of the spectrogram is 25 ms of sound, and they start 10 ms apart.
const (
	frameSize   = 400
	hop         = 160
	frequencies = frameSize/2 + 1
)

// dynamicRange is how far the features go below the recording's loudest, in powers of ten.
const dynamicRange = 8

// melInput is the samples of a window, with half a frame more on each side.
type melInput struct {
	Samples *tensor.Tensor
	Frames  *tensor.Tensor // how many of the window's are in the recording
}

// melOutput is a window's spectrogram.
type melOutput struct {
	LogMel *tensor.Tensor // [bins, frames]
	Peak   *tensor.Tensor // the greatest of those that are in the recording
}

// logMel returns the function that makes a spectrogram with so many bins.
func logMel(bins int) func(*tensor.Scope, melInput) melOutput {
	basis, filters := fourierBasis(), melFilters(bins)
	return func(_ *tensor.Scope, in melInput) melOutput {
		parts := basis.MatMul(in.Samples.Unfold(0, frameSize, hop).Transpose(0, 1)).Chunk(0, 2)
		power := parts[0].Square().Add(parts[1].Square())
		logs := filters.MatMul(power).Maximum(tensor.Scalar(float32(1e-10))).Log10()
		return melOutput{logs, logs.MaskedFill(pastEnd(logs, in.Frames), -math.MaxFloat32).Max()}
	}
}

// features returns the encoder's input for a spectrogram, given the whole recording's peak.
func features(logMel, peak, frames *tensor.Tensor) *tensor.Tensor {
	return logMel.Maximum(peak.AddScalar(-dynamicRange)).AddScalar(4).Scale(0.25).MaskedFill(pastEnd(logMel, frames), 0)
}

func pastEnd(logMel, frames *tensor.Tensor) *tensor.Tensor {
	return tensor.Arange(logMel.Dim(1)).GreaterEqual(frames)
}

// fourierBasis returns the DFT in a Hann window, as a matrix [2·frequencies, frameSize] that has
// the cosines first. For frames so short, one matmul is faster than an FFT's passes.
func fourierBasis() *tensor.Tensor {
	basis := make([]float32, 2*frequencies*frameSize)
	for n := range frameSize {
		window := (1 - math.Cos(2*math.Pi*float64(n)/frameSize)) / 2
		for f := range frequencies {
			sin, cos := math.Sincos(2 * math.Pi * float64(f*n%frameSize) / frameSize)
			basis[f*frameSize+n], basis[(frequencies+f)*frameSize+n] = float32(window*cos), float32(window*sin)
		}
	}
	return tensor.From(basis, 2*frequencies, frameSize)
}

// melFilters returns triangles of unit area, [bins, frequencies], which are evenly spaced on
// Slaney's mel scale. That is linear up to 1 kHz, which is 15 mels, and then multiplies by 6.4 every 27.
func melFilters(bins int) *tensor.Tensor {
	top := 15 + 27*math.Log(sampleRate/2/1000)/math.Log(6.4)
	corner := func(i int) float64 {
		mel := top * float64(i) / float64(bins+1)
		if mel < 15 {
			return 1000 * mel / 15
		}
		return 1000 * math.Pow(6.4, (mel-15)/27)
	}
	filters := make([]float32, bins*frequencies)
	for b := range bins {
		low, centre, high := corner(b), corner(b+1), corner(b+2)
		for f := range frequencies {
			hertz := float64(f) * sampleRate / frameSize
			filters[b*frequencies+f] = float32(max(min((hertz-low)/(centre-low), (high-hertz)/(high-centre)), 0) * 2 / (high - low))
		}
	}
	return tensor.From(filters, bins, frequencies)
}
