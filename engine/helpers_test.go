package engine_test

import (
	"bytes"
	"context"
	"log/slog"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/internal/test/enginetest"
	"github.com/reprise/reprise/tensor"
)

type (
	T     = *tensor.Tensor
	scope = *tensor.Scope
	opens = func(...engine.Option) *engine.Engine
	none  struct{}
	pair  struct{ X, Y T }
)

var floats = enginetest.Floats

func vec(values ...float32) T { return tensor.From(values) }

func scalar(v float32) T { return tensor.Scalar(v) }

// call returns the result of a call that must succeed.
func call[In, Out any](ctx context.Context, t *testing.T, f *engine.Func[In, Out], in In) Out {
	t.Helper()
	out, err := f.Call(ctx, in)
	require.NoError(t, err)
	return out
}

// value returns a variable's elements.
func value(t *testing.T, v *tensor.Variable) []float32 {
	t.Helper()
	snapshot, err := v.Load()
	require.NoError(t, err)
	return floats(t, snapshot)
}

// eager reports whether a subtest of enginetest.Modes is the eager one.
func eager(ctx context.Context, t *testing.T, e *engine.Engine) bool {
	t.Helper()
	return !call(ctx, t, engine.Compile(e, func(s scope, _ none) bool { return s.Tracing() }), none{})
}

// ifCompiled returns n, or 0 in the eager subtest.
func ifCompiled(ctx context.Context, t *testing.T, e *engine.Engine, n int64) int64 {
	t.Helper()
	if eager(ctx, t, e) {
		return 0
	}
	return n
}

func triple(_ scope, x T) T { return x.Scale(3) }

// logTo makes an engine write its warnings to a buffer.
func logTo(b *bytes.Buffer) engine.Option {
	return engine.Logger(slog.New(slog.NewTextHandler(b, nil)))
}
