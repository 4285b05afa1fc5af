package webhook

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/weir/weir/handlers"
	"github.com/weir/weir/handlers/internal/template"
)

// UnexpectedResponse is the class of a 2xx response that lacks what expect_json asks for.
var UnexpectedResponse = handlers.NewClass("unexpected_response")

const maxResponse = 1 << 20

type expectation struct {
	name string
	path template.Path
	want string
}

type expectations []expectation

func newExpectations(fields map[string]string, p *problems) (all expectations) {
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		path, err := template.ParsePath(name)
		p.add("expect_json."+name, err)
		all = append(all, expectation{name, path, fields[name]})
	}
	return all
}

// check names only the field: what it wanted and what it found may both be secrets.
func (all expectations) check(ctx context.Context, body io.Reader) error {
	document, err := io.ReadAll(io.LimitReader(body, maxResponse+1))
	switch {
	case err != nil:
		return fmt.Errorf("read the response: %w", transportError(ctx, err))
	case len(document) > maxResponse:
		return UnexpectedResponse.Wrap(errors.New("the response is larger than the 1 MiB that expect_json reads"))
	case !json.Valid(document):
		return UnexpectedResponse.Wrap(errors.New("the response is not JSON"))
	}
	for _, e := range all {
		switch got, found := e.path.Find(document); {
		case !found:
			return UnexpectedResponse.Wrap(fmt.Errorf("the response has no field %s", e.name))
		case got != e.want:
			return UnexpectedResponse.Wrap(fmt.Errorf("the response's field %s is not what expect_json asks for", e.name))
		}
	}
	return nil
}
