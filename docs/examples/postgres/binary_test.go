package stock_test

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const patience = 2 * time.Minute

func TestTheBinaryKeepsEachRowsOrderThroughAKill(t *testing.T) {
	t.Parallel()
	const skus, rounds = 50, 100
	db, dir, broker := newDatabase(t), t.TempDir(), freeAddr(t)
	binary, file := filepath.Join(dir, "weir"), filepath.Join(dir, "weir.yaml")
	out, err := exec.Command("go", "build", "-o", binary, "./cmd/weir").CombinedOutput()
	require.NoError(t, err, "%s", out)
	config, err := os.ReadFile("weir.yaml")
	require.NoError(t, err)
	config = []byte(strings.NewReplacer("127.0.0.1:4222", broker, "127.0.0.1:8080", "127.0.0.1:0").Replace(string(config)))
	require.NoError(t, os.WriteFile(file, config, 0o600))

	start := func() (kill func()) {
		cmd := exec.Command(binary, "run", "--config", file)
		cmd.Env, cmd.Stderr = append(os.Environ(), "DATABASE_URL="+db.url), t.Output()
		require.NoError(t, cmd.Start())
		kill = sync.OnceFunc(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
		t.Cleanup(kill)
		return kill
	}
	kill := start()
	nc, err := nats.Connect(broker, nats.RetryOnFailedConnect(true), nats.MaxReconnects(-1), nats.ReconnectWait(50*time.Millisecond))
	require.NoError(t, err)
	defer nc.Close()
	js, err := jetstream.New(nc)
	require.NoError(t, err)
	require.Eventually(t, func() bool {
		_, err := js.Stream(t.Context(), "STOCK")
		return err == nil
	}, patience, 50*time.Millisecond)

	// Each SKU gets 1, -1, 2, -2 and so on.
	publish := func(from, to int) {
		for round := from; round <= to; round++ {
			for i := range 2 * skus {
				m := change(fmt.Sprint("sku", i%skus), round*(1-i/skus*2))
				_, err := js.Publish(t.Context(), m.Subject, m.Data)
				require.NoError(t, err)
			}
		}
	}
	awaitApplied := func(rounds int) {
		require.EventuallyWithT(t, func(t *assert.CollectT) {
			assert.Equal(t, []int{2 * skus * rounds}, column[int](t, db, "SELECT count(*) FROM stock_changes"))
		}, patience, 20*time.Millisecond)
	}
	publish(1, rounds/2)
	awaitApplied(rounds / 2)

	// The lock keeps the second half in flight until the process is dead.
	lock, err := db.Begin(t.Context())
	require.NoError(t, err)
	defer lock.Rollback(t.Context()) //nolint:errcheck // only for a test that has failed
	_, err = lock.Exec(t.Context(), "LOCK stock")
	require.NoError(t, err)
	publish(rounds/2+1, rounds)
	kill()
	require.NoError(t, lock.Commit(t.Context()))
	start()
	awaitApplied(rounds)

	var inOrder []int64
	for round := range int64(rounds) {
		inOrder = append(inOrder, round+1, -round-1)
	}
	assert.Equal(t, [][]int64{inOrder}, column[[]int64](t, db, "SELECT DISTINCT array_agg(delta ORDER BY position) FROM stock_changes GROUP BY sku"))
	assert.Equal(t, []int{0}, column[int](t, db, "SELECT DISTINCT quantity FROM stock"))
	largest := column[int](t, db, "SELECT count(*) FROM stock_changes GROUP BY xmin::text ORDER BY 1 DESC LIMIT 1")
	assert.Greater(t, largest[0], 1, "changes in one transaction")
}

func freeAddr(t *testing.T) string {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer l.Close()
	return l.Addr().String()
}
