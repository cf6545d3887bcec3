package speech

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"sync"

	"github.com/reprise/reprise/models/internal/setting"
)

// No library reads WAV here, since none passed sound_test.go. go-audio/wav 1.1 and beep 2.1 give no samples, and no error,
// for a file that ffmpeg wrote to a pipe. The first misreads A-law, µ-law and extensible floats; the second refuses those and all floats.

const (
	convertAdvice = "convert it with: ffmpeg -i FILE -ac 1 -ar 16000 OUT.wav"
	maxChunks     = 1024 // before the samples; real files have a few
)

var le = binary.LittleEndian

// OpenWAV opens a WAV file, as [ReadWAV] does. Close the sound when it has been transcribed.
func OpenWAV(path string) (*Sound, error) {
	info, err := os.Stat(path) // first, since opening a named pipe would wait for its writer
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file; give the name of a WAV file", path)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	sound, err := ReadWAV(file, info.Size())
	if err != nil {
		file.Close()
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	sound.closer = file
	return sound, nil
}

// ReadWAV returns the sound in a WAV or RF64 file of some size, such as a [bytes.Reader]'s.
// It reads only the header, so the reader must last as long as the sound is used.
//
// Samples may be integers of 8 to 32 bits, floats, A-law or µ-law, at any rate and in any
// number of channels. A file that was written to a pipe, and so states no length, runs to its end.
// For any other format the error matches [errors.ErrUnsupported].
func ReadWAV(r io.ReaderAt, size int64) (*Sound, error) {
	w := wavFile{file: io.NewSectionReader(r, 0, size)}
	length, err := w.readHeader()
	if err != nil {
		return nil, err
	}
	w.frames, w.signs = length/int64(w.channels*w.width), sync.OnceValues(w.findSigns)
	return newSound(w.rate, w.frames, w.mono)
}

type wavFile struct {
	file           *io.SectionReader
	rate, channels int
	width          int // of a sample, in bytes
	decode         sampleDecoder
	data           int64 // where the samples start
	frames         int64 // the samples of each channel
	signs          func() ([]float32, error)
}

// bytesAt returns up to n bytes: fewer at the file's end.
func (w *wavFile) bytesAt(at int64, n int) ([]byte, error) {
	return io.ReadAll(io.NewSectionReader(w.file, at, int64(n)))
}

// readHeader walks the chunks up to the samples, and returns the size of those.
func (w *wavFile) readHeader() (int64, error) {
	start, err := w.bytesAt(0, 12)
	if err != nil {
		return 0, err
	}
	if !isWAV(start) {
		return 0, notWAV(start)
	}
	at, longSize := int64(len(start)), uint64(0)
	for range maxChunks {
		const header, mostUsed = 8, 40
		chunk, err := w.bytesAt(at, header+mostUsed)
		if err != nil {
			return 0, err
		}
		if len(chunk) < header {
			return 0, damaged("it ends before its samples begin")
		}
		size := int64(le.Uint32(chunk[4:]))
		body := chunk[header:min(int64(len(chunk)), header+size)]
		switch at += header; {
		case matches(chunk, "fmt "):
			if err := w.readFormat(body); err != nil {
				return 0, err
			}
		case matches(chunk, "ds64") && len(body) >= 16: // RF64 has the size of the samples here
			longSize = le.Uint64(body[8:])
		case matches(chunk, "data") && w.decode == nil:
			return 0, damaged("it has no fmt chunk before its samples")
		case matches(chunk, "data"):
			w.data = at
			return w.dataSize(size, longSize)
		}
		at += size + size%2
	}
	return 0, damaged("it has over %d chunks before its samples", maxChunks)
}

// dataSize returns the size of the samples, given what the file states.
func (w *wavFile) dataSize(size int64, longSize uint64) (int64, error) {
	rest := w.file.Size() - w.data
	// A program that cannot go back to write the size leaves 0, or a number at or just under 2³¹ or 2³².
	near := func(limit int64) bool { return size <= limit && size >= limit-1<<16 }
	switch {
	case size == math.MaxUint32 && longSize > 0 && longSize < math.MaxInt64:
		size = int64(longSize)
	case near(1<<31) || near(1<<32):
		size = rest
	default: // past 4 GiB, some programs go on writing, and the size wraps around
		size += max(rest-size, 0) &^ math.MaxUint32
	}
	if size > rest {
		return 0, damaged("it is cut short, with %d of the %d bytes of samples that it states", rest, size)
	}
	// A recorder that was cut off leaves the size as it last wrote it. A few stray bytes are only padding.
	stray, err := w.strayBytes(w.data + size)
	if tenth := int64(w.rate / 10 * w.channels * w.width); stray > 0 && size == 0 || stray > tenth {
		size = rest
	}
	return size, err
}

// strayBytes returns how many follow the samples' stated end, or 0 if chunks or tags do.
func (w *wavFile) strayBytes(end int64) (int64, error) {
	at := end
	for range maxChunks {
		next, err := w.bytesAt(at, 13)
		if at%2 == 1 && matches(next, "\x00") { // the pad byte, which some programs leave out
			at, next = at+1, next[1:]
		}
		switch {
		case err != nil:
			return 0, err
		case isWAV(next):
			return 0, errors.New("the file is several WAV files, one after another; transcribe each, or join their sounds with ffmpeg or sox")
		case matches(next, "ID3") || matches(next, "TAG") || matches(next, "APETAGEX"):
			return 0, nil
		case len(next) >= 8 && !slices.ContainsFunc(next[:4], func(c byte) bool { return c < ' ' || c > '~' }) &&
			at+8+int64(le.Uint32(next[4:])) <= w.file.Size():
			at += 8 + int64(le.Uint32(next[4:]))
		case at <= end+1:
			return w.file.Size() - at, nil
		default:
			return 0, nil
		}
	}
	return 0, nil
}

func isWAV(start []byte) bool {
	return matches(start, "RIFF????WAVE") || matches(start, "RF64????WAVE") || matches(start, "BW64????WAVE")
}

// The format tags of a fmt chunk.
const (
	tagPCM        = 1
	tagFloat      = 3
	tagALaw       = 6
	tagMuLaw      = 7
	tagExtensible = 0xFFFE
)

// subformatSuffix follows the tag in an extensible format's GUID.
const subformatSuffix = "\x00\x00\x00\x00\x10\x00\x80\x00\x00\xaa\x00\x38\x9b\x71"

func (w *wavFile) readFormat(body []byte) error {
	if len(body) < 16 {
		return damaged("its fmt chunk has only %d bytes", len(body))
	}
	tag, frame, bits := le.Uint16(body), int(le.Uint16(body[12:])), int(le.Uint16(body[14:]))
	w.channels, w.rate, w.width = int(le.Uint16(body[2:])), int(min(le.Uint32(body[4:]), math.MaxInt32)), (bits+7)/8
	if tag == tagExtensible && bytes.HasSuffix(body, []byte(subformatSuffix)) && len(body) == 40 {
		tag = le.Uint16(body[24:])
	}
	switch w.decode = sampleDecoders[sampleFormat{tag, w.width}]; {
	case w.decode == nil:
		return setting.Refusal(fmt.Sprintf("the samples have the format tag %#x and %d bits, and must be PCM, floats, A-law or µ-law; %s",
			tag, bits, convertAdvice))
	case w.channels < 1 || w.channels > maxChannels:
		return damaged("it states %d channels, where there may be from 1 to %d", w.channels, maxChannels)
	case frame != w.channels*w.width:
		return damaged("it states that %d channels of %d bits take %d bytes", w.channels, bits, frame)
	}
	return nil
}

func damaged(format string, args ...any) error {
	return fmt.Errorf("the WAV file is damaged: %s; copy or export it again, or to save what can be read, %s", fmt.Sprintf(format, args...), convertAdvice)
}

// otherFormats has how the files start that are mistaken for WAV.
var otherFormats = []struct{ start, name string }{
	{"ID3", "MP3"}, {"\xff\xfb", "MP3"}, {"\xff\xfa", "MP3"}, {"\xff\xf3", "MP3"}, {"\xff\xf2", "MP3"}, {"\xff\xe3", "MP3"},
	{"\xff\xf1", "AAC"}, {"\xff\xf9", "AAC"}, {"????ftyp", "MP4 or M4A"}, {"fLaC", "FLAC"}, {"OggS", "Ogg"},
	{"\x1a\x45\xdf\xa3", "WebM or Matroska"}, {"FORM????AIF", "AIFF"}, {"RIFX", "big-endian RIFX"},
}

func notWAV(start []byte) error {
	if len(start) == 0 {
		return errors.New("the file is empty; give a WAV file")
	}
	for _, other := range otherFormats {
		if matches(start, other.start) {
			return setting.Refusal("the file is " + other.name + ", not WAV; " + convertAdvice)
		}
	}
	return setting.Refusal("the file is not WAV; if it has sound, " + convertAdvice)
}

// matches reports whether some bytes start with a pattern, in which ? is any byte.
func matches(data []byte, pattern string) bool {
	for i := range len(pattern) {
		if i == len(data) || pattern[i] != '?' && pattern[i] != data[i] {
			return false
		}
	}
	return true
}
