package jinja

import (
	"compress/gzip"
	"encoding/json"
	"errors"
	"flag"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var casesFile = flag.String("cases", "testdata/cases.json.gz", "a file that reference/templates.py wrote")

// reference is what reference/templates.py recorded from jinja2.
type reference struct {
	Now       time.Time
	Variables map[string]json.RawMessage
	Cases     []struct {
		Source string
		Text   *string // nil where jinja2 fails
	}
}

func readReference(t testing.TB) (r reference, variables map[string]Value) {
	file, err := os.Open(*casesFile)
	require.NoError(t, err)
	defer file.Close()
	unzipped, err := gzip.NewReader(file)
	require.NoError(t, err)
	require.NoError(t, json.NewDecoder(unzipped).Decode(&r))
	variables = map[string]Value{}
	for name, data := range r.Variables {
		variables[name], err = FromJSON(data, Data)
		require.NoError(t, err)
	}
	return r, variables
}

func render(source string, variables map[string]Value, now time.Time) (Text, error) {
	template, err := Parse(source)
	if err != nil {
		return Text{}, err
	}
	return template.Render(variables, now)
}

func TestGeneratedTemplatesGiveJinja2sTextOrAnError(t *testing.T) {
	r, variables := readReference(t)
	same, failed, refused := 0, 0, 0
	for _, c := range r.Cases {
		text, err := render(c.Source, variables, r.Now)
		switch {
		case c.Text == nil:
			assert.Error(t, err, "%s gave %q", c.Source, text)
			failed++
		case errors.Is(err, errors.ErrUnsupported):
			t.Log(c.Source, err)
			refused++
		case assert.NoError(t, err, "%s should give %q", c.Source, *c.Text):
			assert.Equal(t, *c.Text, text.String(), c.Source)
			same++
		}
	}
	t.Logf("%d give the same text, %d fail in both, and %d are not supported", same, failed, refused)
	assert.Less(t, refused, same/50)
}

// Only the variables hold a §, and only the templates a ¤.
func TestEachCharacterKeepsItsSource(t *testing.T) {
	r, variables := readReference(t)
	fromData := 0
	for _, c := range r.Cases {
		text, _ := render(c.Source, variables, r.Now)
		for s, origin := range text.parts {
			if origin.Source == Own {
				assert.NotContains(t, s, "§", c.Source)
			} else {
				assert.NotContains(t, s, "¤", c.Source)
				fromData += strings.Count(s, "§")
			}
		}
	}
	assert.Greater(t, fromData, len(r.Cases)/10)
}
