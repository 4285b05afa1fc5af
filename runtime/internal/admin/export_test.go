package admin

import (
	"github.com/weir/weir/runtime/internal/api"
	"github.com/weir/weir/runtime/internal/ops"
)

// Routes returns the query parameters of each route, by its method and path.
func Routes() map[string][]string {
	routes := map[string][]string{}
	for _, r := range (&Server{opts: Options{Ops: &ops.Ops{}}}).routes() {
		routes[r.method+" "+api.Prefix+r.path] = r.query
	}
	return routes
}
