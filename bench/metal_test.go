//go:build linux && !novulkan

package main

import (
	"bytes"
	"encoding/binary"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/backend/vulkan"
	"github.com/reprise/reprise/vkshaders/gpus"
	"github.com/reprise/reprise/vkshaders/shader"
)

// MoltenVK translates shaders to Metal with SPIRV-Cross, which turns some
// instructions into calls of functions that Metal may neither inline nor optimise.
// Mesa's driver for the same chip compiles the shaders here, in Metal's place.
func TestMetalHasNoUnoptimisedCallInALoop(t *testing.T) {
	if !m1.loaded(t) {
		return
	}
	moltenVK, err := gpus.Traits("apple")
	require.NoError(t, err)

	t.Run("another driver's shaders have them", func(t *testing.T) {
		shaders := m1.open(t, nil).compile(t, polynomialTask{points: 1 << 16, degree: 2})
		assert.True(t, slices.ContainsFunc(shaders, func(s vulkan.Compiled) bool { return unoptimisedInLoops(toMetal(t, s)) != nil }))
	})
	m1.open(t, func(t *shader.Traits) { gpus.Imitate(t, moltenVK) }).eachWorkload(t, func(t *testing.T, shaders []vulkan.Compiled) {
		for _, spill := range m1.spillsOf(t, shaders) {
			t.Error(spill)
		}
		for i, s := range shaders {
			source := toMetal(t, s)
			keepListings(t, i, s.Name, map[string]string{"metal": source})
			if slow := unoptimisedInLoops(source); slow != nil {
				t.Errorf("%s: a loop calls %s", s.Name, strings.Join(slow, ", "))
			}
		}
	})
}

func toMetal(t *testing.T, s vulkan.Compiled) string {
	module, err := binary.Append(nil, binary.LittleEndian, s.Code())
	require.NoError(t, err)
	m := testMesa(t, m1.architecture)
	var complaint bytes.Buffer
	translate := m.command(t.Context(), filepath.Join(m.root, "usr/bin/spirv-cross"), "--msl", "--msl-version", "30000", "-")
	translate.Stdin, translate.Stderr = bytes.NewReader(module), &complaint
	source, err := translate.Output()
	require.NoError(t, err, "%s: %s", s.Name, &complaint)
	require.Contains(t, string(source), "kernel void main0(")
	return string(source)
}

var (
	attribute = regexp.MustCompile(`__attribute__\(\(\w+\)\)`)
	callee    = regexp.MustCompile(`(\w+)(?:<[\w, ]*>)?\(`)
	loopStart = regexp.MustCompile(`^\s+(for \(|while \(|do$)`)
)

// unoptimisedInLoops names the optnone functions that a kernel reaches from inside
// a loop. It relies on SPIRV-Cross's layout: braces have lines of their own, and a
// function is defined, at the margin, before it is called.
func unoptimisedInLoops(source string) []string {
	type set = map[string]bool
	var (
		reached, looped = map[string]set{}, map[string]set{} // by each function: at all, and inside a loop
		function        string
		loopEnd         string // the last line of the outermost open loop, as far as its brace
	)
	for line := range strings.Lines(source) {
		line = attribute.ReplaceAllString(strings.TrimRight(line, "\n"), "")
		calls := callee.FindAllStringSubmatch(line, -1)
		body := strings.TrimLeft(line, " ")
		switch {
		case body == line && calls != nil:
			function, calls = calls[0][1], nil
			if reached[function] == nil { // it may be overloaded
				reached[function], looped[function] = set{}, set{}
			}
			if strings.Contains(line, "optnone") {
				reached[function][function] = true
			}
		case loopEnd == "" && loopStart.MatchString(line):
			loopEnd = strings.TrimSuffix(line, body) + "}"
		}
		for _, call := range calls {
			maps.Copy(reached[function], reached[call[1]])
			maps.Copy(looped[function], looped[call[1]])
			if loopEnd != "" {
				maps.Copy(looped[function], reached[call[1]])
			}
		}
		if loopEnd != "" && strings.HasPrefix(line, loopEnd) {
			loopEnd = ""
		}
	}
	return slices.Sorted(maps.Keys(looped["main0"]))
}

func TestUnoptimisedCallsAreFollowedIntoLoops(t *testing.T) {
	const functions = `
template<typename T>
[[clang::optnone]] T slow(T l, T r)
{
    return fma(l, r, T(0));
}
static inline __attribute__((always_inline))
float wrapper(float x)
{
    return slow<float>(x, x);
}
static inline __attribute__((always_inline)) float looping(float x)
{
    while (x < 9.0)
    {
        x = wrapper(x);
    }
    return x;
}
kernel void main0(device float* x [[buffer(0)]])
{
`
	loop := func(condition, body string) string {
		return "    for (; " + condition + "; )\n    {\n        if (x[1] > 0.0)\n        {\n        }\n        " + body + "\n    }\n"
	}
	for name, c := range map[string]struct {
		body string
		want []string
	}{
		"after a loop":           {loop("true", "x[0] = abs(x[0]);") + "    x[0] = wrapper(x[0]);\n", nil},
		"in a loop":              {loop("true", "x[0] = slow(x[0], x[0]);"), []string{"slow"}},
		"in a loop's condition":  {loop("slow(x[0], x[0]) > 0.0", "x[0]--;"), []string{"slow"}},
		"through a function":     {loop("true", "x[0] = abs(wrapper(x[0]));"), []string{"slow"}},
		"in the function's loop": {"    x[0] = looping(x[0]);\n", []string{"slow"}},
	} {
		assert.Equal(t, c.want, unoptimisedInLoops(functions+c.body+"}\n"), name)
	}
}
