// Search serves a semantic search of a text file, in which each line is a passage.
// It finds the passages that mean most nearly what a query does, whatever their words.
// Embeddings pick some candidates quickly, and a cross-encoder reads each beside the query to rerank them.
//
//	go run ./examples/search notes.txt
package main

import (
	"context"
	"errors"
	"flag"
	"html/template"
	"log"
	"net/http"
	"os"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/models"
	"github.com/reprise/reprise/tensor"
)

const (
	candidates = 20 // passages that are reranked
	shown      = 5  // results on a page
)

// The template escapes the query and the passages.
var page = template.Must(template.New("").Parse(`<!doctype html>
<meta charset="utf-8"><title>Search</title>
<form><input name="q" value="{{.Query}}" size="60" autofocus> <button>Search</button></form>
<ol>{{range .Results}}<li>{{.Text}} <small>{{printf "%.2f" .Score}}</small></li>{{end}}</ol>`))

type result struct {
	Text  string
	Score float32 // the reranker's, or without one, the cosine of the angle between its vector and the query's
}

// ranking is the best passages, from the best down.
type ranking struct{ Scores, Passages *tensor.Tensor }

// index is the passages, whose vectors stay on the device. It is safe for many goroutines.
type index struct {
	passages []string
	embedder *models.Embedder
	rank     *engine.Func[*tensor.Tensor, ranking]
	reranker *models.Predictor // may be nil
}

func newIndex(ctx context.Context, eng *engine.Engine, model *models.Encoder, text string) (*index, error) {
	x := &index{embedder: models.NewEmbedder(eng, model)}
	for line := range strings.Lines(strings.TrimPrefix(text, "\uFEFF")) {
		if line = strings.TrimSpace(line); line != "" {
			x.passages = append(x.passages, line)
		}
	}
	if len(x.passages) == 0 {
		return nil, errors.New("there is nothing to search; give a file with a passage on each line")
	}
	embeddings, err := x.embedder.Embed(ctx, x.passages)
	if err != nil {
		return nil, err
	}
	var all []float32
	for _, e := range embeddings {
		all = append(all, e.Vector...)
	}
	matrix := tensor.From(all, len(embeddings), -1)
	vectors := tensor.NewVariable(matrix.Div(matrix.NormKeep(1)))
	x.rank = engine.Compile(eng, func(s *tensor.Scope, query *tensor.Tensor) ranking {
		scores, passages := vectors.Get(s).MatMul(query.Div(query.Norm())).TopK(min(candidates, len(x.passages)), 0)
		return ranking{scores, passages}
	})
	return x, nil
}

func (x *index) search(ctx context.Context, query string) ([]result, error) {
	if strings.TrimSpace(query) == "" {
		return nil, nil
	}
	results, err := x.nearest(ctx, query)
	if err == nil && x.reranker != nil {
		results, err = x.rerank(ctx, query, results)
	}
	return results[:min(shown, len(results))], err
}

func (x *index) rerank(ctx context.Context, query string, found []result) (results []result, _ error) {
	var texts []string
	for _, r := range found {
		texts = append(texts, r.Text)
	}
	ranked, err := x.reranker.Rerank(ctx, query, texts)
	for _, r := range ranked {
		results = append(results, result{texts[r.Index], r.Score})
	}
	return results, err
}

// nearest returns the candidates.
func (x *index) nearest(ctx context.Context, query string) ([]result, error) {
	embeddings, err := x.embedder.Embed(ctx, []string{query})
	if err != nil {
		return nil, err
	}
	best, err := x.rank.Call(ctx, tensor.From(embeddings[0].Vector))
	if err != nil {
		return nil, err
	}
	scores, scoresErr := tensor.Values[float32](best.Scores)
	passages, passagesErr := tensor.Values[int](best.Passages)
	var results []result
	for i := range min(len(scores), len(passages)) {
		results = append(results, result{x.passages[passages[i]], scores[i]})
	}
	return results, errors.Join(scoresErr, passagesErr)
}

func (x *index) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query().Get("q")
	if !utf8.ValidString(query) {
		http.Error(w, "the query is not UTF-8", http.StatusBadRequest)
		return
	}
	results, err := x.search(r.Context(), query)
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
	} else if err := page.Execute(w, map[string]any{"Query": query, "Results": results}); err != nil {
		log.Print(err)
	}
}

func main() {
	model := flag.String("model", "sentence-transformers/all-MiniLM-L6-v2", "a folder, or a name on the Hugging Face hub")
	reranker := flag.String("reranker", "cross-encoder/ms-marco-MiniLM-L6-v2", "a cross-encoder, or nothing to go by the embeddings alone")
	address := flag.String("listen", "localhost:8080", "the address to serve at")
	if flag.Parse(); flag.NArg() != 1 {
		log.Fatal("usage: search [-model MODEL] [-reranker MODEL] [-listen ADDRESS] FILE")
	}
	ctx := context.Background()
	text := must(os.ReadFile(flag.Arg(0)))
	eng := must(engine.Open())
	x := must(newIndex(ctx, eng, must(models.LoadEncoder(ctx, *model)), string(text)))
	if *reranker != "" {
		x.reranker = models.NewPredictor(eng, must(models.LoadClassifier(ctx, *reranker)))
	}

	log.Printf("searching %d passages at http://%s", len(x.passages), *address)
	server := &http.Server{Addr: *address, Handler: x, ReadHeaderTimeout: 10 * time.Second}
	log.Fatal(server.ListenAndServe())
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
