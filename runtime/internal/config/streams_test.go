package config

import (
	"fmt"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/runtime/internal/natstest"
)

func TestStreamSubjectsAreRefusedAsTheServerWould(t *testing.T) {
	t.Parallel()
	_, js := natstest.Start(t, func(*server.Options) {}).Connect(t) // in process, as 2.10 refuses fewer
	for i, subject := range []string{"orders.>", "$KV.weir_shop.>", "$WEIR.shop.>"} {
		_, err := js.CreateStream(t.Context(), jetstream.StreamConfig{Name: fmt.Sprint("S", i), Subjects: []string{subject}})
		require.NoError(t, err)
	}
	for _, subject := range []string{
		"orders", "orders.*", "jobs.>", ">", "*", "*.eu", "$JS.API.>", "$JS.EVENT.>", "$JSC.x", "$NRG.>", "$SYS.>", "$SYS.ACCOUNT.x",
		"$KV.>", "$KV.other.>", "$WEIR.>", "$WEIR.other.>",
	} {
		_, refused := js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "NEW", Subjects: []string{subject}})
		if refused == nil {
			require.NoError(t, js.DeleteStream(t.Context(), "NEW"))
		}
		_, err := parse("weir.yaml", fmt.Sprintf(`{name: shop, groups: {g: {stream: NEW, handler: drop}},
  streams: {ORDERS: {subjects: [orders.>]}, NEW: {subjects: [%q]}}}`, subject))
		assert.Equal(t, refused != nil, err != nil, "%s: the server says %v, and the check %v", subject, refused, err)
	}
}
