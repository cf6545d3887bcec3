package models

import (
	"fmt"
	"strings"
	"unicode/utf8"
)

// checkUTF8 refuses a text that a tokenizer would read as another. The error
// follows the text's name.
func checkUTF8(text string) error {
	for i, r := range text {
		if r == utf8.RuneError && !strings.HasPrefix(text[i:], string(utf8.RuneError)) {
			return fmt.Errorf("is not UTF-8: it has the byte %#x at offset %d; convert it to that encoding", text[i], i)
		}
	}
	return nil
}
