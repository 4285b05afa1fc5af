package cli_test

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/runtime/internal/weirtest"
)

func TestATokenIsSentAndNeverShown(t *testing.T) {
	t.Parallel()
	w := weirtest.New(t)
	w.Admin = ", tokens: [{name: oncall, role: operator, token: operator-s3cret}, {name: guest, role: viewer, token: viewer-s3cret}]"
	w.Group()
	r := w.Start()
	viewer := shellAt(t, r.Addr).with("WEIR_TOKEN=viewer-s3cret\n")

	for said, run := range map[string]result{
		"not signed in":           shellAt(t, r.Addr).exits(4, "status"),
		"in WEIR_TOKEN":           viewer.exits(4, "status", "--token", "wrong-s3cret"),
		"control character":       viewer.exits(2, "status", "--token", "wrong\x01s3cret"),
		"needs the operator role": viewer.exits(4, "pause", "g"),
		"$WEIR_TOKEN":             viewer.exits(0, "dlq", "purge", "--token", "operator-s3cret", "--help"),
		"idle":                    viewer.exits(0, "status"),
		`"who":"oncall"`:          viewer.with("WEIR_ADDR=ftp://unused").exits(0, "pause", "g", "--json", "--addr", r.Addr, "--token", "operator-s3cret"),
	} {
		assert.Contains(t, run.out+run.err, said)
		assert.NotContains(t, run.out+run.err, "s3cret")
	}
}

// selfSign writes a new certificate for 127.0.0.1, and its key, to one file.
func selfSign(t *testing.T, file string) {
	public, private, err := ed25519.GenerateKey(nil)
	require.NoError(t, err)
	template := &x509.Certificate{IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, NotAfter: time.Now().Add(time.Hour)}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	require.NoError(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	require.NoError(t, err)
	text := append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...)
	require.NoError(t, os.WriteFile(file, text, 0o600))
}

func TestTLSFollowsItsFiles(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	served, old := filepath.Join(dir, "served.pem"), filepath.Join(dir, "old.pem")
	selfSign(t, served)
	w := weirtest.New(t)
	w.Admin = fmt.Sprintf(", tls: {cert: %q, key: %[1]q}", served)
	w.Group()
	r := w.Launch()
	sh := shellAt(t, r.Addr)

	assert.Contains(t, sh.ok("fleet", "--ca", served), "answered this")
	assert.Contains(t, sh.exits(5, "fleet").err, "uses TLS")
	assert.Contains(t, sh.exits(5, "fleet", "--addr", "https://"+r.Addr).err, "--ca names the authority")

	require.NoError(t, os.Rename(served, old))
	w.Eventually(func(t *assert.CollectT) {
		assert.NoError(t, sh.with("WEIR_CA="+old).command("fleet").Run())
		assert.Contains(t, r.Log(), "the last good certificate still serves")
	})
	selfSign(t, served)
	w.Await("the new certificate serves", func() bool { return sh.command("fleet", "--ca", served).Run() == nil })
	sh.exits(5, "fleet", "--ca", old)
}
