// Package gather exchanges Go values among the ranks of a job. It is apart from
// package ranks so that the engine links no encoding/gob.
package gather

import (
	"bytes"
	"encoding/gob"

	"github.com/reprise/reprise/internal/exec/ranks"
)

// Values returns every rank's value, whose fields must be exported. All ranks must give
// the same what. A nil job has one rank.
func Values[T any](job *ranks.Job, what string, value T) ([]T, error) {
	if job == nil {
		return []T{value}, nil
	}
	var mine bytes.Buffer
	if err := gob.NewEncoder(&mine).Encode(value); err != nil {
		return nil, err
	}
	encoded, err := job.Gather(what, mine.Bytes())
	all := make([]T, len(encoded))
	for i := 0; err == nil && i < len(all); i++ {
		err = gob.NewDecoder(bytes.NewReader(encoded[i])).Decode(&all[i])
	}
	return all, err
}
