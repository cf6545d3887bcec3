package speech

import "slices"

// Whisper writes a word or two, often with confidence, for silence and for noise. So the samples have a say too.

// silentStart returns how many frames to skip, if a window is silent or starts with a long silence.
// The model must start a segment within a second, and would give the first words that time.
func silentStart(samples []float32) int {
	const (
		dither = 8.0 / (1 << 15) // the range of 16-bit silence
		long   = 5 * sampleRate
		lead   = sampleRate / 5 // what is left of it
	)
	low, high := samples[0], samples[0]
	for i, x := range samples {
		switch low, high = min(low, x), max(high, x); {
		case high-low <= dither:
		case i < long:
			return 0
		default:
			return (i - lead) / hop
		}
	}
	return len(samples) / hop
}

// steady reports whether a sound's loudness hardly varies, as that of a hum or a hiss. That of speech always does.
func steady(samples []float32) bool {
	const block, mostRatio = sampleRate / 10, 4 // 6 dB
	var powers []float64
	for piece := range slices.Chunk(samples, block) {
		power := 0.0
		for i := 1; i < len(piece); i++ { // differences, so that a rumble does not count
			step := float64(piece[i] - piece[i-1])
			power += step * step
		}
		if len(piece) == block {
			powers = append(powers, power)
		}
	}
	slices.Sort(powers)
	return len(powers) == 0 || powers[len(powers)-1] <= mostRatio*powers[len(powers)/10]
}
