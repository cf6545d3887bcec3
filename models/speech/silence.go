package speech

import (
	"math"
	"slices"
	"time"
)

// Whisper writes a word or two, often with confidence, for silence and for noise. So the samples have a say too.

const (
	longPause   = 5 * sampleRate
	lead        = sampleRate / 5 // what is left of one, before the first words
	powerBlock  = sampleRate / 10
	steadyRatio = 4 // 6 dB
)

// silentStart returns how many frames to skip, if a window is silent or starts with a long silence.
// The model must start a segment within a second, and would give the first words that time.
func silentStart(samples []float32) int {
	const dither = 8.0 / (1 << 15) // the range of 16-bit silence
	low, high := samples[0], samples[0]
	for i, x := range samples {
		switch low, high = min(low, x), max(high, x); {
		case high-low <= dither:
		case i < longPause:
			return 0
		default:
			return (i - lead) / hop
		}
	}
	return len(samples) / hop
}

// steady reports whether a sound's loudness hardly varies, as that of a hum or a hiss. That of speech always does.
func steady(samples []float32) bool {
	powers := blockPowers(samples)
	slices.Sort(powers)
	return len(powers) == 0 || powers[len(powers)-1] <= steadyRatio*powers[len(powers)/10]
}

// startAfterNoise moves the start of a window's first segment to the end of a long steady noise, if the
// segment lasts beyond that. The noise is not skipped as silence is, since faint speech may be under it.
func startAfterNoise(first *Segment, samples []float32) {
	low, high := math.Inf(1), 0.0
	noise := powerBlock * slices.IndexFunc(blockPowers(samples), func(power float64) bool {
		low, high = min(low, power), max(high, power)
		return high > steadyRatio*low
	})
	onset := time.Duration(noise-lead) * time.Second / sampleRate
	if spoken := time.Duration(len(first.Tokens)) * time.Second / tokensPerSecond; noise >= longPause && onset+spoken < first.End {
		first.Start = max(first.Start, onset)
	}
}

// blockPowers returns the power of each whole block's differences, so that a rumble does not count.
func blockPowers(samples []float32) []float64 {
	powers := make([]float64, len(samples)/powerBlock)
	for i := range powers {
		block := samples[i*powerBlock:][:powerBlock]
		for j := 1; j < len(block); j++ {
			step := float64(block[j] - block[j-1])
			powers[i] += step * step
		}
	}
	return powers
}
