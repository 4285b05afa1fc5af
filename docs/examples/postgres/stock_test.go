package stock_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/url"
	"os"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	_ "example.com/stock"

	"github.com/weir/weir/handlers"
	"github.com/weir/weir/runtime/handlertest"
)

// database is a schema with the example's tables.
type database struct {
	*pgxpool.Pool
	url string
}

func newDatabase(t *testing.T) database {
	server, err := url.Parse(os.Getenv("WEIR_TEST_POSTGRES"))
	if err != nil || server.Scheme == "" {
		t.Fatal("set WEIR_TEST_POSTGRES to the URL of a PostgreSQL database, such as postgres://localhost/postgres")
	}
	schema, query := "weir_"+strings.ToLower(rand.Text()), server.Query()
	query.Set("search_path", schema)
	server.RawQuery = query.Encode()

	pool, err := pgxpool.New(t.Context(), server.String())
	require.NoError(t, err)
	t.Cleanup(pool.Close)
	tables, err := os.ReadFile("schema.sql")
	require.NoError(t, err)
	_, err = pool.Exec(t.Context(), "CREATE SCHEMA "+schema+";"+string(tables))
	require.NoError(t, err)
	t.Cleanup(func() {
		_, err := pool.Exec(context.Background(), "DROP SCHEMA "+schema+" CASCADE")
		assert.NoError(t, err)
	})
	return database{pool, server.String()}
}

// column returns the only column of a query's rows.
func column[T any](t require.TestingT, db database, query string) []T {
	rows, _ := db.Query(context.Background(), query)
	values, err := pgx.CollectRows(rows, pgx.RowTo[T])
	require.NoError(t, err)
	return values
}

const levels = "SELECT sku || '=' || quantity FROM stock ORDER BY sku"

func newHandler(t *testing.T, db database) *handlertest.Harness {
	return handlertest.New(t, "stock", fmt.Sprintf("url: %q", db.url), handlertest.WithGroup("order_by: subject:2\nbatch: {size: 500}"))
}

func change(sku string, delta int) handlers.Message {
	return handlers.Message{Subject: "stock." + sku, Data: fmt.Appendf(nil, `{"delta": %d}`, delta)}
}

func TestABadChangeHoldsOnlyItsOwnRow(t *testing.T) {
	t.Parallel()
	db := newDatabase(t)
	results := newHandler(t, db).SendBatch(
		change("kettle", 10), change("mug", 1), change("kettle", -4),
		change("mug", -2), change("mug", 5),
		handlers.Message{Subject: "stock.pan", Data: []byte("not JSON")}, change("kettle", -1),
	)
	assert.Equal(t, "[ack ack ack hold (permanent) rerun hold (decode) ack]", fmt.Sprint(results))
	assert.Equal(t, []string{"kettle=5", "mug=1"}, column[string](t, db, levels))
}

func TestARedeliveryChangesNothing(t *testing.T) {
	t.Parallel()
	db := newDatabase(t)
	h, m := newHandler(t, db), change("kettle", 10)
	m.ID = "same"
	assert.Equal(t, handlertest.Ack, h.Send(m).Action)
	assert.Equal(t, handlertest.Ack, h.Send(m).Action)
	assert.Equal(t, []string{"kettle=10"}, column[string](t, db, levels))
}

func TestABadDeploymentOpensTheCircuit(t *testing.T) {
	t.Parallel()
	db := newDatabase(t)
	unordered := handlertest.New(t, "stock", fmt.Sprintf("url: %q", db.url)).Send(change("kettle", 1))
	assert.True(t, unordered.Trips, unordered)

	_, err := db.Exec(t.Context(), "DROP TABLE stock")
	require.NoError(t, err)
	got := newHandler(t, db).Send(change("kettle", 1))
	assert.Equal(t, handlertest.Retry, got.Action)
	assert.True(t, got.Trips, got)
}
