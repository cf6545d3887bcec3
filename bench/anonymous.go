package main

import (
	"os"
	"os/user"
	"regexp"
	"strings"
)

// located matches a path or an address: in quotes, or else as far as the last slash
// before any punctuation, since a folder's name may have spaces in it.
var located = regexp.MustCompile(`"[^"]*[/\\][^"]*"|'[^']*[/\\][^']*'|[^\s(]*[/\\](?:[^:,;()\n]*[/\\])?[^\s,;)]*`)

// anonymous takes paths, addresses, and the names of the user and the machine out of an error's message.
func anonymous(message string) string {
	message = located.ReplaceAllStringFunc(message, func(found string) string {
		if _, err := selectWorkloads([]string{found}); err == nil {
			return found
		}
		return "…"
	})
	host, _ := os.Hostname() // a name that cannot be found is in no message
	names := []string{host}
	if u, err := user.Current(); err == nil {
		names = append(names, u.Name, u.Username[strings.LastIndex(u.Username, `\`)+1:])
	}
	for _, name := range names {
		if name != "" {
			word := regexp.MustCompile(`(?i)(^|[^\pL\pN])` + regexp.QuoteMeta(name) + `($|[^\pL\pN])`)
			message = word.ReplaceAllString(message, "$1…$2")
		}
	}
	return message
}
