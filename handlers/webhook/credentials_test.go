package webhook_test

import (
	"crypto/hmac"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/handlers"
	"github.com/weir/weir/runtime/handlertest"
)

func TestEachTenantIsSignedWithItsCurrentSecrets(t *testing.T) {
	t.Parallel()
	s, dir := serve(t, nil), t.TempDir()
	h := s.handler(t, `{url: SERVICE, sign: {secret_file: "`+dir+`/{{ subject }}"}}`, "")
	m := handlers.Message{Subject: "acme", Data: []byte("hello")}
	assert.Equal(t, "retry (no_secret) in 1s", h.Send(m).String())
	assert.Empty(t, s.take(), "nothing goes unsigned")

	require.NoError(t, os.WriteFile(filepath.Join(dir, "acme"), []byte("whsec_bmV3\r\nb2xk\n"), 0o600))
	require.NoError(t, h.Send(m).Err)
	got := s.take()[0].Header
	signature := func(key string) string {
		mac := hmac.New(sha256.New, []byte(key))
		fmt.Fprintf(mac, "%s.%s.hello", got.Get("Webhook-Id"), got.Get("Webhook-Timestamp"))
		return "v1," + base64.StdEncoding.EncodeToString(mac.Sum(nil))
	}
	assert.Equal(t, signature("new")+" "+signature("old"), got.Get("Webhook-Signature"))
}

func TestTLS(t *testing.T) {
	t.Parallel()
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { assert.Equal(t, 2, r.ProtoMajor) }))
	server.TLS, server.EnableHTTP2 = &tls.Config{ClientAuth: tls.RequireAnyClientCert}, true
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)

	key, err := x509.MarshalPKCS8PrivateKey(server.TLS.Certificates[0].PrivateKey)
	require.NoError(t, err)
	file := filepath.Join(t.TempDir(), "both.pem")
	require.NoError(t, os.WriteFile(file, append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...), 0o600))

	send := func(settings string) handlertest.Result {
		return handlertest.New(t, "webhook", fmt.Sprintf("url: %s\ntls: {%s}", server.URL, settings)).Send(payload("{}"))
	}
	client := fmt.Sprintf("cert: %s, key: %[1]s", file)
	assert.NoError(t, send(client+", ca: "+file).Err)
	assert.NoError(t, send(client+", insecure_skip_verify: true").Err)
	assert.ErrorContains(t, send(client).Err, "unknown authority")
	assert.ErrorContains(t, send(client+", server_name: other.test, ca: "+file).Err, "other.test")
	assert.Equal(t, []string{"network"}, send("ca: "+file).Classes)

	_, err = handlertest.Open(t.Context(), "webhook", fmt.Sprintf("url: %s\ntls: {ca: %s.absent}", server.URL, file))
	assert.ErrorContains(t, err, "both.pem.absent")
}
