package serve

import (
	"encoding/json"
	"fmt"
	"net/http"
)

// An apiError is an error as a client gets it.
type apiError struct {
	status               int
	code, param, message string
}

func refuse(status int, code, format string, args ...any) *apiError {
	return &apiError{status: status, code: code, message: fmt.Sprintf(format, args...)}
}

func (e *apiError) Error() string { return e.message }

// MarshalJSON writes OpenAI's error body, which is also its event in a stream.
func (e *apiError) MarshalJSON() ([]byte, error) {
	kind := "invalid_request_error"
	switch {
	case e.status == http.StatusTooManyRequests:
		kind = "rate_limit_error"
	case e.status >= http.StatusInternalServerError:
		kind = "server_error"
	}
	return json.Marshal(map[string]any{
		"error": map[string]any{"message": e.message, "type": kind, "param": orNull(e.param), "code": e.code},
	})
}

// orNull makes an empty string JSON's null.
func orNull(s string) *string {
	if s == "" {
		return nil
	}
	return &s
}
