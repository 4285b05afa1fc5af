package runtime_test

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/handlers"
	"github.com/weir/weir/runtime/internal/natstest"
	"github.com/weir/weir/runtime/internal/weirtest"
)

func TestRestartsUnderLoadRepeatAndStrandNothing(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{"ack: explicit", "ack: cumulative", "order_by: subject"} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			const n = 1500
			w := weirtest.New(t)
			publishKeys(w, 30, n)
			w.Service.Answer(func(c weirtest.Call) int { c.Sleep(10 * time.Millisecond); return http.StatusOK })
			w.Group("ack_wait: 5m", "concurrency: 8", mode)
			for range 5 {
				r := w.Spawn()
				awaitCalls(w, min(n, w.Service.Count()+100))
				r.Stop()
			}
			w.Start()
			w.AwaitDrained("g")
			assertHandledOnce(t, w, n)
		})
	}
}

func TestDrainFinishesRunningWorkAndReturnsTheRestAtOnce(t *testing.T) {
	t.Parallel()
	w := weirtest.New(t)
	w.Publish("jobs.a", 0, 4)
	open := gated(w)
	w.Group("ack_wait: 5m", "concurrency: 4", "rate_limit: {token_bucket: {permits_per_second: 0.5, burst_size: 2}}")
	r := w.Start()
	awaitCalls(w, 2)
	w.Await("more are held than run", func() bool { return w.Durable("g").NumAckPending > w.Service.Count() })
	r.Signal(syscall.SIGTERM)
	w.Await("the replica is no longer ready", func() bool { return !r.Ready() })

	w.Start()
	awaitCalls(w, 4)
	assert.False(t, r.Exited())
	open()
	r.Stop()
	w.AwaitDrained("g")
	assertHandledOnce(t, w, 4)
}

func TestShutdownTimeoutCancelsHandlersAndSpendsNoAttempt(t *testing.T) {
	t.Parallel()
	w := weirtest.New(t)
	w.Publish("jobs.a", 0, 3)
	gated(w)
	w.Configure("shutdown_timeout: 100ms\ngroups:\n" + weirtest.GroupYAML("g", "ack_wait: 5m", "retry: {max_attempts: 1}"))
	r := w.Start()
	awaitCalls(w, 3)
	r.Stop()

	w.Service.Status(http.StatusOK)
	w.Start()
	w.AwaitDrained("g")
	assertHandledOnce(t, w, 3)
}

func TestShutdownPastADeafHandlerIsNoCrash(t *testing.T) {
	t.Parallel()
	w := weirtest.New(t)
	w.Publish("jobs.a", 0, 1)
	hang := make(chan struct{})
	defer close(hang)
	var calls atomic.Int64
	w.Configure("shutdown_timeout: 10ms\ngroups:\n" + weirtest.GroupYAML("g", weirtest.Func(func(context.Context, *handlers.Message) error {
		if calls.Add(1) <= 4 {
			<-hang
		}
		return nil
	})))
	for n := range int64(4) {
		r := w.Start()
		w.Await("the call hangs", func() bool { return calls.Load() > n })
		r.Stop()
	}
	r := w.Start()
	w.AwaitDrained("g")
	assert.Empty(t, r.Letters("g"))
}

func TestWaitsForTheServerAndTheStream(t *testing.T) {
	t.Parallel()
	w := weirtest.New(t)
	require.NoError(t, w.JS.DeleteStream(t.Context(), weirtest.Stream))
	w.Group()
	w.Server.Stop()
	r := w.Launch()
	r.AwaitState("g", "disconnected", "")
	status, _ := r.Do(http.MethodGet, "/healthz", "")
	assert.Equal(t, http.StatusOK, status)
	assert.False(t, r.Ready())

	w.Server.Restart()
	r.AwaitReady().AwaitState("g", "waiting_for_stream", "JOBS")
	w.Await("the stream is made", func() bool {
		_, err := w.JS.CreateStream(t.Context(), jetstream.StreamConfig{Name: weirtest.Stream, Subjects: []string{"jobs.>"}})
		return err == nil
	})
	w.Publish("jobs.a", 0, 10)
	awaitCalls(w, 10, weirtest.OK)
}

func TestEmbeddedServerKeepsItsMessages(t *testing.T) {
	t.Parallel()
	w := weirtest.New(t)
	addr := natstest.FreeAddr(t)
	require.NoError(t, os.WriteFile(w.File, []byte(`
name: test
nats: {embedded: {dir: data, listen: "`+addr+`"}}
admin: {listen: "127.0.0.1:0"}
streams: {JOBS: {subjects: [jobs.>]}}
groups:
  g: {stream: JOBS, handler: webhook, options: {url: "`+w.Service.URL+`"}, retry: {delays: [1s]}}
`), 0o600))
	w.Service.Status(http.StatusInternalServerError)
	r := w.Spawn()
	nc, err := nats.Connect("nats://" + addr)
	require.NoError(t, err)
	_, err = nc.Request("jobs.a", []byte("0"), weirtest.Patience)
	nc.Close()
	require.NoError(t, err)
	awaitCalls(w, 1, weirtest.Failed)
	r.Stop()
	assert.DirExists(t, filepath.Join(filepath.Dir(w.File), "data"))

	w.Service.Status(http.StatusOK)
	w.Spawn()
	awaitCalls(w, 1, weirtest.OK)
	assert.Greater(t, w.Service.Calls(weirtest.OK)[0].Attempt, 1)
}

func TestBadConfigExitsBeforeAnythingIsConsumed(t *testing.T) {
	t.Parallel()
	w := weirtest.New(t)
	w.Publish("jobs.a", 0, 1)
	w.Group("concurency: 4", "timeout: 30")

	run, err := weirtest.Command(t, "run", "--config", w.File).CombinedOutput()
	require.EqualError(t, err, "exit status 1")
	check, err := weirtest.Command(t, "check", "--config", w.File).CombinedOutput()
	require.EqualError(t, err, "exit status 1")

	assert.Equal(t, string(check), string(run))
	assert.Contains(t, string(run), w.File+":7: groups.g.concurency: ")
	assert.Contains(t, string(run), w.File+":8: groups.g.timeout: ")
	_, err = w.JS.Consumer(t.Context(), weirtest.Stream, "g")
	assert.ErrorIs(t, err, jetstream.ErrConsumerNotFound)
}

func TestCommandsDescribeTheBinary(t *testing.T) {
	t.Parallel()
	w := weirtest.New(t)
	w.Group()
	for want, args := range map[string][]string{
		"weir ":                {"version"},
		"forward_headers":      {"handlers", "webhook"},
		"fragile (middleware)": {"handlers"},
		`"weirtest"`:           {"schema"},
		"__start_weir":         {"completion", "bash"},
		": ok (revision ":      {"check", "--live", "--config", w.File},
	} {
		out, err := weirtest.Command(t, args...).CombinedOutput()
		require.NoError(t, err, "%s", out)
		assert.Contains(t, string(out), want)
	}
}

func TestAGroupSaysWhyItsListedStreamIsMissing(t *testing.T) {
	t.Parallel()
	w := weirtest.New(t)
	const groups = "groups: {g: {stream: MORE, handler: drop}}\n"
	w.Configure("streams: {MORE: {subjects: [jobs.more]}}\n" + groups)
	r := w.Start()
	r.AwaitState("g", "waiting_for_stream", "another stream already stores the subjects")

	w.Configure(groups)
	reload(r)
	r.AwaitState("g", "waiting_for_stream", "list it under streams")
}

// The handler "slow_start" says on standard output that it is being constructed, and waits for its context to end.
func init() {
	handlers.Register("slow_start", func(ctx context.Context, _ struct{}, _ *handlers.Env) (handlers.Handler, error) {
		_, err := os.Stdout.WriteString("constructing\n")
		<-ctx.Done()
		return nil, errors.Join(err, ctx.Err())
	})
}

func TestAStopDuringAConstructorIsNoFailure(t *testing.T) {
	t.Parallel()
	w := weirtest.New(t)
	w.Group("handler: slow_start")
	cmd := weirtest.Command(t, "run", "--config", w.File)
	out, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	assert.True(t, bufio.NewScanner(out).Scan())
	require.NoError(t, cmd.Process.Signal(syscall.SIGTERM))
	assert.NoError(t, cmd.Wait())
}

func TestAFailedStartIsLoggedInTheFilesFormat(t *testing.T) {
	t.Parallel()
	w := weirtest.New(t)
	w.Configure("log: {format: json}\ngroups:\n" +
		weirtest.GroupYAML("g", "handler: webhook", "options: {url: SERVICE, tls: {ca: missing.pem}}"))
	out, code := runWeir(t, "run", "--config", w.File)
	assert.Equal(t, 1, code)
	assert.Contains(t, out, "missing.pem")
	for line := range strings.Lines(out) {
		assert.True(t, json.Valid([]byte(line)), line)
	}
}
