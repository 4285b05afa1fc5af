package admin

import (
	"crypto/tls"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/weir/weir/runtime/internal/config"
)

const rereadCertificate = time.Second

// A certificate follows the TLS files. While they are unreadable or half rotated, the last good pair serves.
type certificate struct {
	files func() *config.ServerTLS
	log   *slog.Logger

	mu     sync.Mutex
	pair   *tls.Certificate
	readAt time.Time
}

func (c *certificate) get(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Since(c.readAt) < rereadCertificate {
		return c.pair, nil
	}
	pair, err := LoadCertificate(c.files())
	switch {
	case err == nil:
		c.pair = pair
	case c.pair == nil:
		return nil, err
	default:
		c.log.Warn("admin.tls cannot be loaded; the last good certificate still serves", "error", err)
	}
	c.readAt = time.Now()
	return c.pair, nil
}

// LoadCertificate reads the pair that files name.
func LoadCertificate(files *config.ServerTLS) (*tls.Certificate, error) {
	pair, err := tls.LoadX509KeyPair(files.Cert, files.Key)
	if err != nil {
		return nil, fmt.Errorf("load admin.tls: %w", err)
	}
	return &pair, nil
}
