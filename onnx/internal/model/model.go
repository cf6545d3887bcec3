// Package model is an ONNX file as plain structs. It knows the format, and nothing of what an op means.
package model

// Model is a whole file.
type Model struct {
	IRVersion int64
	Producer  string
	Opsets    map[string]int // by domain; the default one is ""
	Metadata  map[string]string
	Graph     *Graph
	Functions []*Function
	Tensors   []*Tensor // all that it has, in the file's order
	File      *File     // what it was parsed from
}

// Graph is the main graph, or the value of an attribute.
type Graph struct {
	Nodes           []*Node
	Initializers    []*Tensor
	Sparse          []string // the names of the sparse initializers that could not be made dense
	Inputs, Outputs []ValueInfo
	Values          []ValueInfo // what the file says of the rest
}

// Node is one use of an op or a function. An input or output that is left out has the name "".
type Node struct {
	Name, Op         string
	Domain, Overload string
	Inputs, Outputs  []string
	Attributes       []*Attribute
}

// Function is an op that the file defines by other ops.
type Function struct {
	Name, Domain, Overload string
	Inputs, Outputs        []string
	Attributes             []string     // those with no default
	Defaults               []*Attribute // the rest
	Nodes                  []*Node
	Opsets                 map[string]int
}

// Attribute is a setting of a node. Its kind says which field has the value.
type Attribute struct {
	Name      string
	Kind      AttrKind
	Reference string // in a function: the attribute of the call whose value it takes

	Float     float32
	Int       int64
	Text      string
	Tensor    *Tensor
	Graph     *Graph
	Type      *Type
	FloatList []float32
	IntList   []int64
	TextList  []string
}

// AttrKind is the type of an attribute.
type AttrKind int

// The kinds whose values are read, numbered as in the file.
const (
	AttrFloat  AttrKind = 1
	AttrInt    AttrKind = 2
	AttrText   AttrKind = 3
	AttrTensor AttrKind = 4
	AttrGraph  AttrKind = 5
	AttrFloats AttrKind = 6
	AttrInts   AttrKind = 7
	AttrTexts  AttrKind = 8
	AttrType   AttrKind = 13
)

// ValueInfo is a value's name and declared type.
type ValueInfo struct {
	Name string
	Type Type
}

// Type is the declared type of a value.
type Type struct {
	Kind  TypeKind
	Elem  Elem  // of a tensor
	Shape []Dim // of a tensor; nil if even its rank is unknown
}

// TypeKind says what a value is. It is empty if the file does not say.
type TypeKind string

// The kinds of value.
const (
	TensorKind   TypeKind = "tensor"
	SequenceKind TypeKind = "sequence"
	OptionalKind TypeKind = "optional"
	MapKind      TypeKind = "map"
	SparseKind   TypeKind = "sparse tensor"
	OpaqueKind   TypeKind = "opaque value"
)

// Dim is the declared size of an axis.
type Dim struct {
	Size int64  // −1 if it varies
	Name string // it may be empty
}

// Span is where a message's fields are in the file, after its tag and length.
type Span struct{ Start, End int }
