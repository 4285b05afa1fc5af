package main

import "time"

// A drill puts real Weir processes through an event once, on a server of its own, and records figures.
type drill func(*lab)

func (d drill) run(l *lab) {
	l.startNATS(1)
	d(l)
}

var (
	shortBacklog = contender{name: "a tenth of it", share: 0.1}
	longBacklog  = contender{name: "the whole backlog"}
	everyKey     = contender{name: "unkeyed", handler: failing(3).handler, breaker: tolerant}
)

var drills = []benchmark{
	{"drill/outage", "5,000 messages, 16 workers, threshold 5, pause 2 s, 2 attempts, and 503s for the first 10 s", drill(outage)},
	{"drill/retries", "1,000 messages a second, of which half fail and are retried after 5 s", drill(retries)},
	{"drill/opening", "Four replicas and two groups share a breaker, and one call opens it", drill(opening)},
	{"drill/dead-key", "50,000 messages of a dead key, ahead of 100 healthy ones a second", drill(deadKey)},

	{"drill/token-bucket", "200 a second with bursts of 20, under a backlog",
		limited("token_bucket: {permits_per_second: 200, burst_size: 20}", calls.worstWindow, 220)},
	{"drill/fixed-window", "200 in each second of the clock, under a backlog",
		limited("fixed_window: {permits: 200, window: 1s}", calls.worstFixedWindow, 200)},
	{"drill/sliding-window", "200 in any second, under a backlog",
		limited("sliding_window: {permits: 200, window: 1s}", calls.worstWindow, 200)},
	{"drill/fleet-limit", "200 a second with bursts of 20, on 1 replica, then 6, then 3 after SIGKILL", fleetLimit(200, time.Second, 20, 1000)},
	{"drill/fleet-limit-slow", "10 a minute with bursts of 1, on 1 replica, then 6, then 3 after SIGKILL", fleetLimit(10, time.Minute, 1, 4)},

	{"drill/save", "Ten saves of the file, under 500 messages a second", drill(saves)},
	{"drill/reload", "`weir check`, and a reload that changes every group, as the median of three", drill(reloads)},
	{"drill/handover", "The active replica of an ordered group gets SIGTERM, three times, under 500 messages a second", drill(handover)},

	{"drill/idle", "One idle group", idle(1, none, under(40))},
	{"drill/idle-groups", "200 idle groups", idle(200, under(2), under(100))},
	{"drill/backlog-memory", "A backlog ten times as long, behind a 1 ms handler; a tenth more memory counts as the same", comparison{
		load{messages: 600_000, workers: 256, sleep: time.Millisecond},
		[]contender{longBacklog, shortBacklog},
		[]goal{ratio(memory, longBacklog, shortBacklog, atMost(1.1))},
	}},
	{"drill/large-memory", "A backlog of 1 MB messages, behind a 20 ms handler", comparison{
		load{messages: 1500, size: 1e6, sleep: 20 * time.Millisecond},
		[]contender{longBacklog, shortBacklog},
		[]goal{own(memory, longBacklog, under(256))},
	}},
	{"drill/key-memory", "10,000 keys with a circuit and a limit each, all of which see a failure", comparison{
		load{messages: 30_000, keys: 10_000},
		[]contender{keyed(everyKey), everyKey},
		[]goal{excess(memory, keyed(everyKey), everyKey, under(50))},
	}},
}
