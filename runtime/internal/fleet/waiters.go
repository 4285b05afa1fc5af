package fleet

// Waiter is told when an answer that refused it may have changed. It is woken once for any number of refusals.
// It must be comparable, and Wake must be safe to call under any lock.
type Waiter interface{ Wake() }

// waiters is a set that its owner's lock guards. The zero value is empty.
type waiters struct{ set map[Waiter]struct{} }

// add registers w, unless it is nil.
func (ws *waiters) add(w Waiter) {
	if w == nil {
		return
	}
	if ws.set == nil {
		ws.set = make(map[Waiter]struct{})
	}
	ws.set[w] = struct{}{}
}

// wakeAll wakes and forgets every waiter.
func (ws *waiters) wakeAll() {
	for w := range ws.set {
		w.Wake()
	}
	clear(ws.set)
}
