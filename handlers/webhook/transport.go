package webhook

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"time"

	"github.com/weir/weir/handlers"
)

// Network is the class of a request that got no complete response.
var Network = handlers.NewClass("network")

var errHungUp = errors.New("the server closed the connection before its response was complete")

// spareConnections are kept open, beyond one for each worker, for when messages go to many hosts.
const spareConnections = 256

func newTransport(o Options, chosenHost bool, concurrency int) (*http.Transport, error) {
	tlsConfig, err := o.TLS.load()
	if err != nil {
		return nil, err
	}
	dialer := &net.Dialer{Timeout: 10 * time.Second}
	t := &http.Transport{
		Proxy:                  http.ProxyFromEnvironment,
		DialContext:            dialer.DialContext,
		TLSClientConfig:        tlsConfig,
		TLSHandshakeTimeout:    10 * time.Second,
		ForceAttemptHTTP2:      true,
		HTTP2:                  &http.HTTP2Config{SendPingTimeout: 15 * time.Second}, // or every call waits on one dead connection
		MaxIdleConnsPerHost:    concurrency,
		MaxIdleConns:           concurrency + spareConnections,
		IdleConnTimeout:        90 * time.Second,
		MaxResponseHeaderBytes: 256 << 10,
		DisableCompression:     true,
	}
	if chosenHost && !o.AllowPrivate {
		dialer.Control = guard(o.AllowNetworks).control
		t.Proxy = nil // a proxy would resolve the host again, where the guard cannot see
	}
	return t, nil
}

func (t *TLS) load() (*tls.Config, error) {
	if t == nil {
		return nil, nil
	}
	config := &tls.Config{ServerName: t.ServerName, InsecureSkipVerify: t.InsecureSkipVerify}
	if t.CA != "" {
		pem, err := os.ReadFile(t.CA)
		if err != nil {
			return nil, fmt.Errorf("read tls.ca: %w", err)
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("read tls.ca: %s holds no PEM certificate", t.CA)
		}
	}
	if t.Cert != "" {
		config.GetClientCertificate = t.clientCertificate
		if _, err := t.clientCertificate(nil); err != nil {
			return nil, err
		}
	}
	return config, nil
}

func (t *TLS) clientCertificate(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
	cert, err := tls.LoadX509KeyPair(t.Cert, t.Key)
	if err != nil {
		return nil, Network.Wrap(fmt.Errorf("read tls.cert and tls.key: %w", err))
	}
	return &cert, nil
}

func newRequest(ctx context.Context, method string, c *call) *http.Request {
	req := (&http.Request{Method: method, URL: c.url, Header: c.header}).WithContext(ctx)
	if host := c.header["Host"]; host != nil {
		req.Host = host[0]
	}
	if user := c.url.User; user != nil && c.header["Authorization"] == nil {
		password, _ := user.Password()
		req.SetBasicAuth(user.Username(), password)
	}
	if body := c.body; len(body) > 0 {
		req.Body, req.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))

		// net/http sends a request again when a kept-alive connection turns out to be closed. Once covers that race;
		// left alone, it would repeat a request that kills its connection on every connection in the pool.
		resent := false
		req.GetBody = func() (io.ReadCloser, error) {
			if resent {
				return nil, Network.Wrap(errHungUp)
			}
			resent = true
			return io.NopCloser(bytes.NewReader(body)), nil
		}
	}
	return req
}

// transportError classifies a failure to send or receive. It keeps only the text of errors that are known
// to be about the connection, because net/http's others quote what the server sent.
func transportError(ctx context.Context, err error) error {
	var (
		connection  net.Error
		certificate *tls.CertificateVerificationError
		record      tls.RecordHeaderError
	)
	switch {
	case errors.Is(err, PrivateAddress), errors.Is(err, Network):
		return err
	case ctx.Err() != nil:
		return ctx.Err()
	case errors.As(err, &connection):
		return Network.Wrap(connection)
	case errors.As(err, &certificate), errors.As(err, &record):
		return Network.Wrap(err)
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return Network.Wrap(errHungUp)
	}
	return Network.Wrap(errors.New("the connection broke, or the response was not valid HTTP"))
}
