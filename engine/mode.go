package engine

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
)

// Mode is how a compiled function runs. All three give the same results.
//
// A call's context outranks the function's [DefaultMode], which outranks the
// environment variable REPRISE_MODE.
type Mode uint8

const (
	// Eager runs the Go function on every call, with a kernel for each op. The
	// function may read its tensors' values, and a new shape compiles nothing.
	Eager Mode = iota + 1

	// Compiled runs the Go function once for each signature, and fuses its ops.
	// The device's commands are recorded anew on every call.
	Compiled

	// Captured is as Compiled, but the commands too are recorded once, and then
	// replayed. It is the default.
	Captured
)

var modeNames = []string{Eager: "eager", Compiled: "compiled", Captured: "captured"}

func (m Mode) valid() bool { return m >= Eager && m <= Captured }

// String returns the mode's name, in lower case.
func (m Mode) String() string {
	if !m.valid() {
		return fmt.Sprintf("Mode(%d)", uint8(m))
	}
	return modeNames[m]
}

// MarshalText returns the mode's name.
func (m Mode) MarshalText() ([]byte, error) { return []byte(m.String()), nil }

// UnmarshalText reads a mode's name, in any letter case.
func (m *Mode) UnmarshalText(text []byte) error {
	i := slices.Index(modeNames, strings.ToLower(strings.TrimSpace(string(text))))
	if i < int(Eager) {
		return fmt.Errorf("there is no mode %q; the choices are eager, compiled and captured", text)
	}
	*m = Mode(i)
	return nil
}

type modeKey struct{}

// modeChoice is what a context says of modes.
type modeChoice struct {
	mode   Mode // for the function called, or 0
	nested bool // the functions that it applies are eager
}

// WithMode returns a context in which a called function runs in a mode. The
// functions that it applies keep their own.
func WithMode(ctx context.Context, m Mode) context.Context {
	return context.WithValue(ctx, modeKey{}, modeChoice{mode: m})
}

// WithoutCompile returns a context in which a called function runs eagerly, and
// so does every function that it applies.
func WithoutCompile(ctx context.Context) context.Context {
	return context.WithValue(ctx, modeKey{}, modeChoice{mode: Eager, nested: true})
}

// mode returns how the function runs when it is called, or applied, in a context.
func (f *function) mode(ctx context.Context, applied bool) Mode {
	if choice, _ := ctx.Value(modeKey{}).(modeChoice); choice.mode != 0 && (!applied || choice.nested) {
		return choice.mode
	}
	return cmp.Or(f.options.mode, f.engine.mode)
}
