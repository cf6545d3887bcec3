package grammar

import (
	"math/big"
	"strings"
)

// The parts of formats. Each allows only what its RFC does, and leaves out rare forms.
const (
	year     = `([1-9]\d{3}|0[1-9]\d\d|00[1-9]\d|000[1-9])`
	leapYear = `(\d\d(0[48]|[2468][048]|[13579][26])|(0[48]|[2468][048]|[13579][26])00)`
	date     = `(` + year + `-((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)|` + leapYear + `-02-29)`
	minutes  = `([01]\d|2[0-3]):[0-5]\d`
	clock    = minutes + `:[0-5]\d(\.\d{1,9})?(Z|[+-]` + minutes + `)`
	hours    = `T(\d+H(\d+M(\d+S)?)?|\d+M(\d+S)?|\d+S)`
	duration = `P((\d+Y(\d+M(\d+D)?)?|\d+M(\d+D)?|\d+D)(` + hours + `)?|` + hours + `|\d+W)`

	label    = `[A-Za-z0-9]([A-Za-z0-9-]{0,61}[A-Za-z0-9])?`
	hostname = label + `(\.` + label + `)*`
	octet    = `(25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)`
	group    = `[0-9A-Fa-f]{1,4}`
	pathPart = `([\w.~!$&'()*+,;=:@/-]|%[0-9A-Fa-f]{2})`
	uri      = `[A-Za-z][A-Za-z0-9+.-]*://` + hostname + `(:[1-9]\d{0,3})?(/` + pathPart + `*)?(\?(` + pathPart + `|\?)*)?(#(` + pathPart + `|\?)*)?`
)

// ipv6 has eight groups, or at most seven around a double colon.
func ipv6() string {
	groups := func(most int) string { return strings.Repeat("(:"+group, most-1) + strings.Repeat(")?", most-1) }
	forms := []string{group + "(:" + group + "){7}"}
	for before := range 8 {
		form := strings.TrimSuffix(strings.Repeat(group+":", before), ":") + "::"
		if before < 7 {
			form += "(" + group + groups(7-before) + ")?"
		}
		forms = append(forms, form)
	}
	return strings.Join(forms, "|")
}

func uuid(version, variant string) string {
	const hex = `[0-9A-Fa-f]`
	return hex + `{8}-` + hex + `{4}-` + version + hex + `{3}-` + variant + hex + `{3}-` + hex + `{12}`
}

// formats has what each asks of a string or a number. Those that ask nothing only say what a value is for.
var formats = map[string]struct {
	patterns  []string // each matches the whole string
	maxLength int32
	bits      uint // of a signed integer
}{
	"date":      {patterns: []string{date}},
	"time":      {patterns: []string{clock}},
	"date-time": {patterns: []string{date + "T" + clock}},
	"duration":  {patterns: []string{duration}},
	"email":     {patterns: []string{`[\w%+-]+(\.[\w%+-]+)*@` + label + `\.` + hostname, `[^@]{1,64}@.*`}, maxLength: 254},
	"hostname":  {patterns: []string{hostname}, maxLength: 253},
	"ipv4":      {patterns: []string{octet + `(\.` + octet + `){3}`}},
	"ipv6":      {patterns: []string{ipv6()}},
	"uri":       {patterns: []string{uri}},
	"uuid":      {patterns: []string{uuid(`[0-9A-Fa-f]`, `[0-9A-Fa-f]`)}},
	"uuid4":     {patterns: []string{uuid(`4`, `[89ABab]`)}},
	"int32":     {bits: 32},
	"int64":     {bits: 64},
	"binary":    {}, "double": {}, "float": {}, "password": {}, "path": {},
}

func (r *reader) readFormat(s *schema, v *value) {
	f, ok := formats[v.text()]
	if !ok {
		panic(unsupported(v, `the "format" %.64q is not supported`, v.text()))
	}
	for _, source := range f.patterns {
		s.patterns = append(s.patterns, r.pattern(v, "^("+source+")$"))
	}
	if f.maxLength > 0 {
		s.maxLength = min(s.maxLength, f.maxLength)
	}
	if f.bits > 0 {
		limit := new(big.Rat).SetUint64(1 << (f.bits - 1))
		s.numbers.add(numberLimits{lower: []bound{{new(big.Rat).Neg(limit), false}}, upper: []bound{{limit, true}}})
	}
}
