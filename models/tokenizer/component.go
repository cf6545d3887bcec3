package tokenizer

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
)

// A component is one step of tokenizer.json: an object with a type and that
// type's settings. The zero component is JSON's null.
type component struct {
	kind     string
	settings map[string]json.RawMessage
}

func (c *component) UnmarshalJSON(data []byte) error {
	if len(data) > maxComponentSize {
		return fmt.Errorf("a component is over the limit of %d MiB: %.60s", maxComponentSize>>20, data)
	}
	if err := json.Unmarshal(data, &c.settings); err != nil || c.settings == nil {
		return err
	}
	if json.Unmarshal(c.settings["type"], &c.kind) != nil || c.kind == "" {
		return fmt.Errorf("a component has no type: %.60s", data)
	}
	delete(c.settings, "type")
	return nil
}

// fields maps the names of settings to the variables that receive them.
type fields map[string]any

// ignored receives a setting that affects neither ids nor text.
func ignored() any { return new(json.RawMessage) }

// read stores the component's settings, and refuses one that has no field.
// A field whose setting is absent keeps its value.
func (c component) read(into fields) error {
	for name, value := range c.settings {
		field, ok := into[name]
		if !ok {
			return c.refuse("the setting " + name)
		}
		if err := decodeStrictly(value, field); err != nil {
			return fmt.Errorf("%s: %s: %w", c.kind, name, err)
		}
	}
	return nil
}

func (c component) refuse(what string) error {
	return fmt.Errorf("%s: %w", c.kind, unsupported(what))
}

// unsupported returns an error that names what is refused and matches
// errors.ErrUnsupported.
type unsupported string

func (u unsupported) Error() string { return string(u) + " is not supported" }
func (u unsupported) Unwrap() error { return errors.ErrUnsupported }

// decodeStrictly is json.Unmarshal, but refuses a field that v lacks.
func decodeStrictly(data []byte, v any) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(v); err != nil {
		if name, ok := strings.CutPrefix(err.Error(), "json: unknown field "); ok {
			return unsupported("the setting " + name)
		}
		return err
	}
	if len(bytes.TrimSpace(data[decoder.InputOffset():])) > 0 {
		return errors.New("there is more after the end of the JSON value")
	}
	return nil
}

// sequence builds each member of a Sequence component.
func sequence[T any](c component, key string, build func(component) (T, error)) ([]T, error) {
	var members []component
	if err := c.read(fields{key: &members}); err != nil {
		return nil, err
	}
	steps := make([]T, len(members))
	for i, member := range members {
		var err error
		if steps[i], err = build(member); err != nil {
			return nil, err
		}
	}
	return steps, nil
}
