package broker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/gofrs/flock"
	"github.com/nats-io/nats-server/v2/server"

	"github.com/weir/weir/runtime/internal/config"
)

const (
	lockFile = "weir.lock"
	lockWait = time.Second // outlasts the glance that Inspect takes
)

// embedded is a nats-server in this process. It holds a lock on its folder, because two servers on one store
// would corrupt it and nats-server does not check.
type embedded struct {
	server *server.Server
	lock   *flock.Flock
}

func startEmbedded(settings config.NATS, log *slog.Logger) (*embedded, error) {
	addr, err := net.ResolveTCPAddr("tcp", settings.Embedded.Listen)
	if err != nil {
		return nil, fmt.Errorf("nats.embedded.listen: %w", err)
	}
	if !addr.IP.IsLoopback() {
		return nil, fmt.Errorf("nats.embedded.listen: %s is open to other hosts, and the server asks for no login; use 127.0.0.1",
			settings.Embedded.Listen)
	}
	s, err := server.NewServer(&server.Options{
		Host:            addr.IP.String(),
		Port:            cmp.Or(addr.Port, server.RANDOM_PORT),
		JetStream:       true,
		JetStreamDomain: settings.Domain,
		StoreDir:        settings.Embedded.Dir,
		JetStreamLimits: server.JSLimitOpts{DefaultMaxConsumers: -1},
		NoSigs:          true,
	})
	if err != nil {
		return nil, err
	}
	lock, err := lockDir(settings.Embedded.Dir)
	if err != nil {
		s.Shutdown()
		return nil, fmt.Errorf("nats.embedded.dir: %w", err)
	}
	e := &embedded{s, lock}

	logger := &serverLog{log: log.With("source", "nats-server"), fatal: make(chan string, 1)}
	s.SetLogger(logger, false, false)
	s.Start() // returns once it listens, or has logged why it cannot
	select {
	case reason := <-logger.fatal:
		e.stop()
		return nil, fmt.Errorf("%s; check nats.embedded.listen and nats.embedded.dir", reason)
	default:
		logger.started.Store(true)
		return e, nil
	}
}

func lockDir(dir string) (*flock.Flock, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(context.Background(), lockWait)
	defer cancel()
	lock := flock.New(filepath.Join(dir, lockFile))
	_, err := lock.TryLockContext(ctx, lockWait/20)
	if errors.Is(err, context.DeadlineExceeded) {
		return nil, fmt.Errorf("%s is in use by another process; stop that one, or choose another folder", dir)
	}
	return lock, err
}

// embeddedRunning reports whether some process runs a server on the folder. It writes nothing.
func embeddedRunning(dir string) (bool, error) {
	lock := flock.New(filepath.Join(dir, lockFile), flock.SetFlag(os.O_RDONLY))
	defer lock.Close()
	free, err := lock.TryRLock()
	if errors.Is(err, os.ErrNotExist) {
		return false, nil
	}
	return !free, err
}

func (e *embedded) url() string { return "nats://" + e.server.Addr().String() }

func (e *embedded) stop() {
	e.server.Shutdown()
	e.server.WaitForShutdown()
	_ = e.lock.Unlock() // the lock goes with the process at the latest
}

// serverLog passes the server's log to Weir's. Its notices are routine, so they are debug lines here.
type serverLog struct {
	log     *slog.Logger
	started atomic.Bool
	fatal   chan string // why it did not start
}

func (l *serverLog) Tracef(string, ...any)           {}
func (l *serverLog) Debugf(string, ...any)           {}
func (l *serverLog) Noticef(format string, v ...any) { l.log.Debug(fmt.Sprintf(format, v...)) }
func (l *serverLog) Warnf(format string, v ...any)   { l.log.Warn(fmt.Sprintf(format, v...)) }
func (l *serverLog) Errorf(format string, v ...any)  { l.log.Error(fmt.Sprintf(format, v...)) }

func (l *serverLog) Fatalf(format string, v ...any) {
	if l.started.Load() {
		l.Errorf(format, v...)
		return
	}
	select {
	case l.fatal <- fmt.Sprintf(format, v...):
	default:
	}
}
