package webhook_test

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/handlers"
	"github.com/weir/weir/handlers/webhook"
)

// BenchmarkPost compares the handler with a bare net/http client, each with 64 workers.
func BenchmarkPost(b *testing.B) {
	const workers = 64
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) }))
	defer server.Close()
	batch := []*handlers.Message{{ID: "5f3a9c1e7b2d4a68-1234567", Subject: "orders.placed", Attempt: 1, Data: make([]byte, 128)}}

	env := &handlers.Env{Concurrency: workers}
	defer env.Close()
	hook, err := webhook.New(b.Context(), webhook.Options{URL: server.URL}, env)
	require.NoError(b, err)

	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: workers}}
	defer client.CloseIdleConnections()
	bare := handlers.Func(func(_ context.Context, m *handlers.Message) error {
		resp, err := client.Post(server.URL, "application/json", bytes.NewReader(m.Data))
		if err != nil {
			return err
		}
		return resp.Body.Close()
	})

	run := func(h handlers.Handler) func(*testing.B) {
		return func(b *testing.B) {
			b.ReportAllocs()
			var sent atomic.Int64
			var pool sync.WaitGroup
			for range workers {
				pool.Go(func() {
					for sent.Add(1) <= int64(b.N) {
						if err := h.Handle(b.Context(), batch); err != nil {
							b.Error(err)
							return
						}
					}
				})
			}
			pool.Wait()
		}
	}
	b.Run("bare", run(bare))
	b.Run("webhook", run(hook))
}
