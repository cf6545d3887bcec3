package main

import (
	"encoding/binary"
	"encoding/json"
	"math"
	"os"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const tinyWhisper = "../../models/speech/testdata/multilingual"

// streamedWAV returns the sound of reference/speech.py times a gain, as floats in a file that states no length.
func streamedWAV(samples int, gain float64) string {
	wav := []byte("RIFF\xff\xff\xff\xffWAVEfmt \x10\x00\x00\x00\x03\x00\x01\x00\x80\x3e\x00\x00\x00\xfa\x00\x00\x04\x00\x20\x00data\xff\xff\xff\xff")
	for i := range samples {
		at := float64(i) / 16000
		phase := 2 * math.Pi * at
		tones := math.Sin(900*phase+700*math.Sin(phase)) + math.Sin(5000*phase+900*math.Sin(3*phase))
		wav = binary.LittleEndian.AppendUint32(wav, math.Float32bits(float32(gain*tones*(0.02+0.05*at))))
	}
	return string(wav)
}

func TestTranscribeGivesWhatTransformersDoesFromAFileOrStandardInput(t *testing.T) {
	var expected struct {
		Cases []struct {
			Samples  int
			Heard    string
			Segments []segment
		}
	}
	text, err := os.ReadFile(tinyWhisper + "/expected.json")
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(text, &expected))
	c := expected.Cases[1]
	want := transcript{Language: c.Heard}
	for _, s := range c.Segments {
		want.Text, want.Segments = strings.TrimSpace(want.Text+s.Text), append(want.Segments, segment{s.Start, s.End, strings.TrimSpace(s.Text)})
	}

	path := fileOf(t, streamedWAV(c.Samples, 1))
	o := reprise(t, "transcribe", "--model", tinyWhisper, "--device=cpu", "--greedy", "--json", path)
	require.Zero(t, o.status, o.stderr)
	var got transcript
	require.NoError(t, json.Unmarshal([]byte(o.stdout), &got))
	assert.Equal(t, want, got)

	file, err := os.Open(path)
	require.NoError(t, err)
	defer file.Close()
	defer func(stdin *os.File) { os.Stdin = stdin }(os.Stdin)
	os.Stdin = file
	o = reprise(t, "transcribe", "--model", tinyWhisper, "--device=cpu", "--greedy", "-")
	assert.Contains(t, o.stdout, "[00:00:02.14 - 00:00:03.44] "+want.Segments[1].Text+"\n")
	assert.Contains(t, o.stderr, "language: "+c.Heard)
}

func TestTranscribeOfSilenceHasEveryField(t *testing.T) {
	o := reprise(t, "transcribe", "--model", tinyWhisper, "--device=cpu", "--json", fileOf(t, streamedWAV(8000, 0)))
	assert.JSONEq(t, `{"text": "", "language": "", "segments": []}`, o.stdout)
}

func TestTranscribeRefusesABadSoundBeforeItLoadsTheModel(t *testing.T) {
	for path, want := range map[string]string{
		fileOf(t, "ID3\x04\x00\x00\x00\x00\x00\x00"): "MP3, not WAV; convert it with: ffmpeg",
		fileOf(t, streamedWAV(0, 1)[:30]):            "damaged",
		t.TempDir():                                  "give the name of a WAV file",
		"absent.wav":                                 "absent.wav",
	} {
		o := reprise(t, "transcribe", "--model", t.TempDir(), "--device=cpu", path)
		assert.Equal(t, exitFailed, o.status)
		assert.Contains(t, o.stderr, want)
	}
}

func TestAPipedSoundLeavesNoFileForAKilledProcess(t *testing.T) {
	file, err := os.Open(fileOf(t, streamedWAV(8000, 1)))
	require.NoError(t, err)
	defer file.Close()
	defer func(stdin *os.File) { os.Stdin = stdin }(os.Stdin)
	os.Stdin = file
	dir := t.TempDir()
	t.Setenv("TMPDIR", dir)
	t.Setenv("TMP", dir)
	sound, closeSound, err := openSound(t.Context(), standardInput)
	require.NoError(t, err)
	defer closeSound()
	assert.InDelta(t, 0.5, sound.Duration().Seconds(), 1e-9)
	if runtime.GOOS == "windows" { // which deletes the file as it is closed, by the process or at its end
		closeSound()
	}
	left, err := os.ReadDir(dir)
	require.NoError(t, err)
	assert.Empty(t, left)
}
