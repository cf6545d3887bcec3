//go:build !linux

package pool

func currentCore() int32 { return unknown }

func leaveCore(int32) {}
