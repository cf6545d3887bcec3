package main

import (
	"cmp"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/internal/test/enginetest"
	"github.com/reprise/reprise/models"
)

func indexOf(t *testing.T, text string) (*index, error) {
	model, err := models.LoadEncoder(t.Context(), "../../models/testdata/bert")
	require.NoError(t, err)
	return newIndex(t.Context(), enginetest.Open(t, "cpu"), model, text)
}

func TestSearchRanksPassagesAndEscapesThem(t *testing.T) {
	x, err := indexOf(t, "\uFEFFthe cat sat\r\n\r\n<b>bold</b> & plain\r\n42 goats\nrain\nsnow\nwind\n")
	require.NoError(t, err)
	server := httptest.NewServer(x)
	defer server.Close()

	for _, c := range []struct {
		query, first string
		results      int
	}{
		{"The cat sat", "the cat sat <small>1.00</small>", shown},
		{"42 goats", "42 goats <small>1.00</small>", shown},
		{"<b>bold</b> & plain", "&lt;b&gt;bold&lt;/b&gt; &amp; plain <small>1.00</small>", shown},
		{" ", "", 0},
	} {
		response, err := server.Client().Get(server.URL + "?q=" + url.QueryEscape(c.query))
		require.NoError(t, err)
		body, err := io.ReadAll(response.Body)
		require.NoError(t, err)
		require.NoError(t, response.Body.Close())

		assert.Equal(t, http.StatusOK, response.StatusCode)
		assert.NotContains(t, string(body), "<b>")
		items := regexp.MustCompile(`<li>(.*?)</li>`).FindAllStringSubmatch(string(body), -1)
		require.Len(t, items, c.results, c.query)
		if c.results > 0 {
			assert.Equal(t, c.first, items[0][1])
		}
	}
}

func TestTheRerankerOrdersTheCandidates(t *testing.T) {
	const folder = "../../models/testdata/encoders/bert/rerank"
	var expected struct {
		Pairs      [][2]string
		PairLogits [][1]float32
	}
	recorded, err := os.ReadFile(folder + "/expected.json")
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(recorded, &expected))
	var text string
	var want []result
	for i, pair := range expected.Pairs {
		text, want = text+pair[1]+"\n", append(want, result{strings.TrimSpace(pair[1]), expected.PairLogits[i][0]})
	}
	slices.SortFunc(want, func(a, b result) int { return cmp.Compare(b.Score, a.Score) })

	x, err := indexOf(t, text)
	require.NoError(t, err)
	model, err := models.LoadClassifier(t.Context(), folder)
	require.NoError(t, err)
	x.reranker = models.NewPredictor(enginetest.Open(t, "cpu"), model)
	got, err := x.search(t.Context(), expected.Pairs[0][0])
	require.NoError(t, err)
	require.Len(t, got, shown)
	for i, r := range got {
		assert.Equal(t, want[i].Text, r.Text)
		assert.InDelta(t, want[i].Score, r.Score, 1e-5)
	}
}

func TestAFileWithoutPassagesIsRefused(t *testing.T) {
	_, err := indexOf(t, " \r\n\n")
	assert.ErrorContains(t, err, "nothing to search")
}

func TestTextThatIsNotUTF8IsRefused(t *testing.T) {
	_, err := indexOf(t, "caf\xe9\n")
	assert.ErrorContains(t, err, "not UTF-8")

	x, err := indexOf(t, "tea\n")
	require.NoError(t, err)
	response := httptest.NewRecorder()
	x.ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/?q=caf%E9", nil))
	assert.Equal(t, http.StatusBadRequest, response.Code)
}
