package textfile

import (
	"encoding"
	"encoding/json"
	"errors"
	"math"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Python's JSON spells floats that are not finite. encoding/json
// has no hook for floats, so while it works, numbers that occur nowhere else in
// the text stand in for them.
var (
	nonFinite = []float64{math.Inf(1), math.Inf(-1), math.NaN()}
	spellings = []string{"Infinity", "-Infinity", "NaN"}

	// jsonToken matches a string, so as to pass over it, or a number or a word.
	jsonToken = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|[-+.\w]+`)
)

// maxDepth bounds the nesting of a value, and so ends the walk of a cycle.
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

// MarshalNonFinite returns the JSON of v, which may have floats that are not finite.
func MarshalNonFinite(v reflect.Value) (string, error) {
	marshal := func(standIns []float64) (string, int, error) {
		c, swap := Addressable(v), floatSwap{from: nonFinite, to: standIns}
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

// UnmarshalNonFinite has decode read such JSON into what a pointer refers to. Each of
// those floats must end up in a float.
func UnmarshalNonFinite(text string, pointer any, decode func(string) error) error {
	numbers, written := standIns(text)
	lost, err := unmarshal(text, pointer, floatSwap{from: numbers}, written, decode)
	if err == nil && lost {
		return errors.New("it has an infinity or a NaN where the type has no float")
	}
	return err
}

// unmarshal decodes a text with the stand-ins of a swap, and reports whether any was not found again.
func unmarshal(text string, pointer any, swap floatSwap, written []string, decode func(string) error) (lost bool, err error) {
	if !strings.Contains(text, "Infinity") && !strings.Contains(text, "NaN") {
		return false, decode(text)
	}
	text, count := replaceTokens(text, spellings, written)
	if err := decode(text); err != nil {
		message, _ := replaceTokens(err.Error(), written, spellings)
		return false, errors.New(message)
	}
	swap.to, swap.inPlace = nonFinite, true
	swap.within(reflect.ValueOf(pointer).Elem(), 0)
	return swap.count != count, nil
}

// floatSwap replaces some floats with others, wherever JSON would store them.
type floatSwap struct {
	from, to []float64
	inPlace  bool // follows pointers, whose targets the caller may hold
	anyType  bool // looks into types that encode themselves too
	count    int
	tooDeep  bool
}

// within changes v itself, but only copies of what v refers to.
func (s *floatSwap) within(v reflect.Value, depth int) {
	if s.tooDeep = s.tooDeep || depth > maxDepth; s.tooDeep || !s.anyType && EncodesItself(v.Type()) || v.IsZero() {
		return
	}
	swapped := func(v reflect.Value) reflect.Value {
		c := Addressable(v)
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
		if s.inPlace {
			s.within(v.Elem(), depth+1)
		} else {
			v.Set(swapped(v.Elem()).Addr())
		}
	case reflect.Interface:
		v.Set(swapped(v.Elem()))
	case reflect.Struct:
		for i := range v.NumField() {
			if InJSON(v.Type().Field(i)) {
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

// Addressable returns a shallow copy of v, on which JSON finds pointer methods too.
func Addressable(v reflect.Value) reflect.Value {
	c := reflect.New(v.Type()).Elem()
	c.Set(v)
	return c
}

// EncodesItself reports whether JSON leaves a type to its own methods.
func EncodesItself(t reflect.Type) bool {
	t = reflect.PointerTo(t)
	return t.Implements(reflect.TypeFor[json.Marshaler]()) || t.Implements(reflect.TypeFor[encoding.TextMarshaler]())
}

// Omitted reports whether a field is left out on purpose.
func Omitted(f reflect.StructField) bool { return f.Name == "_" || f.Tag.Get("json") == "-" }

// InJSON reports whether JSON stores a field, or the fields of one that is embedded.
func InJSON(f reflect.StructField) bool {
	return !Omitted(f) && (f.IsExported() || f.Anonymous && f.Type.Kind() == reflect.Struct)
}
