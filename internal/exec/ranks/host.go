package ranks

import "errors"

// Broadcast fills data with the root's. All ranks must give the same what, and as many bytes.
func (j *Job) Broadcast(what string, data []byte, root int) error {
	return j.post(&request{what: what, move: func() { j.broadcast(data, root) }}).wait()
}

// told is a failure of this rank that the others have heard of.
type told struct{ error }

func (t told) Unwrap() error { return t.error }

// Conclude is [Job.Agree], at the end of work that may itself have spoken with the
// other ranks: an error that they all have already is not sent round again. A nil job returns err.
func (j *Job) Conclude(what string, err error) error {
	_, theirs := errors.AsType[*Failure](err)
	if _, ours := errors.AsType[told](err); j == nil || theirs || ours {
		return err
	}
	agreed := j.Agree(what, err)
	if err != nil {
		return told{err}
	}
	return agreed
}
