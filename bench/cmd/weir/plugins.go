package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/weir/weir/bench/internal/meter"
	"github.com/weir/weir/handlers"
)

func init() {
	handlers.RegisterMiddleware("meter", newMeter)
	handlers.Register("sleep", newSleep)
	handlers.Register("fail", newFail)
	handlers.Register("decode", newDecode)
	handlers.Register("stamp", newStamp)
}

// newMeter gives any handler, the built-in ones too, the calls to the meter that the peers make.
func newMeter(_ context.Context, _ struct{}, env *handlers.Env, next handlers.Handler) (handlers.Handler, error) {
	group, err := strconv.Atoi(strings.TrimPrefix(env.Group, "g"))
	return handlers.Batch(func(ctx context.Context, batch []*handlers.Message) error {
		meter.Begin()
		if err := next.Handle(ctx, batch); err != nil {
			return err
		}
		for _, m := range batch {
			if m.Err() == nil {
				meter.Done(group, m.Data)
			}
		}
		return nil
	}), err
}

type sleepOptions struct {
	For time.Duration `yaml:"for"`
}

// newSleep takes the same time for each call, whatever the size of its batch.
func newSleep(_ context.Context, opts sleepOptions, _ *handlers.Env) (handlers.Handler, error) {
	return handlers.Batch(func(context.Context, []*handlers.Message) error {
		time.Sleep(opts.For)
		return nil
	}), nil
}

type failOptions struct {
	Every     int  `yaml:"every"`
	Permanent bool `yaml:"permanent"`
}

// newFail fails the first attempt of one message in so many.
func newFail(_ context.Context, opts failOptions, _ *handlers.Env) (handlers.Handler, error) {
	failure := errors.New("planned failure")
	if opts.Permanent {
		failure = handlers.Permanent(failure)
	}
	return handlers.Func(func(_ context.Context, m *handlers.Message) error {
		if m.Attempt == 1 && meter.ID(m.Data)%opts.Every == 0 {
			return failure
		}
		return nil
	}), nil
}

type decodeOptions struct {
	ByHand bool `yaml:"by_hand"`
}

type order struct {
	ID       int     `json:"id"`
	At       int64   `json:"at"`
	Customer string  `json:"customer"`
	Total    float64 `json:"total"`
	Note     string  `json:"note"`
}

func newDecode(_ context.Context, opts decodeOptions, _ *handlers.Env) (handlers.Handler, error) {
	if opts.ByHand {
		return handlers.Func(func(_ context.Context, m *handlers.Message) error {
			var o order
			return json.Unmarshal(m.Data, &o)
		}), nil
	}
	return handlers.JSON(func(context.Context, handlers.Msg[order]) error { return nil }), nil
}

type stampOptions struct {
	URL string `yaml:"url"`
}

// newStamp posts each message with the time that its handler began. A limit's windows are judged by that, because a
// call that first has to connect would otherwise seem to belong to a later one.
func newStamp(_ context.Context, opts stampOptions, _ *handlers.Env) (handlers.Handler, error) {
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 64}}
	return handlers.Func(func(_ context.Context, m *handlers.Message) error {
		url := opts.URL + "?at=" + strconv.FormatInt(time.Now().UnixNano(), 10)
		resp, err := client.Post(url, "application/json", bytes.NewReader(m.Data))
		if err != nil {
			return err
		}
		return resp.Body.Close()
	}), nil
}
