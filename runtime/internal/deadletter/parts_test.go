package deadletter

import (
	"context"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestSweepSparesThePartsOfALetterThatItCannotRead(t *testing.T) {
	t.Parallel()
	r := start(t)
	r.put(letter("orders", 1))
	publish := func(m *nats.Msg) {
		_, err := r.js.PublishMsg(t.Context(), m)
		require.NoError(t, err)
	}
	publish(&nats.Msg{Subject: r.layout.part("orders"), Data: []byte("the body")})
	publish(&nats.Msg{
		Subject: r.layout.letter(shelf{group: "orders", classes: "error", pattern: "p", parts: 1}),
		Header:  nats.Header{labelHeader: {`{"v":2,"parts":[2]}`}},
	})
	time.Sleep(time.Second)
	publish(&nats.Msg{Subject: r.layout.part("orders"), Data: []byte("of a Put that is under way")})

	require.NoError(t, r.sweep(t.Context(), 500*time.Millisecond))
	assert.EqualValues(t, 4, r.state().Msgs)
}

func TestPartsOfATimedOutPutAreDropped(t *testing.T) {
	t.Parallel()
	r := start(t)
	r.put(letter("orders", 1))
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	parts := 0
	_, err := r.conn.Subscribe(r.layout.part("orders"), func(*nats.Msg) {
		if parts++; parts == 4 {
			cancel()
		}
	})
	require.NoError(t, err)
	l := letter("orders", 2)
	l.Data = make([]byte, 12<<20)
	require.Error(t, r.Put(ctx, l))
	assert.LessOrEqual(t, r.state().Msgs, uint64(2), "the first letter, and at most the part that was on the wire")
}
