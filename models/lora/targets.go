package lora

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dlclark/regexp2/v2"
)

// The limits on a pattern, which comes with an adapter and may backtrack. A real
// one takes microseconds for a name.
const (
	maxPattern   = 64 << 10
	maxMatchTime = time.Second
)

// modules is PEFT's target_modules or exclude_modules: the ends of names, or a
// pattern in Python's syntax for whole ones.
type modules struct {
	names   []string
	pattern *string
}

func (m modules) MarshalJSON() ([]byte, error) {
	if m.pattern != nil {
		return json.Marshal(m.pattern)
	}
	return json.Marshal(m.names)
}

func (m *modules) UnmarshalJSON(text []byte) error {
	if json.Unmarshal(text, &m.names) != nil && json.Unmarshal(text, &m.pattern) != nil {
		return errors.New("target_modules and exclude_modules must each be a list of names, or a pattern")
	}
	return nil
}

// lists reports whether a name has one of the ends.
func (m modules) lists(name string) bool {
	return slices.ContainsFunc(m.names, func(end string) bool { return endsWith(name, end) })
}

// pick returns the set of those names that are among the modules.
func (m modules) pick(names []string) (map[string]bool, error) {
	picked := make(map[string]bool)
	if m.pattern == nil {
		for _, name := range names {
			picked[name] = m.lists(name)
		}
		return picked, nil
	}
	re, err := compileWhole(*m.pattern)
	if err != nil {
		return nil, err
	}
	deadline := time.Now().Add(maxMatchTime)
	for _, name := range names {
		if picked[name], err = re.MatchString(name); err != nil || time.Now().After(deadline) {
			return nil, fmt.Errorf("the pattern %.200q backtracks too much; simplify it, or list the names", *m.pattern)
		}
	}
	return picked, nil
}

// Python spells these differently from regexp2: a named group, a reference to one,
// and a count without its minimum.
var respellings = []struct {
	python *regexp.Regexp
	ours   string
}{
	{regexp.MustCompile(`\(\?P<`), `(?<`},
	{regexp.MustCompile(`\(\?P=(\w+)\)`), `\k<$1>`},
	{regexp.MustCompile(`\{,(\d*)\}`), `{0,$1}`},
}

// compileWhole returns what matches as Python's re.fullmatch does.
func compileWhole(pattern string) (*regexp2.Regexp, error) {
	if len(pattern) > maxPattern {
		return nil, fmt.Errorf("the pattern is over the limit of %d KiB; list the names instead", maxPattern>>10)
	}
	for _, r := range respellings {
		pattern = r.python.ReplaceAllString(pattern, r.ours)
	}
	re, err := regexp2.Compile(pattern) // alone first, since "a)(b" would pass in a group
	if err == nil {
		re, err = regexp2.Compile(`\A(?:`+pattern+`)\z`, regexp2.OptionMaintainCaptureOrder())
	}
	if err != nil {
		return nil, fmt.Errorf("the pattern cannot be read: %.300s", err.Error())
	}
	re.MatchTimeout = maxMatchTime
	return re, nil
}

// adapted returns the set of those layers, by name, that PEFT would adapt.
func (c *peftConfig) adapted(names []string) (map[string]bool, error) {
	targets := c.Targets
	if targets.pattern != nil && strings.EqualFold(*targets.pattern, "all-linear") {
		targets.pattern = new(".*")
	}
	chosen, err := targets.pick(names)
	if err != nil {
		return nil, fmt.Errorf("target_modules: %w", err)
	}
	excluded, err := c.Excluded.pick(names)
	if err != nil {
		return nil, fmt.Errorf("exclude_modules: %w", err)
	}
	for _, name := range names {
		// layers_to_transform narrows only what is picked by the end of its name.
		whole := targets.pattern != nil || slices.Contains(targets.names, name)
		chosen[name] = chosen[name] && !excluded[name] && (whole || c.transforms(name))
	}
	return chosen, nil
}

// transforms reports whether layers_to_transform allows a layer. The first number in
// its name is that of its block, as in "model.layers.3.mlp.up_proj".
func (c *peftConfig) transforms(name string) bool {
	list, _ := c.Layers.([]any)
	for part := range strings.SplitSeq(name, ".") {
		if number, err := strconv.Atoi(part); err == nil {
			block := any(float64(number)) // as JSON has it
			return isOff(c.Layers) || c.Layers == block || slices.Contains(list, block)
		}
	}
	return isOff(c.Layers)
}

// endsWith reports whether the last parts of a dotted name are those of end.
func endsWith(name, end string) bool { return strings.HasSuffix("."+name, "."+end) }
