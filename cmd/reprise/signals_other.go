//go:build !js

package main

import "syscall"

const sigHUP, sigPIPE = syscall.SIGHUP, syscall.SIGPIPE
