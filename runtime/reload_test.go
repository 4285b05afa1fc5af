package runtime_test

import (
	"context"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/handlers"
	"github.com/weir/weir/runtime/internal/weirtest"
)

func reload(r *weirtest.Replica) { r.Post("/api/v1/reload", "{}") }

// refusedReload returns why a reload was refused.
func refusedReload(t *testing.T, r *weirtest.Replica) string {
	t.Helper()
	status, answer := r.Do(http.MethodPost, "/api/v1/reload", "{}")
	require.Equal(t, 4, status/100, answer)
	return answer
}

func TestHundredReloadsUnderLoad(t *testing.T) {
	t.Parallel()
	const perReload = 40
	w := weirtest.New(t)
	w.Service.Answer(func(c weirtest.Call) int { c.Sleep(2 * time.Millisecond); return http.StatusOK })
	w.Group()
	r := w.Start()

	for i := range 100 {
		w.Publish("jobs.a", i*perReload, perReload)
		if i%2 == 1 {
			w.Group("concurrency: -1")
			refusedReload(t, r)
			continue
		}
		w.Group(fmt.Sprintf("concurrency: %d", 1+i%7*4), "handler: webhook", fmt.Sprintf("options: {url: SERVICE/%d}", i),
			fmt.Sprintf("rate_limit: {token_bucket: {permits_per_second: %d}}", 5000+i),
			[]string{"circuit_breaker: {failure_threshold: 9}", "circuit_breaker: {key_by: subject}", "timeout: 9s"}[i%3])
		reload(r)
	}
	w.Publish("jobs.a", 100*perReload, 1)
	w.AwaitDrained("g")

	assertHandledOnce(t, w, 100*perReload+1)
	calls := w.Service.Calls()
	assert.Equal(t, "/98", calls[len(calls)-1].Path)
	assert.GreaterOrEqual(t, r.Metric(`weir_config_reloads_total{result="success"}`), 50.0)
	assert.GreaterOrEqual(t, r.Metric(`weir_config_reloads_total{result="failure"}`), 50.0)
}

func TestSavedFileRotatedSecretAndHangupEachReload(t *testing.T) {
	t.Parallel()
	w := weirtest.New(t)
	secret := filepath.Join(t.TempDir(), "key")
	require.NoError(t, os.WriteFile(secret, []byte("first-secret\n"), 0o600))
	w.Group()
	r := w.Spawn()
	sends := func(want string) {
		w.Await("the handler sends "+want, func() bool {
			w.Publish("jobs.a", 0, 1)
			time.Sleep(50 * time.Millisecond)
			return w.Service.Count(func(c weirtest.Call) bool { return c.Header.Get("X-Key") == want }) > 0
		})
	}

	w.Group("handler: webhook", `options: {url: SERVICE, headers: {X-Key: "${file:`+secret+`}"}}`)
	sends("first-secret")
	require.NoError(t, os.WriteFile(secret, []byte("second-secret\n"), 0o600))
	sends("second-secret")
	r.Signal(syscall.SIGHUP)
	w.Await("the hangup is answered", func() bool { return r.Metric(`weir_config_reloads_total{result="success"}`) == 3 })

	assert.Contains(t, r.Log(), "groups.g")
	assert.NotContains(t, r.Log(), "-secret")
}

func TestReloadOpensNoCircuitAndRefillsNoBucket(t *testing.T) {
	t.Parallel()
	w := weirtest.New(t)
	w.Publish("jobs.broken", 0, 20)
	w.Publish("jobs.limited", 0, 20)
	w.Service.Answer(failing(http.StatusUnauthorized, "jobs.broken"))
	configure := func(n int) {
		w.Configure("groups:\n" +
			weirtest.GroupYAML("broken", "subjects: [jobs.broken]", "concurrency: 1",
				fmt.Sprintf("circuit_breaker: {failure_threshold: %d, pause_duration: %dh, delay: 10ms}", n, n)) +
			weirtest.GroupYAML("limited", "subjects: [jobs.limited]",
				fmt.Sprintf("rate_limit: {token_bucket: {permits_per_second: 0.000%d, burst_size: 5}}", n)))
	}
	configure(1)
	r := w.Start()
	r.AwaitState("broken", "circuit_open", "")
	awaitCalls(w, 5, weirtest.OK)

	configure(2)
	reload(r)
	time.Sleep(700 * time.Millisecond)
	r.AwaitState("broken", "circuit_open", "")
	r.AwaitState("limited", "rate_limited", "")
	assert.Equal(t, 1+5, w.Service.Count())
}

// tracked is a plugin that counts its instances, and whose calls wait for release.
type tracked struct {
	built, closed, calls atomic.Int64
	release              chan struct{}
	yaml                 string
}

func track() *tracked {
	p := &tracked{release: make(chan struct{})}
	p.yaml = weirtest.Plugin(func(env *handlers.Env) (handlers.Handler, error) {
		p.built.Add(1)
		env.OnClose(func() error { p.closed.Add(1); return nil })
		return handlers.Func(func(context.Context, *handlers.Message) error {
			p.calls.Add(1)
			<-p.release
			return nil
		}), nil
	})
	return p
}

func TestOldHandlerClosesAfterItsLastMessage(t *testing.T) {
	t.Parallel()
	w := weirtest.New(t)
	old := track()
	w.Publish("jobs.a", 100, 1)
	w.Group(old.yaml)
	r := w.Start()
	w.Await("the old handler is running", func() bool { return old.calls.Load() == 1 })

	w.Group()
	reload(r)
	w.Publish("jobs.a", 0, 10)
	awaitCalls(w, 10, weirtest.OK)
	assert.Zero(t, old.closed.Load())

	close(old.release)
	w.Await("the old handler is closed", func() bool { return old.closed.Load() == 1 })
	w.AwaitDrained("g")
	assertHandledOnce(t, w, 10)
}

func TestFailedConstructorChangesNothing(t *testing.T) {
	t.Parallel()
	w := weirtest.New(t)
	w.Group()
	r := w.Start()

	spare := track()
	w.Configure("groups:\n" + weirtest.GroupYAML("g", spare.yaml) + weirtest.GroupYAML("h",
		weirtest.Plugin(func(*handlers.Env) (handlers.Handler, error) { return nil, errors.New("no route to ledger") })))
	assert.Contains(t, refusedReload(t, r), "no route to ledger")
	w.Await("the unused handler is closed", func() bool { return spare.closed.Load() > 0 })

	w.Publish("jobs.a", 0, 10)
	w.AwaitDrained("g")
	assertHandledOnce(t, w, 10)
	r.Stop()
	assert.Equal(t, spare.built.Load(), spare.closed.Load())
}

func TestGroupsComeAndGoAndUntouchedOnesStay(t *testing.T) {
	t.Parallel()
	w := weirtest.New(t)
	steady, leaving := track(), track()
	close(steady.release)
	w.Publish("jobs.a", 0, 1)
	w.Configure("groups:\n" + weirtest.GroupYAML("steady", steady.yaml) + weirtest.GroupYAML("leaving", leaving.yaml))
	r := w.Start()
	w.Await("the leaving group is running", func() bool { return leaving.calls.Load() == 1 })

	w.Configure("streams: {MORE: {subjects: [more.>]}}\ngroups:\n" + weirtest.GroupYAML("steady", steady.yaml) +
		"  added: {stream: MORE, handler: webhook, options: {url: SERVICE}}\n")
	reload(r)
	w.Await("the new stream exists", func() bool { _, err := w.JS.Publish(t.Context(), "more.a", nil); return err == nil })
	awaitCalls(w, 1, weirtest.OK)

	close(leaving.release)
	w.Await("the removed group has closed", func() bool { return leaving.closed.Load() == 1 })
	w.AwaitDrained("leaving")
	assert.Negative(t, r.Outcomes("leaving", "ack"))
	assert.EqualValues(t, 1, steady.built.Load())
}

func TestConcurrencyAndSubjectsChangeLive(t *testing.T) {
	t.Parallel()
	w := weirtest.New(t)
	w.Publish("jobs.a", 0, 10)
	open := gated(w)
	w.Group("concurrency: 2", "subjects: [jobs.a]")
	r := w.Start()
	awaitCalls(w, 2)

	w.Group("concurrency: 6", "subjects: [jobs.a, jobs.b]")
	reload(r)
	awaitCalls(w, 6)
	w.Group("concurrency: 1", "subjects: [jobs.a, jobs.b]")
	reload(r)
	w.Await("the filter is widened", func() bool { return len(w.Durable("g").Config.FilterSubjects) == 2 })
	w.Publish("jobs.b", 10, 10)
	open()
	w.AwaitDrained("g")
	assertHandledOnce(t, w, 20)
	assert.Equal(t, 1, mostAtOnce(w.Service.Calls()[6:]))
}

func TestOrderByCanBeTurnedOnLive(t *testing.T) {
	t.Parallel()
	w := weirtest.New(t)
	w.Group()
	r := w.Start()
	w.Group("order_by: subject")
	reload(r)
	publishKeys(w, 3, 200)
	w.AwaitDrained("g")
	assertInOrder(t, w, 3, 200)
}

func TestChangesThatNeedARestartAreRefusedByName(t *testing.T) {
	t.Parallel()
	w := weirtest.New(t)
	w.Group()
	r := w.Start()

	w.Group("ack: cumulative")
	assert.Contains(t, refusedReload(t, r), "groups.g.ack")
	w.URL = "nats://127.0.0.1:1"
	w.Group()
	assert.Contains(t, refusedReload(t, r), "nats")
}

func TestRolloutNeitherLosesMessagesNorFightsOverTheDurable(t *testing.T) {
	t.Parallel()
	w := weirtest.New(t)
	oldFile, newFile := w.File, filepath.Join(t.TempDir(), "new.yaml")
	w.Group("subjects: [jobs.a]", "handler: webhook", "options: {url: SERVICE/old}")
	old := w.Start()
	w.File = newFile
	w.Group("subjects: [jobs.a, jobs.b]")
	w.Start()
	for i := range 50 {
		w.Publish("jobs.a", 2*i, 1)
		w.Publish("jobs.b", 2*i+1, 1)
	}
	w.AwaitDrained("g")

	old.Stop()
	w.File = oldFile
	old = w.Start()
	assert.InDelta(t, 1, old.Metric(`weir_consumer_state{group="g",state="error"}`), 0)
	assert.Contains(t, old.Log(), "allow_narrowing")
	assert.Len(t, w.Durable("g").Config.FilterSubjects, 2)
	assertHandledOnce(t, w, 100)
	assert.Zero(t, w.Service.Count(weirtest.On("jobs.b"), func(c weirtest.Call) bool { return c.Path == "/old" }))
}

func TestLoweringAckWaitRunsNothingTwice(t *testing.T) {
	t.Parallel()
	for _, old := range []string{"stays", "drains", "is in error"} {
		t.Run("the old replica "+old, func(t *testing.T) {
			t.Parallel()
			w := weirtest.New(t)
			open := gated(w)
			w.Publish("jobs.a", 0, 4)
			w.Group("subjects: [jobs.a]", "ack_wait: 5m", "timeout: 5m")
			r := w.Start()
			awaitCalls(w, 4)

			subjects := "subjects: [jobs.a]"
			switch old {
			case "drains":
				r.Signal(syscall.SIGTERM)
			case "is in error":
				subjects = "subjects: [jobs.a, jobs.b]"
			}
			w.File = filepath.Join(t.TempDir(), "new.yaml")
			w.Group(subjects, "ack_wait: 2s")
			time.Sleep(2 * time.Second) // until the messages are overdue by the new value
			w.Start()
			w.Await("ack_wait has fallen", func() bool { return w.Durable("g").Config.AckWait == 2*time.Second })
			time.Sleep(time.Second)

			open()
			w.AwaitDrained("g")
			assertHandledOnce(t, w, 4)
		})
	}
}

func TestOnlyAReloadThatChangesTheSubjectsNarrows(t *testing.T) {
	t.Parallel()
	w := weirtest.New(t)
	oldFile := w.File
	w.Group("subjects: [jobs.a]", "allow_narrowing: true")
	old := w.Start()
	w.File = filepath.Join(t.TempDir(), "new.yaml")
	w.Group("subjects: [jobs.a, jobs.b, jobs.c]", "allow_narrowing: true")
	w.Start()
	old.AwaitState("g", "error", "")
	widened := func() bool { return len(w.Durable("g").Config.FilterSubjects) == 3 }

	w.File = oldFile
	for _, other := range []string{"", "concurrency: 3"} {
		w.Group("subjects: [jobs.a]", "allow_narrowing: true", other)
		reload(old)
		time.Sleep(2 * time.Second)
		require.True(t, widened(), other)
	}
	old.AwaitState("g", "error", "skips those messages for good")

	w.Group("subjects: [jobs.b]", "allow_narrowing: true")
	reload(old)
	w.Await("the filter is narrowed", func() bool { return !widened() })
}

func TestABlockedOnCloseHoldsUpNoReload(t *testing.T) {
	t.Parallel()
	w := weirtest.New(t)
	w.Group()
	r := w.Start()
	release := make(chan struct{})
	defer close(release)
	blocking := func(err error) string {
		return weirtest.Plugin(func(env *handlers.Env) (handlers.Handler, error) {
			env.OnClose(func() error { <-release; return nil })
			return handlers.Func(func(context.Context, *handlers.Message) error { return nil }), err
		})
	}
	w.Configure("groups:\n" + weirtest.GroupYAML("g", blocking(nil)) + weirtest.GroupYAML("h", blocking(errors.New("no route to ledger"))))
	assert.Contains(t, refusedReload(t, r), "no route to ledger")
	w.Group("concurrency: 2")
	reload(r)
}

func TestAStopDoesNotWaitForADeafConstructor(t *testing.T) {
	t.Parallel()
	w := weirtest.New(t)
	w.Group()
	r := w.Start()
	var request sync.WaitGroup
	defer request.Wait()
	entered, release := make(chan struct{}, 2), make(chan struct{})
	defer close(release)
	w.Group(weirtest.Plugin(func(*handlers.Env) (handlers.Handler, error) {
		entered <- struct{}{}
		<-release
		return nil, errors.New("too late")
	}))
	request.Go(func() { r.Do(http.MethodPost, "/api/v1/reload", "{}") })
	<-entered
	r.Stop()
	assert.Contains(t, r.Log(), "the runtime is stopping")
}

func TestReloadToAnUnusableCertificateIsRefused(t *testing.T) {
	t.Parallel()
	w := weirtest.New(t)
	lender := httptest.NewTLSServer(nil)
	lender.Close()
	pair := lender.TLS.Certificates[0]
	key, err := x509.MarshalPKCS8PrivateKey(pair.PrivateKey)
	require.NoError(t, err)
	both := append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: pair.Certificate[0]}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...)
	require.NoError(t, os.WriteFile(filepath.Join(filepath.Dir(w.File), "admin.pem"), both, 0o600))
	w.Admin = ", tls: {cert: admin.pem, key: admin.pem}"
	w.Group()
	r := w.Launch()

	w.Admin = ", tls: {cert: admin.pem, key: missing.pem}"
	w.Group()
	w.Await("the file is read", func() bool {
		return strings.Contains(r.Log(), "config reloaded") || strings.Contains(r.Log(), "reload refused")
	})
	assert.Regexp(t, "reload refused.*admin.tls.*missing.pem", r.Log())
}
