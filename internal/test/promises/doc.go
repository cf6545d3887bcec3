// Package promises tests what the project tells its users: that the API in
// api.txt still stands, and that the manual's Go compiles and its links hold.
package promises
