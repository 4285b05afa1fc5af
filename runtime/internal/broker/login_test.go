package broker_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nkeys"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/runtime/internal/config"
	"github.com/weir/weir/runtime/internal/natstest"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func writeFile(t *testing.T, path string, contents []byte) string {
	t.Helper()
	require.NoError(t, os.WriteFile(path, contents, 0o600))
	return path
}

// requireRotation starts with a login that the server refuses, and sees the one that rotate supplies get in.
func requireRotation(t *testing.T, server *natstest.Server, login config.NATS, refusal string, rotate func(*config.NATS)) {
	t.Helper()
	plan := newPlan()
	plan.NATS = login
	plan.NATS.URLs = []string{server.URL()}
	b, _ := open(t, plan)
	awaitDisconnected(t, b, refusal)
	// Left to itself, the client gives up after the same refusal twice.
	require.Eventually(t, func() bool { return b.Control.Stats().Reconnects > 2 }, patience, tick)

	rotated := *plan
	rotate(&rotated.NATS)
	b.Update(&rotated)
	awaitConnected(t, b)
	_, err := b.JS.AccountInfo(t.Context())
	require.NoError(t, err)
}

func TestTokenLogin(t *testing.T) {
	t.Parallel()
	requireRotation(t, natstest.StartWith(t, "authorization {token: new}"), config.NATS{Token: "old"}, "authorization",
		func(login *config.NATS) { login.Token = "new" })
}

func TestPasswordLogin(t *testing.T) {
	t.Parallel()
	requireRotation(t, natstest.StartWith(t, "authorization {user: weir, password: new}"), config.NATS{User: "weir", Password: "old"}, "authorization",
		func(login *config.NATS) { login.Password = "new" })
}

func TestNKeyLogin(t *testing.T) {
	t.Parallel()
	retired, current := must(nkeys.CreateUser()), must(nkeys.CreateUser())
	server := natstest.StartWith(t, fmt.Sprintf("authorization {users: [{nkey: %s}]}", must(current.PublicKey())))
	path := writeFile(t, filepath.Join(t.TempDir(), "user.nk"), must(retired.Seed()))
	requireRotation(t, server, config.NATS{NKey: path}, "authorization",
		func(*config.NATS) { writeFile(t, path, append(must(current.Seed()), "\r\n"...)) })
}

func TestCredentialsLogin(t *testing.T) {
	t.Parallel()
	operator, system, account := must(nkeys.CreateOperator()), must(nkeys.CreateAccount()), must(nkeys.CreateAccount())
	systemClaims, accountClaims := jwt.NewAccountClaims(must(system.PublicKey())), jwt.NewAccountClaims(must(account.PublicKey()))
	accountClaims.Limits.DiskStorage = -1
	server := natstest.StartWith(t, fmt.Sprintf("operator: %q\nsystem_account: %s\nresolver: MEMORY\nresolver_preload: {%[2]s: %q, %s: %q}",
		must(jwt.NewOperatorClaims(must(operator.PublicKey())).Encode(operator)),
		systemClaims.Subject, must(systemClaims.Encode(operator)),
		accountClaims.Subject, must(accountClaims.Encode(operator))))
	credentials := func(expires time.Time) []byte {
		user := must(nkeys.CreateUser())
		claims := jwt.NewUserClaims(must(user.PublicKey()))
		claims.Expires = expires.Unix()
		return must(jwt.FormatUserConfig(must(claims.Encode(account)), must(user.Seed())))
	}

	path := writeFile(t, filepath.Join(t.TempDir(), "user.creds"), credentials(time.Now().Add(-time.Hour)))
	requireRotation(t, server, config.NATS{Credentials: path}, "auth",
		func(*config.NATS) { writeFile(t, path, credentials(time.Now().Add(time.Hour))) })
}

// writeCertificate writes a key and a self-signed certificate that is its own CA, good for either end on loopback.
func writeCertificate(t *testing.T, files config.TLS) {
	t.Helper()
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template := &x509.Certificate{
		NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, IsCA: true, BasicConstraintsValid: true,
	}
	template.Subject.CommonName = "test"
	cert := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))})
	writeFile(t, files.CA, cert)
	writeFile(t, files.Cert, cert)
	writeFile(t, files.Key, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(key))}))
}

func newCertificate(t *testing.T) config.TLS {
	t.Helper()
	dir := t.TempDir()
	files := config.TLS{CA: filepath.Join(dir, "ca.pem"), Cert: filepath.Join(dir, "cert.pem"), Key: filepath.Join(dir, "key.pem")}
	writeCertificate(t, files)
	return files
}

func TestMutualTLSLogin(t *testing.T) {
	t.Parallel()
	trusted, client := newCertificate(t), newCertificate(t)
	server := natstest.StartWith(t, fmt.Sprintf("tls {ca_file: %q, cert_file: %q, key_file: %q, verify: true}", trusted.CA, trusted.Cert, trusted.Key))
	requireRotation(t, server, config.NATS{TLS: &client}, "certificate", func(*config.NATS) {
		writeFile(t, client.CA, must(os.ReadFile(trusted.CA)))
		writeFile(t, client.Cert, must(os.ReadFile(trusted.Cert)))
		writeFile(t, client.Key, must(os.ReadFile(trusted.Key)))
	})
}

func TestTLSIsNeverDropped(t *testing.T) {
	t.Parallel()
	plan := newPlan(natstest.Start(t).URL())
	plan.NATS.TLS = &config.TLS{}
	b, _ := open(t, plan)
	awaitDisconnected(t, b, "secure connection")
}

func TestABadFileFailsOpen(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	missing := filepath.Join(dir, "missing")
	junk := writeFile(t, filepath.Join(dir, "junk"), []byte("s3cret"))
	seed := writeFile(t, filepath.Join(dir, "seed"), must(must(nkeys.CreateUser()).Seed()))
	for _, tc := range []struct {
		login     config.NATS
		key, text string
	}{
		{config.NATS{Credentials: missing}, "nats.credentials", missing},
		{config.NATS{Credentials: junk}, "nats.credentials", "no user seed"},
		{config.NATS{Credentials: seed}, "nats.credentials", "no user JWT"},
		{config.NATS{NKey: missing}, "nats.nkey", missing},
		{config.NATS{NKey: junk}, "nats.nkey", "no user seed"},
		{config.NATS{TLS: &config.TLS{CA: missing}}, "nats.tls.ca", missing},
		{config.NATS{TLS: &config.TLS{CA: junk}}, "nats.tls.ca", junk},
		{config.NATS{TLS: &config.TLS{Cert: junk, Key: junk}}, "nats.tls.cert", "PEM"},
	} {
		plan := newPlan()
		plan.NATS = tc.login
		plan.NATS.URLs = []string{"nats://" + natstest.FreeAddr(t)}
		text := openError(t, plan).Error()
		assert.Contains(t, text, tc.key)
		assert.Contains(t, text, tc.text)
		assert.NotContains(t, text, "s3cret")
	}
}
