package weights

import (
	"encoding/json"
	"errors"
	"math"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Progress spells floats that are not finite as Python's JSON does. encoding/json
// has no hook for floats, so while it works, numbers that occur nowhere else in
// the text stand in for them.
var (
	nonFinite = []float64{math.Inf(1), math.Inf(-1), math.NaN()}
	spellings = []string{"Infinity", "-Infinity", "NaN"}

	// jsonToken matches a string, so as to pass over it, or a number or a word.
	jsonToken = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|[-+.\w]+`)
)

// maxDepth bounds the nesting of progress, and so ends the walk of a cycle.
const maxDepth = 1000

// standIns returns a number for each of nonFinite that is not in a text, and
// how JSON writes it. Each is a float32, and fits no integer.
func standIns(text string) (numbers []float64, written []string) {
	taken := map[string]bool{}
	for _, token := range jsonToken.FindAllString(text, -1) {
		whole, _, _ := strings.Cut(token, ".")
		taken[whole] = true
	}
	for n := 1 << 20; len(numbers) < len(nonFinite); n++ {
		if whole := strconv.Itoa(n); !taken[whole] {
			numbers, written = append(numbers, float64(n)+0.5), append(written, whole+".5")
		}
	}
	return numbers, written
}

// replaceTokens replaces each of some numbers or words in JSON, and counts them.
func replaceTokens(text string, from, to []string) (_ string, count int) {
	return jsonToken.ReplaceAllStringFunc(text, func(token string) string {
		if i := slices.Index(from, token); i >= 0 {
			count++
			return to[i]
		}
		return token
	}), count
}

// marshalNonFinite returns the JSON of v, which may have floats that are not finite.
func marshalNonFinite(v reflect.Value) (string, error) {
	marshal := func(standIns []float64) (string, int, error) {
		c, swap := addressable(v), floatSwap{from: nonFinite, to: standIns}
		if swap.within(c, 0); swap.tooDeep {
			return "", 0, errors.New("it contains itself, or is nested over 1,000 deep")
		}
		text, err := json.Marshal(c.Addr().Interface())
		return string(text), swap.count, err
	}
	text, count, err := marshal(make([]float64, len(nonFinite)))
	if err != nil || count == 0 {
		return text, err
	}
	numbers, written := standIns(text)
	text, _, err = marshal(numbers)
	text, _ = replaceTokens(text, written, spellings)
	return text, err
}

// unmarshalNonFinite has decode read such JSON into what a pointer refers to.
func unmarshalNonFinite(text string, pointer any, decode func(string) error) error {
	if !strings.Contains(text, "Infinity") && !strings.Contains(text, "NaN") {
		return decode(text)
	}
	numbers, written := standIns(text)
	text, count := replaceTokens(text, spellings, written)
	if err := decode(text); err != nil {
		message, _ := replaceTokens(err.Error(), written, spellings)
		return errors.New(message)
	}
	swap := floatSwap{from: numbers, to: nonFinite}
	if swap.within(reflect.ValueOf(pointer).Elem(), 0); swap.count != count {
		return errors.New("it has an infinity or a NaN where the type has no float")
	}
	return nil
}

// floatSwap replaces some floats with others, wherever JSON would store them.
type floatSwap struct {
	from, to []float64
	count    int
	tooDeep  bool
}

// within changes v itself, but only copies of what v refers to.
func (s *floatSwap) within(v reflect.Value, depth int) {
	if s.tooDeep = s.tooDeep || depth > maxDepth; s.tooDeep || encodesItself(v.Type()) || v.IsZero() {
		return
	}
	swapped := func(v reflect.Value) reflect.Value {
		c := addressable(v)
		s.within(c, depth+1)
		return c
	}
	switch v.Kind() {
	case reflect.Float32, reflect.Float64:
		x := v.Float()
		if i := slices.IndexFunc(s.from, func(y float64) bool { return x == y || math.IsNaN(x) && math.IsNaN(y) }); i >= 0 {
			v.SetFloat(s.to[i])
			s.count++
		}
	case reflect.Pointer:
		v.Set(swapped(v.Elem()).Addr())
	case reflect.Interface:
		v.Set(swapped(v.Elem()))
	case reflect.Struct:
		for i := range v.NumField() {
			if inJSON(v.Type().Field(i)) {
				s.within(v.Field(i), depth+1)
			}
		}
	case reflect.Slice:
		v.Set(reflect.AppendSlice(reflect.MakeSlice(v.Type(), 0, v.Len()), v))
		fallthrough
	case reflect.Array:
		for i := range v.Len() {
			s.within(v.Index(i), depth+1)
		}
	case reflect.Map:
		c := reflect.MakeMapWithSize(v.Type(), v.Len())
		for key, value := range v.Seq2() {
			c.SetMapIndex(key, swapped(value))
		}
		v.Set(c)
	}
}
