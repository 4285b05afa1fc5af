package examples_test

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func secretOf(tenant string) []byte {
	sum := sha256.Sum256([]byte(tenant))
	return sum[:]
}

// signature is what a receiver computes, by the Standard Webhooks specification.
func signature(tenant string, h http.Header, body []byte) string {
	mac := hmac.New(sha256.New, secretOf(tenant))
	fmt.Fprintf(mac, "%s.%s.%s", h.Get("webhook-id"), h.Get("webhook-timestamp"), body)
	return "v1," + base64.StdEncoding.EncodeToString(mac.Sum(nil))
}

func TestADeadTenantDelaysNoOther(t *testing.T) {
	t.Parallel()
	const tenants, stuck, failing = 2000, 200, 20
	var (
		hanging, delivered atomic.Int64
		recovered          atomic.Bool
		hang               = make(chan struct{})
	)
	endpoints := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		tenant := r.URL.Path[1:]
		body, _ := io.ReadAll(r.Body)
		assert.Equal(t, signature(tenant, r.Header, body), r.Header.Get("webhook-signature"))
		assert.Regexp(t, `^\{"type": "paid", "timestamp": "[^"]+", "data": \{"invoice": ?42\}\}$`, string(body))
		switch {
		case tenant == "hung":
			hanging.Add(1)
			<-hang
		case tenant == "down" && !recovered.Load():
			w.WriteHeader(http.StatusBadGateway)
		case tenant == "gone":
			w.WriteHeader(http.StatusGone)
		default:
			delivered.Add(1)
		}
	}))
	t.Cleanup(endpoints.Close)

	secrets := t.TempDir()
	r := runExample(t, "webhooks", "secrets/", secrets+"/", "# allow_networks", "allow_networks",
		"timeout: 15s", "timeout: 1h", "[5s, 5m, 30m, 2h]", "[200ms]", "delay: 5s", "delay: 200ms",
		"pause_duration: 1m", "pause_duration: 200ms", "max_pause_duration: 1h", "max_pause_duration: 1s")
	t.Cleanup(func() { close(hang) })
	send := func(tenant string, events int) {
		secret := "whsec_" + base64.StdEncoding.EncodeToString(secretOf(tenant))
		require.NoError(t, os.WriteFile(filepath.Join(secrets, tenant), []byte(secret), 0o600))
		for range events {
			r.publish("events."+tenant+".paid", `{"invoice": 42}`, nats.Header{"Callback-Url": {endpoints.URL + "/" + tenant}})
		}
	}

	send("hung", stuck)
	send("down", failing)
	send("gone", 1)
	for i := range tenants {
		send("t"+strconv.Itoa(i), 1)
	}
	r.awaitBacklog("EVENTS", "deliveries", stuck+failing)
	assert.EqualValues(t, tenants, delivered.Load())
	assert.EqualValues(t, 4, hanging.Load(), "workers that the hung tenant holds")
	eventually(t, func(t *assert.CollectT) {
		assert.Equal(t, []entry{{Key: "tenants:down", State: "open"}}, r.list(t, "circuits?state=open"))
	})

	recovered.Store(true)
	r.awaitBacklog("EVENTS", "deliveries", stuck)
	assert.EqualValues(t, tenants+failing, delivered.Load())
	assert.Empty(t, r.list(t, "dead-letters?group=deliveries"))
}
