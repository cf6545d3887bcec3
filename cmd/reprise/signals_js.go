package main

import "syscall"

// JavaScript delivers no signals, and has no names for these.
const sigHUP, sigPIPE = syscall.SIGTERM, syscall.SIGQUIT
