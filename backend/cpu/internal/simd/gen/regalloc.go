package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// arm64Function collects a function's instructions and assigns their
// registers, as avo does for x86.
type arm64Function struct {
	lines     []line
	registers int
}

// A line is an instruction or a label. Its arguments that are words or vectors
// are replaced by the numbers of real registers before it is printed.
type line struct {
	print         func(args []any) string
	args          []any
	label, target string
}

// An encoding is a vector instruction with zeros in its register fields.
type encoding struct {
	mnemonic string
	bits     uint32
}

func (f *arm64Function) newRegister() int {
	f.registers++
	return f.registers
}

func (f *arm64Function) emit(text string, args ...any) {
	f.lines = append(f.lines, line{args: args, print: func(args []any) string { return fmt.Sprintf(text, args...) }})
}

func (f *arm64Function) encode(e encoding, dst vector, sources ...vector) {
	args := []any{dst}
	for _, s := range sources {
		args = append(args, s)
	}
	f.lines = append(f.lines, line{args: args, print: func(args []any) string {
		bits, names := e.bits, ""
		for i, r := range args {
			bits |= uint32(r.(int)) << [...]int{0, 5, 16}[i]
			names = fmt.Sprintf(", V%d%s", r, names)
		}
		return fmt.Sprintf("WORD $0x%08x // %s%s", bits, e.mnemonic, names[1:])
	}})
}

func (f *arm64Function) label(name string) { f.lines = append(f.lines, line{label: name}) }

func (f *arm64Function) branch(mnemonic, label string) {
	f.emit("%s %s", mnemonic, label)
	f.lines[len(f.lines)-1].target = label
}

// A lifetime is the lines over which a word or a vector needs its register.
type lifetime struct {
	register    any
	first, last int
}

// lifetimes returns them in order of first line. One that enters a loop lasts
// to the loop's end. No routine carries a value that it makes in a loop around
// to the next turn.
func (f *arm64Function) lifetimes() []*lifetime {
	var all []*lifetime
	of, labels := map[any]*lifetime{}, map[string]int{}
	for i, l := range f.lines {
		if l.label != "" {
			labels[l.label] = i
		}
		for _, arg := range l.args {
			switch arg.(type) {
			case word, vector:
				if of[arg] == nil {
					of[arg] = &lifetime{register: arg, first: i}
					all = append(all, of[arg])
				}
				of[arg].last = i
			}
		}
		if top, backward := labels[l.target]; backward {
			for _, t := range all {
				if t.first < top && t.last > top {
					t.last = i
				}
			}
		}
	}
	return all
}

// allocate gives each lifetime the lowest register that is free.
func (f *arm64Function) allocate() (map[any]int, error) {
	// R18 is the platform's, R26 is tableRegister, and those above are Go's.
	wordsFreeAt, vectorsFreeAt := make([]int, 26), make([]int, 32)
	wordsFreeAt[18] = len(f.lines)

	numbers := map[any]int{}
	for _, t := range f.lifetimes() {
		_, isWord := t.register.(word)
		freeAt := pick(isWord, wordsFreeAt, vectorsFreeAt)
		i := slices.IndexFunc(freeAt, func(at int) bool { return at <= t.first })
		if i < 0 {
			return nil, errors.New("a routine has too many values alive")
		}
		numbers[t.register], freeAt[i] = i, t.last+1
	}
	return numbers, nil
}

func (f *arm64Function) print() (string, error) {
	numbers, err := f.allocate()
	if err != nil {
		return "", err
	}
	var b strings.Builder
	for _, l := range f.lines {
		if l.label != "" {
			fmt.Fprintf(&b, "\n%s:\n", l.label)
			continue
		}
		for i, arg := range l.args {
			if number, ok := numbers[arg]; ok {
				l.args[i] = number
			}
		}
		fmt.Fprintf(&b, "\t%s\n", l.print(l.args))
	}
	return b.String(), nil
}
