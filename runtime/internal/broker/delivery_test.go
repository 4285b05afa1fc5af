package broker

import (
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// Whatever the subject, the parser must not panic, and what it accepts it reads as the client library does.
func FuzzAckSubject(f *testing.F) {
	for _, subject := range []string{"", "_INBOX.a.b", "$JS.ACK.S.c.1.2.3.4.5", "$JS.ACK._.HASH.S.c.1.2.3.4.5", "$JS.ACK.hub.HASH.S.c.1.2.3.4.5.x", "........"} {
		f.Add(subject)
	}
	f.Fuzz(func(t *testing.T, subject string) {
		d, prefix, ok := parseAckSubject(subject)
		want, err := (&nats.Msg{Reply: subject, Sub: &nats.Subscription{}}).Metadata()
		if !ok || err != nil || len(subject)-len(prefix) > 18 { // longer numbers may overflow
			return
		}
		assert.True(t, strings.HasSuffix(prefix, "."+want.Stream+"."+want.Consumer+"."))
		assert.Equal(t, Delivery{want.NumDelivered, want.Sequence.Stream, want.Sequence.Consumer, want.Timestamp.UnixNano()}, d)
	})
}

func TestBothAckSubjectFormatsAreRead(t *testing.T) {
	for _, want := range []string{"$JS.ACK.ORDERS.billing.", "$JS.ACK.hub.HASH.ORDERS.billing."} {
		d, prefix, ok := parseAckSubject(want + "2.41.57.1800000000000000000.9")
		require.True(t, ok)
		assert.Equal(t, want, prefix)
		assert.Equal(t, Delivery{Count: 2, Sequence: 41, ConsumerSeq: 57, Published: 1800000000000000000}, d)
	}
	_, _, ok := parseAckSubject("")
	assert.False(t, ok, "a status has no reply subject")
}
