//go:build deploy

// Package deploy_test tries each way to install Weir, and checks the files beside it.
package deploy_test

import (
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	repository = "../.."
	version    = "v0.99.0"
	patience   = time.Minute
)

// shared outlasts single tests.
var shared string

func TestMain(m *testing.M) {
	var err error
	if shared, err = os.MkdirTemp("", "weir-deploy"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(shared)
	m.Run()
}

// sh runs a script in dir, with more environment variables, and returns its output.
func sh(t *testing.T, dir, script string, env ...string) string {
	t.Helper()
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), env...)
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s\n%s", script, out)
	return strings.TrimSpace(string(out))
}

func read(t *testing.T, path string) string {
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(data)
}

func write(t *testing.T, path, text string) string {
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
	require.NoError(t, os.WriteFile(path, []byte(text), 0o644))
	return path
}

func freeAddr(t *testing.T) string {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer l.Close()
	return l.Addr().String()
}

func eventually(t *testing.T, check func(*assert.CollectT)) {
	t.Helper()
	require.EventuallyWithT(t, check, patience, 50*time.Millisecond)
}

var unpacking sync.Once

// released returns the folder that this platform's archive unpacks to, after checking its checksum.
func released(t *testing.T) string {
	name := "weir_" + version + "_" + sh(t, ".", "echo $(go env GOOS)_$(go env GOARCH)")
	unpacking.Do(func() {
		sh(t, repository, `make dist VERSION=$V PLATFORMS=$(go env GOOS)/$(go env GOARCH) DIST="$OUT"`, "V="+version, "OUT="+shared)
		sh(t, shared, "sha256sum --check weir_"+version+"_checksums.txt; tar xzf "+name+".tar.gz")
	})
	return filepath.Join(shared, name)
}

// A replica is the address of a running Weir's admin listener.
type replica string

// start runs a file until the test ends, and waits until it is ready. It must exit cleanly on SIGTERM.
func start(t *testing.T, binary, file string, at replica, env ...string) {
	cmd := exec.Command(binary, "run", "--config", file)
	cmd.Dir, cmd.Env, cmd.Stderr = t.TempDir(), append(os.Environ(), env...), t.Output()
	require.NoError(t, cmd.Start())
	t.Cleanup(func() {
		assert.NoError(t, cmd.Process.Signal(syscall.SIGTERM))
		assert.NoError(t, cmd.Wait())
	})
	eventually(t, func(t *assert.CollectT) { at.get(t, "/readyz", "") })
}

// get returns the answer to a GET that must succeed.
func (r replica) get(t require.TestingT, path, token string) string {
	req, err := http.NewRequest(http.MethodGet, "http://"+string(r)+path, nil)
	require.NoError(t, err)
	req.Header.Set("Authorization", "Bearer "+token)
	resp, err := http.DefaultClient.Do(req)
	require.NoError(t, err)
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	require.NoError(t, err)
	require.Equal(t, http.StatusOK, resp.StatusCode, "%s", body)
	return string(body)
}

// mainJob runs config.example.yaml, with these edits, until an order has got through a service that fails at first.
// It leaves the replica and its NATS server running.
func mainJob(t *testing.T, binary string, edits ...string) (at replica, broker string) {
	var calls atomic.Int64
	service := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if calls.Add(1) == 1 {
			w.WriteHeader(http.StatusBadGateway)
		}
	}))
	t.Cleanup(service.Close)

	at, broker = replica(freeAddr(t)), freeAddr(t)
	example := read(t, filepath.Join(released(t), "config.example.yaml"))
	file := write(t, filepath.Join(t.TempDir(), "weir.yaml"), strings.NewReplacer(append(edits, "127.0.0.1:8080", string(at))...).Replace(example))
	start(t, binary, file, at, "WEIR_NATS_LISTEN="+broker, "PAYMENTS_URL="+service.URL)

	nc, err := nats.Connect(broker, nats.Timeout(patience))
	require.NoError(t, err)
	defer nc.Close()
	_, err = nc.Request("orders.placed", []byte(`{"id": 1}`), patience)
	require.NoError(t, err)
	eventually(t, func(t *assert.CollectT) {
		metrics := at.get(t, "/metrics", "")
		assert.Contains(t, metrics, `weir_consumer_messages_total{group="order-processor",outcome="ack"} 1`)
		assert.Contains(t, metrics, `weir_consumer_messages_total{group="audit",outcome="ack"} 1`)
	})
	assert.EqualValues(t, 2, calls.Load())
	return at, broker
}
