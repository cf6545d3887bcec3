package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/internal/textfile"
	"github.com/reprise/reprise/models"
	"github.com/reprise/reprise/models/lora"
	"github.com/reprise/reprise/models/serve"
)

const (
	// keyVariable has the API key. No flag does, since other users can read a command line.
	keyVariable = "REPRISE_API_KEY"
	maxKeyBytes = 1 << 20
)

type serveCommand struct {
	inferenceFlags `embed:""`
	Name           string `placeholder:"NAME" help:"What requests call the model. The default is MODEL as it is given."`
	Adapter        string `placeholder:"DIR" help:"A LoRA adapter to apply, as finetune and PEFT save one."`
	EmbeddingModel string `placeholder:"MODEL" help:"An embedding model to serve beside a language model."`

	Addr       string `default:"127.0.0.1:8080" placeholder:"HOST:PORT" help:"Where to listen: ${default} unless given. Any address but loopback needs an API key."`
	APIKeyFile string `name:"api-key-file" placeholder:"FILE" help:"A file with the key that requests must have. The default is the key in $$REPRISE_API_KEY, if any."`

	Context      int `placeholder:"N" group:"Limits" help:"The most tokens in a prompt and its reply. The default is 4096."`
	CacheTokens  int `placeholder:"N" group:"Limits" help:"The most tokens in the KV cache, over all requests. The default is 32768."`
	Parallel     int `placeholder:"N" group:"Limits" help:"The most texts that are generated at once. The default is 32."`
	MaxRequests  int `placeholder:"N" group:"Limits" help:"The most requests that may run or wait. The default is 256."`
	MaxBodyBytes int `placeholder:"N" group:"Limits" help:"The size of the largest request. The default is 4 MiB."`
	DrainSeconds int `default:"25" placeholder:"N" group:"Limits" help:"How long requests may go on after SIGTERM or Ctrl-C. The default is ${default}."`
}

// Validate is called by kong.
func (s *serveCommand) Validate() error {
	if min(s.Context, s.CacheTokens, s.Parallel, s.MaxRequests, s.MaxBodyBytes, s.DrainSeconds) < 0 {
		return errors.New("--context, --cache-tokens, --parallel, --max-requests, --max-body-bytes and --drain-seconds must not be negative")
	}
	return nil
}

// serving is printed once requests are answered.
type serving struct {
	URL    string   `json:"url"`
	Models []string `json:"models"`
}

func (s serving) String() string {
	return fmt.Sprintf("serving %s at %s", strings.Join(s.Models, " and "), s.URL)
}

func (s *serveCommand) Run(ctx context.Context, c *console) (err error) {
	key, err := s.key()
	if err != nil {
		return err
	}
	listener, err := s.listen(key != "") // first, since a model may take minutes to come
	if err != nil {
		return err
	}
	defer listener.Close()
	eng, err := c.open()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, eng.Close()) }()
	d := eng.Device()
	c.notef("The device is %s (%s, %s).", d.Spec, d.Name, d.Kind)
	if d.Fallback != "" {
		c.notef("No GPU is in use: %s.", d.Fallback)
	}
	served, names, err := s.load(ctx, c, eng)
	if err != nil {
		return err
	}
	logger := slog.New(slog.NewTextHandler(c.stderr, nil))
	options := serve.Options{APIKey: key, Parallel: s.Parallel, MaxRequests: s.MaxRequests, MaxBodyBytes: int64(s.MaxBodyBytes), Logger: logger}
	handler, err := serve.New(options, served...)
	if err != nil {
		return err
	}

	defer outliveBrokenPipes()()
	if err := c.print(serving{"http://" + listener.Addr().String() + "/v1", names}); err != nil {
		return err
	}
	return serveUntil(ctx, listener, handler, time.Duration(s.DrainSeconds)*time.Second, logger)
}

// key returns the API key, or nothing.
func (s *serveCommand) key() (string, error) {
	if s.APIKeyFile == "" {
		return strings.TrimSpace(os.Getenv(keyVariable)), nil
	}
	text, err := textfile.Read(s.APIKeyFile, maxKeyBytes)
	key := strings.TrimSpace(string(text))
	if err == nil && key == "" {
		err = fmt.Errorf("%s has no API key in it", s.APIKeyFile)
	}
	return key, err
}

// listen resolves the address once, so that the one that is checked is the one that is bound.
func (s *serveCommand) listen(keyed bool) (net.Listener, error) {
	address, err := net.ResolveTCPAddr("tcp", s.Addr)
	if err != nil {
		return nil, fmt.Errorf("--addr must be HOST:PORT, such as 127.0.0.1:8080: %w", err)
	}
	if !keyed && !address.IP.IsLoopback() {
		return nil, fmt.Errorf("other machines can reach %q, so it needs an API key: set %s, or give --api-key-file", s.Addr, keyVariable)
	}
	listener, err := net.ListenTCP("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%w; give another --addr, or the port 0 for any that is free", err)
	}
	return listener, nil
}

func (s *serveCommand) load(ctx context.Context, c *console, eng *engine.Engine) (served []serve.Model, names []string, err error) {
	names = []string{cmp.Or(s.Name, s.Model)}
	lm, err := loadModel(ctx, c, eng, s.Model, append(s.loadOptions(), models.ContextLength(s.Context)), models.LoadLM)
	if errors.Is(err, errors.ErrUnsupported) && !errors.Is(err, models.ErrSeq2Seq) && s.Adapter == "" && s.EmbeddingModel == "" {
		encoder, asEncoder := loadModel(ctx, c, eng, s.Model, s.loadOptions(), models.LoadEncoder)
		if asEncoder != nil {
			return nil, nil, fmt.Errorf("as a language model: %w\nas an embedding model: %w", err, asEncoder)
		}
		return []serve.Model{serve.Encoder(names[0], eng, encoder)}, names, nil
	}
	if err == nil && s.Adapter != "" {
		_, err = lora.Load(lm, s.Adapter)
	}
	if err != nil {
		return nil, nil, err
	}
	if _, err := lm.Defaults(); err != nil {
		c.notef("%v; so none of that file's settings is used, and the default temperature is 1", err)
	}
	served = []serve.Model{serve.LM(names[0], eng, lm, models.Capacity(s.Context), models.CacheTokens(s.CacheTokens))}
	if s.EmbeddingModel == "" {
		return served, names, nil
	}
	encoder, err := loadModel(ctx, c, eng, s.EmbeddingModel, nil, models.LoadEncoder)
	if err != nil {
		return nil, nil, err
	}
	return append(served, serve.Encoder(s.EmbeddingModel, eng, encoder)), append(names, s.EmbeddingModel), nil
}

// serveUntil serves until the context ends. It then takes no more connections, and gives the
// requests in hand some time to finish. Those that are left get an error, and so does its caller.
func serveUntil(ctx context.Context, listener net.Listener, handler http.Handler, drain time.Duration, logger *slog.Logger) error {
	unsaved.RLock()
	defer unsaved.RUnlock()
	requests, cancelRequests := context.WithCancel(context.WithoutCancel(ctx))
	defer cancelRequests()
	server := &http.Server{
		Handler:           handler, // which has its own deadlines for bodies and responses
		BaseContext:       func(net.Listener) context.Context { return requests },
		ReadHeaderTimeout: 10 * time.Second,
		IdleTimeout:       2 * time.Minute,
		MaxHeaderBytes:    64 << 10,
		ErrorLog:          slog.NewLogLogger(logger.Handler(), slog.LevelError),
	}
	defer server.Close()
	failure := make(chan error, 1)
	go func() { failure <- server.Serve(listener) }()
	select {
	case err := <-failure:
		return err
	case <-ctx.Done():
	}

	logger.Info("draining: no new connection is taken, and the requests in hand may finish", "within", drain)
	drained := func(patience time.Duration) bool {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), patience)
		defer cancel()
		return server.Shutdown(ctx) == nil
	}
	if drained(drain) {
		return nil
	}
	cancelRequests()
	drained(2 * graceTime)
	return ctx.Err()
}
