package main

import (
	"fmt"
	"net/http"
	"syscall"
	"time"

	"github.com/weir/weir/bench/internal/meter"
)

// saves points the webhook at a new path with each save, and watches for the first call there.
func saves(l *lab) {
	s := l.startService(healthy)
	r := l.startReplicas(1, config{group: s.via("webhook")})[0]
	stop := l.flow(500, 0, oneKey)
	var slowest time.Duration
	for i := range 10 {
		path, saved := fmt.Sprint("/", i), time.Now()
		r.save(config{group: fmt.Sprintf("handler: webhook, options: {url: %q}", s.url+path)})
		slowest = max(slowest, s.next("the save to take effect", func(c call) bool { return c.path == path }).at.Sub(saved))
	}
	messages := stop()
	all, _ := s.finish(1, messages)
	l.record("the longest from save to in force", ms(slowest), " ms", atMost(1500))
	l.record("messages handled twice", float64(len(all)-messages), "", atMost(0))
}

func reloads(l *lab) {
	var checks, reloads []float64
	for _, groups := range []int{100, 1000} {
		r := l.startReplicas(1, config{groups: groups, group: "handler: drop"})[0]
		var checking, reloading []time.Duration
		for i := range 3 {
			l.sleep(1500 * time.Millisecond) // the file's watcher follows each save with a reload of its own
			began := time.Now()
			if out, err := l.command("weir", "check", "--config", r.file).CombinedOutput(); err != nil {
				l.fail("weir check: %w\n%s", err, out)
			}
			checking = append(checking, time.Since(began))

			r.save(config{groups: groups, group: fmt.Sprint("handler: drop, concurrency: ", 20+i)})
			began = time.Now()
			r.api(http.MethodPost, "/reload")
			reloading = append(reloading, time.Since(began))
		}
		r.stop(syscall.SIGKILL)
		l.reset(groups)
		checks, reloads = append(checks, ms(meter.Quantile(checking, 0.5))), append(reloads, ms(meter.Quantile(reloading, 0.5)))
	}
	report := func(what string, times []float64) {
		l.record(what+" of 100 groups", times[0], " ms", under(1000))
		l.record(what+" of 1,000 groups", times[1], " ms", under(1000))
		l.record(what+" of 1,000 ÷ 100, where 10 is linear", times[1]/times[0], "×", none)
	}
	report("check", checks)
	report("reload", reloads)
}

func handover(l *lab) {
	const keys = 100
	s := l.startService(healthy)
	c := config{group: s.via("webhook") + "order_by: subject"}
	active := l.startReplicas(1, c)[0]
	stop := l.flow(500, 0, func(id int) int { return id % keys })
	s.next("the first replica to lead", call.ok)
	for range 3 {
		standby := l.startReplicas(1, c)[0]
		l.sleep(2 * time.Second)
		active.stop(syscall.SIGTERM)
		s.next("the standby to lead", call.ok)
		active = standby
	}
	all, _ := s.finish(1, stop())

	var silence time.Duration
	var newest [keys]int
	disorder := 0
	for i, c := range all {
		silence = max(silence, c.at.Sub(all[max(0, i-1)].at))
		if c.id < newest[c.id%keys] {
			disorder++
		}
		newest[c.id%keys] = c.id
	}
	l.record("the longest time without a call", ms(silence), " ms", under(1000))
	l.record("calls out of their key's order", float64(disorder), "", atMost(0))
}

func idle(groups int, busy, resident target) drill {
	return func(l *lab) {
		r := l.startReplicas(1, config{groups: groups, group: "handler: drop"})[0]
		l.sleep(2 * time.Second)
		l.record("CPU", l.coreShare(10*time.Second, r.process), "% of a core", busy)
		now, _ := r.memory()
		l.record("memory", now, " MiB", resident)

		// A group in error would be cheap too.
		l.fill(1, defaultSize, 1)
		l.settle(groups)
	}
}
