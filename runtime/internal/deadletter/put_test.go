package deadletter

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/runtime/internal/natstest"
)

func random(n int) []byte {
	b := make([]byte, n)
	rand.Read(b)
	return b
}

func requireSame(t testing.TB, want, got *Letter) {
	t.Helper()
	require.True(t, bytes.Equal(want.Data, got.Data), "the payload differs")
	a, b := *want, *got
	a.Data, b.Data, b.ID, b.DeadAt = nil, nil, "", time.Time{}
	require.Equal(t, a, b)
}

func TestALetterSurvivesWhole(t *testing.T) {
	t.Parallel()
	r := start(t, func(c *jetstream.StreamConfig) { c.AllowRollup = true })
	steering := nats.Header{
		"Nats-Rollup": {"all"}, "Nats-Msg-Id": {"same"}, "Nats-Expected-Stream": {"ORDERS"}, "Nats-TTL": {"1s"},
		"Status": {"409"}, labelHeader: {"{}"}, "lower-case": {"one", "", "three"},
	}
	changes := map[string]func(*Letter){
		"empty":            func(l *Letter) { l.Data, l.Header, l.Error, l.Class, l.Classes = nil, nil, "", "", nil },
		"server's headers": func(l *Letter) { l.Header, l.Error = steering, "Nats-Rollup: all\r\nNats-Msg-Id: same" },
		"the same again":   func(l *Letter) { l.Header = steering },
		"not UTF-8": func(l *Letter) {
			l.Subject, l.Key, l.Error, l.Header = "orders.\xff", "\xfe\x00", "bad \xc3", nats.Header{"X-\xff": {"\x80\x01"}}
		},
		"long texts": func(l *Letter) {
			l.Subject, l.Key, l.Error = strings.Repeat("é.", 1000)+"x", strings.Repeat("\x01", 60_000), strings.Repeat("<", 9000)
		},
		"odd names": func(l *Letter) { l.Group, l.Class, l.Classes = "a.b *>é", "x+y.z", []string{"x+y.z", ">"} },
		"max_payload": func(l *Letter) {
			l.Data, l.Header = random(int(r.conn.MaxPayload())), nats.Header{"Big": {string(random(64 << 10))}}
		},
	}
	n := 0
	for name, change := range changes {
		n++
		l := letter("orders", n)
		change(l)
		r.put(l)
		got, err := r.Get(t.Context(), r.newestID())
		require.NoError(t, err, name)
		requireSame(t, l, got)
		assert.WithinDuration(t, time.Now(), got.DeadAt, patience)
	}
	assert.Len(t, r.left(), len(changes))
}

func TestEverySizeFitsASmallMaxPayload(t *testing.T) {
	t.Parallel()
	r := join(t, natstest.StartWith(t, "max_payload: 1024"))
	for size := 0; size <= 2048; size += 61 {
		l := letter("orders", size)
		l.MessageID, l.Data, l.Error = strings.Repeat("m", 40), random(size), strings.Repeat("\x01", size)
		r.put(l)
		got, err := r.Get(t.Context(), r.newestID())
		require.NoError(t, err)
		requireSame(t, l, got)
	}
}

func TestOneFailureIsOneLetter(t *testing.T) {
	t.Parallel()
	r := start(t)
	l := large("orders", 1)
	r.put(l, l, l)
	assert.EqualValues(t, 2, r.state().Msgs, "one letter and its part")

	l.Replays++
	r.put(l)
	assert.Len(t, r.left(), 2, "a second failure is a second letter")

	_, err := r.Purge(t.Context(), Filter{Group: "orders"}, oncall)
	require.NoError(t, err)
	r.put(l)
	assert.Len(t, r.left(), 1, "the server's memory of an ID does not stand in for a letter")
}

func TestAFullStreamRefusesAndKeepsNoParts(t *testing.T) {
	t.Parallel()
	for name, limit := range map[string]func(*jetstream.StreamConfig){
		"a part":     func(c *jetstream.StreamConfig) { c.MaxMsgs, c.MaxMsgSize = 2, 20_000 },
		"the letter": func(c *jetstream.StreamConfig) { c.MaxBytes = 2*maxInline + 800 },
	} {
		r := start(t, limit)
		r.put(letter("orders", 1))
		for range 3 {
			require.ErrorIs(t, r.Put(t.Context(), large("orders", 2)), ErrFull, name)
		}
		assert.EqualValues(t, 1, r.state().Msgs, name)
	}
}

func TestPutDoesNotTrustAnotherStream(t *testing.T) {
	t.Parallel()
	r := start(t)
	r.put(letter("orders", 1))
	require.NoError(t, r.js.DeleteStream(t.Context(), "dead"))
	_, err := r.js.CreateStream(t.Context(), jetstream.StreamConfig{
		Name: "other", Subjects: []string{prefix + ".>"}, Retention: jetstream.InterestPolicy,
	})
	require.NoError(t, err)
	require.Error(t, r.Put(t.Context(), letter("orders", 2)))

	require.NoError(t, r.js.DeleteStream(t.Context(), "other"))
	impostor, err := r.conn.Subscribe(prefix+".>", func(m *nats.Msg) { _ = m.Respond([]byte(`{"stream":"other","seq":1}`)) })
	require.NoError(t, err)
	_, err = r.publish(t.Context(), "dead", &nats.Msg{Subject: r.layout.part("orders")})
	require.ErrorContains(t, err, `stream "other" answered`)

	require.NoError(t, impostor.Unsubscribe())
	r.put(letter("orders", 2))
	assert.Equal(t, []string{"orders-2"}, r.left(), "the stream is made anew")
}

func TestPutSaysWhenItIsDenied(t *testing.T) {
	t.Parallel()
	r := join(t, natstest.StartWith(t, `
		no_auth_user: weir
		authorization { users = [{user: weir, password: weir, permissions: {publish: {deny: ["$WEIR.>"]}}}] }`))
	require.Eventually(t, func() bool {
		ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
		defer cancel()
		return strings.Contains(fmt.Sprint(r.Put(ctx, letter("orders", 1))), "allow this NATS user to publish to $WEIR.shop.>")
	}, patience, time.Millisecond)
}

func TestSubjectsStayFewWhateverTheErrors(t *testing.T) {
	t.Parallel()
	server := natstest.Start(t)
	for i, r := range []*replica{join(t, server), join(t, server)} {
		r.fill(100, func(n int) *Letter {
			l := letter("orders", 100*i+n)
			l.Error = fmt.Sprintf("no customer %c%c%c", 'a'+i, 'a'+n/26, 'a'+n%26)
			return l
		})
		assert.EqualValues(t, maxPatterns+1, r.state().NumSubjects)
		sum, err := r.Summary(t.Context(), Filter{})
		require.NoError(t, err)
		assert.Equal(t, Tally{otherErrors, uint64(100*(i+1) - maxPatterns)}, sum.Errors[0])
	}
}

func TestPatternOf(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]string{
		"":                              noError,
		"order 1234 has no item SKU-9x": "order # has no item SKU-#",
		`Post "http://a/b": dial tcp 127.0.0.1:9000: refused`: `Post "…": dial tcp #:#: refused`,
		"no user 123e4567-e89b-abcd-a456-426614174000.":       "no user #.",
		"panic: nil map\ngoroutine 7":                         "panic: nil map",
		strings.Repeat("é", 500):                              strings.Repeat("é", 60) + "…",
	} {
		assert.Equal(t, want, patternOf(text))
	}
}

func TestSweepRemovesOnlyOldOrphans(t *testing.T) {
	t.Parallel()
	r := start(t)
	r.put(large("orders", 1), letter("orders", 2))
	for _, group := range []string{"orders", "orders", "a.b"} {
		_, err := r.js.Publish(t.Context(), r.layout.part(group), []byte("left by a process that died"))
		require.NoError(t, err)
	}
	r.put(large("orders", 3))

	require.NoError(t, r.sweep(t.Context(), orphanAge))
	assert.EqualValues(t, 8, r.state().Msgs)
	require.NoError(t, r.sweep(t.Context(), 0))
	assert.EqualValues(t, 5, r.state().Msgs)
	assert.NoError(t, r.Export(t.Context(), Filter{}, func(*Letter) error { return nil }))
}
