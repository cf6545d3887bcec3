package weights

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"reflect"
	"strings"

	"github.com/reprise/reprise/internal/textfile"
)

// encodeProgress returns a value as JSON, having made sure that decodeProgress
// gives it back. JSON would otherwise drop or change parts of it without a word.
func encodeProgress(progress any) (string, error) {
	if progress == nil {
		return "null", nil
	}
	saved := textfile.Addressable(reflect.ValueOf(progress))
	if err := checkType("progress", saved.Type(), map[reflect.Type]bool{}); err != nil {
		return "", err
	}
	text, err := textfile.MarshalNonFinite(saved)
	if err != nil {
		return "", fmt.Errorf("progress: %w", err)
	}
	loaded := reflect.New(saved.Type())
	if err := decodeProgress(text, loaded.Interface()); err != nil {
		return "", fmt.Errorf("progress could not be loaded again: %w", err)
	}
	return text, checkSame("progress", saved, loaded.Elem())
}

func decodeProgress(text string, progress any) error {
	return textfile.UnmarshalNonFinite(text, progress, func(text string) error {
		d := json.NewDecoder(strings.NewReader(text))
		d.DisallowUnknownFields()
		return d.Decode(progress)
	})
}

// checkType fails if a type has a part that JSON never stores. So the first save
// finds that, even while the part is zero.
func checkType(path string, t reflect.Type, seen map[reflect.Type]bool) error {
	if seen[t] || textfile.EncodesItself(t) {
		return nil
	}
	seen[t] = true
	switch t.Kind() {
	case reflect.Pointer:
		return checkType(path, t.Elem(), seen)
	case reflect.Slice, reflect.Array, reflect.Map:
		return checkType(path+"[]", t.Elem(), seen)
	case reflect.Chan, reflect.Func, reflect.Complex64, reflect.Complex128, reflect.UnsafePointer:
		return fmt.Errorf("%s is a %v, which JSON cannot store; change its type, or tag it `json:\"-\"` to leave it out", path, t)
	case reflect.Struct:
		for f := range t.Fields() {
			if textfile.Omitted(f) {
				continue
			}
			if !textfile.InJSON(f) {
				return fmt.Errorf("%s.%s is not exported, so it would be lost; export it, or tag the field that holds it `json:\"-\"` to leave it out", path, f.Name)
			}
			if err := checkType(path+"."+f.Name, f.Type, seen); err != nil {
				return err
			}
		}
	}
	return nil
}

// checkSame fails at the first part of a value that has not come back as it was saved.
func checkSame(path string, saved, loaded reflect.Value) error {
	same := true
	switch kind := saved.Kind(); {
	case kind == reflect.Interface || kind == reflect.Pointer:
		if same = saved.IsNil() == loaded.IsNil(); !same || saved.IsNil() {
			break
		}
		if was, is := saved.Elem().Type(), loaded.Elem().Type(); was != is {
			return fmt.Errorf("%s holds a %v, and would load as a %v; give it that type in place of an interface", path, was, is)
		}
		return checkSame(path, saved.Elem(), loaded.Elem())
	case kind == reflect.Struct:
		// Even one that encodes itself may lose fields, as one that embeds a time.Time does.
		for i := range saved.NumField() {
			if f := saved.Type().Field(i); textfile.InJSON(f) {
				if err := checkSame(path+"."+f.Name, saved.Field(i), loaded.Field(i)); err != nil {
					return err
				}
			}
		}
		same = !textfile.EncodesItself(saved.Type()) || sameJSON(saved, loaded)
	case textfile.EncodesItself(saved.Type()):
		same = sameJSON(saved, loaded)
	case kind == reflect.Slice || kind == reflect.Array:
		same = saved.Len() == loaded.Len()
		for i := 0; same && i < saved.Len(); i++ {
			if err := checkSame("", saved.Index(i), loaded.Index(i)); err != nil {
				return fmt.Errorf("%s[%d]%w", path, i, err)
			}
		}
	case kind == reflect.Map:
		for key, value := range saved.Seq2() {
			at, found := fmt.Sprintf("%s[%#v]", path, key), loaded.MapIndex(key)
			if !found.IsValid() {
				return fmt.Errorf("%s would load under another key; use integers, or strings in UTF-8, as keys", at)
			}
			if err := checkSame(at, value, found); err != nil {
				return err
			}
		}
	case saved.CanFloat():
		same = saved.Float() == loaded.Float() || math.IsNaN(saved.Float()) && math.IsNaN(loaded.Float())
	default:
		same = saved.Equal(loaded)
	}
	if !same {
		return fmt.Errorf("%s would not come back from JSON as it is; check its tag and its type's methods, and keep text that is not UTF-8 in a []byte", path)
	}
	return nil
}

// sameJSON reports whether two values that encode themselves do so alike.
func sameJSON(a, b reflect.Value) bool {
	if !a.CanInterface() { // it is embedded, and is compared as part of what embeds it
		return true
	}
	first, errA := json.Marshal(textfile.Addressable(a).Addr().Interface())
	second, errB := json.Marshal(textfile.Addressable(b).Addr().Interface())
	return errA == nil && errB == nil && bytes.Equal(first, second)
}
