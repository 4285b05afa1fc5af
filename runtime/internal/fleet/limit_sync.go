package fleet

import (
	"errors"
	"time"
)

// maxSyncers bounds the goroutines of one limit. They exist only while there are records to write.
const maxSyncers = 16

// schedule arranges for a syncer to attend to a when it is due. The caller holds l.mu.
func (l *Limiter) schedule(a *allowance, now int64) {
	a.armed = a.due
	switch wait := time.Duration(a.due - now); {
	case a.busy: // it is scheduled anew when the syncer has done
	case wait <= 0:
		l.enqueue(a)
	case a.timer != nil:
		a.timer.Reset(wait)
	default:
		a.timer = time.AfterFunc(wait, func() {
			l.mu.Lock()
			defer l.mu.Unlock()
			if !l.closed && !a.busy && l.keys[a.key] == a {
				l.enqueue(a)
			}
		})
	}
}

func (l *Limiter) enqueue(a *allowance) {
	a.disarm()
	a.busy = true
	l.overdue = append(l.overdue, a)
	if l.syncers < maxSyncers {
		l.syncers++
		l.syncing.Go(l.attend)
	}
}

// attend is a syncer. It holds l.mu except while it waits for the store.
func (l *Limiter) attend() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for len(l.overdue) > 0 {
		a := l.overdue[0]
		l.overdue = l.overdue[1:]
		again := true
		if a.resting() {
			again = l.expire(a)
		} else if err := l.sync(a); l.closed {
			again = err == nil && a.owes()
		}
		a.busy = false
		switch {
		case again && l.closed:
			l.enqueue(a)
		case again:
			l.schedule(a, time.Now().UnixNano())
		}
	}
	l.overdue = nil
	l.syncers--
}

// sync reports what a has spent and claims what it needs, in one write.
func (l *Limiter) sync(a *allowance) error {
	l.requests++
	began := time.Now()
	request := a.request(l.set.fleet.replica, l.requests, began.UnixNano(), l.closed)
	store, known := l.set.store(request.scope), a.known
	var forebears []forebear
	if !a.inherited {
		forebears, a.inherited = l.forebears, true
	}

	l.mu.Unlock()
	var grant limitGrant
	record, _, err := update(l.set.life, store, limitKey(l.name, a.key), func(r *limitRecord, _ uint64) error {
		if err := l.set.inherit(r, forebears, a.key, request.rate); err != nil {
			return err
		}
		grant = r.serve(&request, &known, time.Now().UnixNano())
		return nil
	})
	l.mu.Lock()

	if errors.Is(err, ErrNewerVersion) {
		l.complain("a rate limit grants nothing", "error", err)
	}
	if err != nil {
		a.inherited = false
		a.failed(time.Now().UnixNano())
		return err
	}
	a.latency = int64(time.Since(began))
	a.granted(&request, &grant, record, time.Now().UnixNano())
	return nil
}

// expire forgets a key at rest, here and in the store, once that loses nothing. It reports whether the key stays.
func (l *Limiter) expire(a *allowance) (stays bool) {
	if l.closed {
		return false
	}
	if a.due = a.expiry(); a.due > time.Now().UnixNano() {
		return true
	}
	l.remove(a)
	store := l.set.store(a.scope)
	l.mu.Unlock()
	defer l.mu.Lock()
	_ = purgeRested(l.set.life, store, limitKey(l.name, a.key)) // purgeOrphans makes up for a failure
	return false
}

func limitKey(name, key string) string {
	if key == "" {
		return limitPrefix + Token(name)
	}
	return limitPrefix + Token(name) + "." + Token(key)
}

// close ends Take, and returns once every claim is settled or has failed to be.
func (l *Limiter) close() {
	l.mu.Lock()
	l.closed = true
	for _, a := range l.keys {
		a.disarm()
		if !a.busy && a.owes() {
			l.enqueue(a)
		}
	}
	l.mu.Unlock()
	l.syncing.Wait()
}
