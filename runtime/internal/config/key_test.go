package config

import (
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestKeyOf(t *testing.T) {
	t.Parallel()
	header := nats.Header{"tenant": {"lower"}, "TENANT": {"upper", "second"}, "Empty": {}}
	for expr, want := range map[string]string{
		"subject": "jobs.eu.mail", "subject:1": "jobs", "subject:3": "mail", "subject:4": "",
		"header:tenant": "lower", "header: Tenant": "upper", "header:Empty": "", "header:Other": "",
	} {
		key, err := ParseKeyExpr(expr)
		require.NoError(t, err)
		for range 20 { // whatever order the map is read in
			require.Equal(t, want, key.Of("jobs.eu.mail", header), expr)
		}
	}
	assert.Empty(t, KeyExpr{}.Of("jobs", header))
}

func FuzzKeyExpr(f *testing.F) {
	for _, expr := range []string{"", "subject", "subject:2", "subject:0", "subject:-1", "subject:999", "header:", "header:Job-Type", "header:a:b"} {
		f.Add(expr, "jobs.eu.mail")
	}
	f.Fuzz(func(t *testing.T, expr, subject string) {
		key, err := ParseKeyExpr(expr)
		require.Equal(t, err == nil, key.IsSet())
		if err != nil {
			return
		}
		again, err := ParseKeyExpr(key.String())
		require.NoError(t, err)
		require.Equal(t, key, again)

		want := subject
		if tokens := strings.Split(subject, "."); key.token > len(tokens) {
			want = ""
		} else if key.token > 0 {
			want = tokens[key.token-1]
		}
		require.Equal(t, want, key.Of(subject, nats.Header{strings.ToUpper(key.header): {subject}}))
	})
}

func TestSubjectMatchingAgreesWithTheServer(t *testing.T) {
	t.Parallel()
	subjects := func(length int, tokens ...string) (all []string) {
		level := tokens
		for range length {
			all = append(all, level...)
			var next []string
			for _, prefix := range level {
				for _, token := range tokens {
					next = append(next, prefix+"."+token)
				}
			}
			level = next
		}
		return slices.DeleteFunc(all, func(s string) bool { return !server.IsValidSubject(s) })
	}
	filters, literals := subjects(3, "a", "b", "*", ">"), subjects(4, "a", "b", "c")
	for _, a := range filters {
		require.Empty(t, subjectFault(a))
		for _, b := range filters {
			covers, overlap := true, false
			for _, literal := range literals {
				inA, inB := server.SubjectMatchesFilter(literal, a), server.SubjectMatchesFilter(literal, b)
				covers, overlap = covers && (inA || !inB), overlap || inA && inB
			}
			require.Equal(t, covers, SubjectCovers(a, b), "%s covers %s", a, b)
			require.Equal(t, overlap, SubjectsOverlap(a, b), "%s overlaps %s", a, b)
		}
	}
}

const routed = `subjects: [jobs.>], order_by: "header:tier", routes: [
	{subject: jobs.mail.*, header: {Tier: gold, Region: eu}, handler: drop},
	{subject: jobs.mail.*, handler: drop},
	{header: {Tier: gold}, handler: drop}]`

func TestRoute(t *testing.T) {
	t.Parallel()
	g := mustGroup(t, "", routed)
	assert.Equal(t, 0, g.Route("jobs.mail.a", nats.Header{"tier": {"gold"}, "Region": {"us", "eu"}}))
	assert.Equal(t, 1, g.Route("jobs.mail.a", nats.Header{"Tier": {"gold"}}))
	assert.Equal(t, 2, g.Route("jobs.sms", nats.Header{"TIER": {"gold"}}))
	assert.Equal(t, 3, g.Route("jobs.sms", nats.Header{"Tier": {"Gold"}, "tier": {"gold"}}), "the exact name wins, and values keep their case")
	assert.Equal(t, -1, mustGroup(t, "", "handler: ~, "+routed).Route("jobs.sms", nil))

	assert.True(t, g.Covers("jobs.sms"))
	assert.False(t, g.Covers("jobs"))
	assert.True(t, mustGroup(t, "", "").Covers("jobs"))
}

func TestMatchingDoesNotAllocate(t *testing.T) {
	g, header := mustGroup(t, "", routed), nats.Header{"TIER": {"gold"}}
	assert.Zero(t, testing.AllocsPerRun(100, func() {
		g.Route("jobs.sms.eu", header)
		g.Covers("jobs.sms.eu")
		g.PolicyKey().Of("jobs.sms.eu", header)
		KeyExpr{subject: true, token: 2}.Of("jobs.sms.eu", header)
	}))
}

func TestPolicyKeyAndExclusive(t *testing.T) {
	t.Parallel()
	const (
		order   = "order_by: subject, "
		limit   = "rate_limit: [{token_bucket: {}}, {token_bucket: {}, key_by: 'subject:2'}], "
		breaker = "circuit_breaker: {key_by: 'subject:3'}"
	)
	for settings, want := range map[string]string{"": "", order: "subject", order + limit: "subject:2", order + limit + breaker: "subject:3"} {
		assert.Equal(t, want, mustGroup(t, "", settings).PolicyKey().String())
	}
	for settings, want := range map[string]bool{breaker: false, order: true, "ack: cumulative": true} {
		assert.Equal(t, want, mustGroup(t, "", settings).Exclusive())
	}
}
