package model

import "syscall"

// dropPages stops counting a mapped file in the process's memory, until it is read again.
func dropPages(mapped []byte) { _ = syscall.Madvise(mapped, syscall.MADV_DONTNEED) } // it is only advice
