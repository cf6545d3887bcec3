package speech

import (
	"fmt"
	"io"
	"math"
	"time"
)

// sampleRate is what Whisper hears, in samples a second.
const sampleRate = 16000

// The limits on a sound, which are well beyond any real recording's.
const (
	minRate, maxRate = 2000, 768000
	maxChannels      = 256
	maxHours         = 24
	maxAmplitude     = 1000 // floats may pass 1, but not by 60 dB
)

// Sound is a recording. It is read a piece at a time as it is transcribed, with its channels
// mixed and its rate changed to the model's, so its length costs no memory. It is safe for many goroutines.
type Sound struct {
	rate   int
	length int64 // in samples of one channel, at that rate

	// mono fills a slice with the mix of the channels, from a sample on. That is all within the sound.
	mono   func(into []float32, start int64) error
	closer io.Closer // or nil
}

// NewSound returns a sound of one channel, whose samples are from −1 to 1, at a rate in hertz.
// It does not copy them.
func NewSound(samples []float32, rate int) (*Sound, error) {
	return newSound(rate, int64(len(samples)), func(into []float32, start int64) error {
		copy(into, samples[start:])
		return nil
	})
}

func newSound(rate int, length int64, mono func([]float32, int64) error) (*Sound, error) {
	if rate < minRate || rate > maxRate {
		return nil, fmt.Errorf("the sample rate is %d Hz, and must be from %d to %d", rate, minRate, maxRate)
	}
	if hours := float64(length) / float64(rate) / 3600; hours > maxHours {
		return nil, fmt.Errorf("the sound lasts %.1f hours, and the limit is %d; cut it into parts", hours, maxHours)
	}
	return &Sound{rate: rate, length: length, mono: mono}, nil
}

// Duration returns how long the sound lasts.
func (s *Sound) Duration() time.Duration { return s.timeOf(s.length) }

func (s *Sound) timeOf(sample int64) time.Duration {
	return time.Duration(math.Round(float64(sample) / float64(s.rate) * float64(time.Second)))
}

// Close closes the file of a sound from [OpenWAV]. For any other it does nothing.
func (s *Sound) Close() error {
	if s.closer == nil {
		return nil
	}
	return s.closer.Close()
}

// read fills a slice from a sample on, with zeros before and after the sound.
func (s *Sound) read(into []float32, start int64) error {
	clear(into)
	first, end := max(start, 0), min(start+int64(len(into)), s.length)
	if first >= end {
		return nil
	}
	into = into[first-start : end-start]
	if err := s.mono(into, first); err != nil {
		return err
	}
	for i, x := range into {
		if !(x >= -maxAmplitude && x <= maxAmplitude) {
			return fmt.Errorf("the sound is damaged or wrongly scaled: at %v it has the sample %v, and samples are from −1 to 1",
				s.timeOf(first+int64(i)).Round(time.Millisecond), x)
		}
	}
	return nil
}
