// Package stock is a Weir plugin that applies stock changes to PostgreSQL, in batches and in each row's order.
package stock

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/weir/weir/handlers"
)

func init() { handlers.Register("stock", New, handlers.Doc("Applies stock changes to PostgreSQL.")) }

// Options are the handler's settings.
type Options struct {
	URL handlers.Secret `yaml:"url" required:"true" doc:"The database's connection string."`
}

// Change is a message's payload. The row that it changes is the message's key.
type Change struct {
	Delta int64 `json:"delta"`
}

// apply does nothing for a message that it has seen, since delivery is at least once.
const apply = `
	WITH change AS (
		INSERT INTO stock_changes (message_id, sku, delta) VALUES ($1, $2, $3)
		ON CONFLICT DO NOTHING RETURNING sku, delta
	)
	MERGE INTO stock USING change ON stock.sku = change.sku
	WHEN MATCHED THEN UPDATE SET quantity = quantity + delta
	WHEN NOT MATCHED THEN INSERT VALUES (change.sku, delta)`

// New returns the handler. It connects on first use, so a database that is down opens the circuit and stops no start.
func New(ctx context.Context, opts Options, env *handlers.Env) (handlers.Handler, error) {
	config, err := pgxpool.ParseConfig(opts.URL.Reveal())
	if err != nil {
		return nil, errors.New("url is not a PostgreSQL connection string") // err would quote it
	}
	config.MaxConns = int32(env.Concurrency)
	pool, err := pgxpool.NewWithConfig(context.WithoutCancel(ctx), config)
	if err != nil {
		return nil, fmt.Errorf("open the pool: %w", err)
	}
	env.OnClose(func() error { pool.Close(); return nil })

	return handlers.JSONBatch(func(ctx context.Context, changes []handlers.Msg[Change]) error {
		if !changes[0].Ordered {
			return handlers.Fatal(errors.New("the group needs order_by, with the SKU as its key"))
		}
		var batch pgx.Batch // one transaction
		for _, m := range changes {
			batch.Queue(apply, m.ID, m.Key, m.Body.Delta)
		}
		return classify(pool.SendBatch(ctx, &batch).Close())
	}), nil
}

// classify tells a bad message from a bad deployment. Any other error is retried.
func classify(err error) error {
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok {
		switch refusal.Code[:2] {
		case "22", "23": // bad data, or a constraint
			return handlers.Permanent(err)
		case "28", "3D", "42": // a refused login, or a missing database, table or privilege
			return handlers.Fatal(err)
		}
	}
	return err
}
