package serve_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/models"
	"github.com/reprise/reprise/models/serve"
)

func ExampleNew() {
	check := func(err error) {
		if err != nil {
			log.Panic(err)
		}
	}
	eng, err := engine.Open(engine.Device("cpu"))
	check(err)
	defer eng.Close()
	model, err := models.LoadLM(context.Background(), "../testdata/llama")
	check(err)
	handler, err := serve.New(serve.Options{}, serve.LM("tiny", eng, model))
	check(err)

	server := httptest.NewServer(handler) // a program would use an http.Server
	defer server.Close()
	request := `{"model": "tiny", "messages": [{"role": "user", "content": "Hi"}], "max_tokens": 2, "stream": true}`
	response, err := http.Post(server.URL+"/v1/chat/completions", "application/json", strings.NewReader(request))
	check(err)
	defer response.Body.Close()
	fmt.Println(response.Status, response.Header.Get("Content-Type"))
	// Output: 200 OK text/event-stream
}
