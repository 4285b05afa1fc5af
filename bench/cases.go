package main

import (
	"fmt"
	"time"
)

// Backlogs are sized for runs of about two seconds where a bare loop does 200,000 messages a second.

const link = 20 * time.Millisecond

var (
	// For a handler that does nothing, wide/watermill finds one subscriber and a small window best.
	leanWatermill = contender{name: watermill.name, peer: watermill.peer, workers: 1, window: 4000}

	flawless  = contender{name: "no failures", breaker: tolerant}
	fleetWide = contender{name: "fleet scope"}
	typed     = contender{name: "handlers.JSON", handler: "decode"}
	byHand    = contender{name: "by hand", handler: "decode, options: {by_hand: true}"}
)

// failing fails the first attempt of one message in so many.
func failing(every int) contender {
	return contender{name: fmt.Sprintf("%.3g%% fail", 100/float64(every)), breaker: tolerant, handler: fmt.Sprintf("fail, options: {every: %d}", every)}
}

// burying makes a dead letter of one message in so many.
func burying(every int) contender {
	return contender{name: fmt.Sprintf("%d%% dead letters", 100/every), buries: every, handler: fmt.Sprintf("fail, options: {every: %d, permanent: true}", every)}
}

func batches(size int) contender {
	return contender{name: fmt.Sprint("batches of ", size), with: fmt.Sprintf("batch: {size: %d}", size)}
}

// keyed gives each subject its own circuit and its own limit.
func keyed(c contender) contender {
	c.name, c.breaker, c.limit = "keyed", tolerant+", key_by: subject", highLimit+", key_by: subject"
	return c
}

// versus compares the rates of two contenders.
func versus(d load, a, b contender, t target) comparison {
	return comparison{d, []contender{a, b}, []goal{ratio(rate, a, b, t)}}
}

var targets = []benchmark{
	{"target/drop", "`drop`, 128 B, explicit acks", comparison{
		load{messages: 400_000},
		[]contender{weir, loop, pool, leanWatermill.on(0.6)},
		[]goal{ratio(rate, weir, loop, atLeast(0.95)), ratio(cpu, weir, leanWatermill, atMost(0.5)), excess(allocs, weir, loop, atMost(2))},
	}},
	{"target/cumulative", "`drop`, 128 B, `ack: cumulative`; the bare loop and Watermill ack each message", comparison{
		load{messages: 800_000},
		[]contender{cumulative, ackAll, loop.on(0.5), leanWatermill.on(0.3)},
		[]goal{ratio(rate, cumulative, leanWatermill, atLeast(2)), ratio(rate, cumulative, loop, none), ratio(rate, cumulative, ackAll, none)},
	}},
	{"target/slow-handler", "A 10 ms handler, 256 workers", comparison{
		load{messages: 50_000, workers: 256, sleep: 10 * time.Millisecond},
		[]contender{weir, pool, watermill},
		[]goal{ratio(rate, weir, pool, atLeast(0.97)), ratio(rate, weir, watermill, atLeast(2))},
	}},
	{"target/webhook", "`webhook`, 64 workers; the peers use net/http", comparison{
		load{messages: 50_000, workers: 64, webhook: true},
		[]contender{weir, pool, watermill},
		[]goal{ratio(rate, weir, pool, atLeast(0.9))},
	}},
	{"target/link", "A 1 ms handler, 64 workers, 20 ms added to each round trip",
		versus(load{messages: 100_000, workers: 64, sleep: time.Millisecond, roundTrip: link}, weir, pool, atLeast(0.9))},
	{"target/failures", "1% of messages fail once, and are retried after 10 ms",
		versus(load{messages: 400_000}, failing(100), flawless, atLeast(0.8))},
	{"target/latency", "Publish to handler, at 1,000 messages a second", comparison{
		load{perSecond: 1000},
		[]contender{weir, loop, watermill},
		[]goal{excess(p99, weir, loop, atMost(1))},
	}},
}

var features = []benchmark{
	{"feature/fleet-scope", "The breaker and the limit in KV, against the same in memory", versus(load{messages: 400_000},
		fleetWide, contender{name: "process scope", breaker: "scope: process", limit: highLimit + ", scope: process"}, atLeast(0.95))},
	{"feature/deck", "Someone watches the Deck", versus(load{messages: 800_000},
		contender{name: "Deck open", deck: true}, contender{name: "Deck closed"}, atLeast(0.98))},
	{"feature/order-by", "`order_by` over 1,000 keys", versus(load{messages: 400_000, keys: 1000},
		contender{name: "ordered", with: "order_by: subject"}, contender{name: "unordered"}, atLeast(0.8))},
	{"feature/batch", "A handler that takes 2 ms a call, at concurrency 1", versus(load{messages: 250_000, workers: 1, sleep: 2 * time.Millisecond},
		batches(500), contender{name: "singles", share: 0.004}, atLeast(50))},
	{"feature/json", "A typed payload, against json.Unmarshal in the handler", comparison{
		load{messages: 300_000},
		[]contender{typed, byHand},
		[]goal{ratio(cpu, typed, byHand, atMost(1.1)), ratio(rate, typed, byHand, none)},
	}},
}

// wide are inputs that have no target, to show where the gaps are.
func wide() (cases []benchmark) {
	add := func(name, about string, d load, a, b contender) {
		cases = append(cases, benchmark{"wide/" + name, about, versus(d, a, b, none)})
	}
	add("payload-100B", "`drop`, 100 B", load{messages: 400_000, size: 100}, weir, loop)
	add("payload-10kB", "`drop`, 10 kB", load{messages: 100_000, size: 1e4}, weir, loop)
	add("payload-1MB", "`drop`, 1 MB", load{messages: 1500, size: 1e6}, weir, loop)
	for _, groups := range []int{10, 100, 1000} {
		add(fmt.Sprint("groups-", groups), fmt.Sprintf("`drop` in %d groups that each read the whole stream", groups),
			load{messages: 300_000 / groups, groups: groups}, weir, loop)
	}
	add("workers-1", "`drop`, one worker", load{messages: 400_000, workers: 1}, weir, loop)
	add("workers-16", "A 1 ms handler, 16 workers", load{messages: 25_000, sleep: time.Millisecond}, weir, pool)
	add("workers-4096", "A 50 ms handler, 4,096 workers", load{messages: 160_000, workers: 4096, sleep: 50 * time.Millisecond}, weir, pool)
	add("r3", "`drop`, on three servers and three copies", load{messages: 120_000, nodes: 3}, weir, loop)
	add("link", "`drop`, 20 ms added to each round trip", load{messages: 300_000, roundTrip: link}, weir, loop)
	add("failures-50", "Half of the messages fail once", load{messages: 400_000}, failing(2).on(0.1), flawless)
	add("keyed", "A circuit and a limit for each of 1,000 keys", load{messages: 300_000, keys: 1000}, keyed(weir).on(0.33), contender{name: "unkeyed"})
	add("batch", "`drop`, in batches", load{messages: 400_000}, batches(100), loop)
	add("dead-letters-1", "1% of messages are dead letters", load{messages: 300_000}, burying(100), flawless)
	add("dead-letters-100", "Every message is a dead letter", load{messages: 300_000}, burying(1).on(0.15), flawless)

	var sweep []contender
	for _, workers := range []int{1, 2, 4, 16} {
		for _, window := range []int{4000, 100_000} {
			name := fmt.Sprintf("%d subscribers, window %d", workers, window)
			sweep = append(sweep, contender{name: name, peer: watermill.peer, workers: workers, window: window})
		}
	}
	return append(cases,
		benchmark{"wide/start-up", "From starting the process to its first message; Weir also creates its storage", comparison{
			load{messages: 1000}, []contender{weir, cumulative, loop, watermill}, []goal{own(startUp, weir, none), own(startUp, cumulative, none)},
		}},
		benchmark{"wide/watermill", "Watermill's settings, to check that `target/drop` gives it the best", comparison{load{messages: 150_000}, sweep, nil}},
	)
}
