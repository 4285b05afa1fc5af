package telemetry_test

import (
	"fmt"
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/runtime/internal/weirtest"
)

func TestMain(m *testing.M) { weirtest.Main(m) }

func scrape(t require.TestingT, r *weirtest.Replica) string {
	status, text := r.Do(http.MethodGet, "/metrics", "")
	require.Equal(t, http.StatusOK, status)
	return text
}

// exported describes each of Weir's metrics in a scrape as the start of its row in the docs.
func exported(text string) (rows []string) {
	for _, family := range regexp.MustCompile(`(?m)^# TYPE (weir_\w+) (\w+)\n\w+(.*)`).FindAllStringSubmatch(text, -1) {
		var labels []string
		for _, label := range regexp.MustCompile(`(\w+)="`).FindAllStringSubmatch(family[3], -1) {
			if label[1] != "le" {
				labels = append(labels, "`"+label[1]+"`")
			}
		}
		rows = append(rows, fmt.Sprintf("| `%s` | %s | %s |", family[1], family[2], strings.Join(labels, ", ")))
	}
	return rows
}

func TestTheDocsListExactlyTheMetricsExported(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile("../../../docs/observability.md")
	require.NoError(t, err)
	documented := regexp.MustCompile("(?m)^\\| `weir_\\w+` \\|[^|]*\\|[^|]*\\|").FindAllString(string(page), -1)
	require.NotEmpty(t, documented)

	w := weirtest.New(t)
	w.Group("circuit_breaker: {}")
	r := w.Start()
	w.Eventually(func(t *assert.CollectT) { assert.ElementsMatch(t, documented, exported(scrape(t, r))) })
}

func TestMetricsFollowTheMessages(t *testing.T) {
	t.Parallel()
	w := weirtest.New(t)
	w.Service.Answer(func(c weirtest.Call) int {
		return map[string]int{"jobs.ok": 200, "jobs.bad": 400, "jobs.gone": 410, "jobs.down": 502}[c.Subject]
	})
	w.Group("concurrency: 1", "circuit_breaker: {failure_threshold: 1, pause_duration: 1h}",
		"rate_limit: {token_bucket: {}}", "on_error: [{when: [http_410], action: discard}]")
	r := w.Start()
	shows := func(series map[string]float64) {
		t.Helper()
		w.Eventually(func(t *assert.CollectT) {
			for name, want := range series {
				assert.InDelta(t, want, r.Metric("weir_consumer_"+name), 0, name)
			}
		})
	}
	shows(map[string]float64{
		`state{group="g",state="idle"}`:                                  1,
		`circuit_breaker_state{circuit="g"}`:                             0,
		`circuit_breaker_state_transitions_total{circuit="g",to="open"}`: 0,
	})

	w.Publish("jobs.ok", 0, 4)
	w.Publish("jobs.bad", 0, 3)
	w.Publish("jobs.gone", 0, 2)
	w.AwaitDrained("g")
	w.Publish("jobs.down", 0, 5)
	shows(map[string]float64{
		`messages_total{group="g",outcome="ack"}`:                        4,
		`messages_total{group="g",outcome="dead_letter"}`:                3,
		`messages_total{group="g",outcome="discard"}`:                    2,
		`messages_total{group="g",outcome="retry"}`:                      1,
		`handler_duration_seconds_count{group="g"}`:                      10,
		`dead_letters{group="g"}`:                                        3,
		`backlog{group="g"}`:                                             5,
		`runnable_backlog{group="g"}`:                                    0,
		`in_flight{group="g"}`:                                           0,
		`state{group="g",state="idle"}`:                                  0,
		`state{group="g",state="circuit_open"}`:                          1,
		`circuit_breaker_state{circuit="g"}`:                             1,
		`circuit_breaker_state_transitions_total{circuit="g",to="open"}`: 1,
	})
	assert.Regexp(t, `msg="circuit opened" circuit=g failures=1 last_error=.*502`, r.Log())
	w.Await("the backlog has an age", func() bool { return r.Metric(`weir_consumer_oldest_pending_age_seconds{group="g"}`) > 0 })

	w.Configure("groups:\n" + weirtest.GroupYAML("h"))
	w.Eventually(func(t *assert.CollectT) { assert.NotContains(t, scrape(t, r), `group="g"`) })
}

func TestKeysInLabelsAreBounded(t *testing.T) {
	t.Parallel()
	w := weirtest.New(t)
	w.Service.Status(http.StatusUnauthorized)
	w.Group("circuit_breaker: {key_by: 'header:Tenant', pause_duration: 1h}")
	r := w.Start()
	state := func(key string) float64 {
		return r.Metric(fmt.Sprintf(`weir_consumer_circuit_breaker_state{circuit=%q}`, "g:"+key))
	}
	fail := func(key string) { w.PublishMsgs(&nats.Msg{Subject: "jobs.a", Header: nats.Header{"Tenant": {key}}}) }

	for _, key := range []string{"*", `a"b\`, "\xff"} {
		fail(key)
	}
	w.Eventually(func(t *assert.CollectT) {
		assert.Equal(t, 3, strings.Count(scrape(t, r), "\nweir_consumer_circuit_breaker_state{"))
		assert.Equal(t, []float64{1, 1, -1}, []float64{state(`"*"`), state(`a"b\`), state("*")})
	})

	for i := range 150 {
		fail(fmt.Sprint(i))
	}
	others := `weir_consumer_circuit_breaker_state_transitions_total{circuit="g:*",to="open"}`
	w.Await("every key has opened", func() bool { return r.Metric(others) == 53 })
	assert.Equal(t, 101, strings.Count(scrape(t, r), "\nweir_consumer_circuit_breaker_state{"))
	assert.InDelta(t, 1, state("*"), 0)
	assert.Less(t, strings.Count(r.Log(), "\n"), 100, "lines logged")
}

func TestSeriesGoWithTheirKeysAndTheirBreaker(t *testing.T) {
	t.Parallel()
	w := weirtest.New(t)
	w.Service.Status(http.StatusUnauthorized)
	w.Group("circuit_breaker: {key_by: subject, pause_duration: 1h}")
	r := w.Start()
	reload := func(settings ...string) string {
		w.Group(settings...)
		r.Post("/api/v1/reload", "{}")
		return scrape(t, r)
	}
	w.Publish("jobs.a", 0, 1)
	w.Await("the key has opened", func() bool { return r.Metric(`weir_consumer_circuit_breaker_state{circuit="g:jobs.a"}`) == 1 })

	assert.Contains(t, reload("circuit_breaker: {key_by: subject, pause_duration: 2h}"), `transitions_total{circuit="g:jobs.a",to="open"} 1`)
	assert.NotContains(t, reload("circuit_breaker: {}"), `circuit="g:jobs.a"`)
	assert.NotContains(t, reload(), `circuit="g`)
}
