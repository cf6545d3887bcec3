package speech

import (
	"math"

	"gonum.org/v1/gonum/blas/blas32"
)

// No library resamples here: beep 2.1, the usual one, has no low-pass, and from 44.1 kHz
// folds a tone of 9 or 15 kHz into the speech at its full loudness.

// The filter is a sinc in a Kaiser window. Against the Nyquist frequency of the lower of the
// two rates, it is flat up to 0.92, and takes 90 dB from all above 1, so nothing aliases.
const (
	filterReach  = 80   // on each side, in samples of the lower rate
	filterCutoff = 0.96 // where it passes half
	kaiserBeta   = 9.5
	maxPhases    = 1024 // usual rates need fewer; others are within a thousandth of a sample
)

// resampled is a sound at the model's rate. Each sample follows from its index alone, so
// pieces may be read in any order. It is for one goroutine at a time.
type resampled struct {
	sound  *Sound
	length int64

	// phases has the filter's taps for each of equal steps from one of the sound's samples
	// to the next. It is nil if the sound has the model's rate.
	phases [][]float32
	input  []float32
}

func resample(s *Sound) *resampled {
	r := &resampled{sound: s, length: (s.length*sampleRate + int64(s.rate) - 1) / int64(s.rate)}
	if s.rate == sampleRate {
		return r
	}
	stretch := max(float64(s.rate)/sampleRate, 1)
	reach := int(math.Ceil(filterReach * stretch))
	r.phases = make([][]float32, min(sampleRate/gcd(s.rate, sampleRate), int(math.Ceil(maxPhases/stretch))))
	for p := range r.phases {
		r.phases[p] = make([]float32, 2*reach)
		for i := range r.phases[p] {
			distance := float64(i-reach+1) - float64(p)/float64(len(r.phases))
			r.phases[p][i] = float32(lowPass(distance/stretch) / stretch)
		}
	}
	return r
}

// read fills a slice from a sample on, with zeros before and after the sound.
func (r *resampled) read(into []float32, start int64) error {
	if r.phases == nil {
		return r.sound.read(into, start)
	}
	clear(into)
	rate, taps := int64(r.sound.rate), len(r.phases[0])
	for at, end := max(start, 0), min(start+int64(len(into)), r.length); at < end; {
		stop := min(at+sampleRate, end) // a second at a time, since the sound's rate may be far higher
		first := at * rate / sampleRate
		if r.input == nil {
			r.input = make([]float32, int(rate)+taps)
		}
		if err := r.fill(first - int64(taps/2) + 1); err != nil {
			return err
		}
		for ; at < stop; at++ {
			whole, part := at*rate/sampleRate, at*rate%sampleRate
			filter := r.phases[part*int64(len(r.phases))/sampleRate]
			into[at-start] = blas32.Implementation().Sdot(taps, filter, 1, r.input[whole-first:], 1)
		}
	}
	return nil
}

// fill reads the input from a sample on. It repeats the sound's first and last samples,
// since a step to zero would make a click of any constant offset.
func (r *resampled) fill(start int64) error {
	err := r.sound.read(r.input, start)
	first, last := max(-start, 0), min(r.sound.length-start, int64(len(r.input)))-1
	for i := range r.input[:first] {
		r.input[i] = r.input[first]
	}
	for i := last + 1; i < int64(len(r.input)); i++ {
		r.input[i] = r.input[last]
	}
	return err
}

// lowPass returns the filter at a distance in samples of the lower rate.
func lowPass(distance float64) float64 {
	x := distance / filterReach
	switch {
	case distance == 0:
		return filterCutoff
	case math.Abs(x) >= 1:
		return 0
	}
	window := besselI0(kaiserBeta*math.Sqrt(1-x*x)) / besselI0(kaiserBeta)
	return window * math.Sin(math.Pi*filterCutoff*distance) / (math.Pi * distance)
}

// besselI0 sums the power series of the modified Bessel function of order 0.
func besselI0(x float64) (sum float64) {
	for k, term := 1.0, 1.0; term > sum*1e-12; k++ {
		sum, term = sum+term, term*x*x/(4*k*k)
	}
	return sum
}

func gcd(a, b int) int {
	for b != 0 {
		a, b = b, a%b
	}
	return a
}
