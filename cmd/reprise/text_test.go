package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTextIsTheSameHoweverItWasSaved(t *testing.T) {
	for name, content := range map[string]string{
		"plain":     "é\n\nb\n",
		"BOM":       "\ufeffé\n\nb\n",
		"CRLF":      "é\r\n\r\nb\r\n",
		"CR":        "é\r\rb\r",
		"UTF-16 LE": "\xff\xfe\xe9\x00\r\x00\n\x00\n\x00b\x00\n\x00",
		"UTF-16 BE": "\xfe\xff\x00\xe9\x00\n\x00\n\x00b\x00\n",
	} {
		text, err := readText(fileOf(t, content))
		require.NoError(t, err, name)
		assert.Equal(t, "é\n\nb\n", string(text), name)
	}
}

func TestAnotherEncodingIsWarnedOfByLine(t *testing.T) {
	o := reprise(t, "train", "--text", fileOf(t, "fine\ncaf\xe9\n"), "--steps=1", "--sample=0", "--device=cpu")
	assert.Zero(t, o.status)
	assert.Contains(t, o.stderr, "text.txt:2 is not UTF-8")
}

func TestPrintableDropsWhatCouldUpsetATerminal(t *testing.T) {
	assert.Equal(t, "a b\n[2Jé.", printable("a\tb\r\n\x1b[2J\x00\x7f\u009b\u202eé\xc3.\xe2\x82"))
}
