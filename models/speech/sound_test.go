package speech

import (
	"bytes"
	"encoding/binary"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// packed returns strings as they are, and numbers in little-endian bytes.
func packed(values ...any) string {
	var out []byte
	for _, v := range values {
		if text, ok := v.(string); ok {
			v = []byte(text)
		}
		var err error
		if out, err = binary.Append(out, le, v); err != nil {
			panic(err)
		}
	}
	return string(out)
}

func chunk(id string, values ...any) string {
	body := packed(values...)
	return packed(id, uint32(len(body)), body, strings.Repeat("\x00", len(body)%2))
}

func riff(chunks ...string) string { return chunk("RIFF", "WAVE", strings.Join(chunks, "")) }

func format(tag, channels uint16, rate uint32, bits uint16, more ...any) string {
	frame := channels * ((bits + 7) / 8)
	return chunk("fmt ", tag, channels, rate, rate*uint32(frame), frame, bits, packed(more...))
}

func extensible(tag uint32, channels, bits, valid uint16) string {
	return format(0xFFFE, channels, 8000, bits, uint16(22), valid, uint32(0), tag, uint16(0), uint16(16), "\x80\x00\x00\xaa\x00\x38\x9b\x71")
}

func readWAV(file string) (*Sound, error) { return ReadWAV(strings.NewReader(file), int64(len(file))) }

func TestEveryFormOfWAVGivesItsSamples(t *testing.T) {
	want := []float32{0, 0.5, -1}
	mono16, shorts := format(1, 1, 8000, 16), packed([]int16{0, 1 << 14, -1 << 15})
	data, list := chunk("data", shorts), chunk("LIST", "INFO", chunk("ISFT", "Lavf\x00"))
	streamed := func(size uint32) string { return packed("RIFF", size, "WAVE", mono16, list, "data", size, shorts) }
	for name, c := range map[string]struct {
		file string
		want []float32
	}{
		"8 bits":            {riff(format(1, 1, 8000, 8), chunk("data", []uint8{128, 192, 0})), want},
		"12 bits":           {riff(format(1, 1, 8000, 12), data), want},
		"16 bits":           {riff(mono16, data), want},
		"24 bits":           {riff(format(1, 1, 8000, 24), chunk("data", "\x01\x00\x00\x00\x00\x40\xff\xff\xff")), []float32{0x1p-23, 0.5, -0x1p-23}},
		"32 bits":           {riff(format(1, 1, 8000, 32), chunk("data", []int32{0, 1 << 30, -1 << 31})), want},
		"floats":            {riff(format(3, 1, 8000, 32, uint16(0)), chunk("fact", uint32(3)), chunk("data", want)), want},
		"doubles":           {riff(format(3, 1, 8000, 64), chunk("data", []float64{0, 0.5, -1})), want},
		"A-law":             {riff(format(6, 1, 8000, 8), chunk("data", "\xd5\x55\xaa\x2a")), []float32{8. / 32768, -8. / 32768, 32256. / 32768, -32256. / 32768}},
		"µ-law":             {riff(format(7, 1, 8000, 8), chunk("data", "\xff\xfe\x80\x00")), []float32{0, 8. / 32768, 32124. / 32768, -32124. / 32768}},
		"stereo":            {riff(format(3, 2, 8000, 32), chunk("data", []float32{1, -1, 0, 1, -1, -1})), want},
		"24 bits in 32":     {riff(extensible(1, 1, 32, 24), chunk("data", []int32{0, 1 << 30, -1 << 31})), want},
		"extensible floats": {riff(extensible(3, 6, 32, 32), chunk("data", []float32{0, 0, 3, 0, 0, 0})), []float32{0.5}},
		"other chunks":      {riff(chunk("JUNK", "odd"), mono16, list, data, list), want},
		"streamed, 0":       {streamed(0), want},
		"streamed, ffmpeg":  {streamed(0xFFFFFFFF), want},
		"streamed, sox":     {streamed(0x7FFFF000), want},
		"half a sample":     {streamed(0xFFFFFFFF) + "x", want},
		"RF64":              {packed("RF64", int32(-1), "WAVE", chunk("ds64", []uint64{0, 6, 3}, uint32(0)), mono16, "data", int32(-1), shorts, list), want},
		"no samples":        {riff(mono16, chunk("data"), list), []float32{}},
		"inverted right":    {riff(format(3, 2, 8000, 32), chunk("data", []float32{0, 0, 0.5, -0.5, -1, 1})), want},
		"inverted third":    {riff(format(3, 3, 8000, 32), chunk("data", []float32{0, 0, 0, 0, 1, -0.5, 0, -2, 1})), want},
		"opposite offsets":  {riff(format(3, 2, 8000, 32), chunk("data", []float32{4, -4, 4.5, -3.5, 3, -5})), want},
		"stale size":        {riff(mono16, data) + strings.Repeat(shorts, 999), slices.Repeat(want, 1000)},
		"stray bytes":       {riff(mono16, data) + shorts, want},
		"long chunk after":  {riff(mono16, data, chunk("JUNK", make([]byte, 9999))), want},
		"no pad byte":       {riff(format(1, 1, 8000, 8), packed("data", uint32(3), []uint8{128, 192, 0}), chunk("id3 ", make([]byte, 9999))), want},
		"long tag after":    {riff(mono16, data) + packed("ID3", make([]byte, 9999)), want},
		"many pieces":       {riff(mono16, chunk("data", strings.Repeat(shorts, 30000))), slices.Repeat(want, 30000)},
	} {
		t.Run(name, func(t *testing.T) {
			sound, err := readWAV(c.file)
			require.NoError(t, err)
			got := make([]float32, sound.length)
			require.NoError(t, sound.read(got, 0))
			assert.Equal(t, c.want, got)
			assert.Equal(t, 8000, sound.rate)
		})
	}
}

func TestADamagedWAVIsAnErrorThatNamesTheCause(t *testing.T) {
	mono16, data := format(1, 1, 8000, 16), chunk("data", make([]int16, 8))
	for _, c := range []struct{ file, want string }{
		{"", "empty"},
		{"ID3\x04\x00\x00\x00\x00\x00\x23TSSE", "MP3, not WAV; convert it with: ffmpeg"},
		{"\x00\x00\x00\x1cftypM4A ", "M4A"},
		{"RIFF\x00\x00\x00\x00WEBPVP8 ", "not WAV"},
		{riff(format(0x55, 1, 8000, 0), data), "format tag 0x55"},
		{riff(format(1, 1, 8000, 0), data), "0 bits"},
		{riff(format(1, 0, 8000, 16), data), "0 channels"},
		{riff(format(1, 9999, 8000, 16), data), "9999 channels"},
		{riff(format(1, 1, 0, 16), data), "0 Hz"},
		{riff(format(1, 1, 1, 16), data), "1 Hz"},
		{riff(format(1, 1, 4e9, 16), data), "to 768000"},
		{riff(chunk("fmt ", []uint16{1, 2, 8000, 0, 0, 0, 3, 16}), data), "take 3 bytes"},
		{riff(chunk("fmt ", "short"), data), "only 5 bytes"},
		{strings.Repeat(riff(mono16, data, chunk("LIST", "odd")), 2), "several WAV files"},
		{riff(data, mono16), "no fmt chunk"},
		{riff(mono16, packed("LIST", int32(-1)), data), "ends before"},
		{riff(mono16, packed("data", uint32(1e9), "abcd")), "4 of the 1000000000 bytes"},
		{riff(mono16, strings.Repeat("\x00", 1<<20)), "over 1024 chunks"},
	} {
		_, err := readWAV(c.file)
		assert.ErrorContains(t, err, c.want)
	}
	whole := riff(extensible(1, 2, 16, 16), data)
	for length := range len(whole) {
		_, err := readWAV(whole[:length])
		assert.Error(t, err, "cut to %d bytes", length)
	}
}

func TestAnEnormousSoundIsRefusedByItsSize(t *testing.T) {
	header := []byte(packed("RIFF", int32(-1), "WAVE", format(1, 1, 16000, 16), "data", int32(-1), make([]byte, 100)))
	_, err := ReadWAV(bytes.NewReader(header), 1<<40)
	assert.ErrorContains(t, err, "the limit is 24; cut it into parts")
}

func TestASizeThatWrappedAroundLosesNoSamples(t *testing.T) {
	file := riff(format(1, 2, 48000, 16), chunk("data", make([]int16, 100)))
	sound, err := ReadWAV(strings.NewReader(file), int64(len(file))+1<<32)
	require.NoError(t, err)
	assert.EqualValues(t, 1<<30+50, sound.length)
}

func TestAFileThatShrinksIsAnError(t *testing.T) {
	path := filepath.Join(t.TempDir(), "a.wav")
	require.NoError(t, os.WriteFile(path, []byte(riff(format(1, 1, 8000, 16), chunk("data", make([]int16, 80)))), 0o600))
	sound, err := OpenWAV(path)
	require.NoError(t, err)
	defer sound.Close()
	require.NoError(t, os.Truncate(path, 100))
	assert.ErrorContains(t, sound.read(make([]float32, 80), 0), "reading the sound's samples")
}

// A tone that both rates hold must come out as it is, and any other as silence.
func TestResamplingKeepsTonesAndDoesNotAlias(t *testing.T) {
	for _, c := range []struct {
		rate             int
		kept, suppressed []float64
		tolerance        float64
	}{
		{8000, []float64{440, 3600}, nil, 5e-5},
		{11025, []float64{5000}, nil, 5e-5},
		{22050, []float64{440, 7300}, []float64{8020, 11000}, 5e-5},
		{44100, []float64{7300}, []float64{8020, 15000, 22000}, 5e-5},
		{48000, []float64{7300}, []float64{8020, 16440}, 5e-5},
		{44101, []float64{7300}, []float64{8020}, 3e-3}, // its times are rounded
		{192000, []float64{7300}, []float64{8020, 90000}, 5e-5},
	} {
		for _, hertz := range slices.Concat(c.kept, c.suppressed) {
			tone := func(at float64) float64 { return math.Sin(2 * math.Pi * hertz * at) }
			r := resample(generated(t, 3*c.rate/2, c.rate, tone))
			require.InDelta(t, 3*sampleRate/2, r.length, 1)
			const start = 333
			got, worst := make([]float32, sampleRate+100), 0.0
			require.NoError(t, r.read(got, start))
			for i, x := range got {
				if hertz < sampleRate/2 {
					x -= float32(tone(float64(start+i) / sampleRate))
				}
				worst = max(worst, math.Abs(float64(x)))
			}
			assert.Less(t, worst, c.tolerance, "%v Hz, sampled at %d", hertz, c.rate)
		}
	}
}
