package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// labelledIn returns each example of a file as "text=label".
func labelledIn(t *testing.T, content string, keys labelledKeys) (d *labelledData, pairs []string) {
	t.Helper()
	d, err := readLabelled("data", strings.NewReader(content), formatAuto, keys)
	require.NoError(t, err, content)
	for _, e := range d.examples {
		pairs = append(pairs, e.Text+"="+e.Label)
	}
	return d, pairs
}

func TestLabelledTextsAreTheSameHoweverTheyWereSaved(t *testing.T) {
	for _, content := range []string{
		"text,label\n\"a, b\nc\",good\né,bad\nd,good\n",
		"\ufeffText;Label\r\n\"a, b\r\nc\";good\r\n;\r\n\r\né;bad\r\nd;good",
		"sep=;\nReviews of May;;\n\n LABEL ;id;TEXT\ngood;1;\"a, b\nc\"\nbad ;2; é\n Good;3;d\n",
		"\tsentence\tsentiment\n0\t\"a, b\nc\"\tgood\n\tsentence\tsentiment\n1\té\tbad\n2\td\tGOOD\n",
		"text, category, label\n\"a, b\nc\", x, good\né, y, bad\nd, z, good,,\n",
		`{"text": "a, b\nc", "label": "good"}` + "\r\n\r\n" + `{"Label": "bad", "Text": "é", "by": ["me"]}` + "\n" + `{"text": "d", "label": "good"}`,
		`[{"text": "e", "topic": "x"}, {"text": "a, b\nc", "label": "good"}, {"text": "é", "label": "bad"}, {"text": "d", "label": "good"}]`,
	} {
		_, pairs := labelledIn(t, content, labelledKeys{})
		assert.Equal(t, []string{"a, b\nc=good", "é=bad", "d=good"}, pairs, content)
	}
	d, pairs := labelledIn(t, "text,Ticket Body,Team,label,notes\na,b,c,d,e\n", labelledKeys{"ticket body", "TEAM", []string{"notes"}})
	assert.Equal(t, []string{"b=c"}, pairs)
	assert.Equal(t, []string{"text", "label"}, d.unread)
}

func TestQuotesInAFileWithTabsMayBeMereText(t *testing.T) {
	texts := []string{`he said "no"`, `"Wow" is all`, `"opened`, "between", `closed"`, `"a`, `b "" c`, `12" tall`, `"last`}
	content, want := "text\tlabel\r\n", []string(nil)
	for _, text := range texts {
		content, want = content+"\r\n"+text+"\tx\r\n", append(want, text+"=x")
	}
	for gap, content := range []string{strings.ReplaceAll(content, "\r\n\r\n", "\n"), content, strings.TrimSpace(content)} {
		d, pairs := labelledIn(t, content, labelledKeys{})
		require.Equal(t, want, pairs)
		for i, e := range d.examples {
			assert.Equal(t, fmt.Sprint("data:", 1+(i+1)*min(gap+1, 2)), e.Origin)
		}
	}
	_, pairs := labelledIn(t, "label\ttext\nx\t\"if a:\n\tb\"\n", labelledKeys{})
	assert.Equal(t, []string{"if a:\n\tb=x"}, pairs)
}

func TestALabelIsOneHoweverItIsTyped(t *testing.T) {
	for values, want := range map[string]string{
		`1|1.0|"1,00"|" 1"|-1|1.5|10|"1,000"|"01"`: "1|1|1|1|-1|1.5|10|1,000|01",
		`true|"TRUE"|"TRUE"|"False"`:               "true|true|true|false",
		`"Not Spam"|"not\u00a0 spam"|"Not Spam "`:  "Not Spam|Not Spam|Not Spam",
		`"café"|"cafe\u0301"|"cafe"`:               "café|café|cafe",
		`null|""|" "|"#N/A"|"#REF!"|"None"|0|"#a"`: "None|0|#a",
	} {
		var content strings.Builder
		for value := range strings.SplitSeq(values, "|") {
			fmt.Fprintf(&content, `{"text": "t", "label": %s}`+"\n", value)
		}
		_, pairs := labelledIn(t, content.String(), labelledKeys{})
		assert.Equal(t, want, strings.ReplaceAll(strings.Join(pairs, "|"), "t=", ""))
	}
}

func TestBadDataForAClassifierIsNamedAndMakesNoFolder(t *testing.T) {
	const good = "text,label\na,x\nb,y\n"
	for _, c := range []struct{ content, flag, want string }{
		{"", "", "no row names the columns"},
		{"a fine film,good\nawful,bad\n", "", `starts with "a fine film,good"`},
		{"sentence1,sentence2,label\na,b,c\n", "", "--text-key"},
		{"text,label\n", "", "has no records"},
		{"text,label\na,\n", "", "no record has a label"},
		{"text,topic,sentiment\na,b,c\n", "", `any of ["sentiment" "topic"]; name it in --label-key`},
		{"text,label\na,x\nb,X\n", "", `every text has the label "x"`},
		{"text,label\na,0.1\nb,0.7\nc,0.3\nd,0.1\n", "", "3 different values in 4 records"},
		{"text,label\na,x\nb, c,y\n", "", ":3: the row has 3 cells"},
		{"text\tlabel\n\"a\tx\nb\ty\nc\"\tx\n", "", ":2: a quote opens here"},
		{"text,label,Label\na,x,y\n", "", `:2: the record has "label" twice`},
		{`{"text": "a", "label": ["x", "y"]}`, "", `:1: "label" is a JSON array`},
		{`{"text": "a", "label": x}`, "", "for a classifier has"},
		{good, "--format=text", "plain text has no labels"},
		{good, "--quantize=8", "without --quantize"},
		{good, "--length=2", "raise the length"},
		{good, "--targets=q_proj", "attention.self.query"},
	} {
		out := filepath.Join(t.TempDir(), "out")
		o := reprise(t, "finetune", "--model", tinyModels+"encoders/bert/base", "--data", fileOf(t, c.content), "--out", out, "--device=cpu", cmp.Or(c.flag, "--steps=1"))
		assert.Equal(t, exitFailed, o.status, c)
		assert.Contains(t, o.stderr, c.want)
		assert.NoDirExists(t, out)
	}
}

func classifiedLabels(t *testing.T, model, texts string) (labels []any) {
	t.Helper()
	o := reprise(t, "classify", "--model", model, "--device=cpu", "--json", fileOf(t, texts))
	require.Zero(t, o.status, o.stderr)
	for _, line := range jsonLines(t, o.stdout) {
		labels = append(labels, line["label"])
	}
	return labels
}

// catsAndGoats is data that a tiny model can learn, after a record without its text and one without its label.
func catsAndGoats() string {
	content := "Text;Label\r\n;cats\r\nunknown;\r\n"
	for i := range 30 {
		content += fmt.Sprintf("aaaaaa %d;cats\r\n", i)
	}
	for i := range 20 {
		content += fmt.Sprintf("zzzzzz %d;goats\r\n", i)
	}
	return content
}

func TestFinetuneTrainsAClassifierThatResumesAndClassifies(t *testing.T) {
	data, whole, resumed := fileOf(t, catsAndGoats()), t.TempDir(), filepath.Join(t.TempDir(), "new")
	command := func(out string) []string {
		return []string{"finetune", "--model", tinyModels + "encoders/distilbert/base", "--data", data, "--out", out, "--steps=30", "--batch=4", "--rate=0.03", "--device=cpu", "--json"}
	}
	o := reprise(t, command(whole)...)
	require.Zero(t, o.status, o.stderr)
	assert.Regexp(t, `1 of the records have no label and are dropped, the first at \S+:3\.`, o.stderr)
	assert.Regexp(t, `1 of the records have no text and are dropped, the first at \S+:2\.`, o.stderr)
	want := jsonLines(t, o.stdout)[0]
	assert.Subset(t, want, map[string]any{"held_out_accuracy": 1.0, "majority_share": 0.6, "held_out_rows": 10.0, "labels": []any{"cats", "goats"}})

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	stderr := &interrupter{at: "step 6/30", cancel: cancel}
	assert.Equal(t, exitInterrupted, run(ctx, command(resumed), io.Discard, stderr))
	o = reprise(t, command(resumed)...)
	require.Zero(t, o.status, o.stderr)
	want["out"], want["resumed_at"] = resumed, 6.0
	assert.Equal(t, want, jsonLines(t, o.stdout)[0])
	assert.Equal(t, []any{"goats", "cats"}, classifiedLabels(t, resumed, "zzzzzz 77\naaaaaa 77\n"))
}

func TestARealEncoderLearnsToRouteTickets(t *testing.T) {
	if os.Getenv("REPRISE_TEST_MODELS") != "1" {
		t.Skip("set REPRISE_TEST_MODELS=1 to download and fine-tune a real encoder")
	}
	content := "text,label\n"
	for label, troubles := range map[string][]string{ // model-labelled
		"billing":  {"I was charged twice", "the invoice is wrong", "I want a refund", "my card was declined", "the price went up"},
		"delivery": {"my parcel is late", "the courier never came", "it went to the wrong address", "the box arrived crushed", "tracking shows nothing"},
		"account":  {"I forgot my password", "I cannot log in", "my username is taken", "the sign-in code fails", "my profile is locked"},
	} {
		for _, trouble := range troubles {
			for _, form := range []string{"%s", "Help! %s", "Sorry but %s", "%s again", "Hello. %s today"} {
				content += fmt.Sprintf(form+",%s\n", trouble, label)
			}
		}
	}
	out := t.TempDir()
	o := reprise(t, "finetune", "--model=sentence-transformers/all-MiniLM-L6-v2", "--data", fileOf(t, content), "--out", out, "--steps=20", "--device=cpu", "--json")
	require.Zero(t, o.status, o.stderr)
	assert.Greater(t, jsonLines(t, o.stdout)[0]["held_out_accuracy"], 0.9)
	assert.Equal(t, []any{"delivery", "account", "billing"},
		classifiedLabels(t, out, "The package has not been shipped\nHow do I reset my login?\nYou took too much money from me\n"), "in words that it has not seen")
}
