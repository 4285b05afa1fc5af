package weirtest

import (
	"bytes"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/weir/weir/runtime"
	"github.com/weir/weir/runtime/internal/natstest"
)

const asBinary = "WEIR_TEST_AS_BINARY"

// Main is the TestMain of a package that uses this one. It fails the package on leaked goroutines, and lets the
// test binary stand in for weir, test plugins and race detector included.
func Main(m *testing.M) {
	if os.Getenv(asBinary) != "" {
		runtime.Main()
	}
	goleak.VerifyTestMain(m, natstest.Lingering...)
}

// Command returns the weir command with these arguments.
func Command(t testing.TB, args ...string) *exec.Cmd {
	self, err := os.Executable()
	require.NoError(t, err)
	cmd := exec.Command(self, args...)
	cmd.Env = append(os.Environ(), asBinary+"=1", "GORACE=halt_on_error=1 atexit_sleep_ms=0")
	return cmd
}

// A Replica is a running Weir. It is stopped when the test ends, and its log is shown if the test has failed.
type Replica struct {
	Addr  string // of the admin listener
	Token string // sent with each request, if set

	w      *World
	log    logBuffer
	signal func(os.Signal)
	exited chan struct{}
	err    error // set when exited is closed
}

// Start runs a replica in this process, and waits until it is ready.
func (w *World) Start() *Replica { return w.Launch().AwaitReady() }

// Launch is Start without the wait for readiness.
func (w *World) Launch() *Replica {
	ctx, stop := context.WithCancel(context.Background())
	hangups := make(chan os.Signal, 1)
	r := &Replica{signal: func(s os.Signal) {
		if s == syscall.SIGHUP {
			hangups <- s
		} else {
			stop()
		}
	}}
	return w.adopt(r, func() error { return runtime.Run(ctx, w.File, runtime.LogTo(&r.log), runtime.ReloadOn(hangups)) })
}

// Spawn runs a replica in a process of its own, and waits until it is ready or has died.
func (w *World) Spawn() *Replica {
	cmd := Command(w.T, "run", "--config", w.File)
	r := &Replica{signal: func(s os.Signal) { _ = cmd.Process.Signal(s) }} // it may have exited
	cmd.Stdout, cmd.Stderr = &r.log, &r.log
	require.NoError(w.T, cmd.Start())
	return w.adopt(r, cmd.Wait).AwaitReady()
}

var adminAddr = regexp.MustCompile(`weir started.*admin\W+\w+://([\d.:]+)`)

func (w *World) adopt(r *Replica, run func() error) *Replica {
	r.w, r.exited = w, make(chan struct{})
	go func() {
		defer close(r.exited)
		r.err = run()
	}()
	w.T.Cleanup(func() {
		r.Kill()
		assert.False(w.T, strings.Contains(r.Log(), "DATA RACE"), "the replica has a data race")
		assert.False(w.T, strings.Contains(r.Log(), "\npanic: "), "the replica has panicked")
		if w.T.Failed() {
			log := r.Log()
			_ = os.WriteFile(filepath.Join(w.T.ArtifactDir(), filepath.Base(r.Addr)+".log"), []byte(log), 0o600) // kept by -artifacts
			w.T.Logf("replica %s exited with %v; its log ends:\n%s", r.Addr, r.err, log[max(0, len(log)-3000):])
		}
	})
	w.Await("the replica listens", func() bool { return r.Exited() || adminAddr.MatchString(r.Log()) })
	m := adminAddr.FindStringSubmatch(r.Log())
	require.NotNil(w.T, m, "the replica did not start")
	r.Addr = m[1]
	return r
}

// AwaitReady waits until /readyz passes, or the replica has exited.
func (r *Replica) AwaitReady() *Replica {
	r.w.Await("the replica is ready", func() bool { return r.Exited() || r.Ready() })
	return r
}

// Signal sends a signal. To a replica in this process, any but SIGHUP means stop.
func (r *Replica) Signal(s os.Signal) { r.signal(s) }

// Stop drains the replica, which must exit cleanly.
func (r *Replica) Stop() {
	r.w.T.Helper()
	r.signal(syscall.SIGTERM)
	r.wait()
	require.NoError(r.w.T, r.err)
}

// Kill ends a spawned replica with SIGKILL.
func (r *Replica) Kill() {
	r.signal(syscall.SIGKILL)
	r.wait()
}

func (r *Replica) wait() {
	select {
	case <-r.exited:
	case <-time.After(Patience):
		require.FailNow(r.w.T, "the replica did not exit", r.Log())
	}
}

// Exited reports whether the replica has ended.
func (r *Replica) Exited() bool {
	select {
	case <-r.exited:
		return true
	default:
		return false
	}
}

// Log is all that the replica has logged.
func (r *Replica) Log() string {
	r.log.mu.Lock()
	defer r.log.mu.Unlock()
	return r.log.text.String()
}

type logBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (b *logBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}
