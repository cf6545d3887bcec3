package gguf

import (
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
)

// Metadata is a file's keys and values. Its getters return a default for a key that is
// absent or of the wrong type, and Err reports the first of the latter.
type Metadata struct {
	Values map[string]any // each a bool, a string or a number of a fixed size, or a slice of those

	asked    map[string]bool
	refusals []string
	err      error
}

// Err returns the first failure.
func (m *Metadata) Err() error { return m.err }

// Fail sets the error, unless there is one.
func (m *Metadata) Fail(err error) {
	if m.err == nil {
		m.err = err
	}
}

// Refuse fails for a key whose value is not implemented. The advice, if any, says what would do.
func (m *Metadata) Refuse(key, advice string) {
	text := fmt.Sprintf("%s is %s, which is not supported", strings.Trim(strconv.QuoteToGraphic(key), `"`), m.spell(key))
	if advice != "" {
		text += "; " + advice
	}
	m.Fail(Unsupported(text))
	m.refusals = append(m.refusals, text)
}

// Refusals returns all that has been refused, and not only the first failure.
func (m *Metadata) Refusals() []string { return m.refusals }

func (m *Metadata) spell(key string) string {
	switch v := reflect.ValueOf(m.Values[key]); v.Kind() {
	case reflect.Invalid:
		return "missing"
	case reflect.Slice:
		return fmt.Sprintf("a list of %d (%v)", v.Len(), v.Type().Elem())
	case reflect.String:
		return fmt.Sprintf("%.100q", v)
	default:
		return fmt.Sprint(v)
	}
}

func (m *Metadata) value(key string) reflect.Value {
	if m.asked == nil {
		m.asked = make(map[string]bool)
	}
	m.asked[key] = true
	return reflect.ValueOf(m.Values[key])
}

func (m *Metadata) wrong(key, want string) {
	m.Fail(fmt.Errorf("%s is %s, and must be %s", key, m.spell(key), want))
}

// Has reports whether there is a key. As the getters do, it counts as asking for it.
func (m *Metadata) Has(key string) bool { return m.value(key).IsValid() }

// Get returns a value of exactly one type.
func Get[T any](m *Metadata, key string, otherwise T) T {
	if v, ok := m.Values[key].(T); m.Has(key) && ok {
		return v
	} else if m.Has(key) {
		m.wrong(key, fmt.Sprintf("a %T", otherwise))
	}
	return otherwise
}

// Int returns an integer of any type, whose value fits an int32.
func (m *Metadata) Int(key string, otherwise int) int {
	switch v := m.value(key); {
	case v.CanInt() && v.Int() == int64(int32(v.Int())):
		return int(v.Int())
	case v.CanUint() && v.Uint() <= math.MaxInt32:
		return int(v.Uint())
	case v.IsValid():
		m.wrong(key, "one integer, below 2³¹")
	}
	return otherwise
}

// Float returns a finite number. A float32 becomes the shortest decimal that rounds to it,
// which is what the model's configuration had.
func (m *Metadata) Float(key string, otherwise float64) float64 {
	switch v := m.value(key); {
	case v.CanInt() || v.CanUint():
		return float64(m.Int(key, 0))
	case v.CanFloat() && math.Abs(v.Float()) <= math.MaxFloat64:
		x, _ := strconv.ParseFloat(fmt.Sprint(v), 64)
		return x
	case v.IsValid():
		m.wrong(key, "a finite number")
	}
	return otherwise
}

// RefuseRest refuses the keys with a prefix that have not been asked for, since any of them
// may change the results. One that is false or 0 is taken to be switched off.
func (m *Metadata) RefuseRest(prefix string) {
	for _, key := range slices.Sorted(maps.Keys(m.Values)) {
		if strings.HasPrefix(key, prefix) && !m.asked[key] && !reflect.ValueOf(m.Values[key]).IsZero() {
			m.Refuse(key, "")
		}
	}
}
