package diskcache

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"runtime/debug"
	"sync"
	"time"
)

const module = "github.com/reprise/reprise"

var started = time.Now()

// Build returns a string that differs whenever the engine's code does. If it
// fails, no entry can be trusted.
//
// A published version is known by its module's checksum, so programs that use
// it share entries and keep them when they are rebuilt. Any other build may have
// been edited, and is known by the content of its executable.
var Build = sync.OnceValues(func() (string, error) {
	info, ok := debug.ReadBuildInfo()
	if !ok {
		info = new(debug.BuildInfo)
	}
	return identify(info, hashExecutable)
})

func identify(info *debug.BuildInfo, executable func() (string, error)) (string, error) {
	for _, m := range append([]*debug.Module{&info.Main}, info.Deps...) {
		// A vendored module, or one in a working tree, has no checksum.
		if m.Path == module && m.Replace == nil && m.Sum != "" {
			return fmt.Sprint(m.Sum, " ", info.GoVersion, " ", runtime.GOARCH), nil
		}
	}
	for _, s := range info.Settings {
		if s.Key == "-buildmode" && s.Value != "exe" && s.Value != "pie" {
			return "", errors.New("the engine is in a library, and not in the executable")
		}
	}
	return executable()
}

// hashExecutable must not take a program that was rebuilt meanwhile for the one
// that is running. Linux can open the latter; elsewhere the file's age tells.
func hashExecutable() (string, error) {
	const linux = runtime.GOOS == "linux"
	path := "/proc/self/exe"
	if !linux {
		var err error
		if path, err = os.Executable(); err != nil {
			return "", err
		}
	}
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || !linux && info.ModTime().After(started) {
		return "", errors.New("the executable has changed since it was started")
	}
	h := sha256.New()
	_, err = io.Copy(h, file)
	return fmt.Sprintf("%x", h.Sum(nil)), err
}
