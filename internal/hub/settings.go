package hub

import (
	"cmp"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// settings are huggingface_hub's environment variables, with its defaults.
type settings struct {
	endpoint     *url.URL
	cache        string
	token        string
	offline      string // the variable that forbids the network, if any
	statTimeout  time.Duration
	stallTimeout time.Duration
}

func readSettings() (settings, error) {
	env := os.Getenv
	home := cmp.Or(env("HF_HOME"), filepath.Join(cmp.Or(env("XDG_CACHE_HOME"), "~/.cache"), "huggingface"))
	var (
		s   settings
		err error
	)
	if s.cache, err = expand(cmp.Or(env("HF_HUB_CACHE"), env("HUGGINGFACE_HUB_CACHE"), filepath.Join(home, "hub"))); err != nil {
		return s, fmt.Errorf("there is no place for downloaded models (%w): set HF_HOME", err)
	}

	endpoint := cmp.Or(env("HF_ENDPOINT"), "https://huggingface.co")
	s.endpoint, err = url.Parse(strings.TrimRight(endpoint, "/"))
	if err != nil || s.endpoint.Host == "" || s.endpoint.Scheme != "https" && s.endpoint.Scheme != "http" {
		return s, fmt.Errorf("HF_ENDPOINT is %q: it must be an address such as https://huggingface.co", endpoint)
	}

	if !isSet("HF_HUB_DISABLE_IMPLICIT_TOKEN") {
		// Most people have no token file, and need none.
		path, _ := expand(cmp.Or(env("HF_TOKEN_PATH"), filepath.Join(home, "token")))
		saved, _ := os.ReadFile(path)
		saved, _, _ = transform.Bytes(unicode.BOMOverride(transform.Nop), saved) // PowerShell writes UTF-16
		s.token = strings.Trim(cmp.Or(env("HF_TOKEN"), env("HUGGING_FACE_HUB_TOKEN"), string(saved)), " \t\r\n\ufeff")
	}

	for _, name := range []string{"TRANSFORMERS_OFFLINE", "HF_HUB_OFFLINE"} {
		if env(name) != "" {
			s.offline = ""
		}
		if isSet(name) {
			s.offline = name
		}
	}
	if s.statTimeout, err = timeout("HF_HUB_ETAG_TIMEOUT"); err != nil {
		return s, err
	}
	s.stallTimeout, err = timeout("HF_HUB_DOWNLOAD_TIMEOUT")
	return s, err
}

var percentVariable = regexp.MustCompile(`%[^%]+%`)

// expand replaces a leading ~ and the variables that are set: $NAME, and on Windows also %NAME%.
func expand(path string) (string, error) {
	if path == "~" || strings.HasPrefix(filepath.ToSlash(path), "~/") {
		home, err := os.UserHomeDir()
		if err != nil {
			return "", err
		}
		path = home + path[1:]
	}
	if runtime.GOOS == "windows" {
		path = percentVariable.ReplaceAllStringFunc(path, func(name string) string { return cmp.Or(os.Getenv(strings.Trim(name, "%")), name) })
	}
	return os.Expand(path, func(name string) string { return cmp.Or(os.Getenv(name), "$"+name) }), nil
}

func isSet(name string) bool {
	return slices.Contains([]string{"1", "ON", "YES", "TRUE"}, strings.ToUpper(os.Getenv(name)))
}

func timeout(name string) (time.Duration, error) {
	const usual, longest = 10, 1e9 // seconds; much more would overflow a Duration
	seconds, err := strconv.ParseFloat(cmp.Or(os.Getenv(name), "0"), 64)
	if err != nil || !(seconds >= 0) {
		return 0, fmt.Errorf("%s is %q: it must be a number of seconds", name, os.Getenv(name))
	}
	return time.Duration(min(cmp.Or(seconds, usual), longest) * float64(time.Second)), nil
}
