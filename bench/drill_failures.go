package main

import (
	"net/http"
	"slices"
	"sync/atomic"
	"time"
)

func outage(l *lab) {
	const messages, pause = 5000, 2 * time.Second
	var recovery time.Time
	s := l.startService(func(c call) int {
		if recovery.IsZero() {
			recovery = c.at.Add(10 * time.Second)
		}
		if c.at.Before(recovery) {
			return http.StatusServiceUnavailable
		}
		return http.StatusOK
	})
	l.fill(messages, defaultSize, 1)
	r := l.startReplicas(1, config{
		group:   s.via("webhook") + "concurrency: 16, retry: {max_attempts: 2}",
		breaker: "failure_threshold: 5, pause_duration: " + pause.String(),
	})[0]
	all, deliveries := s.finish(1, messages)
	l.record("calls to the dead service", float64(len(all.where(call.failed))), "", atMost(30))
	l.record("extra deliveries", float64(deliveries-messages), "", atMost(200))
	l.record("dead letters", float64(r.deadLetters()), "", atMost(0))
	l.record("from recovery to the first success", ms(all.where(call.ok)[0].at.Sub(recovery)), " ms", atMost(ms(pause)))
}

func retries(l *lab) {
	const delay = 5 * time.Second
	first := func(c call) bool { return c.attempt == "1" }
	s := l.startService(func(c call) int {
		if first(c) && c.id%2 == 1 {
			return http.StatusInternalServerError
		}
		return http.StatusOK
	})
	l.startReplicas(1, config{group: s.via("webhook") + "retry: {delays: [" + delay.String() + "]}", breaker: tolerant})
	stop := l.flow(1000, 0, oneKey)
	l.sleep(delay * 5 / 2)
	all, _ := s.finish(1, stop())

	due, lateness := map[int]time.Time{}, []time.Duration(nil)
	for _, c := range all {
		if c.failed() {
			due[c.id] = c.at.Add(delay)
		} else if !first(c) {
			lateness = append(lateness, c.at.Sub(due[c.id]))
		}
	}
	l.record("the latest retry, after its time", ms(slices.Max(lateness)), " ms", atMost(1000))
	l.record("the earliest retry, after its time", ms(slices.Min(lateness)), " ms", none)
	l.record("p99 of fresh messages, beside 2,500 waiting retries", all.where(first).since(all[0].at.Add(delay)).p99(), " ms", none)
}

// opening fails only one call at first, so the other replicas can learn of it only from the fleet.
func opening(l *lab) {
	const pause, pauses = 2 * time.Second, 3
	var opened time.Time
	s := l.startService(func(c call) int {
		switch since := c.at.Sub(opened); {
		case opened.IsZero() && c.id >= 2000:
			opened = c.at
			return http.StatusUnauthorized // which is fatal
		case !opened.IsZero() && since > pause*3/4 && since < pause*pauses+pause/2:
			return http.StatusServiceUnavailable
		}
		return http.StatusOK
	})
	l.startReplicas(4, config{groups: 2, group: s.via("webhook"), breaker: "delay: 1s, pause_duration: " + pause.String()})
	stop := l.flow(1000, 0, oneKey)
	s.next("the opening", call.failed)
	l.sleep(pause)
	all, _ := s.finish(2, stop())

	stragglers := all.since(opened).before(opened.Add(pause * 3 / 4))
	probes := all.where(func(c call) bool { return c.status == http.StatusServiceUnavailable })
	l.record("from the failure to any replica's last call", ms(stragglers.last().at.Sub(opened)), " ms", atMost(100))
	l.record("the most probes in one pause", float64(probes.worstWindow(pause*9/10)), "", atMost(1))
	l.record("probes in three pauses", float64(len(probes)), "", atLeast(pauses))
}

func deadKey(l *lab) {
	const pause, watch = 5 * time.Second, 15 * time.Second
	pile := scaled(50_000)
	dead := func(c call) bool { return c.id < pile }
	alive := func(c call) bool { return !dead(c) }
	var recovered atomic.Bool
	var drained atomic.Int64
	s := l.startService(func(c call) int {
		if dead(c) {
			if !recovered.Load() {
				return http.StatusServiceUnavailable
			}
			drained.Add(1)
		}
		return http.StatusOK
	})
	l.fill(pile, defaultSize, 1)
	stop := l.flow(100, pile, func(int) int { return 1 })
	r := l.startWeir(config{group: s.via("webhook"), breaker: "key_by: subject, pause_duration: " + pause.String()}, l.address, nil)
	flowing := s.next("a healthy message", alive).at
	l.sleep(pause) // the first redeliveries are due
	busy := l.coreShare(watch, l.servers...)

	recovered.Store(true)
	recovery := time.Now()
	l.countDown("the pile to drain", func() int { return pile - int(drained.Load()) })
	all, _ := s.finish(1, stop())

	fresh := all.where(func(c call) bool { return alive(c) && c.sent.After(flowing) })
	failures := all.where(call.failed)
	probes := failures.since(failures[0].at.Add(pause / 2))
	l.record("from starting Weir to the first healthy call", flowing.Sub(r.started).Seconds(), " s", atMost(3))
	l.record("p99 of healthy messages", fresh.before(recovery).p99(), " ms", under(100))
	l.record("calls to the dead key before its circuit opened", float64(len(failures)-len(probes)), "", none)
	l.record("the most calls to it in one pause, after that", float64(probes.worstWindow(pause*9/10)), "", atMost(1))
	l.record("the server's CPU, healthy traffic included", busy, "% of a core", under(25))
	l.record("from recovery until the pile has drained", all.where(dead).last().at.Sub(recovery).Seconds(), " s", none)
	l.record("p99 of healthy messages meanwhile", fresh.since(recovery).p99(), " ms", none)
}
