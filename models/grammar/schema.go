package grammar

import (
	"math/big"
	"net/url"
	"slices"
	"strings"
)

// A typeSet has a bit for each type of JSON value. Numbers have two.
type typeSet uint8

const (
	nullType typeSet = 1 << iota
	booleanType
	integerType
	fractionType
	stringType
	arrayType
	objectType
	anyType = objectType<<1 - 1
)

var typesByName = map[string]typeSet{
	"null": nullType, "boolean": booleanType, "integer": integerType, "number": integerType | fractionType,
	"string": stringType, "array": arrayType, "object": objectType,
}

// annotations are the keywords that say nothing of what is valid.
var annotations = []string{
	"$comment", "$schema", "contentEncoding", "contentMediaType", "contentSchema", "default", "deprecated",
	"description", "discriminator", "example", "examples", "readOnly", "title", "writeOnly",
}

// A schema is the keywords of one object of a document. A nil one allows everything.
type schema struct {
	id int
	at *value

	types   typeSet
	scalars []string  // unless nil, the spellings of the only values, sorted
	all     []*schema // those that apply to the same value
	choices []choice
	alias   bool // it says nothing but what all[0] does

	names      []string // of the properties, in order
	properties map[string]*schema
	required   []string
	additional *schema

	prefix             []*schema
	items              *schema
	minItems, maxItems int32

	patterns             []*dfa
	minLength, maxLength int32

	numbers numberLimits
}

// A choice is an anyOf or a oneOf.
type choice struct {
	at        *value
	branches  []*schema
	exclusive bool
}

// A reader makes schemas of documents.
type reader struct {
	budget
	bytes    int
	schemas  []*schema
	byValue  map[*value]*schema
	patterns map[string]*dfa

	document *value
	unread   []*schema // a queue, so that a chain of references needs no stack
}

func (r *reader) newSchema(at *value) *schema {
	if len(r.schemas) == maxNodes {
		panic(fail(at, "the schema has more parts than the limit of %d", maxNodes))
	}
	s := &schema{id: len(r.schemas), at: at, types: anyType, maxItems: unlimited, maxLength: unlimited}
	r.schemas = append(r.schemas, s)
	return s
}

func (r *reader) readDocument(data []byte, name string) *schema {
	if r.bytes += len(data); r.bytes > maxSchemaBytes {
		panic(fail(&value{key: name}, "it is over the limit of %d KiB", maxSchemaBytes>>10))
	}
	first := len(r.schemas)
	r.document = parseJSON(data, name)
	root := r.schemaAt(r.document)
	for ; len(r.unread) > 0; r.unread = r.unread[1:] {
		r.read(r.unread[0])
	}
	heights := map[*schema]int{}
	for _, s := range r.schemas[first:] {
		s.height(heights, 0)
	}
	return root
}

func (r *reader) schemaAt(v *value) *schema {
	if r.byValue[v] == nil {
		r.byValue[v] = r.newSchema(v)
		r.unread = append(r.unread, r.byValue[v])
	}
	return r.byValue[v]
}

func (r *reader) schemasAt(values []*value) (all []*schema) {
	for _, v := range values {
		all = append(all, r.schemaAt(v))
	}
	return all
}

func (r *reader) read(s *schema) {
	if allows, ok := s.at.token.(bool); ok {
		if !allows {
			s.types = 0
		}
		return
	}
	if !s.at.isObject() {
		panic(fail(s.at, "a schema must be an object, true or false"))
	}
	keywords := 0
	for _, v := range s.at.children {
		if slices.Contains(annotations, v.key) {
			continue
		}
		if keywords++; !r.readGeneral(s, v) && !r.readContainer(s, v) && !r.readScalar(s, v) {
			panic(unsupported(v, "the keyword %.64q is not supported", v.key))
		}
	}
	s.alias = keywords == 1 && len(s.all) == 1
}

// readGeneral reads a keyword that applies to every type, if v is one.
func (r *reader) readGeneral(s *schema, v *value) bool {
	switch v.key {
	case "type":
		s.types = readTypes(v)
	case "const":
		s.all = append(s.all, r.enumerate(v, []*value{v}))
	case "enum":
		s.all = append(s.all, r.enumerate(v, v.elements()))
	case "allOf":
		s.all = append(s.all, r.schemasAt(v.elements())...)
	case "anyOf", "oneOf":
		s.choices = append(s.choices, choice{v, r.schemasAt(v.elements()), v.key == "oneOf"})
	case "$ref":
		s.all = append(s.all, r.schemaAt(r.resolve(v)))
	case "$defs", "definitions":
		r.schemasAt(v.members())
	case "$id": // anywhere else it changes what a reference means
		return s.at == r.document
	default:
		return false
	}
	return true
}

func (r *reader) readContainer(s *schema, v *value) bool {
	switch v.key {
	case "properties":
		s.properties = map[string]*schema{}
		for _, p := range v.members() {
			s.names, s.properties[p.key] = append(s.names, p.key), r.schemaAt(p)
		}
	case "required":
		for _, name := range v.elements() {
			s.required = append(s.required, name.text())
		}
	case "additionalProperties":
		s.additional = r.schemaAt(v)
	case "propertyNames": // zod writes this for every record
		return len(v.children) == 1 && v.children[0].key == "type" && v.children[0].token == "string"
	case "prefixItems":
		s.prefix = r.schemasAt(v.elements())
	case "items":
		if v.isArray() {
			panic(unsupported(v, `a list as "items" is not supported; use "prefixItems"`))
		}
		s.items = r.schemaAt(v)
	case "minItems":
		s.minItems = v.count()
	case "maxItems":
		s.maxItems = v.count()
	case "uniqueItems":
		return v.token == false
	default:
		return false
	}
	return true
}

func (r *reader) readScalar(s *schema, v *value) bool {
	switch v.key {
	case "minLength":
		s.minLength = v.count()
	case "maxLength":
		s.maxLength = min(s.maxLength, v.count())
	case "pattern":
		s.patterns = append(s.patterns, r.pattern(v, v.text()))
	case "format":
		r.readFormat(s, v)
	case "minimum", "exclusiveMinimum":
		s.numbers.lower = append(s.numbers.lower, bound{v.number(), v.key != "minimum"})
	case "maximum", "exclusiveMaximum":
		s.numbers.upper = append(s.numbers.upper, bound{v.number(), v.key != "maximum"})
	case "multipleOf":
		if s.numbers.factors = []*big.Rat{v.number()}; s.numbers.factors[0].Sign() <= 0 {
			panic(fail(v, "it must be greater than 0"))
		}
	default:
		return false
	}
	return true
}

func readTypes(v *value) (types typeSet) {
	names := v.children
	if !v.isArray() {
		names = []*value{v}
	}
	for _, name := range names {
		t, ok := typesByName[name.text()]
		if !ok {
			panic(fail(name, "%.64q is not null, boolean, integer, number, string, array or object", name.text()))
		}
		types |= t
	}
	return types
}

// resolve follows a JSON Pointer. Nothing is ever fetched.
func (r *reader) resolve(ref *value) *value {
	pointer, err := url.PathUnescape(ref.text())
	keys := strings.Split(pointer, "/")
	if err != nil || keys[0] != "#" {
		panic(unsupported(ref, `%.64q is not supported; a reference must be "#" or start with "#/"`, ref.text()))
	}
	v := r.document
	for _, key := range keys[1:] {
		if v = v.byKey[strings.ReplaceAll(strings.ReplaceAll(key, "~1", "/"), "~0", "~")]; v == nil {
			panic(fail(ref, "%.64q leads to nothing", ref.text()))
		}
	}
	return v
}

// enumerate returns a schema of exactly these values. An object or an array becomes
// the keywords that describe it, so that it combines with others like any schema.
func (r *reader) enumerate(at *value, values []*value) *schema {
	scalars := r.newSchema(at)
	scalars.scalars = []string{}
	branches := []*schema{scalars}
	for _, v := range values {
		if v.isArray() || v.isObject() {
			branches = append(branches, r.describe(v))
			continue
		}
		spelling := v.spelling()
		r.spend(v, len(spelling))
		scalars.scalars = append(scalars.scalars, spelling)
	}
	slices.Sort(scalars.scalars)
	if scalars.scalars = slices.Compact(scalars.scalars); len(branches) == 1 {
		return scalars
	}
	s := r.newSchema(at)
	s.choices = []choice{{at: at, branches: branches}}
	return s
}

func (r *reader) describe(v *value) *schema {
	s := r.newSchema(v)
	for _, child := range v.children {
		s.prefix = append(s.prefix, r.enumerate(child, []*value{child}))
	}
	if v.isArray() {
		s.types, s.minItems, s.maxItems = arrayType, int32(len(s.prefix)), int32(len(s.prefix))
		return s
	}
	s.types, s.properties, s.additional = objectType, map[string]*schema{}, r.enumerate(v, nil)
	for i, child := range v.children {
		s.names, s.properties[child.key] = append(s.names, child.key), s.prefix[i]
	}
	s.required, s.prefix = s.names, nil
	return s
}

// height returns the longest chain of schemas that apply to the same value as s. It
// refuses one that is too long, and so a cycle, which has no meaning.
func (s *schema) height(known map[*schema]int, depth int) int {
	h := known[s]
	if depth+h > maxSchemaDepth {
		panic(fail(s.at, "references and alternatives form a cycle, or a chain past the limit of %d, "+
			"without going into a property or an item", maxSchemaDepth))
	}
	if h > 0 {
		return h
	}
	for _, c := range append(slices.Clip(s.choices), choice{branches: s.all}) {
		for _, next := range c.branches {
			h = max(h, next.height(known, depth+1))
		}
	}
	known[s] = h + 1
	return h + 1
}
