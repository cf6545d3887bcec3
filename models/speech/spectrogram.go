package speech

import (
	"context"
	"math"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/tensor"
)

// spectrogram is that of a whole recording, of which it holds one window at a time.
// As in transformers, a recording that is shorter than a window is padded with silence to fill one.
type spectrogram struct {
	sound   *resampled
	compute *engine.Func[melInput, melOutput]
	window  int     // in frames
	length  int64   // in samples, with any padding
	peak    float32 // of all its windows

	// These are of the window that it holds.
	start   int
	samples []float32
	logMel  *tensor.Tensor
}

// newSpectrogram goes through a sound once for its peak, on which every window's features
// depend. That also finds any damage before the slow work begins.
func newSpectrogram(ctx context.Context, compute *engine.Func[melInput, melOutput], sound *Sound, window int) (*spectrogram, error) {
	s := &spectrogram{sound: resample(sound), compute: compute, window: window, peak: -math.MaxFloat32}
	s.length, s.samples = max(s.sound.length, int64(window*hop)), make([]float32, (window-1)*hop+frameSize)
	for start := (s.frames() - 1) / window * window; start >= 0; start -= window { // backwards, to end with the one that is needed first
		if err := s.seek(ctx, start); err != nil {
			return nil, err
		}
	}
	return s, nil
}

// frames returns how many it has, with any padding.
func (s *spectrogram) frames() int { return int(s.length / hop) }

// heard returns how many of its frames are not padding.
func (s *spectrogram) heard() int { return int(s.sound.length / hop) }

// inWindow returns how many of its frames are in the window that it holds.
func (s *spectrogram) inWindow() int { return min(s.frames()-s.start, s.window) }

// seek makes it hold the window that starts at a frame.
func (s *spectrogram) seek(ctx context.Context, start int) error {
	if s.logMel != nil && start == s.start {
		return nil
	}
	s.release()
	first := int64(start)*hop - frameSize/2
	if err := s.sound.read(s.samples, first); err != nil {
		return err
	}
	// The frames at the ends see the recording reflected.
	for i, edge := 0, int(-first); i < edge; i++ {
		s.samples[i] = s.samples[2*edge-i]
	}
	if last := s.length - 1 - first; last < int64(len(s.samples)) {
		for i := last + 1; i < min(last+frameSize/2, int64(len(s.samples))); i++ {
			s.samples[i] = s.samples[2*last-i]
		}
	}
	s.start = start
	out, err := s.compute.Call(ctx, melInput{tensor.From(s.samples), tensor.Scalar(int32(s.inWindow()))})
	if err != nil {
		return err
	}
	peak, err := out.Peak.Item()
	s.logMel, s.peak = out.LogMel, max(s.peak, float32(peak))
	return err
}

// recorded returns the samples of the window that it holds, without any padding.
func (s *spectrogram) recorded() []float32 {
	return s.samples[frameSize/2:][:min(int64(s.window*hop), s.sound.length-int64(s.start)*hop)]
}

func (s *spectrogram) release() {
	if s.logMel != nil {
		s.logMel.Release()
		s.logMel = nil
	}
}
