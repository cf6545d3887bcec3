package engine_test

import "syscall"

// A limit on the size of files cuts a write short, as a full disk does.
func init() {
	fillDisk = func() error { return syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: 64, Max: 64}) }
}
