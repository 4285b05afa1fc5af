// Package admin is the HTTP listener for the API, the Deck, metrics and health checks.
package admin

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/weir/weir/runtime/internal/config"
	"github.com/weir/weir/runtime/internal/ops"
)

const (
	headerTimeout = 5 * time.Second
	readTimeout   = 30 * time.Second
	writeTimeout  = 30 * time.Second
	idleTimeout   = 2 * time.Minute
	stopTimeout   = time.Second
	maxHeader     = 64 << 10
)

// Options are what a Server serves.
type Options struct {
	Config  func() config.Admin // tokens and TLS files are read anew as they are needed
	Ops     *ops.Ops
	Metrics http.Handler
	Ready   func() (ok bool, why string)
	Reload  func(context.Context) (changed []string, err error)
	Running func() (revision, reloadError string)
	Deck    http.Handler // static files, served without a token; may be nil
	Log     *slog.Logger
}

// Server is a bound admin listener.
type Server struct {
	opts     Options
	listener net.Listener
	scheme   string
	loopback bool

	running context.Context // Run's, for work that must outlive its request
	serving sync.RWMutex    // read-held by each request, so that Run can wait for them
}

// Listen binds the address, so that a taken port or a bad certificate fails the start. Nothing is answered until Run.
func Listen(opts Options) (*Server, error) {
	cfg := opts.Config()
	s := &Server{opts: opts, scheme: "http"}
	cert := &certificate{files: func() *config.ServerTLS { return opts.Config().TLS }, log: opts.Log}
	if cfg.TLS != nil {
		if _, err := cert.get(nil); err != nil {
			return nil, err
		}
	}
	var err error
	if s.listener, err = net.Listen("tcp", cfg.Listen); err != nil {
		return nil, fmt.Errorf("open admin.listen: %w", err)
	}
	s.loopback = s.listener.Addr().(*net.TCPAddr).IP.IsLoopback()
	if cfg.TLS != nil {
		s.scheme, s.listener = "https", tls.NewListener(s.listener, &tls.Config{GetCertificate: cert.get})
	}
	if !s.loopback && len(cfg.Tokens) == 0 {
		opts.Log.Warn(closedToAll, "listen", cfg.Listen)
	}
	return s, nil
}

// Addr is the bound host and port.
func (s *Server) Addr() string { return s.listener.Addr().String() }

// URL is the address of the Deck.
func (s *Server) URL() string { return s.scheme + "://" + s.Addr() }

// Close frees the port of a Server that was never run. After Run it does nothing.
func (s *Server) Close() { _ = s.listener.Close() }

// Run serves until ctx ends, which cancels the requests under way, and returns when they have ended. Call it once.
func (s *Server) Run(ctx context.Context) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	s.running = ctx
	routes := s.handler()
	server := &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			s.serving.RLock()
			defer s.serving.RUnlock()
			routes.ServeHTTP(w, r)
		}),
		BaseContext:       func(net.Listener) context.Context { return ctx },
		ReadHeaderTimeout: headerTimeout, ReadTimeout: readTimeout, WriteTimeout: writeTimeout, IdleTimeout: idleTimeout,
		MaxHeaderBytes: maxHeader,
		ErrorLog:       slog.NewLogLogger(s.opts.Log.Handler(), slog.LevelWarn),
	}

	var stopping sync.WaitGroup
	stopping.Go(func() {
		<-ctx.Done()
		grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), stopTimeout)
		defer cancel()
		if server.Shutdown(grace) != nil {
			_ = server.Close() // its error is the listener's, which is closed already
		}
		s.serving.Lock()
		defer s.serving.Unlock()
	})
	err := server.Serve(s.listener)
	stop()
	stopping.Wait()
	if errors.Is(err, http.ErrServerClosed) {
		return nil
	}
	return fmt.Errorf("serve admin.listen: %w", err)
}
