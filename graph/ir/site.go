package ir

import (
	"errors"
	"fmt"
	"path"
	"runtime"
	"slices"
	"strings"
	"sync"
)

// Site is the place in a user's program where an op was called. It is never changed.
type Site struct {
	Op       string // as the user named it
	What     string // the operand that a Check is about, such as "index"; or its whole message, with a full stop
	Place    string // the innermost file and line outside Reprise; it may be empty
	Name     string // what the scope named it, such as "encoder/layer 3"; it may be empty
	Gradient bool   // the node is part of that op's gradient
}

// Position returns the file and line and the name, as in "model.go:18 (encoder)",
// as far as they are known.
func (s *Site) Position() string {
	if s.Name == "" {
		return s.Place
	}
	return strings.TrimSpace(s.Place + " (" + s.Name + ")")
}

// Within returns s, which may be nil, inside a name. A program can make names
// without end, so these sites are not interned.
func (s *Site) Within(name string) *Site {
	if s == nil || name == "" {
		return s
	}
	named := *s
	named.Name = JoinNames(name, s.Name)
	return &named
}

// JoinNames returns one name inside another. Either may be empty.
func JoinNames(outer, inner string) string {
	if outer == "" || inner == "" {
		return outer + inner
	}
	return outer + "/" + inner
}

// OutOfRange returns the fault of a Check at s that found an index outside [0, limit).
func (s *Site) OutOfRange(index Scalar, limit int) error {
	if message, whole := strings.CutSuffix(s.What, "."); whole {
		return errors.New(message)
	}
	return fmt.Errorf("%s %d is out of range: it must be at least 0 and less than %d", s.What, index, limit)
}

// String returns the site as in "model.go:18: gradient of MatMul".
func (s *Site) String() string {
	op := s.Op
	if s.Gradient {
		op = "gradient of " + op
	}
	if s.Position() == "" {
		return op
	}
	return s.Position() + ": " + op
}

// These grow with the size of the program's code, and no further.
var (
	sites   sync.Map // from Site to *Site
	callers sync.Map // from a program counter to its *caller
)

func intern(s Site) *Site {
	known, ok := sites.Load(s)
	if !ok {
		first := s
		known, _ = sites.LoadOrStore(first, &first)
	}
	return known.(*Site)
}

// Backward returns the site of s's gradient, or nil if s is nil.
func (s *Site) Backward() *Site {
	if s == nil {
		return nil
	}
	return intern(Site{Op: s.Op, Place: s.Place, Gradient: true}).Within(s.Name)
}

// Here returns the site of an op that is being called.
func Here(op, what string) *Site {
	_, place := userCall()
	return &Site{Op: op, What: what, Place: place}
}

// Called returns the site of the user's call that is in progress, named for
// what they called: "GELU" or "Linear.Forward", and not the ops inside those.
func Called() *Site {
	op, place := userCall()
	return intern(Site{Op: op, Place: place})
}

// Stamp gives a site to n and what it is computed from, as far as those nodes
// have none and were made after the ID since. Older nodes may be shared.
func Stamp(n *Node, since int, site *Site) {
	if site == nil {
		return
	}
	for stack := append(make([]*Node, 0, 16), n); len(stack) > 0; {
		n, stack = stack[len(stack)-1], stack[:len(stack)-1]
		if n.ID > since && n.Site == nil {
			n.Site, stack = site, append(stack, n.In...)
		}
	}
}

// caller is what is known of a frame of the stack.
type caller struct {
	place string // if it is the user's
	op    string // if it is in a package of ops
}

// userCall reads the stack in short pieces, since the user is seldom far up.
func userCall() (op, place string) {
	var stack [6]uintptr
	for skip := 3; ; skip += len(stack) {
		n := runtime.Callers(skip, stack[:])
		for _, pc := range stack[:n] {
			switch c := callerAt(pc); {
			case c.place != "":
				return op, c.place
			case c.op != "":
				op = c.op
			}
		}
		if n < len(stack) {
			return op, ""
		}
	}
}

const module = "github.com/reprise/reprise/"

// root is the folder of the module's source, as the stack names it.
var root = func() string {
	_, file, _, _ := runtime.Caller(0)
	return strings.TrimSuffix(file, "graph/ir/site.go")
}()

// The packages that a site skips, since their lines are of no help to a user: those
// that have ops, and the rest.
var (
	opPackages = []string{"tensor", "nn"}
	machinery  = []string{"checkpoint", "dist", "engine", "onnx", "internal/autodiff", "internal/exec", "internal/trace", "graph/ir", "internal/tree"}
)

// plainName turns "(*Linear).Forward" into "Linear.Forward".
var plainName = strings.NewReplacer("(*Tensor).", "", "(*Scope).", "", "(*", "", ")", "", "[...]", "")

func callerAt(pc uintptr) *caller {
	if c, ok := callers.Load(pc); ok {
		return c.(*caller)
	}
	frame, _ := runtime.CallersFrames([]uintptr{pc}).Next()
	name, ours := strings.CutPrefix(frame.Function, module)
	// An inlined closure has the file of the function that declares it and the name of
	// the one that it is inlined into, and either may be ours.
	in := func(pkg string) bool {
		named := ours && (strings.HasPrefix(name, pkg+".") || strings.HasPrefix(name, pkg+"/"))
		return (named || strings.HasPrefix(frame.File, root+pkg+"/")) && !strings.HasSuffix(frame.File, "_test.go")
	}
	c := new(caller)
	switch {
	case slices.ContainsFunc(opPackages, in):
		if _, function, _ := strings.Cut(name, "."); ours {
			c.op = plainName.Replace(function)
		}
	case frame.File != "" && !slices.ContainsFunc(machinery, in) && !strings.HasPrefix(frame.Function, "runtime."):
		c.place = fmt.Sprintf("%s:%d", path.Base(frame.File), frame.Line)
	}
	callers.Store(pc, c)
	return c
}
