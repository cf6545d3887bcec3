package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"
)

const (
	// echoTime is how long a signal may take to come a second time, from a program
	// that passes it on to its whole process group.
	echoTime = 200 * time.Millisecond

	// graceTime is how long a command that has nothing to save may take to end. It
	// is more than enough, unless the command is stuck, as on a pipe that nobody reads.
	graceTime = time.Second
)

// errTerminated is the cause of a context that was ended by a signal other than
// Ctrl-C, so that nobody is waiting to read more.
var errTerminated = fmt.Errorf("terminated: %w", context.Canceled)

// unsaved is read-locked while a command has work that would be lost if the process ended.
var unsaved sync.RWMutex

// watchSignals returns a context that Ctrl-C, SIGTERM and SIGHUP cancel. Only a second
// Ctrl-C ends the process with work unsaved: a terminal that closes sends several SIGHUPs.
func watchSignals() context.Context {
	ctx, cancel := context.WithCancelCause(context.Background())
	interrupts, terminations := make(chan os.Signal, 1), make(chan os.Signal, 1)
	signal.Notify(interrupts, os.Interrupt)
	signal.Notify(terminations, syscall.SIGTERM)
	if !signal.Ignored(sigHUP) { // as it is under nohup, which Notify would undo
		signal.Notify(terminations, sigHUP)
	}
	go func() {
		<-interrupts
		cancel(nil)
		time.Sleep(echoTime)
		signal.Stop(interrupts)
	}()
	go func() {
		<-terminations
		cancel(errTerminated)
		unsaved.Lock()
		time.Sleep(graceTime)
		os.Exit(exitInterrupted)
	}()
	return ctx
}

// outliveBrokenPipes makes a write to a closed standard output or error fail, rather
// than end the process, until stop is called.
func outliveBrokenPipes() (stop func()) {
	brokenPipes := make(chan os.Signal, 1)
	signal.Notify(brokenPipes, sigPIPE)
	return func() { signal.Stop(brokenPipes) }
}
