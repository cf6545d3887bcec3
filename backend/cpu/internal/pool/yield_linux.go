package pool

import "syscall"

// yieldCore lets any other thread that is waiting for this core run.
func yieldCore() { _, _, _ = syscall.RawSyscall(syscall.SYS_SCHED_YIELD, 0, 0, 0) }
