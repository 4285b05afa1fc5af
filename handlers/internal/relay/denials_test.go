package relay_test

import (
	"fmt"
	"sync"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/weir/weir/handlers"
	"github.com/weir/weir/handlers/internal/relaytest"
	_ "github.com/weir/weir/handlers/publish"
	_ "github.com/weir/weir/handlers/request"
	"github.com/weir/weir/runtime/handlertest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func start(t *testing.T) *relaytest.Server {
	t.Parallel()
	s := relaytest.Start("out.denied.>")
	t.Cleanup(s.Close)
	s.Stream("TEST", "jobs.>")
	s.Stream("OUT", "out.>")
	return s
}

func TestADeniedSubjectIsNamedWithoutATimeout(t *testing.T) {
	for _, handler := range []string{"publish", "request"} {
		t.Run(handler, func(t *testing.T) {
			s := start(t)
			s.Conn.SetErrorHandler(nil)
			got := handlertest.New(t, handler, `subject: out.denied.a`, handlertest.WithNATS(s.Conn)).Send(handlers.Message{})
			assert.Equal(t, []string{"fatal"}, got.Classes)
			assert.Regexp(t, "out.denied.a: .*may not publish.*weir permissions", got.Err)

			h := handlertest.New(t, handler, `subject: out.{{ subject }}`, handlertest.WithNATS(s.Conn))
			var sends sync.WaitGroup
			for i := range 16 {
				sends.Go(func() {
					subject := fmt.Sprintf(`denied.é"%d`, i)
					got := h.Send(handlers.Message{Subject: subject})
					assert.Equal(t, []string{"error"}, got.Classes)
					assert.ErrorContains(t, got.Err, subject+": the NATS user may not")
				})
				sends.Go(func() { assert.NoError(t, h.Send(handlers.Message{Subject: "denied"}).Err) })
			}
			sends.Wait()
		})
	}
}

func TestDenialsReachTheConnectionsOwnerAcrossReloads(t *testing.T) {
	s, told := start(t), make(chan error, 8)
	s.Conn.SetErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { told <- err })
	open := func() *handlertest.Harness {
		return handlertest.New(t, "publish", `subject: out.denied.a`, handlertest.WithNATS(s.Conn))
	}
	check := func(h *handlertest.Harness) {
		require.Equal(t, []string{"fatal"}, h.Send(handlers.Message{}).Classes)
		assert.ErrorIs(t, <-told, nats.ErrPermissionViolation)
	}

	old, current := open(), open()
	require.NoError(t, old.Close())
	check(current)
	require.NoError(t, current.Close())
	require.NoError(t, s.Conn.Publish("out.denied.b", nil))
	assert.ErrorContains(t, <-told, "out.denied.b")
	check(open())
}
