package speech

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"math"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/internal/test/enginetest"
	"github.com/reprise/reprise/models"
	"github.com/reprise/reprise/tensor"
)

// These folders are written by reference/speech.py. Their models hear two seconds at a time.
const (
	multilingual = "testdata/multilingual"
	englishOnly  = "testdata/english"
)

// transcriptCase is what transformers makes of a sound.
type transcriptCase struct {
	Samples               int    // of chirps
	Voice, Spoken, SHA256 string // of speech

	Language  string
	Translate bool

	Heard    string
	Segments []struct {
		Start, End float64
		Tokens     []int32
		Text       string
	}
}

// transcript returns the case without what is blank, or past the sound's end.
func (c transcriptCase) transcript(sound *Sound) *Transcript {
	want := &Transcript{Language: c.Heard}
	at := func(seconds float64) time.Duration {
		return min(time.Duration(math.Round(seconds*1000))*time.Millisecond, sound.Duration())
	}
	for _, s := range c.Segments {
		if s.Text != "" && at(s.Start) < sound.Duration() {
			want.Text += s.Text
			want.Segments = append(want.Segments, Segment{at(s.Start), at(s.End), strings.TrimSpace(s.Text), s.Tokens})
		}
	}
	want.Text = strings.TrimSpace(want.Text)
	return want
}

type tinyCases struct {
	Cases        []transcriptCase
	Spectrograms []struct {
		Samples  int
		Frames   []int
		Features [][]float32
	}

	Samples int
	IDs     []int32
	Logits  [][]float32
}

func readJSON[T any](t *testing.T, path ...string) (value T) {
	text, err := os.ReadFile(filepath.Join(path...))
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(text, &value))
	require.NotEmpty(t, value)
	return value
}

// generated returns a sound whose samples are a function of time, in seconds.
func generated(t *testing.T, length, rate int, at func(float64) float64) *Sound {
	samples := make([]float32, length)
	for i := range samples {
		samples[i] = float32(at(float64(i) / float64(rate)))
	}
	sound, err := NewSound(samples, rate)
	require.NoError(t, err)
	return sound
}

// chirps is as in reference/speech.py.
func chirps(t *testing.T, length int) *Sound {
	return generated(t, length, sampleRate, func(at float64) float64 {
		phase := 2 * math.Pi * at
		return (math.Sin(900*phase+700*math.Sin(phase)) + math.Sin(5000*phase+900*math.Sin(3*phase))) * (0.02 + 0.05*at)
	})
}

func transcriberOf(t *testing.T, e *engine.Engine, model string, opts ...models.LoadOption) *Transcriber {
	m, err := Load(t.Context(), model, opts...)
	require.NoError(t, err)
	return NewTranscriber(e, m)
}

func transcribe(t *testing.T, with *Transcriber, sound *Sound, o Options) *Transcript {
	result, err := with.Transcribe(t.Context(), sound, o)
	require.NoError(t, err)
	return result
}

// edited returns a copy of a model, with the members of a JSON object added to the one in a file.
func edited(t *testing.T, model, file, members string) string {
	dir, all := t.TempDir(), readJSON[map[string]any](t, model, file)
	require.NoError(t, os.CopyFS(dir, os.DirFS(model)))
	var more map[string]any
	require.NoError(t, json.Unmarshal([]byte("{"+members+"}"), &more))
	maps.Copy(all, more)
	text, err := json.Marshal(all)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(dir, file), text, 0o600))
	return dir
}

// logitsOf returns those after each of some tokens, for a sound of one window.
func logitsOf(t *testing.T, tr *Transcriber, sound *Sound, ids []int32) (all [][]float32) {
	c := tr.model.config
	s, err := newSpectrogram(t.Context(), tr.logMel, sound, c.window())
	require.NoError(t, err)
	j := transcription{Transcriber: tr, spectrogram: s, cache: tr.caches.Get(tr.model.layers.Decoder, c.SoundPositions, c.SoundPositions)}
	require.NoError(t, j.listen(t.Context()))
	for position, id := range ids {
		logits, err := j.predict(t.Context(), position, id)
		require.NoError(t, err)
		all = append(all, logits)
	}
	return all
}

func TestTinyModelsMatchTransformers(t *testing.T) {
	enginetest.Devices(t, func(t *testing.T, open func(...engine.Option) *engine.Engine) {
		e, tested := open(), []string{multilingual, englishOnly}
		brief := e.Device().Software && os.Getenv("REPRISE_TEST_LONG") != "1"
		if brief {
			tested = tested[:1]
		}
		for _, model := range tested {
			tr, want := transcriberOf(t, e, model), readJSON[tinyCases](t, model, "expected.json")
			for i, logits := range logitsOf(t, tr, chirps(t, want.Samples), want.IDs) {
				assert.InDeltaSlice(t, want.Logits[i], logits, 1e-3, "%s, position %d", model, i)
			}
			if brief {
				want.Cases = want.Cases[1:2]
			}
			for i, c := range want.Cases {
				sound := chirps(t, c.Samples)
				require.NotEmpty(t, c.transcript(sound).Text)
				assert.Equal(t, c.transcript(sound), transcribe(t, tr, sound, Options{Language: c.Language, Translate: c.Translate, Greedy: true}), "%s, case %d", model, i)
			}
			assert.Len(t, tr.Plans(), 3)
		}
	})
}

func TestFeaturesMatchTransformers(t *testing.T) {
	e := enginetest.Open(t, "cpu")
	for _, model := range []string{multilingual, englishOnly} {
		tr := transcriberOf(t, e, model)
		for _, want := range readJSON[tinyCases](t, model, "expected.json").Spectrograms {
			s, err := newSpectrogram(t.Context(), tr.logMel, chirps(t, want.Samples), tr.model.config.window())
			require.NoError(t, err)
			for i, frame := range want.Frames {
				require.NoError(t, s.seek(t.Context(), frame-frame%7))
				got := features(s.logMel, tensor.Scalar(s.peak), tensor.Scalar(int32(s.inWindow()))).Select(1, frame%7)
				assert.InDeltaSlice(t, want.Features[i], enginetest.Floats(t, got), 2e-4, "%s, frame %d of %d samples", model, frame, want.Samples)
			}
		}
	}
}

func TestAQuantisedModelIsNearItsOriginal(t *testing.T) {
	e, want := enginetest.Open(t, "cpu"), readJSON[tinyCases](t, multilingual, "expected.json")
	got := logitsOf(t, transcriberOf(t, e, multilingual, models.Quantize(8)), chirps(t, want.Samples), want.IDs)
	assert.InDeltaSlice(t, want.Logits[3], got[3], 0.5) // they span ±10

	tied := transcriberOf(t, e, multilingual, models.Quantize(4)).model.layers
	require.NotNil(t, tied.Tokens.Quantized)
	assert.Same(t, tied.Tokens.Quantized, tied.Output.Quantized)
}

func TestFloat32WeightsAreNarrowedOnlyIfNoBitIsLost(t *testing.T) {
	e, sound, ids := enginetest.Open(t, "cpu"), chirps(t, sampleRate), []int32{53, 7}
	wide := transcriberOf(t, e, multilingual, models.Float32())
	narrowed := transcriberOf(t, e, edited(t, multilingual, "config.json", `"dtype": "float32"`), models.Float32())
	assert.Equal(t, tensor.Float32, wide.model.layers.Tokens.Weight.DType())
	assert.Equal(t, tensor.Float16, narrowed.model.layers.Tokens.Weight.DType())
	assert.Equal(t, logitsOf(t, wide, sound, ids), logitsOf(t, narrowed, sound, ids))

	for _, inexact := range []float32{0.1, 1e-9, 1e9} {
		half, err := exactHalf(tensor.NewVariable(tensor.From([]float32{0.5, inexact})))
		require.NoError(t, err)
		assert.Nil(t, half, inexact)
	}
}

func TestTheModelsSettingsAreTheDefaultOptions(t *testing.T) {
	e, cases := enginetest.Open(t, "cpu"), readJSON[tinyCases](t, multilingual, "expected.json").Cases
	german, fromFrench := cases[2], cases[3]
	for _, c := range []struct {
		settings string
		options  Options
		want     transcriptCase
	}{
		{`"language": "german", "eos_token_id": [52]`, Options{}, german},
		{`"language": "<|fr|>", "task": "translate"`, Options{}, fromFrench},
		{`"forced_decoder_ids": [[1, 56], [2, 57], [3, 61]]`, Options{}, fromFrench},
		{`"language": "fr"`, Options{Language: "de-AT"}, german},
		{`"suppress_tokens": [0, 5, 10, 15, 20, 25, 30, 35, 40, 45, 50, 53, 54, 55, 56, 57, 58, 59, 60, 50257]`, Options{Language: "German"}, german},
	} {
		sound := chirps(t, c.want.Samples)
		c.options.Greedy = true
		assert.Equal(t, c.want.transcript(sound), transcribe(t, transcriberOf(t, e, edited(t, multilingual, generationFile, c.settings)), sound, c.options), c.settings)
	}
}

func TestWhatIsNotImplementedIsRefusedByName(t *testing.T) {
	for _, c := range []struct{ file, settings, want string }{
		{"config.json", `"model_type": "wav2vec2"`, "must be whisper"},
		{"config.json", `"architectures": ["WhisperForAudioClassification"]`, "WhisperForAudioClassification"},
		{"config.json", `"scale_embedding": true`, "scale_embedding"},
		{"config.json", `"decoder_attention_heads": 0`, "decoder_attention_heads"},
		{"config.json", `"max_source_positions": 1000000000`, "max_source_positions"},
		{"config.json", `"decoder_layers": 1`, "decoder.layers.1"},
		{preprocessorFile, `"feature_size": 128`, "feature_size of 128"},
		{preprocessorFile, `"sampling_rate": 8000`, "sampling_rate"},
		{generationFile, `"num_beams": 5`, "num_beams"},
		{generationFile, `"condition_on_prev_tokens": true`, "condition_on_prev_tokens"},
		{generationFile, `"forced_decoder_ids": [[1, 7]]`, "forced_decoder_ids"},
		{generationFile, `"no_timestamps_token_id": null`, "no_timestamps_token_id"},
		{generationFile, `"lang_to_id": {"<|en|>": 5000}`, "<|en|>"},
		{generationFile, `"task_to_id": null`, "task_to_id"},
		{generationFile, `"language": "latin"`, "no language"},
	} {
		_, err := Load(t.Context(), edited(t, multilingual, c.file, c.settings))
		assert.ErrorContains(t, err, c.want)
	}
}

func TestOptionsThatAModelLacksAreErrors(t *testing.T) {
	e := enginetest.Open(t, "cpu")
	for _, c := range []struct {
		model   string
		options Options
		want    string
	}{
		{multilingual, Options{Language: "xx"}, "give de, en or fr"},
		{multilingual, Options{Language: "-"}, "give de, en or fr"},
		{englishOnly, Options{Language: "de"}, "only English"},
		{englishOnly, Options{Translate: true}, "cannot translate"},
	} {
		_, err := transcriberOf(t, e, c.model).Transcribe(t.Context(), chirps(t, 100), c.options)
		assert.ErrorContains(t, err, c.want)
	}
}

func TestSilenceAndTheBriefestSoundsGiveNoText(t *testing.T) {
	tr := transcriberOf(t, enginetest.Open(t, "cpu"), multilingual)
	offset := func(float64) float64 { return -1.0 / 128 } // as 8-bit silence may be
	for _, sound := range []*Sound{chirps(t, 0), chirps(t, 1), chirps(t, hop-1), generated(t, 5*sampleRate+1, sampleRate, offset), generated(t, 220507, 44100, offset)} {
		assert.Equal(t, new(Transcript), transcribe(t, tr, sound, Options{}), sound.Duration())
	}
}

func TestALongSilenceMovesTheTimesOfWhatFollows(t *testing.T) {
	late := make([]float32, 30*sampleRate)
	late[20*sampleRate] = 0.1
	assert.Equal(t, 1980, silentStart(late))
	assert.Zero(t, silentStart(late[17*sampleRate:]))
}

func TestASegmentStartsAfterALongNoiseIfItsWordsFitThere(t *testing.T) {
	samples := make([]float32, 30*sampleRate)
	for i := range samples {
		samples[i] = float32(i%2) / 100
	}
	samples[20*sampleRate+1] = 1
	for _, c := range []struct{ skipped, tokens, end, wantMillis int }{{0, 20, 25, 19800}, {0, 60, 25, 0}, {0, 20, 15, 0}, {17, 20, 8, 0}} {
		s := Segment{End: time.Duration(c.end) * time.Second, Tokens: make([]int32, c.tokens)}
		startAfterNoise(&s, samples[c.skipped*sampleRate:])
		assert.EqualValues(t, c.wantMillis, s.Start.Milliseconds(), "%+v", c)
	}
}

func TestAWindowInWhichTheModelLoopsIsDecodedAgain(t *testing.T) {
	// With no positions, and no way to end, the model repeats itself until it has no more room.
	m, err := Load(t.Context(), multilingual)
	require.NoError(t, err)
	m.config.TextPositions, m.generation.MaxLength = 200, 0
	m.layers.TextPositions.Weight = tensor.NewVariable(tensor.Zeros(200, m.config.Width))
	for id := range int32(m.config.Vocabulary) {
		if id >= m.generation.End && id != m.generation.firstTimestamp() {
			m.generation.Suppress = append(m.generation.Suppress, id)
		}
	}
	tr, sound := NewTranscriber(enginetest.Open(t, "cpu"), m), chirps(t, 2*sampleRate)
	greedy, again := transcribe(t, tr, sound, Options{Greedy: true}), transcribe(t, tr, sound, Options{})
	require.True(t, runaway(greedy.Segments, 200), greedy.Text)
	assert.NotEqual(t, greedy.Text, again.Text)
	assert.Equal(t, again, transcribe(t, tr, sound, Options{}))
}

func TestRepetitionIsARunawayOnlyIfNobodyCouldSpeakSoFast(t *testing.T) {
	repeated := func(times int) []Segment {
		return []Segment{{Text: strings.Repeat(" Mind the gap.", times), Tokens: make([]int32, 4*times)}}
	}
	assert.False(t, runaway(repeated(25), 3000))
	assert.True(t, runaway(repeated(25), 300))
	assert.True(t, runaway(repeated(110), 3000))
	assert.False(t, runaway([]Segment{{Text: "Some scripts take a token for every byte.", Tokens: make([]int32, 400)}}, 3000))
}

func TestGoroutinesShareATranscriberThatOutlivesFailures(t *testing.T) {
	tr, c := transcriberOf(t, enginetest.Open(t, "cpu"), multilingual), readJSON[tinyCases](t, multilingual, "expected.json").Cases[1]
	sound, enough := chirps(t, c.Samples), errors.New("enough")
	_, err := tr.Transcribe(t.Context(), sound, Options{OnSegment: func(Segment) error { return enough }})
	require.ErrorIs(t, err, enough)
	ctx, cancel := context.WithCancel(t.Context())
	_, err = tr.Transcribe(ctx, sound, Options{OnSegment: func(Segment) error { cancel(); return nil }})
	require.ErrorIs(t, err, context.Canceled)

	var group sync.WaitGroup
	for range 3 {
		group.Go(func() {
			got, err := tr.Transcribe(t.Context(), sound, Options{Greedy: true})
			assert.NoError(t, err)
			assert.Equal(t, c.transcript(sound), got)
		})
	}
	group.Wait()
}

func TestADamagedSampleIsFoundBeforeAnyIsTranscribed(t *testing.T) {
	tr := transcriberOf(t, enginetest.Open(t, "cpu"), multilingual)
	for _, bad := range []float64{math.NaN(), math.Inf(1), 32767} {
		sound := generated(t, 9*8000, 8000, func(at float64) float64 {
			if at == 8.5 {
				return bad
			}
			return math.Sin(at * at * 1000)
		})
		_, err := tr.Transcribe(t.Context(), sound, Options{OnSegment: func(Segment) error { return errors.New("too late") }})
		assert.ErrorContains(t, err, "at 8.5s it has the sample")
	}
}
