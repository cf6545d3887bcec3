// Package textfile reads the small text files that come with a model, however an
// editor or a download has left them.
package textfile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/reprise/reprise/internal/atomicfile"
)

// Read returns a file's text, without a byte order mark. One that is marked as
// UTF-16 becomes UTF-8. A file over the limit, which is whole MiB, is not read.
func Read(path string, limit int64) ([]byte, error) {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular(): // a pipe or a device might never end
		return nil, fmt.Errorf("%s is a folder, a pipe or a device; it must be a file", path)
	case info.Size() > limit:
		return nil, fmt.Errorf("%s is over the limit of %d MiB; check that it is the right file", path, limit>>20)
	}
	text, err := atomicfile.ReadFile(path)
	if err == nil {
		text, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), text)
	}
	switch {
	case err != nil:
		return nil, err
	case bytes.IndexByte(text, 0) >= 0:
		return nil, fmt.Errorf("%s has zero bytes, so it is damaged, or UTF-16 without a byte order mark; download it again, or save it as UTF-8", path)
	case bytes.HasPrefix(text, []byte("version https://git-lfs")):
		return nil, fmt.Errorf("%s: it is a Git LFS pointer, not the file; run `git lfs pull` in its folder", path)
	case !utf8.Valid(text):
		return nil, fmt.Errorf("%s is not UTF-8; download it again, or save it in that encoding", path)
	}
	return text, nil
}

// DecodeJSON is json.Unmarshal, with errors as [Explain] gives them. It also reads
// the Infinity, -Infinity and NaN that Python writes.
func DecodeJSON(name string, text []byte, into any) error {
	// No real file has these numbers, and one that is left in a json.RawMessage is still huge.
	numbers := []float64{1.79769313486e308, -1.79769313486e308, 1.79769313485e308}
	written := []string{"1.79769313486e+308", "-1.79769313486e+308", "1.79769313485e+308"}
	bare := string(text)
	if strings.Contains(bare, "__float__") {
		bare = wrappedFloat.ReplaceAllString(bare, " $1$2$3$4$5 ")
	}
	_, err := unmarshal(bare, into, floatSwap{from: numbers, anyType: true}, written, func(text string) error {
		return Explain(name, []byte(text), json.Unmarshal([]byte(text), into))
	})
	return err
}

// wrappedFloat matches the object that transformers 5 puts such a float in. Its groups
// are the float and the blanks, which keep the lines that errors name.
var wrappedFloat = regexp.MustCompile(`\{(\s*)"__float__"(\s*):(\s*)"(-?Infinity|NaN)"(\s*)\}`)

// Spell writes a value that [DecodeJSON] has read, for an error to quote.
func Spell(value any) string {
	if text, err := json.Marshal(value); err == nil {
		return string(text)
	}
	return fmt.Sprint(value) // it holds a float that is not finite
}

// Explain puts an error from decoding a file's text in the terms of the file,
// not those of Go. It returns nil for nil.
func Explain(name string, text []byte, err error) error {
	const remedy = "mend it, or download it again"
	syntax, isSyntax := errors.AsType[*json.SyntaxError](err)
	wrong, isWrong := errors.AsType[*json.UnmarshalTypeError](err)
	switch {
	case err == nil:
		return nil
	case bytes.HasPrefix(bytes.TrimSpace(text), []byte("<")):
		return fmt.Errorf("%s is a web page, not JSON; download the file itself", name)
	case isSyntax:
		line := 1 + bytes.Count(text[:min(max(syntax.Offset-1, 0), int64(len(text)))], []byte("\n"))
		return fmt.Errorf("%s is malformed at line %d: %w; %s", name, line, err, remedy)
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return fmt.Errorf("%s is malformed: it is empty or cut short; %s", name, remedy)
	case isWrong && wrong.Field != "":
		return fmt.Errorf("%s: %s cannot be the %.50s that it is; %s", name, wrong.Field, wrong.Value, remedy)
	case isWrong:
		return fmt.Errorf("%s is malformed: it has a JSON %.50s where none belongs; %s", name, wrong.Value, remedy)
	}
	return fmt.Errorf("%s: %w", name, err)
}
