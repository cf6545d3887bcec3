package weights

import (
	"fmt"
	"slices"
	"strings"

	"github.com/reprise/reprise/internal/exec/ranks"
	"github.com/reprise/reprise/internal/tree"
	"github.com/reprise/reprise/tensor"
)

// Load gives a model's variables the values in a file, which is as [Open] takes
// it. If names, shapes or types disagree, it returns a [*MismatchError] and
// changes nothing. Functions that were captured see the new values, and a call
// in another goroutine sees all of them or none.
//
// If several ranks train the model, all must call it, and all get the same outcome. Each
// keeps only its own shard of a sharded variable.
func Load(path string, model any, opts ...Option) error {
	f, err := Open(path)
	if err != nil {
		return tree.JobOf(model).Conclude(loading, err)
	}
	defer f.Close()
	return f.Load(model, opts...)
}

// Load is as the function [Load], from a file that is open.
func (f *File) Load(model any, opts ...Option) error {
	job := tree.JobOf(model)
	return job.Conclude(loading, f.load(job, model, newOptions(opts)))
}

func (f *File) load(job *ranks.Job, model any, o *options) error {
	vs, err := o.variables(model)
	if err != nil {
		return fmt.Errorf("load %s: %w", f.path, err)
	}
	if err := f.match(vs, formatsIn(model), o); err != nil {
		return err
	}
	if job != nil {
		if err := f.sameOnAllRanks(job); err != nil {
			return err
		}
	}
	return f.store(vs)
}

func (f *File) match(vs variables, formats map[*tensor.Variable]string, o *options) error {
	m := &MismatchError{Path: f.path}
	for _, name := range vs.names() {
		v, home := vs[name], f.homes[name]
		if home == nil {
			m.Missing = append(m.Missing, name)
			continue
		}
		if saved, want := f.metadata[formatKey+name], formats[v]; saved != "" && want != "" && saved != want {
			detail := fmt.Sprintf("%s is %s in the file and %s in the model", name, saved, want)
			m.Misshapen, m.details = append(m.Misshapen, name), append(m.details, detail)
		} else if e := home.entries[name]; !e.fits(v, o.convert) {
			detail := fmt.Sprintf("%s is %v in the file and %v %v in the model", name, e, v.DType(), v.Shape())
			if e.fits(v, true) {
				detail += " (weights.Convert allows that)"
			}
			m.Misshapen, m.details = append(m.Misshapen, name), append(m.details, detail)
		}
	}
	for _, name := range f.Names() {
		if vs[name] == nil && !o.ignored(name) {
			m.Unexpected = append(m.Unexpected, name)
		}
	}
	if len(m.Missing)+len(m.Unexpected)+len(m.Misshapen) == 0 {
		return nil
	}
	return m
}

// MismatchError says how a file and a model disagree. Its lists are sorted.
type MismatchError struct {
	Path       string   // of the file
	Missing    []string // in the model, and not in the file
	Unexpected []string // in the file, and not in the model
	Misshapen  []string // in both, with another shape or type

	details []string // for each of Misshapen
}

// Error gives the first names of each list.
func (e *MismatchError) Error() string {
	text := e.Path + " does not match the model"
	for _, part := range []struct {
		title string
		items []string
	}{{"missing from the file", e.Missing}, {"unexpected in the file", e.Unexpected}, {"misshapen", e.details}} {
		if len(part.items) > 0 {
			text += fmt.Sprintf("\n  %s: %s", part.title, list(part.items))
		}
	}
	return text
}

// list joins as many items as a person would read.
func list(items []string) string {
	const most = 20
	if len(items) > most {
		items = append(slices.Clone(items[:most]), fmt.Sprintf("and %d more", len(items)-most))
	}
	return strings.Join(items, ", ")
}
