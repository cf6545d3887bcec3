// Package serve answers OpenAI's HTTP API with local models: chat completions, completions,
// embeddings and the list of models under /v1, and a health check at /health.
//
// A request chooses among the models given to [New], and can load nothing. A parameter that is
// not supported is refused by name. Without an API key, only programs on the same machine are
// answered, whatever address the server listens on. Nothing of a request is logged or stored.
//
// A request ends when its context does, so [net/http.Server.Shutdown] drains the handler, and
// cancelling the server's BaseContext ends what is left with an error that clients raise.
package serve
