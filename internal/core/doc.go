// Package core is what packages tensor, checkpoint and engine share and users
// do not see: the state behind a Tensor, a Variable and a Scope, and the ways
// to run what they record.
//
// The public types are defined on the structs here, so a pointer converts
// between the two at no cost, and none of the methods here is exported there.
package core
