package deadletter

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

const requestTimeout = 10 * time.Second

func (s *Store) bind(ctx context.Context) (jetstream.Stream, error) {
	if !s.conn.IsConnected() {
		return nil, errors.New("not connected to NATS") // a request would wait in the reconnect buffer, and land late
	}
	if stream := s.stream.Load(); stream != nil {
		return *stream, nil
	}
	stream, err := s.open(ctx)
	if err != nil {
		return nil, err
	}
	s.stream.Store(&stream)
	return stream, nil
}

func (s *Store) unbind() { s.stream.Store(nil) }

// ask makes one request of the stream, within requestTimeout. A stream that has gone is made anew.
func ask[T any](ctx context.Context, s *Store, request func(context.Context, jetstream.Stream) (T, error)) (answer T, err error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	for range 2 {
		var stream jetstream.Stream
		if stream, err = s.bind(ctx); err != nil {
			break
		}
		if answer, err = request(ctx, stream); !errors.Is(err, jetstream.ErrStreamNotFound) {
			break
		}
		s.unbind()
	}
	return answer, err
}

type apiRequest struct {
	Seq           uint64 `json:"seq"`
	NextBySubject string `json:"next_by_subj,omitempty"`
	NoErase       bool   `json:"no_erase,omitempty"`
	Filter        string `json:"filter,omitempty"`
}

type apiAnswer struct {
	Error   *jetstream.APIError `json:"error"`
	Purged  uint64              `json:"purged"`
	Message struct {
		Subject string    `json:"subject"`
		Seq     uint64    `json:"seq"`
		Time    time.Time `json:"time"`
		Header  []byte    `json:"hdrs"`
		Data    []byte    `json:"data"`
	} `json:"message"`
}

// request calls the stream's API directly, because the client's GetMsg lets a follower that lags answer, its Purge
// drops the count, and its DeleteMsg the error code.
func (s *Store) request(ctx context.Context, verb string, req apiRequest) (apiAnswer, error) {
	body, err := json.Marshal(req)
	if err != nil {
		return apiAnswer{}, err
	}
	return ask(ctx, s, func(ctx context.Context, stream jetstream.Stream) (answer apiAnswer, err error) {
		msg, err := s.conn.RequestWithContext(ctx, s.api+".STREAM."+verb+"."+stream.CachedInfo().Config.Name, body)
		if err == nil {
			err = json.Unmarshal(msg.Data, &answer)
		}
		if err == nil && answer.Error != nil {
			err = answer.Error
		}
		return answer, err
	})
}

func apiPrefix(opts jetstream.JetStreamOptions) string {
	if opts.Domain != "" {
		return "$JS." + opts.Domain + ".API"
	}
	return strings.TrimSuffix(cmp.Or(opts.APIPrefix, jetstream.DefaultAPIPrefix), ".")
}
