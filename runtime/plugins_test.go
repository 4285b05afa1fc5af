package runtime

import (
	"context"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/handlers"
	"github.com/weir/weir/runtime/internal/broker"
	"github.com/weir/weir/runtime/internal/config"
	"github.com/weir/weir/runtime/internal/telemetry"
)

// sluggish are the options of a handler that ignores its context, and logs once it is closed.
type sluggish struct{ Construct, Close time.Duration }

func init() {
	handlers.Register("sluggish", func(_ context.Context, takes sluggish, env *handlers.Env) (handlers.Handler, error) {
		env.OnClose(func() error {
			time.Sleep(takes.Close)
			env.Logger.Info("all closed")
			return nil
		})
		time.Sleep(takes.Construct)
		return handlers.Func(func(context.Context, *handlers.Message) error { return nil }), nil
	})
}

func constructSluggish(t *testing.T, takes sluggish) (*process, *strings.Builder, error) {
	log := &strings.Builder{}
	p := &process{logs: telemetry.NewLogs(log, config.Log{Level: slog.LevelInfo}), broker: &broker.Broker{}, metrics: telemetry.NewMetrics()}
	_, err := p.construct(t.Context(), &config.Group{Name: "g", Routes: []config.Route{
		{Handler: config.Plugin{Name: "sluggish", Options: takes}},
		{Handler: config.Plugin{Name: "unknown"}},
	}})
	return p, log, err
}

func TestADeafConstructorIsGivenUpAndItsLateResultClosed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, log, err := constructSluggish(t, sluggish{Construct: time.Hour})
		require.ErrorContains(t, err, "groups.g: the handlers were not constructed within 30s; a constructor ignores its context")
		time.Sleep(time.Hour)
		synctest.Wait()
		assert.Contains(t, log.String(), "all closed")
	})
}

func TestOnCloseHasTheRestOfShutdownTimeout(t *testing.T) {
	for _, c := range []struct {
		takes, left time.Duration
		cut         bool
	}{
		{20 * time.Second, 25 * time.Second, false},
		{2 * time.Second, -time.Second, false},
		{time.Minute, 25 * time.Second, true},
	} {
		synctest.Test(t, func(t *testing.T) {
			p, log, _ := constructSluggish(t, sluggish{Close: c.takes})
			p.closing.wait(c.left)
			time.Sleep(time.Hour)
			synctest.Wait()
			assert.Equal(t, c.cut, strings.Contains(log.String(), `is cut off" group=g`), "%+v", c)
		})
	}
}
