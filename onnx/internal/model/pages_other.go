//go:build !linux

package model

func dropPages([]byte) {}
