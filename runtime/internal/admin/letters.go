package admin

import (
	"encoding/base64"
	"encoding/json"
	"net/http"

	"github.com/weir/weir/runtime/internal/api"
	"github.com/weir/weir/runtime/internal/deadletter"
)

func (s *Server) letters(r *request) (any, error) {
	filter, err := r.filter()
	if err != nil {
		return nil, err
	}
	paging, err := r.paging(deadletter.MaxLimit)
	if err != nil {
		return nil, err
	}
	return s.opts.Ops.Letters().List(r.ctx, deadletter.Query{Filter: filter, Limit: paging.Limit, Cursor: paging.Cursor})
}

func (s *Server) summary(r *request) (any, error) {
	filter, err := r.filter()
	if err != nil {
		return nil, err
	}
	return s.opts.Ops.Letters().Summary(r.ctx, filter)
}

// export streams letters, a line each. A failure after the first can no longer change the status, so it is written
// as the last line and the transfer is broken off.
func (s *Server) export(r *request) (any, error) {
	filter, err := r.filter()
	if err != nil {
		return nil, err
	}
	r.w.Header().Set("Content-Type", "application/x-ndjson")
	lines, begun := json.NewEncoder(r.w), false
	err = s.opts.Ops.Letters().Export(r.ctx, filter, func(l *deadletter.Letter) error {
		begun = true
		allowWriting(r.w)
		return lines.Encode(l)
	})
	if err != nil && begun {
		allowWriting(r.w)
		if lines.Encode(api.Error{Message: err.Error()}) == nil {
			_ = http.NewResponseController(r.w).Flush() // the break is signal enough
		}
		panic(http.ErrAbortHandler)
	}
	return nil, err
}

func (s *Server) replayOne(r *request) (any, error) {
	payload := base64.StdEncoding.EncodedLen(int(s.opts.Ops.MaxPayload()))
	edit, err := decode[api.EditRequest](r, maxBody+int64(payload))
	if err != nil {
		return nil, err
	}
	return s.opts.Ops.ReplayOne(r.ctx, r.http.PathValue("id"), edit, r.caller.name)
}

func (s *Server) replays(r *request) (any, error) {
	jobs, err := s.opts.Ops.Letters().Jobs(r.ctx, r.query.Get("group"))
	return api.Replays{Replays: jobs}, err
}

func (s *Server) purges(r *request) (any, error) {
	purges, err := s.opts.Ops.Letters().Purges(r.ctx)
	return api.Purges{Purges: purges}, err
}
