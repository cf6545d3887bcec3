package main

import (
	"cmp"
	"encoding/json"
	"io"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"testing/iotest"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	encodings "golang.org/x/text/encoding/unicode"

	"github.com/reprise/reprise/models/finetune"
	"github.com/reprise/reprise/models/tokenizer"
)

// parseExamples reads a file's content as the command does, and then each text whole.
func parseExamples(name, content string, ignored ...string) (examples []finetune.Example, _ *trainingData, _ error) {
	data, err := newTrainingData(name, strings.NewReader(content), formatAuto, ignored)
	if err != nil {
		return nil, nil, err
	}
	for e, err := range data.examples {
		if err == nil && e.More != nil {
			var text []byte
			text, err = io.ReadAll(e.More)
			e.Text, e.More = string(text), nil
		}
		if err != nil {
			return nil, nil, err
		}
		examples = append(examples, e)
	}
	return examples, data, nil
}

// turns has the user and the assistant speak in turn.
func turns(contents ...string) (messages []tokenizer.Message) {
	for i, content := range contents {
		messages = append(messages, tokenizer.Message{Role: []string{"user", "assistant"}[i%2], Content: content})
	}
	return messages
}

func TestRecordsAreTheSameHoweverTheyWereSaved(t *testing.T) {
	for name, c := range map[string]struct {
		content       string
		first, second string // their lines
	}{
		"clean.jsonl":    {textRecord + "\n" + chatRecord + "\n", "1", "2"},
		"WINDOWS.JSONL":  {"\ufeff\r\n" + textRecord + "\r\n \r\n" + chatRecord, "2", "4"},
		"array.json":     {"[\n" + textRecord + ",\n\n" + chatRecord + "\n]\n", "2", "4"},
		"indented.jsonl": {strings.ReplaceAll(textRecord, ", ", ",\n") + "\n" + chatRecord, "1", "3"},
		"misnamed.txt":   {textRecord + "\n" + chatRecord, "1", "2"},
		"joined.jsonl":   {"\ufeff" + textRecord + "\r\n\ufeff" + chatRecord, "1", "2"},
		"array":          {" [" + textRecord + "," + chatRecord + "]", "1", "1"},
		"mixed.csv":      {"id,text,prompt,completion\n1,\"Grüße\n\",,\n2,,Hi,Ahoy", "2", "4"},
	} {
		got, _, err := parseExamples(name, c.content)
		require.NoError(t, err, name)
		assert.Equal(t, []finetune.Example{
			{Text: "Grüße\n", Origin: name + ":" + c.first},
			{Messages: turns("Hi", "Ahoy"), Origin: name + ":" + c.second},
		}, got)
	}

	long := strings.Repeat("x", 1<<20)
	got, _, err := parseExamples("long", `{"text": "`+long+`"}`)
	require.NoError(t, err)
	assert.True(t, got[0].Text == long)
}

func TestProseIsPlainText(t *testing.T) {
	for _, text := range []string{
		"{\"a\": 1}\nis JSON.", "It has images, text, and sound.", "A title\nConversation\n\nwas  slow.", "[1] A note", "{ x++; }",
	} {
		got, data, err := parseExamples("notes.txt", "\ufeff \n"+strings.ReplaceAll(text, "\n", "\r\n")+"\r\n\t\r\n")
		require.NoError(t, err, text)
		assert.Equal(t, formatText, data.format, text)
		assert.Equal(t, []finetune.Example{{Text: text, Origin: "notes.txt"}}, got)
	}
	assert.NoError(t, iotest.TestReader(&trimmed{in: iotest.OneByteReader(strings.NewReader("\n a \n b\n\n"))}, []byte("a \n b")))
}

func TestEachLayoutIsLearntAsAChat(t *testing.T) {
	plain := finetune.Example{Messages: turns("Hi", "Ahoy")}
	pirate := finetune.Example{System: "Arr", Messages: plain.Messages}
	withInput := finetune.Example{Messages: turns("Greet\n\nTom", "Ahoy")}
	second := finetune.Example{Messages: turns("Hi", "Eh", "Hi!", "Ahoy"), Unlearnt: []int{1}}
	const (
		user      = `{"role": "user", "content": "Hi"}`
		assistant = `{"role": "assistant", "content": "Ahoy"}`
		again     = `{"role": "user", "content": "Hi!"}`
	)
	for record, want := range map[string]finetune.Example{
		`{"conversations": [{"from": "human", "value": "Hi"}, {"from": "gpt", "value": "Ahoy", "weight": 1.0}]}`:         plain,
		`{"messages": [{"role": "user", "content": [{"type": "text", "text": "H"}, {"text": "i"}]}, ` + assistant + `]}`: plain,

		`{"prompt": "Hi", "completion": "Ahoy"}`:                         plain,
		`{"Question": "Hi", "Answer": "Ahoy", "tools": []}`:              plain,
		`{"instruction": "Hi", "input": "", "output": "Ahoy"}`:           plain,
		`{"prompt": [` + user + `], "completion": [` + assistant + `]}`:  {Messages: plain.Messages, Unlearnt: []int{0}},
		`{"prompt": "Hi", "messages": [` + user + `,` + assistant + `]}`: plain,
		`{"question": "2+2", "answer": 4}`:                               {Messages: turns("2+2", "4")},

		`{"instruction": "Greet", "context": "Tom", "response": "Ahoy", "category": "chat"}`:            withInput,
		`{"instruction": "Greet", "input": "Tom", "output": "Ahoy", "text": "Q: Greet (Tom)\nA: Ahoy"}`: withInput,

		`{"system": "Arr", "messages": [` + user + `,` + assistant + `]}`: pirate,
		`{"System Prompt": "Arr", "prompt": "Hi", "response": "Ahoy"}`:    pirate,

		`{"messages": [` + user + `, {"role": "assistant", "content": "Eh", "weight": 0}, ` + again + `,` + assistant + `]}`:    second,
		`{"messages": [` + user + `, {"role": "assistant", "content": "Eh", "train": false}, ` + again + `,` + assistant + `]}`: second,

		`{"prompt": "Hi", "completion": "Ahoy", "weight": 0}`: {Messages: plain.Messages, Unlearnt: []int{0, 1}},
		`{"messages": [` + user + `, {"role": "assistant", "content": "Ahoy", "trusted": true}]}`: {
			Messages: []tokenizer.Message{plain.Messages[0], {Role: "assistant", Content: "Ahoy", Trusted: true}},
		},
	} {
		for name, content := range map[string]string{"d.jsonl": record, "d.json": "[" + record + "]", "standard input": record} {
			got, _, err := parseExamples(name, content)
			require.NoError(t, err, content)
			want.Origin = name + ":1"
			assert.Equal(t, []finetune.Example{want}, got, content)
		}
	}
}

func TestCSVIsReadAsSpreadsheetsSaveIt(t *testing.T) {
	const clean = "prompt,completion\nHi,\"Ahoy, \"\"Tom\"\"\nand all\"\n"
	unicodeText, err := encodings.UTF16(encodings.LittleEndian, encodings.UseBOM).NewEncoder().String("prompt\tcompletion\r\nHi\t\"Ahoy, \"\"Tom\"\"\nand all\"\r\n")
	require.NoError(t, err)
	cell := strings.TrimPrefix(clean, "prompt,completion\nHi,")
	for content, line := range map[string]string{
		clean: "2",
		"\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"): "2",
		strings.ReplaceAll(clean, "\n", "\r"):              "2",
		unicodeText:                                        "2",
		clean + "\ufeffprompt,completion\n":                "2",
		"sep=;\nInstruction;Input;Output\nHi;;" + cell:     "3",
		"Pirate talk;;\n;;\nPrompt ;Completion;\n;;\nHi;" + strings.TrimSpace(cell) + ";\n;;\n":                                       "5",
		",id,prompt,completion,checked,score\n0,a7,Hi," + strings.TrimSpace(cell) + ",TRUE,0.5":                                       "2",
		"prompt, completion\n\nHi, " + cell:                                                                                           "3",
		"messages\n" + `"[{""role"":""user"",""content"":""Hi""},{""role"":""assistant"",""content"":""Ahoy, \""Tom\""\nand all""}]"`: "2",
	} {
		for _, name := range []string{"D.CSV", "standard input"} {
			got, _, err := parseExamples(name, content)
			require.NoError(t, err, content)
			assert.Equal(t, []finetune.Example{{Messages: turns("Hi", "Ahoy, \"Tom\"\nand all"), Origin: name + ":" + line}}, got, content)
		}
	}

	for content, want := range map[string]string{
		"English,French\nHi,Salut":            `d.csv starts with "English,French", and no row names the columns`,
		clean + "Hi,Ahoy, Tom\n":              "d.csv:4: the row has 3 cells, and the header 2",
		clean + "\nHi,\"Ahoy\n":               "d.csv:5: the row is not valid CSV",
		clean + "Hi,Ol\xe9\n":                 "d.csv:4: it is not UTF-8",
		"text,response\nHi,Ahoy":              `d.csv:2: "response" would not be learnt`,
		"prompt,completion,notes\nHi,Ahoy,Eh": `d.csv:2: "notes" would not be learnt`,
	} {
		_, _, err := parseExamples("d.csv", content)
		assert.ErrorContains(t, err, want)
	}
}

func TestMetadataPassesAndOtherKeysOnlyIfTheyAreIgnored(t *testing.T) {
	const record = `{"id": "a7", "doc_id": "x", "meta": {"a": "b"}, "score": 0.5, "extra": null, "text": "Hi", "response": "Ahoy"}`
	for _, name := range []string{"d.jsonl", "standard input"} {
		_, _, err := parseExamples(name, record)
		assert.ErrorContains(t, err, `"response" would not be learnt`)
	}
	got, data, err := parseExamples("d.jsonl", record, "Response")
	require.NoError(t, err)
	assert.Equal(t, []finetune.Example{{Text: "Hi", Origin: "d.jsonl:1"}}, got)
	assert.Equal(t, []string{"id", "doc_id", "meta", "score"}, data.passedOver)

	_, _, err = parseExamples("standard input", `{"en": "Hi", "fr": "Salut"}`+"\n"+`{"en": "No", "fr": "Non"}`)
	assert.ErrorContains(t, err, `the record has only the keys ["en" "fr"]`)
}

func TestAnEmptyReplyIsDroppedWithTheTextThatLaysItOut(t *testing.T) {
	got, data, err := parseExamples("d.jsonl", `{"instruction": "Draw", "input": "a cat", "output": "", "text": "Q: Draw (a cat)\nA:"}`)
	require.NoError(t, err)
	assert.Equal(t, []finetune.Example{{Origin: "d.jsonl:1"}}, got)
	assert.Equal(t, []string{"d.jsonl:1"}, data.unanswered)
}

func TestATextMayHaveAnyLabel(t *testing.T) {
	got, _, err := parseExamples("d.csv", "text,label\nDull,false\nSlow,0")
	require.NoError(t, err)
	assert.Equal(t, []finetune.Example{{Text: "Dull", Origin: "d.csv:2"}, {Text: "Slow", Origin: "d.csv:3"}}, got)
}

func TestABadRecordIsReportedWithItsLine(t *testing.T) {
	const user = `{"role": "user", "content": "a"}`
	for line, want := range map[string]string{
		`{"text": "open"`:         "not valid JSON",
		`{'text': 'Python'}`:      "not valid JSON",
		`just words`:              "not valid JSON",
		`}`:                       "something follows",
		`"a string"`:              "the record is a JSON string",
		`{"text": 5}`:             `"text" cannot be a JSON number`,
		"{\"text\": \"caf\xe9\"}": "not UTF-8",

		`{"prompt": "a", "reply": "b"}`:                       `has only the keys ["prompt" "reply"]`,
		`{"text": "a", "Text": "b"}`:                          `"text" and "Text" are two of a kind`,
		`{"text": "a", "system": "b"}`:                        `"system" would not be learnt`,
		`{"text": "a", "answer": 4}`:                          `"answer" would not be learnt`,
		`{"text": "c", "prompt": "a", "output": "b"}`:         `"text" would not be learnt`,
		`{"prompt": "a", "output": "b", "history": [["c"]]}`:  `"history" would not be learnt`,
		`{"prompt": "a", "completion": "b", "label": false}`:  `"label" is false`,
		`{"prompt": "a", "completion": "b", "label": 0}`:      `"label" is 0`,
		`{"prompt": "a", "completion": "", "text": "b"}`:      `"prompt" would not be learnt`,
		`{"prompt": "a", "completion": "b", "weight": 0.5}`:   `"weight" is 0.5`,
		`{"messages": [` + user + `], "response": "b"}`:       `"response" would not be learnt`,
		`{"messages": [` + user + `], "tools": [{}]}`:         `item 1 of "tools": a tool or a call has no "name"`,
		`{"messages": [{"role": "narrator", "content": ""}]}`: `message 1: it has the role "narrator"`,
		`{"messages": [{"role": "user"}]}`:                    `message 1: it has no "content"`,

		`{"system": "a", "messages": [{"role": "system", "content": "b"}]}`:       "a different system message",
		`{"messages": [{"role": "assistant", "content": "a", "thinking": "b"}]}`:  `message 1: "thinking" would not be learnt`,
		`{"messages": [{"role": "user", "content": [{"type": "text"}]}]}`:         `part 1 of "content" has no text`,
		`{"messages": [{"role": "user", "content": [{"type": "image_url"}]}]}`:    `part 1 of "content" is of type "image_url"`,
		`{"messages": [` + user + `, {"role": "assistant", "tool_calls": [{}]}]}`: `message 2: item 1 of "tool_calls": `,
	} {
		_, _, err := parseExamples("d.jsonl", textRecord+"\r\n\r\n"+line+"\r\n"+textRecord)
		assert.ErrorContains(t, err, "d.jsonl:3: ")
		assert.ErrorContains(t, err, want)
	}
	_, _, err := parseExamples("d.json", "[\n"+textRecord+"\n")
	assert.ErrorContains(t, err, "the array of records is not closed")
}

var lineOfData = regexp.MustCompile(`^d(?::(\d+))?`)

// FuzzTrainingData checks that a line is named for each record and each error,
// that saving on Windows changes nothing, and that records read as JSON has them.
func FuzzTrainingData(f *testing.F) {
	for _, seed := range []string{
		textRecord + "\n\n" + chatRecord + "\n", "[" + textRecord + ",\n" + chatRecord + "]", "\xff\xfe{\x00}\x00", pangram,
		`{"tools": [1], "messages": [{"role": "tool", "content": "\ud800", "tool_calls": []}]}`,
		"Title\nsystem;prompt;output\na;\"b\n\";c\n", `{"prompt": [{"text": "a"}], "output": [{"from": "gpt", "value": 1}]}`,
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, content string) {
		last := 1
		requireLine := func(message string) {
			found := lineOfData.FindStringSubmatch(message)
			require.NotNil(t, found, message)
			line, _ := strconv.Atoi(cmp.Or(found[1], "1"))
			require.True(t, last <= line && line <= 1+strings.Count(content, "\n")+strings.Count(content, "\r"), message)
			last = line
		}
		examples, _, err := parseExamples("d", content)
		if err != nil {
			requireLine(err.Error())
			return
		}
		if utf8.ValidString(content) && !strings.Contains(content, "\r") {
			windows, _, err := parseExamples("d", strings.ReplaceAll(content, "\n", "\r\n"))
			require.NoError(t, err)
			require.Equal(t, examples, windows)
		}
		for _, e := range examples {
			requireLine(e.Origin)
			again, err := json.Marshal(map[string]any{"text": e.Text, "system": e.System, "messages": e.Messages})
			require.NoError(t, err)
			reread, _, err := parseExamples("d.jsonl", string(again))
			require.NoError(t, err)
			require.Equal(t, []any{e.Text, e.System, len(e.Messages)}, []any{reread[0].Text, reread[0].System, len(reread[0].Messages)})
		}
	})
}
