package admin

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"github.com/weir/weir/runtime/internal/api"
	"github.com/weir/weir/runtime/internal/config"
	"github.com/weir/weir/runtime/internal/deadletter"
	"github.com/weir/weir/runtime/internal/fleet"
	"github.com/weir/weir/runtime/internal/ops"
)

// A refusal is an error that knows its status.
type refusal struct {
	error
	status int
}

func (r refusal) Unwrap() error { return r.error }

func refuse(status int, format string, args ...any) error {
	return refusal{fmt.Errorf(format, args...), status}
}

func statusOf(err error) int {
	if r, ok := errors.AsType[refusal](err); ok {
		return r.status
	}
	switch {
	case errors.Is(err, ops.ErrInvalid), errors.Is(err, deadletter.ErrInvalid):
		return http.StatusBadRequest
	case errors.Is(err, ops.ErrNotFound), errors.Is(err, deadletter.ErrNotFound):
		return http.StatusNotFound
	case errors.Is(err, deadletter.ErrBusy), errors.Is(err, fleet.ErrNewerVersion):
		return http.StatusConflict
	case errors.Is(err, deadletter.ErrUnreadable):
		return http.StatusUnprocessableEntity
	case errors.Is(err, deadletter.ErrFull):
		return http.StatusInsufficientStorage
	}
	return http.StatusServiceUnavailable
}

func writeError(w http.ResponseWriter, err error) {
	body, status := api.Error{Message: err.Error()}, statusOf(err)
	problems, _ := errors.AsType[config.Problems](err)
	for _, p := range problems {
		body.Problems = append(body.Problems, api.Problem(p))
	}
	if status == http.StatusUnauthorized {
		w.Header().Set("WWW-Authenticate", `Bearer realm="weir"`)
	}
	writeJSON(w, status, body)
}

func writeJSON(w http.ResponseWriter, status int, body any) {
	text, err := json.Marshal(body)
	if err != nil {
		writeError(w, refuse(http.StatusInternalServerError, "encode the answer: %w", err))
		return
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_, _ = w.Write(append(text, '\n')) // the caller has gone
}
