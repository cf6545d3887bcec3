package serve

import (
	"cmp"
	"errors"
	"log/slog"
	"strings"
	"time"
)

// Options are the settings of a handler. A field that is zero has its default.
type Options struct {
	// APIKey is the bearer token that requests must have. Without one, a request must come
	// over loopback, to a loopback Host, and not from a web page of another site.
	APIKey string

	// Parallel is the most texts that are generated at once; the others wait in order. The default is 32.
	Parallel int
	// MaxRequests is the most requests that may run or wait. One more gets the status 429. The default is 256.
	MaxRequests int
	// MaxBodyBytes is the size of the largest request. A larger one gets the status 413. The default is 4 MiB.
	MaxBodyBytes int64
	// ClientTimeout is how long a client may take to send a body, and how far it may fall
	// behind a rate of 64 KiB a second in reading the response. The default is 30 seconds.
	ClientTimeout time.Duration

	// Logger gets the server's own failures. The default is slog's.
	Logger *slog.Logger
}

// The limits of one request. docs/serving.md states them.
const (
	maxChoices     = 128 // n, times the number of prompts
	maxStops       = 16
	maxStopBytes   = 256
	maxTopLogProbs = 20
	maxTools       = 128
	maxToolBytes   = 256 << 10 // of all the tools
	maxSchemaBytes = 64 << 10
	maxLogProbs    = 1 << 20 // that are kept for a whole response of several choices
	maxInputs      = 2048
	maxTokenBytes  = 128     // of an input, for each token that the model takes
	maxInputTokens = 300_000 // of all the inputs

	// maxWorkers is the most texts of one request that are generated at once, so that it leaves room for others.
	maxWorkers = 8
	// heldBodies is how many bodies of the largest size may be in memory at once.
	heldBodies = 64
)

func (o *Options) fillIn() error {
	if o.Parallel < 0 || o.MaxRequests < 0 || o.MaxBodyBytes < 0 || o.ClientTimeout < 0 {
		return errors.New("serve: a limit in the options is negative")
	}
	if strings.ContainsFunc(o.APIKey, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return errors.New("serve: the API key must be printable ASCII with no spaces, so that a header can carry it")
	}
	o.Parallel = cmp.Or(o.Parallel, 32)
	o.MaxRequests = cmp.Or(o.MaxRequests, 256)
	o.MaxBodyBytes = cmp.Or(o.MaxBodyBytes, 4<<20)
	o.ClientTimeout = cmp.Or(o.ClientTimeout, 30*time.Second)
	o.Logger = cmp.Or(o.Logger, slog.Default())
	return nil
}
