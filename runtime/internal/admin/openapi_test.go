package admin_test

import (
	"fmt"
	"maps"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/runtime/internal/admin"
	"github.com/weir/weir/runtime/internal/api"
	"github.com/weir/weir/runtime/internal/deadletter"
	"github.com/weir/weir/runtime/internal/group"
	"github.com/weir/weir/runtime/internal/weirtest"
)

// described returns the query parameters of each operation in the file.
func described() map[string][]string {
	operations := map[string][]string{}
	for path, item := range spec().Paths.Map() {
		for method, op := range item.Operations() {
			var query []string
			for _, p := range op.Parameters {
				query = append(query, p.Value.Name)
			}
			operations[method+" "+path] = query
		}
	}
	return operations
}

func TestTheFileHasTheServersRoutesAndParameters(t *testing.T) {
	require.NoError(t, spec().Validate(t.Context()))
	served, file := admin.Routes(), described()
	maps.DeleteFunc(file, func(op string, _ []string) bool { return !strings.Contains(op, api.Prefix) })
	assert.ElementsMatch(t, slices.Collect(maps.Keys(served)), slices.Collect(maps.Keys(file)))
	for op, query := range served {
		assert.ElementsMatch(t, query, file[op], op)
	}
}

func TestTheFileHasTheServersFields(t *testing.T) {
	schemas := spec().Components.Schemas
	for name, value := range map[string]any{
		"Error": api.Error{}, "Identity": api.Identity{}, "Fleet": api.Fleet{}, "Reloaded": api.Reloaded{},
		"Groups": api.Groups{}, "GroupDetail": api.GroupDetail{}, "Charts": api.Charts{},
		"HeldKeys": api.HeldKeys{}, "KeyRequest": api.KeyRequest{}, "Circuits": api.Circuits{}, "CircuitDetail": api.CircuitDetail{},
		"DeadLetters": deadletter.Page{}, "Letter": api.Letter{}, "Summary": deadletter.Summary{}, "EditRequest": api.EditRequest{},
		"BulkRequest": api.BulkRequest{}, "BulkResult": api.BulkResult{}, "Replays": api.Replays{}, "Purges": api.Purges{},
	} {
		assertSameFields(t, name, reflect.TypeOf(value), schemas[name].Value)
	}
	assert.Equal(t, fmt.Sprint(group.States), fmt.Sprint(schemas["GroupState"].Value.Enum))
}

func assertSameFields(t *testing.T, at string, typ reflect.Type, schema *openapi3.Schema) {
	switch kind := typ.Kind(); {
	case kind == reflect.Pointer:
		assertSameFields(t, at, typ.Elem(), schema)
	case kind == reflect.Slice && schema.Items != nil:
		assertSameFields(t, at+"[]", typ.Elem(), schema.Items.Value)
	case kind == reflect.Struct && typ != reflect.TypeFor[time.Time]():
		properties := propertiesOf(schema)
		for _, field := range reflect.VisibleFields(typ) {
			if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); !field.Anonymous && assert.Contains(t, properties, name, at) {
				assertSameFields(t, at+"."+name, field.Type, properties[name].Value)
				delete(properties, name)
			}
		}
		assert.Empty(t, slices.Collect(maps.Keys(properties)), "%s has no such fields", at)
	}
}

func propertiesOf(schema *openapi3.Schema) openapi3.Schemas {
	properties := openapi3.Schemas{}
	maps.Copy(properties, schema.Properties)
	for _, part := range schema.AllOf {
		maps.Copy(properties, propertiesOf(part.Value))
	}
	return properties
}

func TestEveryOperationAnswersAsDescribed(t *testing.T) {
	t.Parallel()
	w := weirtest.New(t)
	w.Configure("groups:\n" + weirtest.GroupYAML("down", "subjects: [jobs.down]", fragile, hasty) +
		weirtest.GroupYAML("bad", "subjects: [jobs.bad]") + weirtest.GroupYAML("ordered", "subjects: [jobs.row.*]", "order_by: subject"))
	w.Service.Answer(func(c weirtest.Call) int {
		if c.Subject == "jobs.down" {
			return http.StatusBadGateway
		}
		return http.StatusBadRequest
	})
	c := clientOf(t, w.Start())
	c.succeeded = map[string]bool{}
	lists := func() {
		for op := range described() {
			if path, isGet := strings.CutPrefix(op, "GET "); isGet && !strings.Contains(path, "{") {
				assert.Equal(t, http.StatusOK, c.do(http.MethodGet, path, "").status, op)
			}
		}
	}
	lists() // while they are empty

	w.Publish("jobs.down", 0, 1)
	w.Publish("jobs.bad", 0, 3)
	w.Publish("jobs.row.a", 0, 1)
	w.Publish("jobs.row.b", 0, 1)
	awaitCircuit(w, c, "down", api.Open)
	letters := awaitLetters(w, c, "bad", 3)
	w.Eventually(func(t *assert.CollectT) { assert.Equal(t, 2, get[api.HeldKeys](c.in(t), "/held-keys?limit=1").Total) })
	lists()

	const why = `{"reason": "a tour"}`
	for _, path := range []string{"/reload", "/groups/down/pause", "/circuits/down/open", "/circuits/down/probe", "/circuits/down/close", "/groups/down/resume", "/groups/bad/pause"} {
		post[struct{}](c, path, why)
	}
	post[api.HeldKey](c, "/held-keys/retry", `{"group": "ordered", "key": "jobs.row.a"}`)
	post[api.HeldKey](c, "/held-keys/skip", `{"group": "ordered", "sequence": 6}`)
	get[api.GroupDetail](c, "/groups/ordered")
	get[api.Letter](c, "/dead-letters/"+letters[0].ID)
	post[api.BulkResult](c, "/dead-letters/purge", `{"ids": ["`+letters[0].ID+`"]}`)
	post[api.BulkResult](c, "/dead-letters/replay", `{"group": "bad", "class": "permanent", "since": "2020-01-01T00:00:00Z"}`)
	job := post[deadletter.Job](c, "/dead-letters/"+letters[1].ID+"/replay", `{"data": "e30=", "headers": {"A": ["b"]}}`)
	post[deadletter.Job](c, "/replays/"+job.ID+"/cancel", why)
	get[deadletter.Job](c, "/replays/"+job.ID)
	lists()

	assert.ElementsMatch(t, slices.Collect(maps.Keys(described())), slices.Collect(maps.Keys(c.succeeded)))
}
