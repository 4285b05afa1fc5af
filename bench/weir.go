package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	"github.com/weir/weir/bench/internal/meter"
)

const (
	highLimit   = "token_bucket: {permits_per_second: 10000000}"
	stateStream = "KV_weir_bench"
	// tolerant is a breaker that counts every failure, and stays closed through a planned share of them.
	tolerant = "failure_threshold: 100, failure_rate: 0.9"
)

// A config is what differs between Weir's files, as the insides of YAML mappings. Every group shares a breaker and
// a rate limit, which are fleet-wide unless they say otherwise. Metrics and deadline extension can't be turned off.
type config struct {
	groups  int    // 1 by default
	group   string // the settings of each
	breaker string
	limit   string // highLimit by default
}

func (c config) yaml(server, admin string) []byte {
	text := fmt.Appendf(nil, `name: bench
nats: {url: "nats://%s"}
admin: {listen: "%s"}
circuit_breakers: {main: {%s}}
rate_limits: {main: {%s}}
groups:
`, server, admin, c.breaker, cmp.Or(c.limit, highLimit))
	for i := range max(1, c.groups) {
		text = fmt.Appendf(text, "  %s: {stream: %s, circuit_breaker: main, rate_limit: main, %s}\n", groupName(i), streamName, c.group)
	}
	return text
}

// A replica is a Weir process.
type replica struct {
	*process
	file, server, admin string
}

func (l *lab) startWeir(c config, server string, settings *meter.Settings) *replica {
	r := &replica{server: server, admin: l.freeAddresses(1)[0]}
	r.file = filepath.Join(l.dir, r.admin+".yaml")
	l.check(os.WriteFile(r.file, c.yaml(server, r.admin), 0o600))
	r.process = l.start(settings, "weir", "run", "--config", r.file)
	return r
}

// startReplicas starts so many, without meters, and waits until they are ready.
func (l *lab) startReplicas(n int, c config) (fleet []*replica) {
	for range n {
		fleet = append(fleet, l.startWeir(c, l.address, nil))
	}
	for _, r := range fleet {
		r.awaitReady()
	}
	return fleet
}

func (r *replica) save(c config) { r.lab.check(os.WriteFile(r.file, c.yaml(r.server, r.admin), 0o600)) }

var adminClient = &http.Client{Timeout: patience}

func (r *replica) awaitReady() {
	r.lab.await("Weir to be ready", func() bool {
		resp, err := adminClient.Get("http://" + r.admin + "/readyz")
		return err == nil && resp.Body.Close() == nil && resp.StatusCode == http.StatusOK
	})
}

// api calls the admin API, and returns the answer's body.
func (r *replica) api(method, path string) []byte {
	req, err := http.NewRequestWithContext(r.lab.ctx, method, "http://"+r.admin+"/api/v1"+path, nil)
	r.lab.check(err)
	if method == http.MethodPost {
		req.Header.Set("Content-Type", "application/json")
		req.Body = io.NopCloser(strings.NewReader("{}"))
	}
	resp, err := adminClient.Do(req)
	r.lab.check(err)
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	r.lab.check(err)
	if resp.StatusCode != http.StatusOK {
		r.lab.fail("%s %s: %s: %s", method, path, resp.Status, body)
	}
	return body
}

func (r *replica) deadLetters() int {
	var page struct{ Total int }
	r.lab.check(json.Unmarshal(r.api(http.MethodGet, "/dead-letters?limit=1"), &page))
	return page.Total
}
