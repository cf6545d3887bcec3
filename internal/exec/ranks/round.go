package ranks

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/fnv"
	"slices"
)

// ErrMismatch is wrapped by the error of ranks that disagree on what comes next.
var ErrMismatch = errors.New("the ranks disagree")

// missed is the calls of one function that failed before their first request.
// Nobody can tell whether such a call would have had a collective, so it fails the
// others' call only if they turn out to be at the start of that same function.
type missed struct {
	Calls int
	Last  *Failure
}

func (j *Job) miss(function string, f *Failure) {
	j.missed[function] = missed{j.missed[function].Calls + 1, f}
}

// statement is all that a rank has to say in a round.
type statement struct {
	Kind        requestKind
	What, Where string
	Starts      string // the function whose call begins with this request
	Failure     *Failure
	Missed      map[string]missed
}

func (s statement) String() string {
	if s.Where == "" {
		return s.What
	}
	return s.What + " (" + s.Where + ")"
}

// agree holds rounds until it is settled whether r goes ahead.
func (j *Job) agree(r *request) error {
	mine := statement{Kind: r.kind, What: r.what, Where: r.where, Missed: j.missed}
	if r.skip {
		mine.What += ", whose condition is false"
	}
	if r.attempt != nil && !r.attempt.joined {
		mine.Starts = r.function
	}
	if r.kind == failing {
		mine.Failure = failureOf(j.Rank, r.failure)
	}
	for !j.unanimous(mine) {
		if again, err := j.settle(j.statements(mine)); !again {
			return err
		}
	}
	return nil
}

// unanimous is the usual round: a digest from each rank shows that all want the same.
func (j *Job) unanimous(s statement) bool {
	var digest uint64 // 0 asks for the statements
	if (s.Kind == working || s.Kind == leaving) && len(s.Missed) == 0 {
		h := fnv.New64a()
		h.Write([]byte(s.What))
		digest = h.Sum64() | 1
	}
	own := binary.LittleEndian.AppendUint64(nil, digest)
	return bytes.Equal(j.transport.AllGather(own), bytes.Repeat(own, j.Size)) && digest != 0
}

func (j *Job) statements(mine statement) []statement {
	text, _ := json.Marshal(mine) // it has only strings and integers
	all := make([]statement, j.Size)
	for rank, text := range j.gatherUneven(text) {
		if err := json.Unmarshal(text, &all[rank]); err != nil {
			all[rank] = statement{What: "something that this program cannot read"}
		}
	}
	return all
}

// settle decides a round from everyone's statement, as each of the others does.
// It returns the outcome of this rank's request, or that it needs another round.
func (j *Job) settle(all []statement) (again bool, err error) {
	mine := all[j.Rank]
	if f := missedBy(all, mine); f != nil {
		j.miss(mine.Starts, f)
		return false, f
	}
	if slices.ContainsFunc(all, func(s statement) bool { return s.Kind == missing || missedBy(all, s) != nil }) {
		return mine.Kind != missing, nil
	}
	clear(j.missed)
	if mine.Kind == failing {
		return false, mine.Failure
	}
	if i := slices.IndexFunc(all, func(s statement) bool { return s.Failure != nil }); i >= 0 {
		return mine.Kind == leaving, all[i].Failure
	}
	if i := slices.IndexFunc(all, func(s statement) bool { return s.What != all[0].What }); i >= 0 {
		j.broken = fmt.Errorf("%w: rank 0 is at %v, and rank %d at %v; every rank must use the same collectives, in the same order and mode, and on the same shapes",
			ErrMismatch, all[0], i, all[i])
	}
	return false, j.broken
}

// missedBy returns the failure of another rank in the call that s starts, or nil.
func missedBy(all []statement, s statement) *Failure {
	for _, other := range all {
		if m := other.Missed[s.Starts]; s.Starts != "" && m.Calls > s.Missed[s.Starts].Calls {
			return m.Last
		}
	}
	return nil
}
