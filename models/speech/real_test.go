package speech

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/internal/test/enginetest"
)

func whisperTiny(t *testing.T) (*Transcriber, []transcriptCase) {
	if os.Getenv("REPRISE_TEST_MODELS") != "1" {
		t.Skip("set REPRISE_TEST_MODELS=1 to download 150 MB of a real model")
	}
	return transcriberOf(t, enginetest.Open(t, "cpu"), "openai/whisper-tiny"), readJSON[[]transcriptCase](t, "testdata/whisper-tiny.json")
}

// speak returns the speech that transformers was given. It is at 22,050 Hz, in a file that states no length.
func (c transcriptCase) speak(t *testing.T) *Sound {
	wav, err := exec.Command("espeak-ng", "-v", c.Voice, "-s", "150", "--stdout", c.Spoken).Output()
	if err != nil || fmt.Sprintf("%x", sha256.Sum256(wav)) != c.SHA256 {
		stop := t.Skipf
		if os.Getenv("CI") == "true" {
			stop = t.Fatalf
		}
		stop("install espeak-ng 1.51, or with another version run reference/speech.py real (%v)", err)
	}
	sound, err := ReadWAV(bytes.NewReader(wav), int64(len(wav)))
	require.NoError(t, err)
	return sound
}

// interpolated returns a sound at the model's rate, with just the samples that transformers had.
func interpolated(t *testing.T, sound *Sound) *Sound {
	spoken := make([]float32, sound.length)
	require.NoError(t, sound.read(spoken, 0))
	return generated(t, int((sound.length-1)*sampleRate/int64(sound.rate)), sampleRate, func(seconds float64) float64 {
		i, part := math.Modf(seconds * float64(sound.rate))
		return float64(spoken[int(i)])*(1-part) + float64(spoken[int(i)+1])*part
	})
}

func TestRealWhisperMatchesTransformers(t *testing.T) {
	tr, cases := whisperTiny(t)
	require.Greater(t, cases[1].speak(t).Duration(), 40*time.Second)
	for _, c := range cases {
		sound := interpolated(t, c.speak(t))
		assert.Equal(t, c.transcript(sound), transcribe(t, tr, sound, Options{Translate: c.Translate}))
	}
}

func TestRealWhisperWritesNothingForNoiseAndFindsSpeechAfterAPause(t *testing.T) {
	tr, cases := whisperTiny(t)
	random := rand.New(rand.NewPCG(1, 2))
	hum := generated(t, 3*8000, 8000, func(at float64) float64 { return 0.02*math.Sin(2*math.Pi*50*at) + 0.003*random.NormFloat64() })
	assert.Equal(t, new(Transcript), transcribe(t, tr, hum, Options{}))

	german := cases[2].speak(t)
	samples := make([]float32, 100*german.rate)
	require.NoError(t, german.read(samples, int64(-50*german.rate)))
	for _, hiss := range []float64{0, 0.002} {
		for i := range samples {
			samples[i] += float32(hiss * random.NormFloat64())
		}
		late, err := NewSound(samples, german.rate)
		require.NoError(t, err)
		got := transcribe(t, tr, late, Options{})
		require.NotEmpty(t, got.Segments)
		assert.Equal(t, "de", got.Language)
		assert.Regexp(t, "^Guten Morgen.*Berlin", got.Text)
		assert.InDelta(t, 50, got.Segments[0].Start.Seconds(), 0.5, "with a hiss of %g", hiss)
		assert.InDelta(t, 50+german.Duration().Seconds(), got.Segments[len(got.Segments)-1].End.Seconds(), 1)
	}
}
