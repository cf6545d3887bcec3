package textfile_test

import (
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/internal/textfile"
)

type settings struct{ A string }

func decode(t *testing.T, content string) (s settings, err error) {
	path := filepath.Join(t.TempDir(), "f.json")
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	text, err := textfile.Read(path, 1<<20)
	if err == nil {
		err = textfile.DecodeJSON(path, text, &s)
	}
	return s, err
}

func TestAFileIsTheSameHoweverItWasSaved(t *testing.T) {
	for name, content := range map[string]string{
		"BOM and CRLF": "\ufeff\r\n{\"A\":\r\n\"é\"}\r\n\r\n",
		"UTF-16 LE":    "\xff\xfe{\x00\"\x00A\x00\"\x00:\x00\"\x00\xe9\x00\"\x00}\x00",
		"UTF-16 BE":    "\xfe\xff\x00{\x00\"\x00A\x00\"\x00:\x00\"\x00\xe9\x00\"\x00}",
		"at the limit": `{"A":"é"}` + strings.Repeat(" ", 1<<20-10),
	} {
		s, err := decode(t, content)
		require.NoError(t, err, name)
		assert.Equal(t, "é", s.A, name)
	}
}

func TestABadFileIsNamedWithTheCause(t *testing.T) {
	for want, content := range map[string]string{
		"f.json is over the limit of 1 MiB": strings.Repeat(" ", 1<<20+1),
		"f.json has zero bytes":             "{\x00}\x00",
		"f.json: it is a Git LFS pointer":   "version https://git-lfs.github.com/spec/v1\n",
		"f.json is a web page":              "\n<!DOCTYPE html>",
		"f.json is malformed at line 3":     "{\r\n\"A\": \"a\",\r\n}\r\n",
		"unexpected end":                    "",
		"exceeded max depth":                strings.Repeat("[", 1<<20),
		"f.json: A cannot be the number":    `{"A": 1}`,
		"f.json is not UTF-8":               "{\"A\": \"caf\xe9\"}",
		"f.json is malformed at line 4":     "{\"B\": {\n\"__float__\": \"NaN\"\n},\n\"C\": 1NaN}",
		"it has a JSON array where":         `[]`,
	} {
		_, err := decode(t, content)
		assert.ErrorContains(t, err, want)
	}
	for _, path := range []string{t.TempDir(), os.DevNull} {
		_, err := textfile.Read(path, 1<<20)
		assert.ErrorContains(t, err, "it must be a file")
	}
}

func TestInfinityAndNaNAreReadAsPythonReadsThem(t *testing.T) {
	const text = `{"Text": "\" NaN \\", "Up": Infinity, "NaN": NaN, "List": [-Infinity,{"a": {"__float__": "Infinity"}}, 1e308]}`
	var got struct {
		Text    string
		Up, NaN float64
		List    any
	}
	require.NoError(t, textfile.DecodeJSON("f.json", []byte(text), &got))
	assert.Equal(t, `" NaN \`, got.Text)
	assert.Equal(t, math.Inf(1), got.Up)
	assert.True(t, math.IsNaN(got.NaN))
	assert.Equal(t, []any{math.Inf(-1), map[string]any{"a": math.Inf(1)}, 1e308}, got.List)
	assert.ErrorContains(t, textfile.DecodeJSON("f.json", []byte(text), new(struct{ Up int })), "Up cannot be the number Infinity")
}

func TestANonFiniteFloatReachesAPointerThatWasSet(t *testing.T) {
	var base float64
	require.NoError(t, textfile.DecodeJSON("f.json", []byte(`{"Base": NaN}`), &struct{ Base *float64 }{&base}))
	assert.True(t, math.IsNaN(base))
}

type printable struct{ Limit float64 }

func (printable) MarshalText() ([]byte, error) { return []byte("settings"), nil }

func TestANonFiniteFloatReachesATypeThatEncodesItself(t *testing.T) {
	var got printable
	require.NoError(t, textfile.DecodeJSON("f.json", []byte(`{"Limit": Infinity}`), &got))
	assert.True(t, math.IsInf(got.Limit, 1))
}
