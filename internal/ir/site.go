package ir

import (
	"fmt"
	"path"
	"runtime"
	"strings"
)

// Site is the place in a user's program where an op was called.
type Site struct {
	Op    string // as the user named it
	What  string // the operand that a Check is about, such as "index"
	stack [24]uintptr
}

// Here returns the site of the op that is being called.
func Here(op, what string) *Site {
	s := &Site{Op: op, What: what}
	runtime.Callers(2, s.stack[:])
	return s
}

const module = "github.com/reprise/reprise/"

// libraries are the packages whose lines are of no help to a user.
var libraries = []string{"tensor", "nn", "checkpoint", "engine", "internal/core", "internal/tree"}

// Position returns the innermost file and line outside Reprise, or "".
func (s *Site) Position() string {
	frames := runtime.CallersFrames(s.stack[:])
	for {
		frame, more := frames.Next()
		if frame.File != "" && !inLibrary(frame) {
			return fmt.Sprintf("%s:%d", path.Base(frame.File), frame.Line)
		}
		if !more {
			return ""
		}
	}
}

func inLibrary(frame runtime.Frame) bool {
	name, ours := strings.CutPrefix(frame.Function, module)
	if !ours || strings.HasSuffix(frame.File, "_test.go") {
		return false
	}
	for _, pkg := range libraries {
		if strings.HasPrefix(name, pkg+".") || strings.HasPrefix(name, pkg+"/") {
			return true
		}
	}
	return false
}
