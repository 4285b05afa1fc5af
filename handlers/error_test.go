package handlers_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/handlers"
)

func TestWrappingNilGivesNil(t *testing.T) {
	assert.NoError(t, errors.Join(handlers.Permanent(nil), handlers.Fatal(nil), handlers.Undecodable(nil),
		handlers.RetryIn(nil, time.Second), handlers.Throttle(nil, time.Second), Declined.Wrap(nil)))
}

func TestMarksSurviveWrappingAndJoining(t *testing.T) {
	err := fmt.Errorf("outer: %w", errors.Join(
		handlers.RetryIn(handlers.Fatal(errNo), time.Second),
		fmt.Errorf("%w and %w", handlers.Throttle(errNo, time.Minute), Declined),
		handlers.RetryIn(handlers.Fatal(errNo), time.Hour),
	))
	assert.Equal(t, handlers.Marks{Classes: []string{"fatal", "throttled", "card_declined"}, RetryIn: time.Hour, Throttle: time.Minute},
		handlers.MarksOf(err))
	assert.ErrorIs(t, err, errNo)
	assert.ErrorIs(t, err, Declined)
	assert.NotErrorIs(t, handlers.Fatal(errNo), Declined)
}

func TestClassesAreSharedByName(t *testing.T) {
	assert.Equal(t, Declined, handlers.NewClass("card_declined"))
	assert.Subset(t, handlers.Classes(), []string{"card_declined", "error", "permanent", "timeout", "crash", "expired", "unrouted"})
	assert.Panics(t, func() { _ = handlers.NewClass("Card Declined") })
}

func TestASecretIsHiddenEverywhere(t *testing.T) {
	opts := struct {
		Token   handlers.Secret
		Headers map[string]handlers.Secret
	}{"s3cr3t", map[string]handlers.Secret{"Key": "s3cr3t"}}

	var out bytes.Buffer
	fmt.Fprintf(&out, "%v %+v %#v %s %q %d", opts, opts, opts, opts, opts, opts.Token)
	require.NoError(t, json.NewEncoder(&out).Encode(opts))
	slog.New(slog.NewTextHandler(&out, nil)).Info("", "opts", opts, "token", opts.Token)
	slog.New(slog.NewJSONHandler(&out, nil)).Info("", "opts", opts, "token", opts.Token)
	assert.NotContains(t, out.String(), "s3cr3t")
}
