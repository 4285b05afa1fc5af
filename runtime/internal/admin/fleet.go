package admin

import (
	"net/http"

	"github.com/weir/weir/runtime/internal/api"
	"github.com/weir/weir/runtime/internal/ops"
)

func (s *Server) whoami(r *request) (any, error) {
	id := s.opts.Ops.Identity()
	id.Name, id.Role, id.Tokens = r.caller.name, string(r.caller.role), r.caller.hasToken
	return id, nil
}

func (s *Server) fleet(r *request) (any, error) {
	f := s.opts.Ops.Fleet(r.ctx)
	f.Revision, f.ReloadError = s.opts.Running()
	return f, nil
}

func (s *Server) reload(r *request) (any, error) {
	b, err := decode[api.Request](r, maxBody)
	if err != nil {
		return nil, err
	}
	changed, err := s.opts.Reload(s.running) // a caller that hangs up must not fail a good file
	s.opts.Ops.Reloaded(ops.Actor{Who: r.caller.name, Reason: b.Reason})
	if err != nil {
		return nil, refusal{err, http.StatusUnprocessableEntity}
	}
	revision, _ := s.opts.Running()
	return api.Reloaded{Revision: revision, Changed: append([]string{}, changed...)}, nil
}

func (s *Server) groups(r *request) (any, error) { return s.opts.Ops.Groups(r.ctx), nil }

func (s *Server) charts(r *request) (any, error) {
	return s.opts.Ops.Charts(r.ctx, r.query.Get("group")), nil
}

func (s *Server) heldKeys(r *request) (any, error) {
	paging, err := r.paging(api.MaxLimit)
	if err != nil {
		return nil, err
	}
	return s.opts.Ops.HeldKeys(r.ctx, ops.HeldQuery{Group: r.query.Get("group"), Paging: paging})
}

func (s *Server) circuits(r *request) (any, error) {
	paging, err := r.paging(api.MaxLimit)
	if err != nil {
		return nil, err
	}
	return s.opts.Ops.Circuits(r.ctx, ops.CircuitQuery{Search: r.query.Get("search"), State: r.query.Get("state"), Paging: paging})
}
