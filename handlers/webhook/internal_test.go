package webhook

import (
	"net/http"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/handlers"
)

// The values are those that the Standard Webhooks project tests its own libraries with.
func TestSignatureMatchesThePublishedValue(t *testing.T) {
	s := newSigner(&Sign{Secret: []handlers.Secret{"whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw"}}, new(problems))
	c := &call{target: target{header: http.Header{}}, id: "msg_p5jXN8AQM9LWM0D4loKWxJek", body: []byte(`{"test": 2432232314}`)}
	require.NoError(t, s.sign(c, time.Unix(1614265330, 0)))
	assert.Equal(t, http.Header{
		"Webhook-Id":        {"msg_p5jXN8AQM9LWM0D4loKWxJek"},
		"Webhook-Timestamp": {"1614265330"},
		"Webhook-Signature": {"v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE="},
	}, c.header)
}

// Nothing is dialled here: the addresses only pass through the guard's function.
func TestGuard(t *testing.T) {
	g := guard{netip.MustParsePrefix("10.1.0.0/16")}
	for addr := range strings.FieldsSeq(`
		127.0.0.1 127.9.9.9 0.0.0.0 0.1.2.3 10.0.0.1 172.16.0.1 192.168.0.1 169.254.0.1 100.64.0.1 224.0.0.1 255.255.255.255
		:: ::1 fe80::1%eth0 fc00::1 fec0::1 ff02::1 ::ffff:10.0.0.1 ::10.0.0.1 64:ff9b::a00:1 64:ff9b:1::1 2002:a00:1:: 2001::1`) {
		assert.False(t, g.allows(netip.MustParseAddr(addr)), addr)
	}
	for addr := range strings.FieldsSeq(`10.1.2.3 ::ffff:10.1.2.3 11.0.0.1 172.32.0.1 ::ffff:11.0.0.1 64:ff9b::b00:1 2600::1`) {
		assert.True(t, g.allows(netip.MustParseAddr(addr)), addr)
	}
	assert.ErrorIs(t, g.control("tcp", "not an address", nil), PrivateAddress)
}

func TestAGuardedRequestTakesNoProxy(t *testing.T) {
	proxied := func(o Options, chosenHost bool) bool {
		transport, err := newTransport(o, chosenHost, 1)
		require.NoError(t, err)
		return transport.Proxy != nil
	}
	assert.False(t, proxied(Options{}, true))
	assert.True(t, proxied(Options{}, false))
	assert.True(t, proxied(Options{AllowPrivate: true}, true))
}
